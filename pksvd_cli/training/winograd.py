"""The package's Winograd kernel as a PyTorch function. On a CPU it trains twice as fast as PyTorch's own."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pksvd_cli.kernels.buffers import aligned_zeros
from pksvd_cli.kernels.convolution import WEIGHT_TRANSFORM, convolve_squares, scratch_size
from pksvd_cli.kernels.convolution_gradients import add_weight_gradients, gradient_scratch_size

# (36, 9): G g Gᵀ, for 3×3 weights g that are laid out in a row.
_TRANSFORM = torch.tensor(np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM), dtype=torch.float32)
_NOTHING = np.zeros((0, 0, 0, 0), np.float32)


class WinogradConvolution(torch.autograd.Function):
    """For float32 on the CPU. Sides are multiples of 4, and channels of 16. It rectifies or adds, never both."""

    @staticmethod
    def forward(
        context: Any, images: Tensor, weights: Tensor, biases: Tensor, rectify: bool, onto: Tensor | None
    ) -> Tensor:
        images = images.detach().contiguous()
        added = _NOTHING if onto is None else onto.detach().contiguous().numpy()
        floor = 0.0 if rectify else -np.inf
        out = _convolved(images, weights.detach(), biases.detach(), floor, added)
        context.save_for_backward(images, weights, out if rectify else None)
        return out

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
        images, weights, rectified = context.saved_tensors
        gradients = gradients.contiguous()
        if rectified is not None:
            gradients = torch.ops.aten.threshold_backward(gradients, rectified, 0)
        of_weights = _weight_gradients(images, gradients)
        of_biases = gradients.flatten(0, 2).sum(0)
        of_images = None
        if context.needs_input_grad[0]:
            adjoint = weights.detach().flip(0).transpose(1, 2)
            of_images = _convolved(gradients, adjoint, torch.zeros(images.shape[3]), -np.inf, _NOTHING)
        of_onto = gradients if context.needs_input_grad[4] else None
        return of_images, of_weights, of_biases, None, of_onto


@cache
def _scratch(size: int) -> np.ndarray:
    """It is shared, so only one thread may train at a time."""
    return aligned_zeros(size)


def _convolved(images: Tensor, weights: Tensor, biases: Tensor, floor: float, added: np.ndarray) -> Tensor:
    _, inputs, outputs = weights.shape
    panels = weights.reshape(9, inputs, -1, 16).permute(2, 0, 1, 3).reshape(outputs // 16, 9, -1)
    transformed = torch.bmm(_TRANSFORM.expand(len(panels), 36, 9), panels).view(-1, 36, inputs, 16)
    out = torch.empty(*images.shape[:3], outputs)
    squares = out.numel() // outputs // 16
    scratch = _scratch(scratch_size(inputs))
    convolve_squares(
        images.numpy(), transformed.numpy(), biases.numpy(), floor, added, 0, squares, scratch, out.numpy()
    )
    return out


def _weight_gradients(images: Tensor, gradients: Tensor) -> Tensor:
    """(9, inputs, outputs)."""
    inputs = images.shape[3]
    outputs = gradients.shape[3]
    sums = torch.zeros(outputs // 16, 36, inputs, 16)
    scratch = _scratch(gradient_scratch_size(inputs, outputs))
    add_weight_gradients(images.numpy(), gradients.numpy(), scratch, sums.numpy())
    panels = torch.bmm(_TRANSFORM.T.expand(len(sums), 9, 36), sums.flatten(2))
    return panels.view(-1, 9, inputs, 16).permute(1, 2, 0, 3).reshape(9, inputs, outputs)
