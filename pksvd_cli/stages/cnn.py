"""CNN refinement. The stages before it use what this image repeats, and it adds what was learned from others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pksvd_cli.networks.inference import predict_image, saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.stages.stage import Halo, Plane, Sample, Step, Tile
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.smoothing import blurred, box_taps

FEATURES = 4
HALO = Halo(44)
# The two local means that the estimate is compared with.
NEAR = box_taps(9)
FAR = box_taps(33)
ROWS_PER_JOB = 128
_CONTRAST_FEATURE = 2
# Where the estimate varies by this many σ, the inputs saturate. The network has little to add there, and fades out.
_SATURATING = 7


@dataclass(frozen=True)
class CNNRefinement:
    """A geometric self-ensemble averages the prediction over `ensemble_size` of the 8 rotations and reflections."""

    grey: Network
    colour: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, workers: Workers) -> Step:
        return CNNStep(self, sample.space.related)


@dataclass(frozen=True)
class CNNStep:
    stage: CNNRefinement
    related: bool
    name = "network"
    halo = HALO

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane in tile.planes:
            for network, channels in self._networks(len(plane.noisy.pixels)):
                part = plane.channels(channels)
                refine_plane(network, part, partial(features, part), self.stage.ensemble_size, workers)
        return tile

    def _networks(self, channels: int) -> list[tuple[Network, slice]]:
        """A colour picture's first three principal axes go together, and any other channel by itself."""
        separate = [(self.stage.grey, channel) for channel in spans(channels, 1)]
        if self.related and channels >= 3:
            return [(self.stage.colour, slice(0, 3)), *separate[3:]]
        return separate


def refine_plane(
    network: Network, plane: Plane, features: Callable[[slice], np.ndarray], ensemble_size: int, workers: Workers
) -> None:
    """Add the correction that a network predicts to the estimate of `plane`, in place.

    Parameters
    ----------
    network : Network
        It predicts the correction in units of σ.
    plane : Plane
        It has the channels that the network takes together.
    features : callable
        It gives the inputs (C, features, rows, width) for some rows. They start with those of `cnn.features`.
    ensemble_size : int
        How many of the 8 rotations and reflections to average over.
    workers : Workers
        They share the plane.
    """
    estimate = plane.estimate.pixels
    squared_contrast = np.empty(estimate.shape[1:], np.float32)

    def inputs(rows: slice) -> np.ndarray:
        values = features(rows)
        np.square(values[0, _CONTRAST_FEATURE], out=squared_contrast[rows])
        return values

    correction = predict_image(network, inputs, estimate.shape, ensemble_size, workers)

    def add(rows: slice) -> None:
        deviation = 1 if plane.variance is None else np.sqrt(plane.variance[:, rows])
        fade = 1 / (1 + np.square(blurred(squared_contrast, NEAR, rows) / _SATURATING**2))
        estimate[:, rows] += correction[:, rows] * (deviation * fade)

    workers.run(add, spans(estimate.shape[1], ROWS_PER_JOB))


def local_means(planes: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """The NEAR and the FAR means (C, rows, width) of `planes` (C, height, width)."""
    near = np.array([blurred(channel, NEAR, rows) for channel in planes])
    far = np.array([blurred(channel, FAR, rows) for channel in planes])
    return near, far


def features(plane: Plane, rows: slice) -> np.ndarray:
    """(C, FEATURES, rows, width): differences in units of σ, so that one network serves any σ, offset and depth."""
    estimate = plane.estimate.pixels[:, rows]
    near, far = local_means(plane.estimate.pixels, rows)
    residual = plane.noisy.pixels[:, rows] - estimate
    disagreement = plane.coded.pixels[:, rows] - estimate
    values = np.stack([residual, disagreement, estimate - near, near - far], axis=1)
    if plane.variance is not None:
        values /= np.sqrt(plane.variance[:, None, rows])
    return saturated(values)
