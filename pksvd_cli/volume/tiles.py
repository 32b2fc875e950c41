"""Cutting a volume into tiles, so that working memory does not grow with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import ceil, prod
from typing import NamedTuple, Self

from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.volume import Region, shape_of

TILE_VALUES = 3 * 1150**2
# Tiles are read from multiples of this, so that a stage that works at coarser scales sees the same grid in each.
GRID = 8
_SIDEWAYS_PLANES = 5
_MOST_PLANES = 128


class Halo(NamedTuple):
    """The context around a tile: within a plane, and along the axis whose planes borrow from each other."""

    pixels: int = 0
    planes: int = 0

    @classmethod
    def covering(cls, halos: Iterable[Halo]) -> Halo:
        return cls(*map(max, zip(*halos, strict=True)))


class TileBounds(NamedTuple):
    """Where a tile lies in the volume: the `core` that it gives, and the region that it reads, with the halo."""

    core: Region
    read: Region


def within(region: Region, outer: Region) -> Region:
    """`region`, counted from the start of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


def overlap(first: Region, second: Region) -> Region:
    """Along an axis where they do not meet, its stop is not beyond its start."""
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


@dataclass(frozen=True)
class Tiling:
    """Tiles whose cores cover `region`. None reads the core of one that is more than `lag` places before it.

    Each has a halo in depth along the first `spanned` axis, and a few planes along the second.
    """

    region: Region
    tiles: list[TileBounds]
    lag: int

    @classmethod
    def of(cls, volume: AnyVolume, region: Region, halo: Halo, spanned: tuple[int, ...] = ()) -> Self:
        """Even tiles, which are one plane thick along any axis that is not spanned."""
        return cls._with_lengths(volume, region, _tile_lengths(volume, halo, spanned), halo, spanned)

    @classmethod
    def of_blocks(cls, volume: AnyVolume, halo: Halo, spanned: tuple[int, ...] = ()) -> Self:
        """The pieces in which a large volume is read: its tiles, with small ones side by side in one piece."""
        lengths = _tile_lengths(volume, halo, spanned)
        for axis in reversed(range(len(volume.axes))):
            if axis not in spanned:
                values = prod(map(min, lengths, volume.shape, strict=True)) * volume.channels
                lengths[axis] = max(1, 2 * TILE_VALUES // values)
        return cls._with_lengths(volume, volume.whole, lengths, halo, spanned)

    @classmethod
    def within_block(cls, block: AnyVolume, region: Region, halo: Halo, spanned: tuple[int, ...] = ()) -> Self:
        """The tiles that lie side by side in one of those pieces."""
        lengths = [size if axis in spanned else 1 for axis, size in enumerate(block.shape[:-2])]
        return cls._with_lengths(block, region, [*lengths, block.height, block.width], halo, spanned)

    @classmethod
    def _with_lengths(
        cls, volume: AnyVolume, region: Region, lengths: Sequence[float], halo: Halo, spanned: tuple[int, ...]
    ) -> Self:
        reaches = [0] * len(volume.axes) + [halo.pixels] * 2
        if spanned:
            reaches[spanned[0]] = halo.planes
        grids = [1] * len(volume.axes) + [GRID if halo.pixels else 1] * 2
        axes = list(map(even_spans, region, volume.shape, lengths, reaches, grids, strict=True))
        for axis in spanned:
            # A plane's result depends on which others share its tile, so a region keeps those of the whole.
            spans = even_spans(volume.whole[axis], volume.shape[axis], lengths[axis], reaches[axis])
            cores = (overlap((core,), (region[axis],))[0] for core, _ in spans)
            axes[axis] = [(core, read) for core, (_, read) in zip(cores, spans, strict=True) if core.start < core.stop]
        counts = [len(spans) for spans in axes]
        lag = sum(prod(counts[axis + 1 :]) for axis, reach in enumerate(reaches) if reach and counts[axis] > 1)
        return cls(region, [TileBounds(*zip(*spans, strict=True)) for spans in product(*axes)], lag)

    def limited_to(self, region: Region) -> Self:
        """The tiles that meet `region`. Each reads what it read before, and gives only its part of the region."""
        tiles = [TileBounds(overlap(core, region), read) for core, read in self.tiles]
        return replace(self, region=region, tiles=[bounds for bounds in tiles if min(shape_of(bounds.core)) > 0])


def _tile_lengths(volume: AnyVolume, halo: Halo, spanned: tuple[int, ...]) -> list[float]:
    """The greatest length of a core along each axis."""
    lengths = [1.0] * len(volume.axes)
    side = (TILE_VALUES / max(volume.channels, 3)) ** 0.5
    if spanned:
        sideways = 1
        for axis in spanned[1:]:
            sideways = min(volume.shape[axis], _SIDEWAYS_PLANES)
            lengths[axis] = sideways
        room = 2 * TILE_VALUES / (volume.channels * sideways)
        lengths[spanned[0]], side = _least_overlap(volume.shape[spanned[0]], volume.shape[-2:], halo, room)
    return lengths + [max(4 * halo.pixels + GRID, side)] * 2


def _least_overlap(planes: int, size: tuple[int, ...], halo: Halo, room: float) -> tuple[float, float]:
    """The depth and the side of the cores that read least twice, among tiles of up to `room` pixels."""

    def read(extent: int, core: float, reach: int) -> float:
        return extent + 2 * reach * (ceil(extent / core) - 1)

    def side_for(depth: int) -> float:
        area = room / min(planes, depth + 2 * halo.planes)
        return max(size) if area >= prod(size) else max(4 * halo.pixels + GRID, area**0.5 - 2 * halo.pixels)

    def total(depth: int) -> float:
        return read(planes, depth, halo.planes) * prod(read(extent, side_for(depth), halo.pixels) for extent in size)

    deepest = room / prod(min(extent, 6 * halo.pixels + GRID) for extent in size)
    shallowest = max(2 * halo.planes, 1)
    depths = range(shallowest, max(shallowest, min(planes, int(deepest), _MOST_PLANES)) + 1)
    depth = min(depths, key=total)
    return depth, side_for(depth)


def even_spans(wanted: slice, extent: int, longest: float, reach: int, grid: int = 1) -> list[tuple[slice, slice]]:
    """The cores that cover `wanted` along an axis of this extent, each with the span that it reads.

    That starts at a multiple of `grid`.
    """
    length = wanted.stop - wanted.start
    count = ceil(length / longest)
    ends = [wanted.start + length * index // count for index in range(count + 1)]
    return [(slice(a, b), slice(max(0, a - reach) // grid * grid, min(extent, b + reach))) for a, b in pairwise(ends)]
