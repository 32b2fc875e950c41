"""Small dense matrix products. BLAS is slower at these sizes, and brings threads of its own."""

from typing import Any

import numpy as np

from pksvd_cli.kernels.buffers import LANES, PANEL_ROWS
from pksvd_cli.kernels.compiling import floats, helper, kernel
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store

Pointer = Any

# This many rows of the left matrix stay in the cache while the right one's panels pass.
_BLOCK_ROWS = 64


@helper
def multiply_panel(
    out: Pointer, left: Pointer, right: Pointer, rows: int, depth: int, left_pitch: int, pitch: int
) -> None:
    """A panel, which is LANES columns, of out = left @ right, where `left` is (rows, depth).

    `rows` is a multiple of PANEL_ROWS, and `out` and `right` share a pitch.
    """
    for row in range(0, rows, PANEL_ROWS):
        factors = shift(left, row * left_pitch)
        first = second = third = fourth = splat(0.0, LANES)
        for inner in range(depth):
            values = load(right, inner * pitch, LANES)
            first += values * factors[inner]
            second += values * factors[inner + left_pitch]
            third += values * factors[inner + 2 * left_pitch]
            fourth += values * factors[inner + 3 * left_pitch]
        store(out, row * pitch, first)
        store(out, (row + 1) * pitch, second)
        store(out, (row + 2) * pitch, third)
        store(out, (row + 3) * pitch, fourth)


@kernel(floats(2), floats(2), floats(2))
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out = left @ right, for a multiple of PANEL_ROWS rows and of LANES columns."""
    rows, depth = left.shape
    pitch = right.shape[1]
    for top in range(0, rows, _BLOCK_ROWS):
        for column in range(0, pitch, LANES):
            multiply_panel(
                shift(pointer(out), top * pitch + column),
                shift(pointer(left), top * depth),
                shift(pointer(right), column),
                min(_BLOCK_ROWS, rows - top),
                depth,
                depth,
                pitch,
            )
