"""Non-local filtering: the stage that refines an estimate over groups of similar patches. The noise has σ = 1."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.stages.group_filter import filter_channels
from pksvd_cli.stages.passes import Pass, PassTable
from pksvd_cli.stages.stage import Halo, Plane, Sample, Step, Tile, Unchanged
from pksvd_cli.threads import Workers

_LEAST_EXCESS_VARIANCE = 1e-4


@dataclass(frozen=True)
class NonLocalFilter:
    """`table` holds the fitted constants of its passes."""

    table: PassTable

    def fit(self, sample: Sample, workers: Workers) -> NonLocalStep:
        if sample.noise.correlated_channels:
            passes = self.table.camera
        else:
            passes = self.table.blended(sample.space.signal_power)
        return NonLocalStep(passes, sample.space.matching_weights)


@dataclass(frozen=True)
class ExtraSmoothing:
    """Smooths a finished photo further, as if it still held the noise that the user believes in beyond the measured."""

    non_local: NonLocalFilter

    def fit(self, sample: Sample, workers: Workers) -> Step:
        brightness, colour = sample.sigma_multipliers
        excess = np.square(np.array([brightness, colour, colour], np.float32)) - 1
        if not excess.any():
            return Unchanged()
        return ExtraSmoothingStep(self.non_local.fit(sample, workers), excess[:, None, None])


@dataclass(frozen=True)
class ExtraSmoothingStep:
    """`excess` (3, 1, 1) is the variance that each opponent channel is taken to hold still."""

    non_local: NonLocalStep
    excess: np.ndarray
    name = "refining"

    @property
    def halo(self) -> Halo:
        return self.non_local.halo

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        planes = tuple(self._with_estimate_as_data(plane) for plane in tile.planes)
        # They hold the tile's own estimates, which are filtered in place.
        self.non_local.apply(replace(tile, planes=planes), workers)
        return tile

    def _with_estimate_as_data(self, plane: Plane) -> Plane:
        variance = self.excess.clip(_LEAST_EXCESS_VARIANCE)
        if plane.variance is not None:
            variance = variance * plane.variance
        return Plane(Canvas.of(plane.estimate.pixels), plane.coded, plane.estimate, variance)


@dataclass(frozen=True)
class NonLocalStep:
    """Channels are matched together if there are `guide_weights` to mix them by."""

    passes: tuple[Pass, ...]
    guide_weights: np.ndarray | None
    name = "refining"
    # This covers a patch and the widest search window's reach, which is all that visibly matters.
    halo = Halo(28)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane, settings in product(tile.planes, self.passes):
            filter_channels([plane], settings, self.guide_weights, workers, tile.origin)
        return tile
