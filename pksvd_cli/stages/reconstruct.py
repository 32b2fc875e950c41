"""Rebuilding an image from its coded patches: eq. 10 of the PK-SVD paper. The noise has σ = 1."""

from collections.abc import Sequence
from itertools import product
from math import isqrt

import numpy as np

from pksvd_cli.kernels.buffers import Canvas, aligned_zeros, round_up
from pksvd_cli.kernels.patches import scatter_patches
from pksvd_cli.sparse.patches import (
    flat_corners,
    grid,
    take_patches,
    taper,
    weighted_average,
)
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.stages.stage import Plane, mean_variances
from pksvd_cli.threads import Workers, spans

# Patches per job. They and their estimates stay in the processor's cache.
_JOB_PATCHES = 4096
# A flat patch has no error and no penalty, and would get an infinite weight.
_LEAST_COST = 1.0


def reconstruct(
    planes: Sequence[Plane],
    pursuit: Pursuit,
    workers: Workers,
    *,
    noisy_weight: float,
    weigh_by_cost: bool = True,
    step: int = 1,
    depth: int = 1,
    origin: tuple[int, int] = (0, 0),
) -> list[Canvas]:
    """Code the patches of each channel of the noisy `planes`, and average them. A patch spans `depth` planes.

    `noisy_weight` is λ. Patches are `step` apart, on the grid of an image in which these planes start at `origin`.
    """
    (channels, height, width), pitch = planes[0].noisy.pixels.shape, planes[0].noisy.pitch
    side = isqrt(pursuit.length // depth)
    step, area, weights = min(step, side), side * side, taper(side)
    rows, columns = grid(height, side, step, -origin[0]), grid(width, side, step, -origin[1])

    def rebuild_band(job: tuple[int, int, slice]) -> np.ndarray:
        first, channel, band = job
        own = [plane.channels(slice(channel, channel + 1)) for plane in planes[first : first + depth]]
        top, bottom = rows[band][0], rows[band][-1] + side
        band_sums = aligned_zeros(depth, 2, bottom - top, pitch)
        all_corners = flat_corners(rows[band] - top, columns, pitch)
        deviations = None if own[0].variance is None else np.sqrt(mean_variances(own, rows[band], columns, side)[0])
        for part in spans(len(all_corners), _JOB_PATCHES):
            corners = all_corners[part]
            codes = Codes.zeros(len(corners), pursuit.sparsity)
            layers = [take_patches(plane.noisy.buffer[0, top:bottom], corners, side) for plane in own]
            signals = np.hstack(layers) if depth > 1 else layers[0]
            if deviations is None:
                pursuit.fill(codes, signals)
            else:
                pursuit.fill(codes, signals / deviations[part, None])
                codes.values[...] *= deviations[part, None]
                codes.means[...] *= deviations[part]
            patches = aligned_zeros(len(corners), round_up(pursuit.length, 16))
            pursuit.add(patches, codes)
            costs = np.maximum(codes.squared_errors + codes.penalties, _LEAST_COST)
            confidence = 1 / costs if weigh_by_cost else np.ones_like(costs)
            base, means = aligned_zeros(area + 16), codes.means.copy()
            for layer, layer_sums in enumerate(band_sums):
                scatter_patches(layer_sums, corners, side, patches, layer * area, means, confidence, weights, base)
        return band_sums

    bands = spans(len(rows), max(16 // step, _JOB_PATCHES // len(columns)))
    jobs = list(product(grid(len(planes), depth, min(step, -(-depth // 2))).tolist(), range(channels), bands))
    sums = aligned_zeros(len(planes), channels, 2, height, pitch)
    for (first, channel, band), band_sums in zip(jobs, workers.map(rebuild_band, jobs), strict=True):
        top = rows[band][0]
        sums[first : first + depth, channel, :, top : top + band_sums.shape[2]] += band_sums
    out = [Canvas.of(plane.noisy.pixels) for plane in planes]
    weighted_average(sums, weights, [each.buffer for each in out], workers, prior_weight=noisy_weight)
    return out
