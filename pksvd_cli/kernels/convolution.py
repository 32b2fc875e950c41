"""3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), on images with their channels last.

A square of 4×4 outputs needs 6×6 inputs. Once both these and the weights are transformed, the convolution is 36
matrix products over the channels, which take a quarter of the multiplications of the direct sum.
"""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, kernel
from pksvd_cli.kernels.matrices import Pointer, multiply_panel
from pksvd_cli.kernels.simd import load, maximum, pointer, shift, splat, store

# The squares that are transformed together. Their values stay in the cache while the weights stream past.
BATCH = 24
# The matrix G, which takes 3 weights to 6.
WEIGHT_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


@helper
def _expand(target: Pointer, target_step: int, source: Pointer, step: int) -> None:
    """Bᵀ times six vectors."""
    first, second, third = load(source, 0, 16), load(source, step, 16), load(source, 2 * step, 16)
    fourth, fifth, sixth = load(source, 3 * step, 16), load(source, 4 * step, 16), load(source, 5 * step, 16)
    store(target, 0, first * 4.0 - third * 5.0 + fifth)
    store(target, 5 * target_step, second * 4.0 - fourth * 5.0 + sixth)
    even, odd = fifth - third * 4.0, fourth - second * 4.0
    store(target, target_step, even + odd)
    store(target, 2 * target_step, even - odd)
    even, odd = fifth - third, (fourth - second) * 2.0
    store(target, 3 * target_step, even + odd)
    store(target, 4 * target_step, even - odd)


@helper
def _contract(target: Pointer, target_step: int, source: Pointer, step: int) -> None:
    """Aᵀ times six vectors."""
    second, third = load(source, step, 16), load(source, 2 * step, 16)
    fourth, fifth = load(source, 3 * step, 16), load(source, 4 * step, 16)
    inner_sum, inner_difference = second + third, second - third
    outer_sum, outer_difference = fourth + fifth, fourth - fifth
    store(target, 0, load(source, 0, 16) + inner_sum + outer_sum)
    store(target, target_step, inner_difference + outer_difference * 2.0)
    store(target, 2 * target_step, inner_sum + outer_sum * 4.0)
    store(target, 3 * target_step, inner_difference + outer_difference * 8.0 + load(source, 5 * step, 16))


@helper
def transform_square(
    target: Pointer, step: int, images: Pointer, square: int, height: int, width: int, channels: int, spare: Pointer
) -> None:
    """Write the 36 transformed inputs of a square, `step` apart. Beyond its borders an image is zero.

    Squares are numbered along the rows of each image in turn. `spare` holds 72 vectors.
    """
    row, left = square // (width // 4) * 4, square % (width // 4) * 4
    top, corner = row % height, ((row - 1) * width + left - 1) * channels
    inside = 0 < top < height - 4 and 0 < left < width - 4
    for channel in range(0, channels, 16):
        source, down, across = shift(images, corner + channel), width * channels, channels
        if not inside:
            for y in range(6):
                for x in range(6):
                    values = splat(0.0, 16)
                    if 0 < top + y <= height and 0 < left + x <= width:
                        values = load(source, y * down + x * across, 16)
                    store(spare, (36 + 6 * y + x) * 16, values)
            source, down, across = shift(spare, 36 * 16), 6 * 16, 16
        for x in range(6):
            _expand(shift(spare, x * 16), 6 * 16, shift(source, x * across), down)
        for y in range(6):
            _expand(shift(target, 6 * y * step + channel), step, shift(spare, 6 * y * 16), 16)


def scratch_size(channels: int) -> int:
    return 36 * (BATCH * (channels + 16) + 32) + 72 * 16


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

    images: (N, height, width, inputs). The sides are multiples of 4, and the channels of 16.
    weights: (outputs / 16, 36, inputs, 16), transformed. `added` is `out` itself, another array like it, or empty.
    """
    _, height, width, inputs = images.shape
    outputs, adds = out.shape[3], len(added) > 0
    # The odd cache line keeps the 36 matrices from evicting each other.
    input_step, product_step = BATCH * inputs + 16, BATCH * 16 + 16
    transformed = pointer(scratch)
    products = shift(transformed, 36 * input_step)
    spare = shift(products, 36 * product_step)
    for start in range(first, last, BATCH):
        count = min(BATCH, last - start)
        for index in range(count):
            target = shift(transformed, index * inputs)
            transform_square(target, input_step, pointer(images), start + index, height, width, inputs, spare)
        for channel in range(0, outputs, 16):
            for place in range(36):
                panel = shift(pointer(weights), (channel * 36 + place * 16) * inputs)
                left = shift(transformed, place * input_step)
                multiply_panel(shift(products, place * product_step), left, panel, count, inputs, inputs, 16)
            bias = load(pointer(biases), channel, 16)
            for index in range(count):
                square = start + index
                corner = (square // (width // 4) * width + square % (width // 4)) * 4 * outputs + channel
                for x in range(6):
                    column = shift(products, x * product_step + index * 16)
                    _contract(shift(spare, x * 16), 6 * 16, column, 6 * product_step)
                for y in range(4):
                    _contract(shift(spare, 24 * 16), 16, shift(spare, 6 * y * 16), 16)
                    for x in range(4):
                        place = corner + (y * width + x) * outputs
                        values = maximum(load(spare, (24 + x) * 16, 16) + bias, floor)
                        store(pointer(out), place, values + load(pointer(added), place, 16) if adds else values)
