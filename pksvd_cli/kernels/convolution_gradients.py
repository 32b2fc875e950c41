"""The gradient of Winograd's F(4×4, 3×3) convolution with respect to its weights. Only training needs it."""

from typing import Any

import numpy as np

from pksvd_cli.kernels.compiling import floats, helper, kernel
from pksvd_cli.kernels.convolution import transform_square
from pksvd_cli.kernels.matrices import multiply_panel
from pksvd_cli.kernels.simd import load, pointer, shift, store, transpose_8x8

# The squares of 4×4 pixels that are transformed together.
_BATCH = 48


def gradient_scratch_size(inputs: int, outputs: int) -> int:
    """The floats that `add_weight_gradients` needs, for these numbers of channels."""
    return 40 * _BATCH * (inputs + outputs + 16)


@helper
def _expand(target: Any, target_step: int, source: Any, step: int) -> None:
    """A times four vectors, where Aᵀ is the output transform. That gives six."""
    first = load(source, 0, 16)
    second = load(source, step, 16)
    third = load(source, 2 * step, 16)
    fourth = load(source, 3 * step, 16)
    store(target, 0, first)
    store(target, target_step, first + third + (second + fourth))
    store(target, 2 * target_step, first + third - (second + fourth))
    store(target, 3 * target_step, first + third * 4.0 + (second * 2.0 + fourth * 8.0))
    store(target, 4 * target_step, first + third * 4.0 - (second * 2.0 + fourth * 8.0))
    store(target, 5 * target_step, fourth)


@kernel(floats(4), floats(4), floats(1), floats(4))
def add_weight_gradients(images: np.ndarray, gradients: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Add Σ (Bᵀ d B) ⊙ (A g Aᵀ), over the squares d of `images` and g of `gradients`, to `out`.

    images: (N, height, width, inputs). gradients: (N, height, width, outputs). out: (outputs / 16, 36, inputs, 16).
    """
    count, height, width, inputs = images.shape
    outputs = gradients.shape[3]
    squares = count * height * width // 16
    input_step = _BATCH * inputs + 16
    output_step = _BATCH * outputs + 16
    transformed = pointer(scratch)
    expanded = shift(transformed, 36 * input_step)
    transposed = shift(expanded, 36 * output_step)
    product = shift(transposed, input_step)
    spare = shift(product, 16 * inputs)
    for start in range(0, squares, _BATCH):
        batch = min(_BATCH, squares - start)

        # Transform each square of the images and of the gradients.
        for index in range(batch):
            square = start + index
            target = shift(transformed, index * inputs)
            transform_square(target, input_step, pointer(images), square, height, width, inputs, spare)
            corner = (square // (width // 4) * width + square % (width // 4)) * 4 * outputs
            for channel in range(0, outputs, 16):
                for x in range(4):
                    source = shift(pointer(gradients), corner + x * outputs + channel)
                    _expand(shift(spare, x * 16), 4 * 16, source, width * outputs)
                for y in range(6):
                    target = shift(expanded, 6 * y * output_step + channel * _BATCH + index * 16)
                    _expand(target, output_step, shift(spare, 4 * y * 16), 16)

        # For each of the 36 coefficients, the sum over the squares is a matrix product.
        for coefficient in range(36):
            for index in range(0, batch, 8):
                for channel in range(0, inputs, 8):
                    source = shift(transformed, coefficient * input_step + index * inputs + channel)
                    transpose_8x8(shift(transposed, channel * _BATCH + index), _BATCH, source, inputs)
            for channel in range(0, outputs, 16):
                panel = shift(expanded, coefficient * output_step + channel * _BATCH)
                multiply_panel(product, transposed, panel, inputs, batch, _BATCH, 16)
                target = shift(pointer(out), (channel * 36 + coefficient * 16) * inputs)
                for offset in range(0, inputs * 16, 16):
                    store(target, offset, load(target, offset, 16) + load(product, offset, 16))
