"""Arrays that stay on disk, and are read and written a region at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod

import numpy as np

from pksvd_cli.threads import spans
from pksvd_cli.volume.volume import Region as Region
from pksvd_cli.volume.volume import shape_of

_PIECE_VALUES = 2**23


class Stored(ABC):
    """`chunks` is the shape of the pieces that are read and written whole."""

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def read(self, region: Region) -> np.ndarray: ...

    def write(self, region: Region, values: np.ndarray) -> None:
        raise TypeError("this array is only read")

    def pieces(self) -> list[Region]:
        """Regions of whole chunks that cover the array, for a pass over it in bounded memory."""
        lengths = list(self.chunks)
        for axis in reversed(range(len(lengths))):
            lengths[axis] = min(self.shape[axis], lengths[axis] * max(1, _PIECE_VALUES // prod(lengths)))
        return regions(self.shape, lengths)

    def __getitem__(self, index: tuple[int, ...]) -> np.ndarray:
        """One place along the leading axes, as a writer of pages asks for it."""
        rest = (slice(0, size) for size in self.shape[len(index) :])
        return self.read((*(slice(at, at + 1) for at in index), *rest))[(0,) * len(index)]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Computed(Stored):
    """An array whose regions are made as they are read, such as a crop of another."""

    def __init__(
        self, shape: tuple[int, ...], chunks: Sequence[int], dtype: np.dtype, read: Callable[[Region], np.ndarray]
    ) -> None:
        self.shape = shape
        self.chunks = tuple(map(min, chunks, shape, strict=False))
        self.dtype = dtype
        self._read = read

    def read(self, region: Region) -> np.ndarray:
        return self._read(region)


class Pages(Stored):
    """An array whose trailing axes are pages, which `read_page` gives by their number."""

    def __init__(
        self, shape: tuple[int, ...], page_axes: int, dtype: np.dtype, read_page: Callable[[int], np.ndarray]
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._read_page = read_page
        self._leading = len(shape) - page_axes
        self.chunks = (1,) * self._leading + shape[self._leading :]

    def read(self, region: Region) -> np.ndarray:
        out = np.empty(shape_of(region), self.dtype)
        for place, number in self._pages_in(region):
            out[place] = self._read_page(number).reshape(self.shape[self._leading :])[region[self._leading :]]
        return out

    def _pages_in(self, region: Region) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each page's index in the region, and its number."""
        leading = region[: self._leading]
        for index in np.ndindex(shape_of(leading)):
            number = 0
            for offset, span, size in zip(index, leading, self.shape, strict=False):
                number = number * size + span.start + offset
            yield index, number


def regions(shape: Sequence[int], lengths: Sequence[int]) -> list[Region]:
    return list(product(*map(spans, shape, lengths, strict=False)))
