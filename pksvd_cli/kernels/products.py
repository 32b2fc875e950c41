"""Matrix products of plain arrays, on our own kernel."""

import numpy as np

from pksvd_cli.kernels.buffers import aligned_zeros, padded, round_up, row_pitch
from pksvd_cli.kernels.matrices import multiply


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


def along_both_axes(down: np.ndarray, image: np.ndarray, across: np.ndarray) -> np.ndarray:
    """down @ image @ across.T: a linear map along each axis."""
    return inner_products(down, inner_products(image, across).T)
