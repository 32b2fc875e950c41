"""Stages for a stack whose planes are coherent. A plane that has no such neighbour is treated as a picture.

A run is a sequence of planes with no change of scene.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.stages.coherence import MIN_COHERENCE, BlockSpectra, measure_coherence
from pksvd_cli.stages.dictionary import Coding, SparseCoding
from pksvd_cli.stages.group_filter import filter_channels
from pksvd_cli.stages.passes import Pass, PassTable
from pksvd_cli.stages.search_paths import Links
from pksvd_cli.stages.stage import Halo, Plane, Sample, Stage, Step, Tile
from pksvd_cli.threads import Workers

HALO = Halo(pixels=32, planes=4)


@dataclass(frozen=True)
class Link:
    """Finds the runs of each tile, and the drift between their planes. It comes before the other stages here."""

    def fit(self, sample: Sample, workers: Workers) -> Linking:
        assert sample.patches_3d is not None
        return Linking(sample.patches_3d.axes, sample.space.guide_weights)


@dataclass(frozen=True)
class Linking:
    """The step of `Link`. Runs lie along the first of the `axes`."""

    axes: tuple[int, ...]
    guide_weights: np.ndarray
    name = "matching planes"
    halo = HALO

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        numbers = np.arange(len(tile.planes)).reshape(tile.shape)
        order = np.moveaxis(numbers, self.axes[0], -1).ravel().tolist()
        length = tile.shape[self.axes[0]]
        spectra = list(workers.map(lambda number: BlockSpectra.of(tile.planes[number], self.guide_weights), order))
        pairs = list(workers.map(lambda pair: measure_coherence(*pair), pairwise(spectra)))

        starts = [0]
        for position, pair in enumerate(pairs, 1):
            if position % length == 0 or pair.coherence < MIN_COHERENCE:
                starts.append(position)
        runs = tuple(range(start, stop) for start, stop in pairwise([*starts, len(order)]))
        drift = np.cumsum([(0, 0), *(pair.drift for pair in pairs)], axis=0)
        # Along any axis but these two, a tile is one plane thick.
        stride = length if len(order) > length else 0
        return replace(tile, order=tuple(order), links=Links(runs, drift, stride))


class Spanning(Protocol):
    """The part of a step that works on runs of several planes."""

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        """All the planes, with better estimates for those in the runs of `links`."""


class SpanningStage(Protocol):
    """The part of a stage that works on runs of several planes."""

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> Spanning:
        """`lone` is the fitted step for single planes."""


@dataclass(frozen=True)
class ByRuns:
    """`linked` takes the planes that have neighbours, and `lone` the others."""

    lone: Stage
    linked: SpanningStage

    def fit(self, sample: Sample, workers: Workers) -> InRuns:
        lone = self.lone.fit(sample, workers)
        return InRuns(lone, self.linked.fit(sample, lone, workers))


@dataclass(frozen=True)
class InRuns:
    """The step of `ByRuns`."""

    lone: Step
    linked: Spanning
    halo = HALO

    @property
    def name(self) -> str:
        return self.lone.name

    @property
    def dictionary(self) -> Dictionary | None:
        return self.linked.coding_3d.dictionary if isinstance(self.linked, Coding3D) else None

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        assert tile.links is not None
        planes = [tile.planes[number] for number in tile.order]
        long_runs = tuple(run for run in tile.links.runs if len(run) > 1)
        if long_runs:
            planes = self.linked.apply(planes, replace(tile.links, runs=long_runs), tile.origin, workers)

        def apply_alone(position: int, own_workers: Workers) -> Plane:
            return self.lone.apply(Tile((planes[position],), tile.origin), own_workers).planes[0]

        lone_positions = [run[0] for run in tile.links.runs if len(run) == 1]
        for position, plane in zip(lone_positions, workers.share(apply_alone, lone_positions), strict=True):
            planes[position] = plane
        return replace(tile, planes=tuple(planes[position] for position in np.argsort(tile.order)))


@dataclass(frozen=True)
class SparseCoding3D:
    """Learns a dictionary of 3-D patches, with the same method as the 2-D one."""

    coding: SparseCoding

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> Coding3D:
        assert sample.patches_3d is not None and isinstance(lone, Coding)
        return Coding3D(self.coding.fit(replace(sample, space=sample.patches_3d.space), workers), lone)


@dataclass(frozen=True)
class Coding3D:
    """`coding_2d` takes the runs that are shorter than a 3-D atom."""

    coding_3d: Coding
    coding_2d: Coding

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        out = list(planes)
        for run in links.runs:
            coding = self.coding_3d if len(run) >= self.coding_3d.depth else self.coding_2d
            out[run.start : run.stop] = coding.code(planes[run.start : run.stop], origin, workers)
        return out


@dataclass(frozen=True)
class NonLocalFilter3D:
    """`table` holds the fitted constants of passes whose patches and searches span planes."""

    table: PassTable

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> NonLocalStep3D:
        passes = self.table.blended(sample.space.signal_power)
        return NonLocalStep3D(passes, sample.space.matching_weights)


@dataclass(frozen=True)
class NonLocalStep3D:
    """Channels are matched together if there are `guide_weights` to mix them by."""

    passes: tuple[Pass, ...]
    guide_weights: np.ndarray | None

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        for settings in self.passes:
            # A patch is no deeper than its run.
            for depth in sorted({min(len(run), settings.depth) for run in links.runs}):
                runs = tuple(run for run in links.runs if min(len(run), settings.depth) == depth)
                shallower = settings._replace(depth=depth, plane_step=min(settings.plane_step, depth))
                filter_channels(planes, shallower, self.guide_weights, workers, origin, replace(links, runs=runs))
        return list(planes)
