"""Rebuilding an image from its coded patches: eq. 10 of the PK-SVD paper. The noise has σ = 1."""

from math import isqrt

import numpy as np

from pksvd_cli.kernels.buffers import Canvas, aligned_zeros, round_up
from pksvd_cli.kernels.patches import scatter_patches
from pksvd_cli.sparse.patches import (
    flat_corners,
    grid,
    take_patches,
    taper,
    values_at_patches,
    weighted_average,
)
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers, spans

# Patches per job. They and their estimates stay in the processor's cache.
_JOB_PATCHES = 4096
# A flat patch has no error and no penalty, and would get an infinite weight.
_LEAST_COST = 1.0


def reconstruct(
    noisy: Canvas,
    pursuit: Pursuit,
    workers: Workers,
    *,
    noisy_weight: float,
    weigh_by_cost: bool = True,
    step: int = 1,
    origin: tuple[int, int] = (0, 0),
    variance: np.ndarray | None = None,
) -> Canvas:
    """Code the patches of each channel of `noisy` (C, height, width), and average them.

    `noisy_weight` is λ. Patches are `step` apart, on the grid of an image in which this tile starts at
    `origin`. `variance` maps the noise where it is uneven.
    """
    (channels, height, width), pitch = noisy.pixels.shape, noisy.pitch
    side = isqrt(pursuit.length)
    step = min(step, side)
    weights = taper(side)
    rows, columns = grid(height, side, step, -origin[0]), grid(width, side, step, -origin[1])

    def rebuild_band(job: tuple[int, slice]) -> np.ndarray:
        channel, band = job
        top, bottom = rows[band][0], rows[band][-1] + side
        band_sums = aligned_zeros(2, bottom - top, pitch)
        all_corners = flat_corners(rows[band] - top, columns, pitch)
        deviations = (
            None if variance is None else np.sqrt(values_at_patches(variance[channel], rows[band], columns, side))
        )
        for part in spans(len(all_corners), _JOB_PATCHES):
            corners = all_corners[part]
            codes = Codes.zeros(len(corners), pursuit.sparsity)
            signals = take_patches(noisy.buffer[channel, top:bottom], corners, side)
            if deviations is None:
                pursuit.fill(codes, signals)
            else:
                pursuit.fill(codes, signals / deviations[part, None])
                codes.values[...] *= deviations[part, None]
                codes.means[...] *= deviations[part]
            patches = aligned_zeros(len(corners), round_up(side * side, 16))
            pursuit.add(patches, codes)
            costs = np.maximum(codes.squared_errors + codes.penalties, _LEAST_COST)
            confidence = 1 / costs if weigh_by_cost else np.ones_like(costs)
            base = aligned_zeros(side * side + 16)
            scatter_patches(band_sums, corners, side, patches, codes.means.copy(), confidence, weights, base)
        return band_sums

    band_rows = max(16 // step, _JOB_PATCHES // len(columns))
    jobs = [(channel, band) for channel in range(channels) for band in spans(len(rows), band_rows)]
    sums = aligned_zeros(channels, 2, height, pitch)
    for (channel, band), band_sums in zip(jobs, workers.map(rebuild_band, jobs), strict=True):
        top = rows[band][0]
        sums[channel, :, top : top + band_sums.shape[1]] += band_sums
    out = Canvas.of(noisy.pixels)
    weighted_average(sums, weights, out.buffer, workers, prior_weight=noisy_weight)
    return out
