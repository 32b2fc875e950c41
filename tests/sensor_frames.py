"""A simulated camera with a fixed pattern."""

import numpy as np

BLACK = 200
READ_NOISE = 4


class Sensor:
    """It has a gain of 1. `offsets` and `stripes` are in pixel values, and `gains` is a share."""

    def __init__(self, shape=(96, 128), offsets=8.0, stripes=6.0, gains=0.04, hot_share=0.002, seed=0):
        self._rng = rng = np.random.default_rng(seed)
        self.shape = shape
        hot = (rng.random(shape) < hot_share) * rng.uniform(100, 600, shape)
        self.offsets = offsets * rng.standard_normal(shape) + stripes * rng.standard_normal(shape[1]) + hot
        self.gains = gains * rng.standard_normal(shape)

    def frames(self, photons, count):
        """uint16 exposures of a scene or of an even light."""
        mean = np.broadcast_to(photons * (1 + self.gains), (count, *self.shape))
        values = BLACK + self.offsets + self._rng.poisson(mean) + READ_NOISE * self._rng.standard_normal(mean.shape)
        return values.round().astype(np.uint16)

    def frame(self, photons):
        return self.frames(photons, 1)[0]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))
