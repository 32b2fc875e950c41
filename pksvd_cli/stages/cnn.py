"""The trained last stage. The dictionary and the groups use what this image repeats, and it adds what images share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pksvd_cli.networks.folding import predict_image, saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.stages.stage import Halo, Plane, Sample, Step, Tile
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.smoothing import blurred, box_taps

FEATURES, HALO = 4, Halo(44)
NEAR, FAR = box_taps(9), box_taps(33)
# Where the estimate varies by this many σ, the inputs saturate. The network has little to add there, and fades out.
_SATURATING = 7


@dataclass(frozen=True)
class CNNRefinement:
    """An answer is averaged over `ensemble_size` of the eight ways to lay an image down."""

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
            channels = len(plane.noisy.pixels)
            # A colour picture's three principal axes go together, and any other channel by itself.
            joint = 3 * (self.related and channels >= 3)
            jobs = [(self.stage.colour, slice(0, 3))] * bool(joint)
            for network, together in jobs + [(self.stage.grey, each) for each in spans(channels, 1)[joint:]]:
                own = plane.channels(together)
                refine_plane(network, own, partial(features, own), self.stage.ensemble_size, workers)
        return tile


def refine_plane(
    network: Network, plane: Plane, features: Callable[[slice], np.ndarray], ensemble_size: int, workers: Workers
) -> None:
    """Add the answer of a network to the estimate. Its third feature is the estimate's local contrast."""
    estimate = plane.estimate.pixels
    contrast = np.empty(estimate.shape[1:], np.float32)

    def inputs(rows: slice) -> np.ndarray:
        values = features(rows)
        np.square(values[0, 2], out=contrast[rows])
        return values

    answer = predict_image(network, inputs, estimate.shape, ensemble_size, workers)

    def add(rows: slice) -> None:
        deviation = 1 if plane.variance is None else np.sqrt(plane.variance[:, rows])
        trust = 1 / (1 + np.square(blurred(contrast, NEAR, rows) / _SATURATING**2))
        estimate[:, rows] += answer[:, rows] * (deviation * trust)

    workers.run(add, spans(estimate.shape[1], 128))


def features(plane: Plane, rows: slice) -> np.ndarray:
    """(C, FEATURES, rows, width): differences in units of σ, so that one network serves any σ, offset and depth."""
    estimate = plane.estimate.pixels[:, rows]
    near, far = (np.array([blurred(each, taps, rows) for each in plane.estimate.pixels]) for taps in (NEAR, FAR))
    values = np.stack(
        [plane.noisy.pixels[:, rows] - estimate, plane.coded.pixels[:, rows] - estimate, estimate - near, near - far],
        axis=1,
    )
    if plane.variance is not None:
        values /= np.sqrt(plane.variance[:, None, rows])
    return saturated(values)
