"""Square patches: taking them from images, and averaging them back."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.kernels.patches import divide_by_weights, gather_patches
from pksvd_cli.threads import Workers, spans


def grid(size: int, side: int, step: int, phase: int = 0) -> np.ndarray:
    """Corners along one axis, at most `step` apart, with both borders covered."""
    return np.array(sorted({0, *range(phase % step, size - side, step), size - side}), np.int32)


def flat_corners(rows: np.ndarray, columns: np.ndarray, pitch: int) -> np.ndarray:
    return np.add.outer(rows * pitch, columns).ravel()


def values_at_patches(images: np.ndarray, rows: np.ndarray, columns: np.ndarray, side: int) -> np.ndarray:
    """The values of smooth `images` (..., height, width) in the middle of each patch of a grid, as (..., patches)."""
    return np.ascontiguousarray(images[..., rows[:, None] + side // 2, columns + side // 2]).reshape(
        *images.shape[:-2], -1
    )


def take_patches(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """Rows of side² values, from a canvas and the flat indices of their top-left pixels."""
    patches = np.empty(len(corners) * side * side + 8, np.float32)
    gather_patches(image, corners, side, patches)
    return patches[:-8].reshape(-1, side * side)


def taper(side: int, edge: float = 1.0) -> np.ndarray:
    """Weights across a patch: a parabola from 1 in the middle to `edge`, then zeros."""
    weights = np.zeros(round_up(side, 8), np.float32)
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
    """Move each canvas of `planes` (C, height, pitch) by `relaxation` towards eq. 10's closed form, as its own prior.

    sums (planes, C, 2, height, pitch) holds the weighted patches, and their weights at their corners.
    """
    side, (channels, height, pitch) = np.count_nonzero(weights), planes[0].shape
    # Pixels that no patch covers keep the prior.
    prior_weight = max(prior_weight, 1e-20)

    def divide(job: tuple[int, int, slice]) -> None:
        (plane, channel, rows), line = job, aligned_zeros(side + pitch)
        image = planes[plane][channel]
        divide_by_weights(
            sums[plane, channel], side, weights, prior_weight, relaxation, rows.start, rows.stop, line, image
        )

    workers.run(divide, product(range(len(planes)), range(channels), spans(height, 256)))
