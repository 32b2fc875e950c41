"""Non-local filtering: each patch becomes a linear combination Θ of the patches in its group, as in NL-Ridge.

With the pilot's centred patches as the rows of X, C = X Xᵀ / threshold and B = (I + C)⁻¹, the part removed is
I − Θ = β₁B + β₂B² + β₃B³. Directions far above the threshold pass, and those below it go. A polynomial in B
cuts as sharply as (I + C²)⁻¹ does, without squaring the condition number.

Throughout, `size` is k, the number of patches in a group. `area` is the number of values in a patch, and `length` is
that rounded up to LANES.
"""

from typing import Any

import numpy as np

from pksvd_cli.kernels.buffers import LANES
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
# The threshold follows a group's residual and its contrast within these limits, in units of the noise's variance.
_MIN_RESIDUAL = 0.3
_MAX_RESIDUAL = 3.0
_MAX_CONTRAST = 100.0

SCRATCH_ROWS = 9

# The columns of a channel's settings.
SCALE = 0  # One over the threshold, for noise of variance 1.
BORROW = 1  # The share of the first channel's Gram matrix that is added to this one's.
RESIDUAL_SCALE = 2  # Takes the mean of (data − pilot)² to that of (noisy − estimate)², the group's residual.
RESIDUAL_POWER = 3  # The scale is multiplied by this power of the residual,
CONTRAST_POWER = 4  # and by this power of 1 + the group's variance.
LINEAR = 5  # β₁
CUBIC = 6  # β₃. The three sum to 1.
WEIGHT_FLOOR = 7  # A patch's aggregation weight is 1 / (floor + the squared norm of its row of Θ)².


@helper
def _symmetric_product(out: Pointer, left: Pointer, right: Pointer, size: int, depth: int, pitch: int) -> None:
    """out = left @ right, which is known to be symmetric. `pitch` is that of `left`.

    The blocks on and below the diagonal are computed, and those above are mirrored from them.
    """
    for start in range(0, size, LANES):
        below = shift(out, start * size + start)
        multiply_panel(below, shift(left, start * pitch), shift(right, start), size - start, depth, pitch, size)
    for row in range(LANES, size, 8):
        for column in range(0, row - row % LANES, 8):
            transpose_8x8(shift(out, column * size + row), size, shift(out, row * size + column), size)


@helper
def _scale_and_add_identity(out: Pointer, matrix: Pointer, scale: float, diagonal: float, size: int) -> None:
    """out = scale × matrix + diagonal × I."""
    for start in range(0, size * size, LANES):
        store(out, start, load(matrix, start, LANES) * scale)
    for index in range(size):
        out[index * (size + 1)] += diagonal


@helper
def _negated_inverse(matrix: Pointer, size: int, factors: Pointer) -> None:
    """matrix = −matrix⁻¹, by the sweep operator on every pivot. A definite matrix needs no pivoting.

    To sweep pivot k, take row k as u with u[k] = −1, clear row and column k, and subtract u uᵀ / pivot. Four
    such rows are prepared in `factors`, then applied together.
    """
    reciprocals = shift(factors, 4 * size)
    for block in range(0, size, 4):
        for step in range(4):
            pivot = block + step
            current = shift(factors, step * size)
            for start in range(0, size, LANES):
                row = load(matrix, pivot * size + start, LANES) * _ones_outside(block - start, pivot - start)
                for earlier in range(step):
                    weight = factors[earlier * size + pivot] * reciprocals[earlier]
                    row -= load(factors, earlier * size + start, LANES) * weight
                store(current, start, row)
                store(matrix, pivot * size + start, splat(0.0, LANES))
            reciprocals[step] = 1 / current[pivot]
            for earlier in range(step):
                factors[earlier * size + pivot] = 0
            current[pivot] = -1
        # The rank-four update.
        for start in range(0, size, LANES):
            other_columns = _ones_outside(block - start, block + 4 - start)
            first = load(factors, start, LANES) * reciprocals[0]
            second = load(factors, size + start, LANES) * reciprocals[1]
            third = load(factors, 2 * size + start, LANES) * reciprocals[2]
            fourth = load(factors, 3 * size + start, LANES) * reciprocals[3]
            for index in range(size):
                row = load(matrix, index * size + start, LANES) * other_columns - first * factors[index]
                row = row - second * factors[size + index] - third * factors[2 * size + index]
                store(matrix, index * size + start, row - fourth * factors[3 * size + index])


@helper
def _ones_outside(start: int, stop: int) -> Any:
    """A vector of ones, with zeros in the lanes start:stop."""
    ones_from_stop = where_greater(stop, lane_numbers(LANES), 0.0, splat(1.0, LANES))
    return where_greater(start, lane_numbers(LANES), 1.0, ones_from_stop)


@helper
def _centre(pilot: Pointer, data: Pointer, mean: Pointer, size: int, area: int, length: int) -> float:
    """Subtract the pilot's mean patch from both groups, and keep it in `mean`.

    Returns their mean squared difference.
    """
    squares = splat(0.0, LANES)
    for start in range(0, length, LANES):
        in_patch = _ones_outside(area - start, LANES)
        centre = splat(0.0, LANES)
        for offset in range(start, size * length, length):
            centre += load(pilot, offset, LANES)
        centre *= 1.0 / size
        store(mean, start, centre)
        for offset in range(start, size * length, length):
            pilot_values = (load(pilot, offset, LANES) - centre) * in_patch
            data_values = (load(data, offset, LANES) - centre) * in_patch
            squares += (data_values - pilot_values) * (data_values - pilot_values)
            store(pilot, offset, pilot_values)
            store(data, offset, data_values)
    return total(squares) / (size * area)


@helper
def _combination_matrix(
    theta: Pointer, weights: Pointer, gram: Pointer, size: int, scale: float, strength: float, settings: Pointer
) -> None:
    """Write Θ with the group's mean put back, and each row's aggregation weight.

    `gram` is X Xᵀ, and `scale` one over the threshold. Only the share `strength` of the removal is made.
    `gram` and the two matrices after it are overwritten.
    """
    inverse = shift(gram, size * size)
    product = shift(gram, 2 * size * size)
    # B = (I + C)⁻¹
    _scale_and_add_identity(inverse, gram, -scale * strength, np.float32(-1), size)
    _negated_inverse(inverse, size, product)
    # Θ = I − ((β₃B + β₂)B + β₁)B, by Horner's rule.
    linear = settings[LINEAR]
    cubic = settings[CUBIC]
    _scale_and_add_identity(gram, inverse, cubic, np.float32(1) - linear - cubic, size)
    _symmetric_product(product, gram, inverse, size, size, size)
    _scale_and_add_identity(gram, product, -strength, -strength * linear, size)
    _symmetric_product(theta, gram, inverse, size, size, size)
    for member in range(size):
        theta[member * (size + 1)] += 1
    # Θ is symmetric, so the norms of its rows can be summed down its columns.
    for start in range(0, size, LANES):
        noise_passed = splat(settings[WEIGHT_FLOOR], LANES)
        for offset in range(start, size * size, size):
            row = load(theta, offset, LANES) + strength / size
            store(theta, offset, row)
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
    """Filter G groups of k patches in each channel, and aggregate them into `sums`.

    pilot, data: (C, planes, height, pitch). The filter is learned from the first, and applied to the second.
    variances: (C, G), the noise's in each channel of each group.
    matches: (G, k) flat indices of corners. k is a multiple of LANES.
    side, depth: a patch is side × side pixels in each of `depth` planes.
    settings: (C, 8), with the columns that this module names.
    scratch: SCRATCH_ROWS rows, each of k × max(k, patch length) values and 48 more.
    sums: (C, 2, planes, height, pitch). It gets weighted patches, and weights at their corners in each plane.
    """
    channels, planes, height, pitch = pilot.shape
    size = matches.shape[1]
    area = depth * side * side
    channel_pitch = planes * height * pitch
    length = (area + LANES - 1) // LANES * LANES

    scratch_pitch = scratch.shape[1]
    patches = pointer(scratch)  # The pilot's, and later the filtered ones.
    noisy = shift(patches, scratch_pitch)
    transposed = shift(patches, 2 * scratch_pitch)
    theta = shift(patches, 3 * scratch_pitch)
    mean = shift(patches, 4 * scratch_pitch)
    first_gram = shift(patches, 5 * scratch_pitch)
    gram = shift(patches, 6 * scratch_pitch)
    weights = shift(mean, length + LANES)

    for group in range(len(matches)):
        corners = shift(pointer(matches), group * size)
        for channel in range(channels):
            precision = 1 / pointer(variances)[channel * len(matches) + group]
            constants = shift(pointer(settings), channel * settings.shape[1])
            channel_start = channel * channel_pitch

            # Gather and centre the patches.
            for member in range(size):
                for plane in range(depth):
                    corner = channel_start + corners[member] + plane * height * pitch
                    offset = member * length + plane * side * side
                    gather_patch(shift(patches, offset), shift(pointer(pilot), corner), pitch, side)
                    gather_patch(shift(noisy, offset), shift(pointer(data), corner), pitch, side)
            residual = _centre(patches, noisy, mean, size, area, length) * constants[RESIDUAL_SCALE] * precision

            # The Gram matrix X Xᵀ. Faint channels take a hint of the first one's structure.
            for member in range(0, size, 8):
                for start in range(0, area, 8):
                    source = shift(patches, member * length + start)
                    transpose_8x8(shift(transposed, start * size + member), size, source, length)
            _symmetric_product(gram, patches, transposed, size, area, length)
            for start in range(0, size * size, LANES):
                if channel == 0:
                    store(first_gram, start, load(gram, start, LANES))
                else:
                    store(gram, start, load(gram, start, LANES) + load(first_gram, start, LANES) * constants[BORROW])

            # The threshold follows how much was removed here so far, and the group's contrast.
            trace = np.float32(0)
            for member in range(size):
                trace += gram[member * (size + 1)]
            clipped_residual = np.float32(min(max(residual, _MIN_RESIDUAL), _MAX_RESIDUAL))
            scale = constants[SCALE] * precision * clipped_residual ** constants[RESIDUAL_POWER]
            contrast = min(trace * precision / (size * area), _MAX_CONTRAST)
            scale *= np.float32(1 + contrast) ** constants[CONTRAST_POWER]
            strength = np.float32(min(1.0, _MAX_TRACE / (trace * scale + 1)))

            # Filter.
            _combination_matrix(theta, weights, gram, size, scale, strength, constants)
            for start in range(0, length, LANES):
                multiply_panel(shift(patches, start), theta, shift(noisy, start), size, size, size, length)

            # Aggregate.
            for member in range(size):
                for plane in range(depth):
                    target = shift(pointer(sums), 2 * channel_start + corners[member] + plane * height * pitch)
                    patch = shift(patches, member * length + plane * side * side)
                    mean_patch = shift(mean, plane * side * side)
                    scatter_patch(target, pitch, patch, mean_patch, side, pointer(taper), weights[member])
                    target[channel_pitch] += weights[member]
