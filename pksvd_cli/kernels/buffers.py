"""Arrays shaped as the kernels want them."""

from dataclasses import dataclass
from math import prod

import numpy as np


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def row_pitch(width: int) -> int:
    """An odd number of cache lines, so that the rows of a column do not evict each other."""
    return round_up(width, 16) | 16


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, with slack after them for vector loads."""
    return _aligned(np.zeros(prod(shape) + 32, np.float32), shape)


def aligned_empty(*shape: int) -> np.ndarray:
    """The same for values that are all about to be written."""
    return _aligned(np.empty(prod(shape) + 32, np.float32), shape)


def _aligned(buffer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    start = -buffer.ctypes.data % 64 // 4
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
    def zeros(cls, *shape: int) -> "Canvas":
        return cls(aligned_zeros(*shape[:-1], row_pitch(shape[-1] + 16)), shape[-1])

    @classmethod
    def of(cls, images: np.ndarray) -> "Canvas":
        canvas = cls.zeros(*images.shape)
        canvas.pixels[...] = images
        return canvas

    @property
    def pixels(self) -> np.ndarray:
        return self.buffer[..., : self.width]

    @property
    def pitch(self) -> int:
        return self.buffer.shape[-1]

    def __getitem__(self, leading: int | slice) -> "Canvas":
        return Canvas(self.buffer[leading], self.width)
