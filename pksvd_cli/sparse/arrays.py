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
    rows, depth, pitch = round_up(len(left), 4), left.shape[1], row_pitch(len(right))
    out = aligned_zeros(rows, pitch)
    multiply(out, padded(left, rows, depth), padded(right.T, depth, pitch))
    return out[: len(left), : len(right)]


def row_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. Rows of zeros stay so."""
    return rows / np.maximum(row_norms(rows), np.finfo(np.float32).tiny)[:, None]


def spans(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
