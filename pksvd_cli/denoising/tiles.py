"""Cutting a plane into tiles, so that working memory does not grow with the image."""

from itertools import pairwise
from math import ceil
from typing import NamedTuple

# Context around a tile. It covers a patch and a search window's reach, which is all that visibly matters.
HALO = 28
TILE_VALUES = 3 * 1400**2


class Span(NamedTuple):
    """A tile along one axis."""

    kept: slice  # in the plane
    read: slice  # in the plane, with the halo

    @property
    def inner(self) -> slice:
        """`kept`, counted from the start of `read`."""
        return slice(self.kept.start - self.read.start, self.kept.stop - self.read.start)


def tile_spans(start: int, stop: int, extent: int, channels: int, halo: int) -> list[Span]:
    """Even tiles that cover start:stop of an axis of this extent."""
    longest = max(4 * halo, (TILE_VALUES / max(channels, 3)) ** 0.5)
    count = ceil((stop - start) / longest)
    cuts = [start + (stop - start) * index // count for index in range(count + 1)]
    return [Span(slice(a, b), slice(max(0, a - halo), min(extent, b + halo))) for a, b in pairwise(cuts)]
