"""The product's convolution kernel as a PyTorch function. On a CPU it trains twice as fast as PyTorch's own."""

from functools import cache

import numpy as np
import torch

from pksvd_cli.kernels.buffers import aligned_zeros
from pksvd_cli.kernels.compiling import floats, helper, kernel
from pksvd_cli.kernels.convolution import WEIGHT_TRANSFORM, convolve_squares, scratch_size, transform_square
from pksvd_cli.kernels.matrices import multiply_panel
from pksvd_cli.kernels.simd import load, pointer, shift, store, transpose_8x8

_TRANSFORM = torch.tensor(np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM), dtype=torch.float32)
_NOTHING = np.zeros((0, 0, 0, 0), np.float32)
_BATCH = 48


@cache
def _scratch(size):
    return aligned_zeros(size)


@helper
def _spread(target, target_step, source, step):
    """A times four vectors."""
    first, second = load(source, 0, 16), load(source, step, 16)
    third, fourth = load(source, 2 * step, 16), load(source, 3 * step, 16)
    store(target, 0, first)
    store(target, target_step, first + third + (second + fourth))
    store(target, 2 * target_step, first + third - (second + fourth))
    store(target, 3 * target_step, first + third * 4.0 + (second * 2.0 + fourth * 8.0))
    store(target, 4 * target_step, first + third * 4.0 - (second * 2.0 + fourth * 8.0))
    store(target, 5 * target_step, fourth)


@kernel(floats(4), floats(4), floats(1), floats(4))
def _add_weight_gradients(images, gradients, scratch, out):
    """Add the gradients of the transformed weights to `out` (outputs / 16, 36, inputs, 16)."""
    count, height, width, inputs = images.shape
    outputs, squares = gradients.shape[3], count * height * width // 16
    input_step, output_step = _BATCH * inputs + 16, _BATCH * outputs + 16
    transformed = pointer(scratch)
    spread = shift(transformed, 36 * input_step)
    turned = shift(spread, 36 * output_step)
    product = shift(turned, input_step)
    spare = shift(product, 16 * inputs)
    for start in range(0, squares, _BATCH):
        batch = min(_BATCH, squares - start)
        for index in range(batch):
            square, target = start + index, shift(transformed, index * inputs)
            transform_square(target, input_step, pointer(images), square, height, width, inputs, spare)
            corner = (square // (width // 4) * width + square % (width // 4)) * 4 * outputs
            for channel in range(0, outputs, 16):
                for x in range(4):
                    source = shift(pointer(gradients), corner + x * outputs + channel)
                    _spread(shift(spare, x * 16), 4 * 16, source, width * outputs)
                for y in range(6):
                    target = shift(spread, 6 * y * output_step + channel * _BATCH + index * 16)
                    _spread(target, output_step, shift(spare, 4 * y * 16), 16)
        for place in range(36):
            for index in range(0, batch, 8):
                for channel in range(0, inputs, 8):
                    source = shift(transformed, place * input_step + index * inputs + channel)
                    transpose_8x8(shift(turned, channel * _BATCH + index), _BATCH, source, inputs)
            for channel in range(0, outputs, 16):
                panel = shift(spread, place * output_step + channel * _BATCH)
                multiply_panel(product, turned, panel, inputs, batch, _BATCH, 16)
                target = shift(pointer(out), (channel * 36 + place * 16) * inputs)
                for offset in range(0, inputs * 16, 16):
                    store(target, offset, load(target, offset, 16) + load(product, offset, 16))


def _convolved(images, weights, biases, floor, added):
    _, inputs, outputs = weights.shape
    panels = weights.reshape(9, inputs, -1, 16).permute(2, 0, 1, 3).reshape(outputs // 16, 9, -1)
    transformed = torch.bmm(_TRANSFORM.expand(len(panels), 36, 9), panels).view(-1, 36, inputs, 16)
    out = torch.empty(*images.shape[:3], outputs)
    arrays = images.numpy(), transformed.numpy(), biases.numpy()
    squares = out.numel() // outputs // 16
    convolve_squares(*arrays, floor, added, 0, squares, _scratch(scratch_size(inputs)), out.numpy())
    return out


class Convolution(torch.autograd.Function):
    """Of images (N, height, width, inputs) with weights (9, inputs, outputs). It rectifies or adds, never both."""

    @staticmethod
    def forward(context, images, weights, biases, rectify, onto):
        images, added = images.detach().contiguous(), _NOTHING if onto is None else onto.detach().contiguous().numpy()
        out = _convolved(images, weights.detach(), biases.detach(), 0.0 if rectify else -np.inf, added)
        context.save_for_backward(images, weights, out if rectify else None)
        return out

    @staticmethod
    def backward(context, gradients):
        images, weights, rectified = context.saved_tensors
        _, inputs, outputs = weights.shape
        gradients = gradients.contiguous()
        if rectified is not None:
            gradients = torch.ops.aten.threshold_backward(gradients, rectified, 0)
        sums = torch.zeros(outputs // 16, 36, inputs, 16)
        scratch = _scratch(40 * _BATCH * (inputs + outputs + 16))
        _add_weight_gradients(images.numpy(), gradients.numpy(), scratch, sums.numpy())
        panels = torch.bmm(_TRANSFORM.T.expand(len(sums), 9, 36), sums.flatten(2))
        of_weights = panels.view(-1, 9, inputs, 16).permute(1, 2, 0, 3).reshape(weights.shape)
        of_images = None
        if context.needs_input_grad[0]:
            reversed_weights = weights.detach().flip(0).transpose(1, 2)
            of_images = _convolved(gradients, reversed_weights, torch.zeros(inputs), -np.inf, _NOTHING)
        of_onto = gradients if context.needs_input_grad[4] else None
        return of_images, of_weights, gradients.flatten(0, 2).sum(0), None, of_onto
