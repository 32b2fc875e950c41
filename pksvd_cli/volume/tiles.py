"""Cutting a volume into tiles, so that working memory does not grow with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from math import ceil, prod
from typing import NamedTuple

from pksvd_cli.volume.volume import Region, Volume

TILE_VALUES = 3 * 1200**2
# Tiles are read from multiples of this, so that a stage that works at coarser scales sees the same grid in each.
GRID = 8


class Halo(NamedTuple):
    """The context around a tile: within a plane, and along each axis that counts planes."""

    pixels: int = 0
    planes: int = 0

    @classmethod
    def covering(cls, halos: Iterable["Halo"]) -> "Halo":
        return cls(*map(max, zip(*halos, strict=True)))


class Cut(NamedTuple):
    """Where a tile lies in the volume: the `core` that it gives, and the region that it reads, with the halo."""

    core: Region
    read: Region


def within(region: Region, outer: Region) -> Region:
    """`region`, counted from the start of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


@dataclass(frozen=True)
class Tiling:
    """`lag`: no tile reads the core of one that is more than this many places before it."""

    cuts: list[Cut]
    lag: int

    @classmethod
    def of(cls, volume: Volume, region: Region, halo: Halo) -> "Tiling":
        """Even tiles that cover `region`. Without a halo in depth, each is part of one plane."""
        leading, depth = len(volume.axes), max(1, 4 * halo.planes)
        planes = prod(min(size, depth + 2 * halo.planes) for size in volume.shape[:-2])
        side = max(4 * halo.pixels + GRID, (TILE_VALUES / max(volume.channels * planes, 3)) ** 0.5)
        reaches = [halo.planes] * leading + [halo.pixels] * 2
        axes = list(
            map(
                even_spans,
                region,
                volume.shape,
                [depth] * leading + [side] * 2,
                reaches,
                [1] * leading + [GRID if halo.pixels else 1] * 2,
            )
        )
        counts = [len(each) for each in axes]
        lag = sum(prod(counts[axis + 1 :]) for axis, reach in enumerate(reaches) if reach and counts[axis] > 1)
        return cls([Cut(*zip(*spans, strict=True)) for spans in product(*axes)], lag)


def even_spans(wanted: slice, extent: int, longest: float, reach: int, grid: int = 1) -> list[tuple[slice, slice]]:
    """The cores that cover `wanted` along an axis of this extent, each with the span that it reads.

    That starts at a multiple of `grid`.
    """
    length = wanted.stop - wanted.start
    count = ceil(length / longest)
    ends = [wanted.start + length * index // count for index in range(count + 1)]
    return [(slice(a, b), slice(max(0, a - reach) // grid * grid, min(extent, b + reach))) for a, b in pairwise(ends)]
