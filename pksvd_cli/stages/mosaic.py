"""Stages for a sensor's mosaic. The dictionary and the groups take it as it is, since its pattern repeats."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.folding import saturated
from pksvd_cli.noise.mosaic import GREEN, Mosaic
from pksvd_cli.stages import network
from pksvd_cli.stages.stage import Halo, Plane, Sample, Stage, Step, Tile, Unchanged
from pksvd_cli.threads import Workers

FEATURES = 8
_FINE_TINT, _BROAD_TINT = 1.8, 5


def less_tints(plane: Plane, tints: np.ndarray) -> Plane:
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
    mosaic: Mosaic

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def halo(self) -> Halo:
        return self.step.halo

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        tints = [self.mosaic.tints(plane.estimate.pixels[0], tile.origin, _FINE_TINT) for plane in tile.planes]
        done = self.step.apply(replace(tile, planes=tuple(map(less_tints, tile.planes, tints))), workers)
        for plane, grey, tint in zip(tile.planes, done.planes, tints, strict=True):
            np.add(grey.estimate.pixels, tint, out=plane.estimate.pixels)
        return tile


@dataclass(frozen=True)
class MosaicPolish:
    """The trained last stage. It sees the mosaic as a grey picture, beside its tints and the colour of each site."""

    turns: int = 1

    def fit(self, sample: Sample, workers: Workers) -> Step:
        assert sample.noise.mosaic is not None
        return MosaicPolishing(sample.noise.mosaic, self.turns) if sample.trained else Unchanged()


@dataclass(frozen=True)
class MosaicPolishing:
    mosaic: Mosaic
    turns: int
    name = "network"
    halo = network.HALO

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane in tile.planes:
            view = MosaicView(self.mosaic, plane, tile.origin, workers)
            network.polish("polish_mosaic", plane, view.features, self.turns, workers)
        return tile


class MosaicView:
    def __init__(self, mosaic: Mosaic, plane: Plane, origin: tuple[int, int], workers: Workers) -> None:
        estimate = plane.estimate.pixels[0]
        self._fine, self._broad = workers.map(
            lambda width: mosaic.tints(estimate, origin, width), (_FINE_TINT, _BROAD_TINT)
        )
        self._grey, self._colours = less_tints(plane, self._fine), mosaic.colours(origin, estimate.shape)

    def features(self, rows: slice) -> np.ndarray:
        """(1, FEATURES, rows, width). The first are those of a grey picture."""
        deviation = 1 if self._grey.variance is None else np.sqrt(self._grey.variance[0, rows])
        fine, broad, colours = self._fine[rows] / deviation, self._broad[rows] / deviation, self._colours[rows]
        own = np.array([saturated(fine - broad), saturated(broad) / 8, colours - GREEN, colours == GREEN], np.float32)
        return np.concatenate([network.features(self._grey, rows), own[None]], axis=1)
