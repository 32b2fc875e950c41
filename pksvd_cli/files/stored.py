"""Arrays that stay on disk, and are read and written a region at a time."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pksvd_cli.threads import spans

Region = tuple[slice, ...]
# Runs pieces of work, each of which is told how many threads it may use, and gives their results in any order.
Runner = Callable[[Sequence[Callable[[int], Any]]], Iterable[Any]]


class Stored(ABC):
    """`chunks` is the shape of the pieces that are read and written whole."""

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def read(self, region: Region) -> np.ndarray: ...

    def write(self, region: Region, values: np.ndarray) -> None:
        raise TypeError("this array is only read")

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


class Pages(Stored):
    """An array whose trailing axes are pages, which `read_page` gives by their number."""

    def __init__(
        self, shape: tuple[int, ...], page_axes: int, dtype: np.dtype, read_page: Callable[[int], np.ndarray]
    ) -> None:
        self.shape, self.dtype, self._read_page, self._leading = shape, dtype, read_page, len(shape) - page_axes
        self.chunks = (1,) * self._leading + shape[self._leading :]

    def read(self, region: Region) -> np.ndarray:
        out = np.empty([span.stop - span.start for span in region], self.dtype)
        for place, number in self._pages_in(region):
            out[place] = self._read_page(number).reshape(self.shape[self._leading :])[region[self._leading :]]
        return out

    def _pages_in(self, region: Region) -> Iterator[tuple[tuple[int, ...], int]]:
        numbers = np.arange(prod(self.shape[: self._leading])).reshape(self.shape[: self._leading])
        return ((place, int(number)) for place, number in np.ndenumerate(numbers[region[: self._leading]]))


class Spool(Pages):
    """Whole pages in a nameless file in `folder`, which takes them in any order and vanishes when it is closed."""

    def __init__(self, shape: tuple[int, ...], page_axes: int, dtype: np.dtype, folder: Path) -> None:
        super().__init__(shape, page_axes, dtype, self._spooled)
        self._file, self._page_bytes = tempfile.TemporaryFile(dir=folder), prod(self.chunks) * dtype.itemsize  # noqa: SIM115

    def write(self, region: Region, values: np.ndarray) -> None:
        for place, number in self._pages_in(region):
            self._file.seek(number * self._page_bytes)
            self._file.write(values[place].tobytes())

    def close(self) -> None:
        self._file.close()

    def _spooled(self, number: int) -> np.ndarray:
        self._file.seek(number * self._page_bytes)
        return np.frombuffer(self._file.read(self._page_bytes), self.dtype)


def regions(shape: Sequence[int], lengths: Sequence[int]) -> list[Region]:
    return list(product(*map(spans, shape, lengths)))


def in_turn(threads: int) -> Runner:
    return lambda pieces: (piece(threads) for piece in pieces)
