"""Extracting square patches from an image, and aggregating them back into it.

A patch is a row of `side`² values. Rows of pixels move PATCH_LANES at a time, so the buffers written here have slack
at their ends, which the callers provide.
"""

import numpy as np

from pksvd_cli.kernels.buffers import LANES
from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store

PATCH_LANES = 8


@helper
def gather_patch(patch: Pointer, corner: Pointer, pitch: int, side: int) -> None:
    """Copy the patch whose top-left pixel is at `corner`. Reads and writes up to 7 values past it."""
    if side <= PATCH_LANES:
        for row in range(side):
            store(patch, row * side, load(corner, row * pitch, PATCH_LANES))
    else:
        for row in range(side):
            for column in range(0, side, PATCH_LANES):
                store(patch, row * side + column, load(corner, row * pitch + column, PATCH_LANES))


@helper
def scatter_patch(
    corner: Pointer, pitch: int, patch: Pointer, mean: Pointer, side: int, taper: Pointer, weight: float
) -> None:
    """Add weight × (patch + mean) at `corner`, tapered in both directions. `taper` is zero from `side` on."""
    for column in range(0, side, PATCH_LANES):
        column_weights = load(taper, column, PATCH_LANES) * weight
        for row in range(side):
            values = load(patch, row * side + column, PATCH_LANES) + load(mean, row * side + column, PATCH_LANES)
            offset = row * pitch + column
            store(corner, offset, load(corner, offset, PATCH_LANES) + values * (column_weights * taper[row]))


@kernel(floats(2), integers(1), INTEGER, floats(1))
def gather_patches(image: np.ndarray, corners: np.ndarray, side: int, patches: np.ndarray) -> None:
    """Copy the patches whose top-left pixels have the flat indices `corners`, one after another."""
    for index in range(len(corners)):
        corner = shift(pointer(image), pointer(corners)[index])
        gather_patch(shift(pointer(patches), index * side * side), corner, image.shape[1], side)


@kernel(floats(3), integers(1), INTEGER, floats(2), INTEGER, floats(1), floats(1), floats(1), floats(1))
def scatter_patches(
    sums: np.ndarray,
    corners: np.ndarray,
    side: int,
    patches: np.ndarray,
    skipped: int,
    means: np.ndarray,
    weights: np.ndarray,
    taper: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add weighted patches and their means to sums[0], and each weight to its corner in sums[1].

    `sums` is (2, height, pitch). A patch starts after the first `skipped` values of its row of `patches`.
    `scratch` has side² + 16 values.
    """
    _, height, pitch = sums.shape
    for index in range(len(corners)):
        corner = shift(pointer(sums), pointer(corners)[index])
        for start in range(0, side * side + PATCH_LANES, PATCH_LANES):
            store(pointer(scratch), start, splat(pointer(means)[index], PATCH_LANES))
        patch = shift(pointer(patches), index * patches.shape[1] + skipped)
        weight = pointer(weights)[index]
        scatter_patch(corner, pitch, patch, pointer(scratch), side, pointer(taper), weight)
        corner[height * pitch] += weight


@kernel(floats(3), INTEGER, floats(1), REAL, REAL, INTEGER, INTEGER, floats(1), floats(2))
def divide_by_weights(
    sums: np.ndarray,
    side: int,
    taper: np.ndarray,
    prior_weight: float,
    relaxation: float,
    top: int,
    bottom: int,
    line: np.ndarray,
    image: np.ndarray,
) -> None:
    """Move the rows top:bottom of `image` by `relaxation` towards (λ image + Σ w patch) / (λ + Σ w).

    That is the closed form of eq. 10 of the PK-SVD paper, with λ = `prior_weight`. Each weight lies at its patch's
    corner in sums[1], and is spread over the patch here, by a separable convolution with `taper`.
    All images share a pitch that is a multiple of LANES. `line` is side + pitch zeros.
    """
    _, height, pitch = sums.shape
    corner_weights = shift(pointer(sums), height * pitch)
    spread_down = shift(pointer(line), side)
    for row in range(top, bottom):
        for start in range(0, pitch, LANES):
            from_above = splat(0.0, LANES)
            for offset in range(min(side, row + 1)):
                from_above += load(corner_weights, (row - offset) * pitch + start, LANES) * pointer(taper)[offset]
            store(spread_down, start, from_above)
        for start in range(0, pitch, LANES):
            weight = splat(prior_weight, LANES)
            for offset in range(side):
                weight += load(spread_down, start - offset, LANES) * pointer(taper)[offset]
            prior = load(pointer(image), row * pitch + start, LANES)
            average = (load(pointer(sums), row * pitch + start, LANES) + prior * prior_weight) / weight
            store(pointer(image), row * pitch + start, average + (average - prior) * (relaxation - 1))
