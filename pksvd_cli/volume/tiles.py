"""Cutting a volume into tiles, so that working memory does not grow with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from math import ceil, prod
from typing import NamedTuple

from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.volume import Region

TILE_VALUES = 3 * 1150**2
# Tiles are read from multiples of this, so that a stage that works at coarser scales sees the same grid in each.
GRID = 8
_SIDEWAYS_PLANES, _MOST_PLANES = 5, 128


class Halo(NamedTuple):
    """The context around a tile: within a plane, and along the axis whose planes borrow from each other."""

    pixels: int = 0
    planes: int = 0

    @classmethod
    def covering(cls, halos: Iterable["Halo"]) -> "Halo":
        return cls(*map(max, zip(*halos, strict=True)))


class TileBounds(NamedTuple):
    """Where a tile lies in the volume: the `core` that it gives, and the region that it reads, with the halo."""

    core: Region
    read: Region


def within(region: Region, outer: Region) -> Region:
    """`region`, counted from the start of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


@dataclass(frozen=True)
class Tiling:
    """`lag`: no tile reads the core of one that is more than this many places before it."""

    tiles: list[TileBounds]
    lag: int

    @classmethod
    def of(cls, volume: AnyVolume, region: Region, halo: Halo, spanned: tuple[int, ...] = ()) -> "Tiling":
        """Even tiles that cover `region`.

        They have a halo in depth along the first `spanned` axis, a few planes along the second, and one along others.
        """
        reaches, lengths = [0] * len(volume.axes) + [halo.pixels] * 2, [1.0] * len(volume.axes)
        side = (TILE_VALUES / max(volume.channels, 3)) ** 0.5
        if spanned:
            sideways = min(volume.shape[spanned[1]], _SIDEWAYS_PLANES) if spanned[1:] else 1
            for axis in spanned[1:]:
                lengths[axis] = sideways
            room = 2 * TILE_VALUES / (volume.channels * sideways)
            lengths[spanned[0]], side = _least_overlap(volume.shape[spanned[0]], volume.shape[-2:], halo, room)
            reaches[spanned[0]] = halo.planes
        lengths += [max(4 * halo.pixels + GRID, side)] * 2
        grids = [1] * len(volume.axes) + [GRID if halo.pixels else 1] * 2
        axes = list(map(even_spans, region, volume.shape, lengths, reaches, grids))
        counts = [len(each) for each in axes]
        lag = sum(prod(counts[axis + 1 :]) for axis, reach in enumerate(reaches) if reach and counts[axis] > 1)
        return cls([TileBounds(*zip(*spans, strict=True)) for spans in product(*axes)], lag)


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
    depth = min(range(2 * halo.planes, max(2 * halo.planes, min(planes, int(deepest), _MOST_PLANES)) + 1), key=total)
    return depth, side_for(depth)


def even_spans(wanted: slice, extent: int, longest: float, reach: int, grid: int = 1) -> list[tuple[slice, slice]]:
    """The cores that cover `wanted` along an axis of this extent, each with the span that it reads.

    That starts at a multiple of `grid`.
    """
    length = wanted.stop - wanted.start
    count = ceil(length / longest)
    ends = [wanted.start + length * index // count for index in range(count + 1)]
    return [(slice(a, b), slice(max(0, a - reach) // grid * grid, min(extent, b + reach))) for a, b in pairwise(ends)]
