"""Rebuilding an image from its coded patches: eq. 10 of the PK-SVD paper. The noise has σ = 1."""

from collections.abc import Sequence
from itertools import product
from math import ceil, isqrt

import numpy as np

from pksvd_cli.kernels.buffers import Canvas, aligned_zeros, round_up
from pksvd_cli.kernels.patches import scatter_patches
from pksvd_cli.sparse.patches import flat_corners, grid, take_patches, taper, weighted_average
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.stages.stage import Plane, mean_variances
from pksvd_cli.threads import Workers, spans

# So many patches and their estimates stay in the processor's cache.
_PATCHES_AT_ONCE = 4096
_FEWEST_ROWS_PER_JOB = 16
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
    """Code the patches of each channel of the noisy `planes`, and average them.

    Parameters
    ----------
    planes : sequence of Plane
        At least `depth` of them, of one shape.
    pursuit : Pursuit
        The dictionary and how to code with it.
    workers : Workers
        They share bands of rows.
    noisy_weight : float
        λ, the weight of the noisy pixel in the average.
    weigh_by_cost : bool
        Weigh each patch by the inverse of its code's error and penalty.
    step : int
        The distance between patches.
    depth : int
        The planes that a patch spans.
    origin : (int, int)
        The patches lie on the grid of an image in which these planes start at this row and column.

    Returns
    -------
    list of Canvas
        The estimate (C, height, width) of each plane.
    """
    channels, height, width = planes[0].noisy.pixels.shape
    side = isqrt(pursuit.length // depth)
    step = min(step, side)
    patch_weights = taper(side)
    rows = grid(height, side, step, -origin[0])
    columns = grid(width, side, step, -origin[1])
    first_planes = grid(len(planes), depth, min(step, ceil(depth / 2))).tolist()
    bands = spans(len(rows), max(_FEWEST_ROWS_PER_JOB // step, _PATCHES_AT_ONCE // len(columns)))

    def rebuild(job: tuple[int, int, slice]) -> np.ndarray:
        first, channel, band = job
        spanned = [plane.channels(slice(channel, channel + 1)) for plane in planes[first : first + depth]]
        return _band_sums(spanned, rows[band], columns, pursuit, patch_weights, weigh_by_cost)

    jobs = list(product(first_planes, range(channels), bands))
    sums = aligned_zeros(len(planes), channels, 2, height, planes[0].noisy.pitch)
    for (first, channel, band), band_sums in zip(jobs, workers.map(rebuild, jobs), strict=True):
        top = rows[band][0]
        sums[first : first + depth, channel, :, top : top + band_sums.shape[2]] += band_sums
    out = [Canvas.of(plane.noisy.pixels) for plane in planes]
    weighted_average(sums, patch_weights, [each.buffer for each in out], workers, prior_weight=noisy_weight)
    return out


def _band_sums(
    planes: Sequence[Plane],
    rows: np.ndarray,
    columns: np.ndarray,
    pursuit: Pursuit,
    patch_weights: np.ndarray,
    weigh_by_cost: bool,
) -> np.ndarray:
    """(planes, 2, band's height, pitch): the sums of the coded patches and of their weights, for one channel.

    The patches span all the `planes`, and their corners lie at these rows and columns.
    """
    side = isqrt(pursuit.length // len(planes))
    area = side * side
    pitch = planes[0].noisy.pitch
    top = rows[0]
    bottom = rows[-1] + side
    sums = aligned_zeros(len(planes), 2, bottom - top, pitch)
    all_corners = flat_corners(rows - top, columns, pitch)
    deviations = None
    if planes[0].variance is not None:
        deviations = np.sqrt(mean_variances(planes, rows, columns, side)[0])

    for part in spans(len(all_corners), _PATCHES_AT_ONCE):
        corners = all_corners[part]
        layers = [take_patches(plane.noisy.buffer[0, top:bottom], corners, side) for plane in planes]
        signals = np.hstack(layers) if len(layers) > 1 else layers[0]
        codes = _code(pursuit, signals, None if deviations is None else deviations[part])
        patches = aligned_zeros(len(corners), round_up(pursuit.length, 16))
        pursuit.add(patches, codes)
        costs = np.maximum(codes.squared_errors + codes.penalties, _LEAST_COST)
        confidence = 1 / costs if weigh_by_cost else np.ones_like(costs)
        means = codes.means.copy()
        base = aligned_zeros(area + 16)
        for layer, layer_sums in enumerate(sums):
            scatter_patches(layer_sums, corners, side, patches, layer * area, means, confidence, patch_weights, base)
    return sums


def _code(pursuit: Pursuit, signals: np.ndarray, deviations: np.ndarray | None) -> Codes:
    """The codes of `signals` (N, length), whose noise has these `deviations` (N,), or else σ = 1."""
    codes = Codes.zeros(len(signals), pursuit.sparsity)
    if deviations is None:
        pursuit.fill(codes, signals)
    else:
        pursuit.fill(codes, signals / deviations[:, None])
        codes.values[...] *= deviations[:, None]
        codes.means[...] *= deviations
    return codes
