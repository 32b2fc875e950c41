"""3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), on images with their channels last.

A square of 4×4 outputs, which is the paper's tile, needs 6×6 inputs d. With weights g it is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A.
Summed over the channels, that is 36 matrix products, which take a quarter of the multiplications of the direct sum.
"""

import numpy as np

from pksvd_cli.kernels.buffers import LANES
from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, kernel
from pksvd_cli.kernels.matrices import Pointer, multiply_panel
from pksvd_cli.kernels.simd import load, maximum, pointer, shift, splat, store

# The squares that are transformed together. Their values stay in the cache while the weights stream past.
BATCH = 24
# The 6×6 values of a transformed square.
POINTS = 36
# The matrix G, which takes 3 weights to 6.
WEIGHT_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


@helper
def _input_transform(target: Pointer, target_step: int, source: Pointer, step: int) -> None:
    """Bᵀ times six vectors, which gives six."""
    d0 = load(source, 0, LANES)
    d1 = load(source, step, LANES)
    d2 = load(source, 2 * step, LANES)
    d3 = load(source, 3 * step, LANES)
    d4 = load(source, 4 * step, LANES)
    d5 = load(source, 5 * step, LANES)
    store(target, 0, d0 * 4.0 - d2 * 5.0 + d4)
    store(target, 5 * target_step, d1 * 4.0 - d3 * 5.0 + d5)
    even = d4 - d2 * 4.0
    odd = d3 - d1 * 4.0
    store(target, target_step, even + odd)
    store(target, 2 * target_step, even - odd)
    even = d4 - d2
    odd = (d3 - d1) * 2.0
    store(target, 3 * target_step, even + odd)
    store(target, 4 * target_step, even - odd)


@helper
def _output_transform(target: Pointer, target_step: int, source: Pointer, step: int) -> None:
    """Aᵀ times six vectors, which gives four."""
    m1 = load(source, step, LANES)
    m2 = load(source, 2 * step, LANES)
    m3 = load(source, 3 * step, LANES)
    m4 = load(source, 4 * step, LANES)
    inner_sum = m1 + m2
    inner_difference = m1 - m2
    outer_sum = m3 + m4
    outer_difference = m3 - m4
    store(target, 0, load(source, 0, LANES) + inner_sum + outer_sum)
    store(target, target_step, inner_difference + outer_difference * 2.0)
    store(target, 2 * target_step, inner_sum + outer_sum * 4.0)
    store(target, 3 * target_step, inner_difference + outer_difference * 8.0 + load(source, 5 * step, LANES))


@helper
def transform_square(
    target: Pointer, step: int, images: Pointer, square: int, height: int, width: int, channels: int, spare: Pointer
) -> None:
    """Write Bᵀ d B, the 36 transformed inputs of a square, `step` apart. Beyond its borders an image is zero.

    Squares are numbered along the rows of each image in turn. `spare` holds 72 vectors.
    """
    row = square // (width // 4) * 4  # Counted through all the images.
    left = square % (width // 4) * 4
    top = row % height
    corner = ((row - 1) * width + left - 1) * channels
    inside = 0 < top < height - 4 and 0 < left < width - 4
    for channel in range(0, channels, LANES):
        source = shift(images, corner + channel)
        row_stride = width * channels
        column_stride = channels
        if not inside:
            # Work from a zero-padded copy.
            for y in range(6):
                for x in range(6):
                    values = splat(0.0, LANES)
                    if 0 < top + y <= height and 0 < left + x <= width:
                        values = load(source, y * row_stride + x * column_stride, LANES)
                    store(spare, (POINTS + 6 * y + x) * LANES, values)
            source = shift(spare, POINTS * LANES)
            row_stride = 6 * LANES
            column_stride = LANES
        for x in range(6):
            _input_transform(shift(spare, x * LANES), 6 * LANES, shift(source, x * column_stride), row_stride)
        for y in range(6):
            _input_transform(shift(target, 6 * y * step + channel), step, shift(spare, 6 * y * LANES), LANES)


def scratch_size(channels: int) -> int:
    """The values of scratch that `convolve_squares` needs for this many input channels."""
    transformed_inputs = POINTS * (BATCH * channels + LANES)
    products = POINTS * (BATCH * LANES + LANES)
    spare = 2 * POINTS * LANES
    return transformed_inputs + products + spare


@kernel(floats(4), floats(4), floats(1), REAL, floats(4), INTEGER, INTEGER, floats(1), floats(4))
def convolve_squares(
    images: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    floor: float,
    added: np.ndarray,
    first: int,
    last: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = max(convolution + biases, floor) + added, in the squares first:last.

    images: (N, height, width, inputs). The sides are multiples of 4, and the channels of LANES.
    weights: (outputs / LANES, 36, inputs, LANES), transformed.
    floor: 0 for a ReLU, or −∞ for none.
    added: a skip connection. It is `out` itself, another array like it, or empty.
    """
    _, height, width, inputs = images.shape
    outputs = out.shape[3]
    has_skip = len(added) > 0
    # The odd cache line keeps the 36 matrices from evicting each other.
    input_step = BATCH * inputs + LANES
    product_step = BATCH * LANES + LANES
    transformed = pointer(scratch)
    products = shift(transformed, POINTS * input_step)
    spare = shift(products, POINTS * product_step)
    for start in range(first, last, BATCH):
        count = min(BATCH, last - start)
        for index in range(count):
            target = shift(transformed, index * inputs)
            transform_square(target, input_step, pointer(images), start + index, height, width, inputs, spare)
        for channel in range(0, outputs, LANES):
            # Multiply by the weights, and sum over the input channels.
            for point in range(POINTS):
                panel = shift(pointer(weights), (channel * POINTS + point * LANES) * inputs)
                left = shift(transformed, point * input_step)
                multiply_panel(shift(products, point * product_step), left, panel, count, inputs, inputs, LANES)
            # Transform back: the columns into the first 24 vectors of `spare`, then each row into the next four.
            bias = load(pointer(biases), channel, LANES)
            for index in range(count):
                square = start + index
                corner = (square // (width // 4) * width + square % (width // 4)) * 4 * outputs + channel
                for x in range(6):
                    column = shift(products, x * product_step + index * LANES)
                    _output_transform(shift(spare, x * LANES), 6 * LANES, column, 6 * product_step)
                for y in range(4):
                    _output_transform(shift(spare, 24 * LANES), LANES, shift(spare, 6 * y * LANES), LANES)
                    for x in range(4):
                        offset = corner + (y * width + x) * outputs
                        values = maximum(load(spare, (24 + x) * LANES, LANES) + bias, floor)
                        if has_skip:
                            values += load(pointer(added), offset, LANES)
                        store(pointer(out), offset, values)
