"""The potentials of weighted subtractive clustering: eq. 5 of the sub-clustering paper."""

from typing import Any

import numpy as np

from pksvd_cli.kernels.buffers import LANES
from pksvd_cli.kernels.compiling import REAL, floats, helper, kernel
from pksvd_cli.kernels.matrices import multiply_panel
from pksvd_cli.kernels.simd import load, maximum, pointer, shift, splat, store

# The points at which potentials are summed together, and the points that are added to them at once.
PANEL = LANES
BLOCK = 64
# The exponential stops here, clear of denormals.
_MIN_EXPONENT = -32.0


@helper
def _exp(exponents: Any) -> Any:
    """exp(x) for x ≤ 0, by scaling and squaring: a Taylor series of exp(x / 64), squared six times."""
    small = maximum(exponents, _MIN_EXPONENT) * (1 / 64)
    power = (((small * (1 / 24) + 1 / 6) * small + 1 / 2) * small + 1.0) * small + 1.0
    for _ in range(6):
        power *= power
    return power


@kernel(floats(3), floats(2), floats(1), REAL, floats(2), floats(2))
def sum_potentials(
    panels: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    sharpness: float,
    cosines: np.ndarray,
    potentials: np.ndarray,
) -> None:
    """potentials (P, PANEL) = Σᵢ weightᵢ exp(sharpness (|cos| − 1)), over unit `points` (N, n).

    panels (P, n, PANEL) holds the points to evaluate at, as columns. N is a multiple of PANEL_ROWS, and
    cosines (BLOCK, PANEL) is scratch.
    """
    count, length = points.shape
    for panel in range(len(panels)):
        columns = shift(pointer(panels), panel * length * PANEL)
        sums = splat(0.0, PANEL)
        for first in range(0, count, BLOCK):
            rows = min(BLOCK, count - first)
            block = shift(pointer(points), first * length)
            multiply_panel(pointer(cosines), block, columns, rows, length, length, PANEL)
            for row in range(rows):
                scaled = load(pointer(cosines), row * PANEL, PANEL) * sharpness
                magnitudes = maximum(scaled, 0.0 - scaled)
                sums += _exp(magnitudes - sharpness) * pointer(weights)[first + row]
        store(pointer(potentials), panel * PANEL, sums)
