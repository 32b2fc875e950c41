"""Stages for a sensor's mosaic. The dictionary and the groups take it as it is, since its pattern repeats."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.folding import saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.stages import cnn
from pksvd_cli.stages.stage import Halo, Plane, Sample, Stage, Step, Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import GREEN, CFAPattern

FEATURES = 8
_FINE_TINT, _BROAD_TINT = 1.8, 5


def without_colour_offsets(plane: Plane, tints: np.ndarray) -> Plane:
    noisy, coded, estimate = (Canvas.of(each.pixels - tints) for each in (plane.noisy, plane.coded, plane.estimate))
    return replace(plane, noisy=noisy, coded=coded, estimate=estimate)


@dataclass(frozen=True)
class AsGrey:
    """A stage for grey pictures, on the mosaic less the tints of its estimate."""

    stage: Stage

    def fit(self, sample: Sample, workers: Workers) -> Step:
        assert sample.noise.mosaic is not None
        return OnGrey(self.stage.fit(sample, workers), sample.noise.mosaic)


@dataclass(frozen=True)
class OnGrey:
    step: Step
    mosaic: CFAPattern

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def halo(self) -> Halo:
        return self.step.halo

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        tints = [self.mosaic.colour_offsets(plane.estimate.pixels[0], tile.origin, _FINE_TINT) for plane in tile.planes]
        done = self.step.apply(replace(tile, planes=tuple(map(without_colour_offsets, tile.planes, tints))), workers)
        for plane, grey, tint in zip(tile.planes, done.planes, tints, strict=True):
            np.add(grey.estimate.pixels, tint, out=plane.estimate.pixels)
        return tile


@dataclass(frozen=True)
class CFARefinement:
    """The trained last stage. It sees the mosaic as a grey picture, beside its tints and the colour of each site."""

    network: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, workers: Workers) -> Step:
        assert sample.noise.mosaic is not None
        return CFAStep(self.network, sample.noise.mosaic, self.ensemble_size)


@dataclass(frozen=True)
class CFAStep:
    network: Network
    mosaic: CFAPattern
    ensemble_size: int
    name = "network"
    halo = cnn.HALO

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane in tile.planes:
            view = CFAFeatures(self.mosaic, plane, tile.origin, workers)
            cnn.refine_plane(self.network, plane, view.features, self.ensemble_size, workers)
        return tile


class CFAFeatures:
    def __init__(self, mosaic: CFAPattern, plane: Plane, origin: tuple[int, int], workers: Workers) -> None:
        estimate = plane.estimate.pixels[0]
        self._fine, self._broad = workers.map(
            lambda width: mosaic.colour_offsets(estimate, origin, width), (_FINE_TINT, _BROAD_TINT)
        )
        self._grey, self._colours = without_colour_offsets(plane, self._fine), mosaic.colours(origin, estimate.shape)

    def features(self, rows: slice) -> np.ndarray:
        """(1, FEATURES, rows, width). The first are those of a grey picture."""
        deviation = 1 if self._grey.variance is None else np.sqrt(self._grey.variance[0, rows])
        fine, broad, colours = self._fine[rows] / deviation, self._broad[rows] / deviation, self._colours[rows]
        own = np.array([saturated(fine - broad), saturated(broad) / 8, colours - GREEN, colours == GREEN], np.float32)
        return np.concatenate([cnn.features(self._grey, rows), own[None]], axis=1)
