"""Moving square patches out of an image, and averaging them back in.

A patch is a row of `side`² values. Rows of pixels move 8 at a time, so the buffers written here have slack at
their ends, which the callers provide.
"""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store


@helper
def gather_patch(patch: Pointer, corner: Pointer, pitch: int, side: int) -> None:
    """Reads and writes up to 7 values past the patch."""
    if side <= 8:
        for row in range(side):
            store(patch, row * side, load(corner, row * pitch, 8))
    else:
        for row in range(side):
            for column in range(0, side, 8):
                store(patch, row * side + column, load(corner, row * pitch + column, 8))


@helper
def scatter_patch(
    corner: Pointer, pitch: int, patch: Pointer, base: Pointer, side: int, taper: Pointer, weight: float
) -> None:
    """Add weight × (patch + base), tapered in both directions. `taper` is zero from `side` on."""
    for column in range(0, side, 8):
        across = load(taper, column, 8) * weight
        for row in range(side):
            values = load(patch, row * side + column, 8) + load(base, row * side + column, 8)
            place = row * pitch + column
            store(corner, place, load(corner, place, 8) + values * (across * taper[row]))


@kernel(floats(2), integers(1), INTEGER, floats(1))
def gather_patches(image: np.ndarray, corners: np.ndarray, side: int, patches: np.ndarray) -> None:
    """Copy the patches whose top-left pixels have the flat indices `corners`."""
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
    base: np.ndarray,
) -> None:
    """Add weighted patches and their means to sums[0], and each weight to its corner in sums[1].

    A patch starts after the first `skipped` values of its row.
    """
    _, height, pitch = sums.shape
    for index in range(len(corners)):
        corner = shift(pointer(sums), pointer(corners)[index])
        for start in range(0, side * side + 8, 8):
            store(pointer(base), start, splat(pointer(means)[index], 8))
        patch, weight = shift(pointer(patches), index * patches.shape[1] + skipped), pointer(weights)[index]
        scatter_patch(corner, pitch, patch, pointer(base), side, pointer(taper), weight)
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
    """Move rows of `image` by `relaxation` towards (λ image + Σ w patch) / (λ + Σ w), the closed form of eq. 10.

    Each weight lies at its patch's corner in sums[1], and is spread over the patch here. All images share a
    pitch that is a multiple of 16. `line` is side + pitch zeros.
    """
    _, height, pitch = sums.shape
    weights, spread = shift(pointer(sums), height * pitch), shift(pointer(line), side)
    for row in range(top, bottom):
        for start in range(0, pitch, 16):
            down = splat(0.0, 16)
            for offset in range(min(side, row + 1)):
                down += load(weights, (row - offset) * pitch + start, 16) * pointer(taper)[offset]
            store(spread, start, down)
        for start in range(0, pitch, 16):
            weight = splat(prior_weight, 16)
            for offset in range(side):
                weight += load(spread, start - offset, 16) * pointer(taper)[offset]
            prior = load(pointer(image), row * pitch + start, 16)
            average = (load(pointer(sums), row * pitch + start, 16) + prior * prior_weight) / weight
            store(pointer(image), row * pitch + start, average + (average - prior) * (relaxation - 1))
