"""Stages for a sensor's values under a CFA. The patch-based stages need none, since the pattern repeats."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.inference import saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.stages import cnn
from pksvd_cli.stages.stage import Halo, Plane, Sample, Stage, Step, Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import GREEN, CFAPattern

FEATURES = 8
# The widths of the Gaussians over which colour offsets are measured, in pixels.
_FINE_WIDTH = 1.8
_BROAD_WIDTH = 5


def without_colour_offsets(plane: Plane, offsets: np.ndarray) -> Plane:
    """A copy that looks like a grey picture."""
    noisy, coded, estimate = (Canvas.of(each.pixels - offsets) for each in (plane.noisy, plane.coded, plane.estimate))
    return replace(plane, noisy=noisy, coded=coded, estimate=estimate)


def _pattern_of(sample: Sample) -> CFAPattern:
    assert sample.noise.mosaic is not None, "a preset lists these stages only for data under a CFA"
    return sample.noise.mosaic


@dataclass(frozen=True)
class AsGrey:
    """Runs a stage for grey pictures on the planes less the colour offsets of their estimates."""

    stage: Stage

    def fit(self, sample: Sample, workers: Workers) -> Step:
        return OnGrey(self.stage.fit(sample, workers), _pattern_of(sample))


@dataclass(frozen=True)
class OnGrey:
    """The step of `AsGrey`."""

    step: Step
    cfa: CFAPattern

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def halo(self) -> Halo:
        return self.step.halo

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        offsets = [self.cfa.colour_offsets(plane.estimate.pixels[0], tile.origin, _FINE_WIDTH) for plane in tile.planes]
        grey_planes = tuple(map(without_colour_offsets, tile.planes, offsets, strict=True))
        result = self.step.apply(replace(tile, planes=grey_planes), workers)
        for plane, grey, own_offsets in zip(tile.planes, result.planes, offsets, strict=True):
            np.add(grey.estimate.pixels, own_offsets, out=plane.estimate.pixels)
        return tile


@dataclass(frozen=True)
class CFARefinement:
    """CNN refinement that sees a plane as a grey picture, beside its colour offsets and the colour of each site."""

    network: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, workers: Workers) -> Step:
        return CFAStep(self.network, _pattern_of(sample), self.ensemble_size)


@dataclass(frozen=True)
class CFAStep:
    network: Network
    cfa: CFAPattern
    ensemble_size: int
    name = "network"
    halo = cnn.HALO

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane in tile.planes:
            inputs = CFAFeatures(self.cfa, plane, tile.origin, workers)
            cnn.refine_plane(self.network, plane, inputs.features, self.ensemble_size, workers)
        return tile


class CFAFeatures:
    """The network's inputs for a plane that starts at the row and column `origin` of the pattern."""

    def __init__(self, cfa: CFAPattern, plane: Plane, origin: tuple[int, int], workers: Workers) -> None:
        estimate = plane.estimate.pixels[0]

        def offsets(width: float) -> np.ndarray:
            return cfa.colour_offsets(estimate, origin, width)

        self._fine, self._broad = workers.map(offsets, (_FINE_WIDTH, _BROAD_WIDTH))
        self._grey = without_colour_offsets(plane, self._fine)
        self._colours = cfa.colours(origin, estimate.shape)

    def features(self, rows: slice) -> np.ndarray:
        """(1, FEATURES, rows, width). The first are those of a grey picture."""
        deviation = 1 if self._grey.variance is None else np.sqrt(self._grey.variance[0, rows])
        fine = self._fine[rows] / deviation
        broad = self._broad[rows] / deviation
        colours = self._colours[rows]
        own = np.array([saturated(fine - broad), saturated(broad) / 8, colours - GREEN, colours == GREEN], np.float32)
        return np.concatenate([cnn.features(self._grey, rows), own[None]], axis=1)
