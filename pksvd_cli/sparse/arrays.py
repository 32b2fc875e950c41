"""Arrays shaped as the kernels want them."""

from math import prod

import numpy as np

from pksvd_cli.kernels.matrices import multiply


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def row_pitch(width: int) -> int:
    """An odd number of cache lines, so that the rows of a column do not evict each other."""
    return round_up(width, 16) | 16


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, with slack after them for vector loads."""
    size = prod(shape)
    buffer = np.zeros(size + 32, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    """An aligned float32 copy of `array`, extended with zeros to `shape`."""
    out = aligned_zeros(*shape)
    out[tuple(slice(size) for size in array.shape)] = array
    return out


def inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right.T, with the same bits whatever the machine's BLAS and its threads."""
    (rows, depth), columns = left.shape, len(right)
    left = np.ascontiguousarray(left, np.float32)
    pitch = round_up(columns, 16) if columns <= 64 else row_pitch(columns)
    out, transposed = aligned_zeros(round_up(rows, 4), pitch), padded(right.T, depth, pitch)
    whole = rows - rows % 4
    multiply(out[:whole], left[:whole], transposed)
    multiply(out[whole:], padded(left[whole:], len(out) - whole, depth), transposed)
    return out[:rows, :columns]


def sandwich(down: np.ndarray, image: np.ndarray, across: np.ndarray) -> np.ndarray:
    """down @ image @ across.T: a linear map along each axis."""
    return inner_products(down, inner_products(image, across).T)


def hat_weights(positions: np.ndarray, knots: int) -> np.ndarray:
    """(len(positions), knots): linear interpolation between knots at 0, 1, 2, …"""
    return (1 - np.abs(positions.clip(0, knots - 1)[:, None] - np.arange(knots))).clip(0)


def row_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. Rows of zeros stay so."""
    return rows / np.maximum(row_norms(rows), np.finfo(np.float32).tiny)[:, None]


def spans(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
