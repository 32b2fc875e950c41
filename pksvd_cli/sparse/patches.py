"""Square patches: extracting them from images, and aggregating them back. A patch's corner is its top-left pixel."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.kernels.patches import PATCH_LANES, divide_by_weights, gather_patches
from pksvd_cli.threads import Workers, spans

# With this weight, pixels that no patch covers keep the prior.
_MIN_PRIOR_WEIGHT = 1e-20
_JOB_ROWS = 256


def grid(size: int, side: int, step: int, phase: int = 0) -> np.ndarray:
    """Corners along an axis of `size` pixels: those `step` apart through `phase`, and those at both borders."""
    last = size - side
    corners = {0, *range(phase % step, last, step), last}
    return np.array(sorted(corners), np.int32)


def flat_corners(rows: np.ndarray, columns: np.ndarray, pitch: int) -> np.ndarray:
    """The flat indices of a grid's corners, row by row, in an image whose rows are `pitch` values apart."""
    return np.add.outer(rows * pitch, columns).ravel()


def values_at_patches(images: np.ndarray, rows: np.ndarray, columns: np.ndarray, side: int) -> np.ndarray:
    """The values of smooth `images` (..., height, width) in the middle of each patch of a grid, as (..., patches)."""
    middles = images[..., rows[:, None] + side // 2, columns + side // 2]
    return np.ascontiguousarray(middles).reshape(*images.shape[:-2], -1)


def take_patches(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """Patches (N, side²), from a canvas's buffer (height, pitch) and the flat indices (N,) of their corners."""
    area = side * side
    # The kernel writes past the last patch.
    patches = np.empty(len(corners) * area + PATCH_LANES, np.float32)
    gather_patches(image, corners, side, patches)
    return patches[:-PATCH_LANES].reshape(-1, area)


def taper(side: int, edge: float = 1.0) -> np.ndarray:
    """The aggregation window along one axis: a parabola from 1 in the middle to `edge`, then zeros as padding."""
    weights = np.zeros(round_up(side, PATCH_LANES), np.float32)
    weights[:side] = 1 - (1 - edge) * np.linspace(-1, 1, side) ** 2
    return weights


def weighted_average(
    sums: np.ndarray,
    weights: np.ndarray,
    planes: Sequence[np.ndarray],
    workers: Workers,
    *,
    prior_weight: float = 0.0,
    relaxation: float = 1.0,
) -> None:
    """Finish the aggregation by eq. 10 of the PK-SVD paper: (λ prior + Σ w patch) / (λ + Σ w).

    Parameters
    ----------
    sums : ndarray, shape (planes, C, 2, height, pitch)
        The weighted patches, and their weights at their corners.
    weights : ndarray
        The `taper` with which the patches were added.
    planes : sequence of ndarray, shape (C, height, pitch)
        Canvases' buffers. They hold the prior, and are overwritten with the result.
    workers : Workers
    prior_weight : float, default 0
        λ.
    relaxation : float, default 1
        How far each pixel moves from the prior towards the average.
    """
    side = np.count_nonzero(weights)
    channels, height, pitch = planes[0].shape
    prior_weight = max(prior_weight, _MIN_PRIOR_WEIGHT)

    def divide(job: tuple[int, int, slice]) -> None:
        plane, channel, rows = job
        line = aligned_zeros(side + pitch)
        image = planes[plane][channel]
        divide_by_weights(
            sums[plane, channel], side, weights, prior_weight, relaxation, rows.start, rows.stop, line, image
        )

    workers.run(divide, product(range(len(planes)), range(channels), spans(height, _JOB_ROWS)))
