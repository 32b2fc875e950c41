"""The stage that refines an estimate over groups of similar patches: match, filter, average. The noise has σ = 1."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.stages.group_filter import filter_channels
from pksvd_cli.stages.passes import Pass, PassTable
from pksvd_cli.stages.stage import Halo, Plane, Sample, Step, Tile, Unchanged
from pksvd_cli.threads import Workers


@dataclass(frozen=True)
class NonLocalFilter:
    """`table` holds the fitted constants of its passes."""

    table: PassTable

    def fit(self, sample: Sample, workers: Workers) -> "NonLocalStep":
        table = self.table
        passes = table.camera if sample.noise.correlated_channels else table.blended(sample.space.signal_power)
        return NonLocalStep(passes, sample.space.guide_weights if sample.space.related else None)


@dataclass(frozen=True)
class ExtraSmoothing:
    """Smooths a finished photo further, as if it still held the noise that the user believes in beyond the measured."""

    groups: NonLocalFilter

    def fit(self, sample: Sample, workers: Workers) -> Step:
        excess = np.square(np.array(sample.sigma_multipliers, np.float32)[[0, 1, 1], None, None]) - 1
        return ExtraSmoothingStep(self.groups.fit(sample, workers), excess) if excess.any() else Unchanged()


@dataclass(frozen=True)
class ExtraSmoothingStep:
    refining: "NonLocalStep"
    excess: np.ndarray
    name = "refining"

    @property
    def halo(self) -> Halo:
        return self.refining.halo

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        def again(plane: Plane) -> Plane:
            variance = self.excess.clip(1e-4) * (1 if plane.variance is None else plane.variance)
            return Plane(Canvas.of(plane.estimate.pixels), plane.coded, plane.estimate, variance)

        self.refining.apply(replace(tile, planes=tuple(map(again, tile.planes))), workers)
        return tile


@dataclass(frozen=True)
class NonLocalStep:
    """Channels share their matches if there are `guide_weights` to mix them by."""

    passes: tuple[Pass, ...]
    guide_weights: np.ndarray | None
    name = "refining"
    # This covers a patch and the widest search window's reach, which is all that visibly matters.
    halo = Halo(28)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane, settings in product(tile.planes, self.passes):
            filter_channels([plane], settings, self.guide_weights, workers, tile.origin)
        return tile
