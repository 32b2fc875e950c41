"""Arrays whose values follow one another in a file, uncompressed and in C order."""

import io
import threading
from collections.abc import Iterable, Iterator
from math import prod
from typing import BinaryIO

import numpy as np

from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import native_dtype
from pksvd_cli.files.stored import Region, Stored, regions
from pksvd_cli.storage.failures import reading
from pksvd_cli.volume.volume import shape_of

_SLAB_BYTES = 16 << 20
# Reading past this many bytes costs about as much as one more seek and read.
_SKIPPED_BYTES = 16 << 10


class FlatArray(Stored):
    """An array of the `stored` type that starts `offset` bytes into a file of this `format`.

    It is read and not mapped, since a map counts against a limit on the address space.
    """

    def __init__(self, stream: BinaryIO, offset: int, shape: tuple[int, ...], stored: np.dtype, format: Format) -> None:
        self.shape = shape
        self.dtype = native_dtype(stored)
        self.chunks = (1,) * len(shape)
        self._stream = stream
        self._offset = offset
        self._stored = stored
        self._format = format
        self._strides = [prod(shape[axis + 1 :]) * stored.itemsize for axis in range(len(shape))]
        self._lock = threading.Lock()
        if stream.seek(0, io.SEEK_END) < offset + self.nbytes:
            raise EOFError("it is cut short")

    def read(self, region: Region) -> np.ndarray:
        values = np.empty(shape_of(region), self.dtype)
        # One run of the file is read for each index of the axes before this one.
        axis = self._run_axis(values.shape)
        run = np.empty((values.shape[axis], *self.shape[axis + 1 :]), self._stored)
        first = self._offset + self._distance(span.start for span in region[: axis + 1])
        with self._lock, reading(self._format.name):
            for index in np.ndindex(values.shape[:axis]):
                self._stream.seek(first + self._distance(index))
                read_into(self._stream, run)
                values[index] = run[:, *region[axis + 1 :]]
        return values

    def _distance(self, index: Iterable[int]) -> int:
        """In bytes, from the first value to the first one with these leading indices."""
        return sum(at * stride for at, stride in zip(index, self._strides, strict=False))

    def _run_axis(self, lengths: tuple[int, ...]) -> int:
        """The first axis along which a region of these lengths leaves only short gaps in the file."""
        for axis, stride in enumerate(self._strides):
            wanted = prod(lengths[axis + 1 :]) * self._stored.itemsize
            if stride - wanted <= _SKIPPED_BYTES and lengths[axis] * stride <= _SLAB_BYTES:
                return axis
        return len(lengths) - 1


def read_into(stream: BinaryIO, values: np.ndarray) -> None:
    """Fill a contiguous array from the stream."""
    if stream.readinto(values.reshape(-1).view(np.uint8).data) != values.nbytes:  # type: ignore[attr-defined]
        raise EOFError("it is cut short")


def slabs(pixels: Stored) -> Iterator[np.ndarray]:
    """Pieces of bounded size that follow one another in C order."""
    return map(pixels.read, regions(pixels.shape, _slab_shape(pixels.shape, pixels.dtype.itemsize)))


def _slab_shape(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """That of the largest piece that lies in one run, and takes at most `_SLAB_BYTES`."""
    lengths: list[int] = []
    for size in reversed(shape):
        room = _SLAB_BYTES // (prod(lengths) * itemsize)
        lengths.insert(0, min(size, max(room, 1)))
    return tuple(lengths)
