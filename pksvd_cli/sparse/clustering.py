"""Weighted subtractive clustering of directions: section 2.2 of the sub-clustering paper.

d and −d are one atom, so the squared distance between unit points is 2 − 2|cos|.
"""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.kernels.buffers import PANEL_ROWS, aligned_zeros, padded, round_up, row_pitch
from pksvd_cli.kernels.matrices import multiply
from pksvd_cli.kernels.potentials import BLOCK, PANEL, sum_potentials
from pksvd_cli.threads import Workers, spans

# Multiplications per job: a few milliseconds.
_JOB_WORK = 2**26


def potentials(points: np.ndarray, weights: np.ndarray, radius: float, workers: Workers) -> np.ndarray:
    """Eq. 5, Σⱼ weightⱼ exp(−4 distanceⱼ² / radius²), at each of the unit `points` (N, n), in memory linear in N."""
    count, length = points.shape
    rows = padded(points, round_up(count, PANEL), length)
    row_weights = padded(weights, len(rows))
    sums = aligned_zeros(len(rows) // PANEL, PANEL)

    def sum_panels(span: slice) -> None:
        columns = rows.reshape(-1, PANEL, length)[span].transpose(0, 2, 1)
        panels = padded(columns, *columns.shape)
        scratch = aligned_zeros(BLOCK, PANEL)
        sum_potentials(panels, rows, row_weights, _sharpness(radius), scratch, sums[span])

    panels_per_job = max(1, _JOB_WORK // (PANEL * rows.size))
    workers.run(sum_panels, spans(len(sums), panels_per_job))
    return sums.ravel()[:count]


def _sharpness(radius: float) -> float:
    """exp(−distance² / (radius² / 4)) is exp(sharpness (|cos| − 1))."""
    return 8 / radius**2


@dataclass(frozen=True)
class Clustering:
    """The parameters of subtractive clustering. The ratios are shares of the highest potential."""

    radius: float  # r_a
    suppression_radius: float  # r_b
    accept_ratio: float  # α
    reject_ratio: float  # β

    def centres(
        self, points: np.ndarray, weights: np.ndarray, workers: Workers, limit: int | None = None
    ) -> np.ndarray:
        """Indices of up to `limit` centres among the unit `points` (N, n), strongest first."""
        count, length = points.shape
        if not weights.any():
            return np.empty(0, np.intp)
        potential = potentials(points, weights, self.radius, workers)
        potential /= potential.max()
        # The kernel multiplies several rows at once, of which only the first is used.
        columns = padded(points.T, length, row_pitch(count))
        centre = aligned_zeros(PANEL_ROWS, length)
        products = aligned_zeros(PANEL_ROWS, columns.shape[1])
        nearest_cosines = np.zeros(count, np.float32)
        chosen: list[int] = []
        best = int(potential.argmax())
        while len(chosen) != limit and potential[best] > self.reject_ratio:
            chosen.append(best)
            centre[0] = points[best]
            multiply(products, centre, columns)
            cosines = np.minimum(np.abs(products[0, :count]), 1)
            # Eq. 4: a centre suppresses the potentials around it.
            potential -= potential[best] * np.exp(_sharpness(self.suppression_radius) * (cosines - 1))
            # The γ rule. Potentials and distances only fall, so a point that fails it now is out for good.
            np.maximum(nearest_cosines, cosines, out=nearest_cosines)
            gamma = potential + np.sqrt(2 - 2 * nearest_cosines) / self.radius
            potential[(potential <= self.accept_ratio) & (gamma <= 1)] = 0
            potential[best] = 0
            best = int(potential.argmax())
        return np.array(chosen, np.intp)
