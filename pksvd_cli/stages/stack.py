"""Stages for a stack whose planes resemble each other. A plane that has no such neighbour is treated as a picture."""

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
    """Finds the cuts and the drift between the planes of each tile."""

    def fit(self, sample: Sample, workers: Workers) -> "Linking":
        assert sample.patches_3d is not None
        return Linking(sample.patches_3d.axes, sample.space.guide_weights)


@dataclass(frozen=True)
class Linking:
    axes: tuple[int, ...]
    guide_weights: np.ndarray
    name, halo = "matching planes", HALO

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        chains = np.moveaxis(np.arange(len(tile.planes)).reshape(tile.shape), self.axes[0], -1)
        order, length = chains.ravel().tolist(), chains.shape[-1]
        details = list(workers.map(lambda number: BlockSpectra.of(tile.planes[number], self.guide_weights), order))
        found = list(workers.map(lambda pair: measure_coherence(*pair), pairwise(details)))
        cuts = [place for place, each in enumerate(found, 1) if each.coherence < MIN_COHERENCE or not place % length]
        runs = tuple(range(start, stop) for start, stop in pairwise([0, *cuts, len(order)]))
        drift = np.cumsum([(0, 0), *(each.drift for each in found)], axis=0)
        # Along any axis but these two, a tile is one plane thick.
        return replace(tile, order=tuple(order), links=Links(runs, drift, length * (len(order) > length)))


class Spanning(Protocol):
    """The part of a stage that works on linked planes."""

    def apply(
        self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers
    ) -> list[Plane]: ...


class SpanningStage(Protocol):
    def fit(self, sample: Sample, lone: Step, workers: Workers) -> Spanning: ...


@dataclass(frozen=True)
class ByRuns:
    """`linked` takes the planes that have neighbours, and `lone` the others."""

    lone: Stage
    linked: SpanningStage

    def fit(self, sample: Sample, workers: Workers) -> "InRuns":
        lone = self.lone.fit(sample, workers)
        return InRuns(lone, self.linked.fit(sample, lone, workers))


@dataclass(frozen=True)
class InRuns:
    lone: Step
    linked: Spanning
    halo = HALO

    @property
    def name(self) -> str:
        return self.lone.name

    @property
    def dictionary(self) -> Dictionary | None:
        return self.linked.deep.dictionary if isinstance(self.linked, Coding3D) else None

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        assert tile.links is not None
        planes, runs = [tile.planes[number] for number in tile.order], tile.links.runs
        if linked := tuple(run for run in runs if len(run) > 1):
            planes = self.linked.apply(planes, replace(tile.links, runs=linked), tile.origin, workers)
        lone = [run[0] for run in runs if len(run) == 1]
        done = workers.share(lambda place, own: self.lone.apply(Tile((planes[place],), tile.origin), own), lone)
        for place, result in zip(lone, done, strict=True):
            (planes[place],) = result.planes
        return replace(tile, planes=tuple(planes[place] for place in np.argsort(tile.order)))


@dataclass(frozen=True)
class SparseCoding3D:
    """Learns atoms that span planes, with the same method as flat ones."""

    coding: SparseCoding

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> "Coding3D":
        assert sample.patches_3d is not None and isinstance(lone, Coding)
        return Coding3D(self.coding.fit(replace(sample, space=sample.patches_3d.space), workers), lone)


@dataclass(frozen=True)
class Coding3D:
    """`flat` codes the runs that are shorter than an atom."""

    deep: Coding
    flat: Coding

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        out = list(planes)
        for run in links.runs:
            coding = self.deep if len(run) >= self.deep.depth else self.flat
            out[run.start : run.stop] = coding.code(planes[run.start : run.stop], origin, workers)
        return out


@dataclass(frozen=True)
class NonLocalFilter3D:
    """`table` holds the fitted constants of passes whose patches and searches span planes."""

    table: PassTable

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> "NonLocalStep3D":
        passes = self.table.blended(sample.space.signal_power)
        return NonLocalStep3D(passes, sample.space.guide_weights if sample.space.related else None)


@dataclass(frozen=True)
class NonLocalStep3D:
    passes: tuple[Pass, ...]
    guide_weights: np.ndarray | None

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        for settings in self.passes:
            # A patch is no deeper than its run.
            for depth in sorted({min(len(run), settings.depth) for run in links.runs}):
                runs = tuple(run for run in links.runs if min(len(run), settings.depth) == depth)
                own = settings._replace(depth=depth, plane_step=min(settings.plane_step, depth))
                filter_channels(planes, own, self.guide_weights, workers, origin, replace(links, runs=runs))
        return list(planes)
