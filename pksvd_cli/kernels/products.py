"""Matrix products of plain arrays, on our own kernel."""

import numpy as np

from pksvd_cli.kernels.buffers import LANES, PANEL_ROWS, aligned_zeros, padded, round_up, row_pitch
from pksvd_cli.kernels.matrices import multiply

# Rows this short do not evict each other from the cache, whatever their pitch.
_SHORT_ROW = 64


def inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right.T in float32, with the same bits whatever the machine's BLAS and its threads."""
    rows, depth = left.shape
    columns = len(right)
    left = np.ascontiguousarray(left, np.float32)
    pitch = round_up(columns, LANES) if columns <= _SHORT_ROW else row_pitch(columns)
    out = aligned_zeros(round_up(rows, PANEL_ROWS), pitch)
    transposed = padded(right.T, depth, pitch)
    # Only the last few rows of `left` are copied for padding.
    whole = rows - rows % PANEL_ROWS
    multiply(out[:whole], left[:whole], transposed)
    multiply(out[whole:], padded(left[whole:], len(out) - whole, depth), transposed)
    return out[:rows, :columns]


def along_both_axes(down: np.ndarray, image: np.ndarray, across: np.ndarray) -> np.ndarray:
    """down @ image @ across.T: a linear map along each axis."""
    return inner_products(down, inner_products(image, across).T)
