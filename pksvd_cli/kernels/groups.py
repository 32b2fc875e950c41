"""Filtering groups of similar patches: each patch becomes a mix Θ of its group.

With the pilot's centred patches as the rows of X, C = X Xᵀ / threshold and B = (I + C)⁻¹, the part removed is
I − Θ = β₁B + β₂B² + β₃B³. Directions far above the threshold pass, and those below it go. A polynomial in B
cuts as sharply as (I + C²)⁻¹ does, without squaring the condition number.
"""

from typing import Any

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer, multiply_panel
from pksvd_cli.kernels.patches import gather_patch, scatter_patch
from pksvd_cli.kernels.simd import (
    lane_numbers,
    load,
    pointer,
    shift,
    splat,
    store,
    total,
    transpose_8x8,
    where_greater,
)

# Past this trace, float32 cannot invert I + C. Such groups are filtered less, never wrongly.
_MAX_TRACE = 5e5

SCRATCH_ROWS = 9
# The columns of a channel's settings.
SCALE, BORROW, RESIDUAL_SCALE, RESIDUAL_POWER, CONTRAST_POWER, LINEAR, CUBIC, WEIGHT_FLOOR = range(8)


@helper
def _symmetric_product(out: Pointer, left: Pointer, right: Pointer, size: int, depth: int, pitch: int) -> None:
    """out = left @ right, which is known to be symmetric. `pitch` is that of `left`."""
    for start in range(0, size, 16):
        below = shift(out, start * size + start)
        multiply_panel(below, shift(left, start * pitch), shift(right, start), size - start, depth, pitch, size)
    for row in range(16, size, 8):
        for column in range(0, row - row % 16, 8):
            transpose_8x8(shift(out, column * size + row), size, shift(out, row * size + column), size)


@helper
def _scale_and_add_identity(out: Pointer, matrix: Pointer, scale: float, diagonal: float, size: int) -> None:
    for start in range(0, size * size, 16):
        store(out, start, load(matrix, start, 16) * scale)
    for index in range(size):
        out[index * (size + 1)] += diagonal


@helper
def _negated_inverse(matrix: Pointer, size: int, factors: Pointer) -> None:
    """The sweep operator on every pivot, in place. A definite matrix needs no pivoting.

    To sweep pivot k, take row k as u with u[k] = −1, clear row and column k, and subtract u uᵀ / pivot. Four
    such rows are prepared in `factors`, then applied together.
    """
    reciprocals = shift(factors, 4 * size)
    for block in range(0, size, 4):
        for turn in range(4):
            pivot, current = block + turn, shift(factors, turn * size)
            for start in range(0, size, 16):
                row = load(matrix, pivot * size + start, 16) * _outside(block - start, pivot - start)
                for earlier in range(turn):
                    weight = factors[earlier * size + pivot] * reciprocals[earlier]
                    row -= load(factors, earlier * size + start, 16) * weight
                store(current, start, row)
                store(matrix, pivot * size + start, splat(0.0, 16))
            reciprocals[turn] = 1 / current[pivot]
            for earlier in range(turn):
                factors[earlier * size + pivot] = 0
            current[pivot] = -1
        for start in range(0, size, 16):
            kept = _outside(block - start, block + 4 - start)
            first = load(factors, start, 16) * reciprocals[0]
            second = load(factors, size + start, 16) * reciprocals[1]
            third = load(factors, 2 * size + start, 16) * reciprocals[2]
            fourth = load(factors, 3 * size + start, 16) * reciprocals[3]
            for index in range(size):
                row = load(matrix, index * size + start, 16) * kept - first * factors[index]
                row = row - second * factors[size + index] - third * factors[2 * size + index]
                store(matrix, index * size + start, row - fourth * factors[3 * size + index])


@helper
def _outside(start: int, stop: int) -> Any:
    """16 ones, with zeros in the lanes start:stop."""
    after = where_greater(stop, lane_numbers(16), 0.0, splat(1.0, 16))
    return where_greater(start, lane_numbers(16), 1.0, after)


@helper
def _centre(pilot: Pointer, data: Pointer, mean: Pointer, size: int, area: int, length: int) -> float:
    """Take the pilot's mean patch from both groups. Returns their mean squared difference."""
    squares = splat(0.0, 16)
    for start in range(0, length, 16):
        used = _outside(area - start, 16)
        centre = splat(0.0, 16)
        for place in range(start, size * length, length):
            centre += load(pilot, place, 16)
        centre *= 1.0 / size
        store(mean, start, centre)
        for place in range(start, size * length, length):
            guess, seen = (load(pilot, place, 16) - centre) * used, (load(data, place, 16) - centre) * used
            squares += (seen - guess) * (seen - guess)
            store(pilot, place, guess)
            store(data, place, seen)
    return total(squares) / (size * area)


@helper
def _mixing_matrix(
    mix: Pointer, weights: Pointer, gram: Pointer, size: int, scale: float, reach: float, settings: Pointer
) -> None:
    """Θ with the group's mean put back, and each row's weight. The two matrices after `gram` are scratch.

    Only the share `reach` of the removal is made.
    """
    inverse, power = shift(gram, size * size), shift(gram, 2 * size * size)
    _scale_and_add_identity(inverse, gram, -scale * reach, np.float32(-1), size)
    _negated_inverse(inverse, size, power)
    linear, cubic = settings[LINEAR], settings[CUBIC]
    _scale_and_add_identity(gram, inverse, cubic, np.float32(1) - linear - cubic, size)
    _symmetric_product(power, gram, inverse, size, size, size)
    _scale_and_add_identity(gram, power, -reach, -reach * linear, size)
    _symmetric_product(mix, gram, inverse, size, size, size)
    for member in range(size):
        mix[member * (size + 1)] += 1
    for start in range(0, size, 16):
        noise_passed = splat(settings[WEIGHT_FLOOR], 16)
        for place in range(start, size * size, size):
            row = load(mix, place, 16) + reach / size
            store(mix, place, row)
            noise_passed += row * row
        store(weights, start, 1.0 / (noise_passed * noise_passed))


@kernel(floats(4), floats(4), floats(2), integers(2), INTEGER, INTEGER, floats(1), floats(2), floats(2), floats(5))
def filter_groups(
    pilot: np.ndarray,
    data: np.ndarray,
    variances: np.ndarray,
    matches: np.ndarray,
    side: int,
    depth: int,
    taper: np.ndarray,
    settings: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Filter the groups `matches` (G, k) in each channel of `data` (C, planes, height, pitch), and add them to `sums`.

    `variances` (C, G) is the noise's in each channel of each group. k is a multiple of 16.
    A patch spans `depth` planes.
    sums (C, 2, planes, height, pitch) gets weighted patches, and weights at their corners in each plane.
    Each of the SCRATCH_ROWS rows of `scratch` holds k × max(k, patch length) values and 48 more.
    """
    channels, planes, height, pitch = pilot.shape
    size, area, per_channel = matches.shape[1], depth * side * side, planes * height * pitch
    length, slab = (area + 15) // 16 * 16, scratch.shape[1]
    patches = pointer(scratch)
    noisy, turned, mix = shift(patches, slab), shift(patches, 2 * slab), shift(patches, 3 * slab)
    mean, first_gram, gram = shift(patches, 4 * slab), shift(patches, 5 * slab), shift(patches, 6 * slab)
    weights = shift(mean, length + 16)
    for group in range(len(matches)):
        corners = shift(pointer(matches), group * size)
        for channel in range(channels):
            precision = 1 / pointer(variances)[channel * len(matches) + group]
            own, start_of_channel = shift(pointer(settings), channel * settings.shape[1]), channel * per_channel
            for member in range(size):
                for plane in range(depth):
                    corner = start_of_channel + corners[member] + plane * height * pitch
                    place = member * length + plane * side * side
                    gather_patch(shift(patches, place), shift(pointer(pilot), corner), pitch, side)
                    gather_patch(shift(noisy, place), shift(pointer(data), corner), pitch, side)
            residual = _centre(patches, noisy, mean, size, area, length) * own[RESIDUAL_SCALE] * precision
            for member in range(0, size, 8):
                for start in range(0, area, 8):
                    source = shift(patches, member * length + start)
                    transpose_8x8(shift(turned, start * size + member), size, source, length)
            _symmetric_product(gram, patches, turned, size, area, length)
            for start in range(0, size * size, 16):
                # Faint channels take a hint of the first one's structure.
                if channel == 0:
                    store(first_gram, start, load(gram, start, 16))
                else:
                    store(gram, start, load(gram, start, 16) + load(first_gram, start, 16) * own[BORROW])
            trace = np.float32(0)
            for member in range(size):
                trace += gram[member * (size + 1)]
            # The threshold follows how much was removed here so far, and the group's contrast.
            scale = own[SCALE] * precision * np.float32(min(max(residual, 0.3), 3.0)) ** own[RESIDUAL_POWER]
            scale *= np.float32(1 + min(trace * precision / (size * area), 100.0)) ** own[CONTRAST_POWER]
            reach = np.float32(min(1.0, _MAX_TRACE / (trace * scale + 1)))
            _mixing_matrix(mix, weights, gram, size, scale, reach, own)
            for start in range(0, length, 16):
                multiply_panel(shift(patches, start), mix, shift(noisy, start), size, size, size, length)
            for member in range(size):
                for plane in range(depth):
                    corner = shift(pointer(sums), 2 * start_of_channel + corners[member] + plane * height * pitch)
                    patch, base = (
                        shift(patches, member * length + plane * side * side),
                        shift(mean, plane * side * side),
                    )
                    scatter_patch(corner, pitch, patch, base, side, pointer(taper), weights[member])
                    corner[per_channel] += weights[member]
