"""Aligned and padded arrays, as the kernels want them.

An array's pitch is the distance from one row to the next, in values. It may be more than the width.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

# The float32 values in the kernels' usual vector, which is also one cache line.
LANES = 16
# Matrix products work on this many rows at once.
PANEL_ROWS = 4
_CACHE_LINE_BYTES = 64
# Spare values in a buffer: one vector to align its start, and one for loads that run past its end.
_SLACK = 2 * LANES


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def row_pitch(width: int) -> int:
    """An odd number of cache lines, so that the rows of a column do not evict each other."""
    return round_up(width, LANES) | LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, with slack after them for vector loads."""
    return _aligned(np.zeros(prod(shape) + _SLACK, np.float32), shape)


def aligned_empty(*shape: int) -> np.ndarray:
    """As `aligned_zeros`, for values that are all about to be written."""
    return _aligned(np.empty(prod(shape) + _SLACK, np.float32), shape)


def _aligned(buffer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    bytes_to_next_line = -buffer.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // buffer.itemsize
    return buffer[start : start + prod(shape)].reshape(shape)


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    """An aligned float32 copy of `array`, extended with zeros to `shape`."""
    out = aligned_zeros(*shape)
    out[tuple(slice(size) for size in array.shape)] = array
    return out


@dataclass(frozen=True)
class Canvas:
    """Images (..., height, width) with room after each row for the kernels' wide loads.

    Only a kernel should be given `buffer`. Everything else uses `pixels`.
    """

    buffer: np.ndarray
    width: int

    @classmethod
    def zeros(cls, *shape: int) -> Canvas:
        *leading, width = shape
        return cls(aligned_zeros(*leading, row_pitch(width + LANES)), width)

    @classmethod
    def of(cls, images: np.ndarray) -> Canvas:
        """A float32 copy of `images`."""
        canvas = cls.zeros(*images.shape)
        canvas.pixels[...] = images
        return canvas

    @property
    def pixels(self) -> np.ndarray:
        return self.buffer[..., : self.width]

    @property
    def pitch(self) -> int:
        return self.buffer.shape[-1]

    def __getitem__(self, leading: int | slice) -> Canvas:
        return Canvas(self.buffer[leading], self.width)
