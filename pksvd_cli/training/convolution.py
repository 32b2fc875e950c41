"""The 3×3 convolution of a network in training: PyTorch's own, or on a CPU the package's faster one."""

from collections.abc import Callable

import torch
from torch import Tensor

from pksvd_cli.training.winograd import WinogradConvolution

# It takes the arguments of `plain_convolution`.
Convolution = Callable[[Tensor, Tensor, Tensor, bool, Tensor | None], Tensor]


def convolution_for(device: torch.device) -> Convolution:
    return WinogradConvolution.apply if device.type == "cpu" else plain_convolution


def plain_convolution(images: Tensor, weights: Tensor, biases: Tensor, rectify: bool, onto: Tensor | None) -> Tensor:
    """Of images (N, height, width, inputs) with weights (9, inputs, outputs). Then ReLU if `rectify`, plus `onto`."""
    filters = weights.unflatten(0, (3, 3)).permute(3, 2, 0, 1)
    out = torch.nn.functional.conv2d(images.permute(0, 3, 1, 2), filters, biases, padding=1).permute(0, 2, 3, 1)
    if rectify:
        out = out.relu()
    return out if onto is None else onto + out
