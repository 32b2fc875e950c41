"""A network of the package's shape in PyTorch, with weights that can be trained."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pksvd_cli.errors import UsageError
from pksvd_cli.networks.shape import Shape
from pksvd_cli.training.convolution import Convolution, convolution_for

# Residual branches and the layers that give the outputs start small, so that the untrained network does little.
_BRANCH_GAIN = 0.3
_OUTPUT_GAIN = 0.02
_OUTPUT_LAYERS = ("last", "summary", "direct")


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device of this name. Without one it is CUDA if there is any, and otherwise the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise UsageError(f"PyTorch cannot use the device {name}: {str(error).splitlines()[0]}") from error


class TrainableNetwork:
    """A U-Net with random weights, which are the same on every device.

    Parameters
    ----------
    shape : Shape
        Its scales and blocks.
    inputs : int
        The most channels that an input has. One with fewer counts as zero in the others.
    seed : int
        For the weights.
    device : str or torch.device, optional
        By default CUDA if there is any, and otherwise the CPU.
    convolution : callable, optional
        By default Winograd's on the CPU, and PyTorch's own elsewhere.

    Attributes
    ----------
    weights : dict of Tensor
        (taps, inputs, outputs) under each layer's name, and its biases under NAME_bias.
    """

    def __init__(
        self,
        shape: Shape,
        inputs: int,
        *,
        seed: int = 0,
        device: str | torch.device | None = None,
        convolution: Convolution | None = None,
    ) -> None:
        self.shape = shape
        self.device = choose_device(device)
        self._layers = _Layers(convolution or convolution_for(self.device), seed)
        self.weights = self._layers.weights

        # The shape alone knows the layers, so one pass brings their weights into being.
        side = 2 * shape.multiple
        blank = torch.zeros(1, side, side, inputs, device=self.device)
        outputs = self.apply(blank)
        if shape.summary:
            self.summarise(blank, outputs)

    def apply(self, inputs: Tensor) -> Tensor:
        """`inputs` is float32 (N, height, width, channels), with sides that suit the shape."""
        return self.shape.apply(self._layers, inputs)

    def summarise(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """(N, summary): the outputs on each whole image, from the inputs and what `apply` made of them."""
        return self.shape.summarise(self._layers, inputs, outputs)[:, 0, 0]

    def tensor(self, values: np.ndarray) -> Tensor:
        """An array on the network's device."""
        return torch.from_numpy(values).to(self.device)

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of the weights, as `Network` and `write_weights` take them."""
        return {name: values.detach().cpu().numpy().copy() for name, values in self.weights.items()}

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take these weights. Channels beyond the network's own are left out."""
        for name, values in arrays.items():
            own = self.weights[name].data
            own.copy_(torch.from_numpy(values[tuple(map(slice, own.shape))]))


class _Layers:
    """The layers that `networks.shape` describes. Each one's weights are drawn at its first use."""

    def __init__(self, convolution: Convolution, seed: int) -> None:
        self.weights: dict[str, Tensor] = {}
        self._convolution = convolution
        self._generator = torch.Generator().manual_seed(seed)

    def convolve(
        self, name: str, images: Tensor, outputs: int, *, rectify: bool = False, onto: Tensor | None = None
    ) -> Tensor:
        gain = 1.0 if onto is None else _BRANCH_GAIN
        weights, biases = self._parameters(name, 9, images, outputs, gain)
        return self._convolution(images, weights, biases, rectify, onto)

    def mix(
        self, name: str, images: Tensor, outputs: int, *, rectify: bool = False, onto: Tensor | None = None
    ) -> Tensor:
        gain = _BRANCH_GAIN if name.startswith("enlarge") else 1.0
        weights, biases = self._parameters(name, 1, images, outputs, gain)
        mixed = torch.addmm(biases, images.flatten(0, 2), weights[0]).view(*images.shape[:3], outputs)
        if rectify:
            mixed = mixed.relu()
        return mixed if onto is None else onto + mixed

    def shrink(self, name: str, images: Tensor, outputs: int) -> Tensor:
        count, height, width, _ = images.shape
        folded = images.reshape(count, height // 2, 2, width // 2, -1).transpose(2, 3).flatten(3)
        return self.mix(name, folded, outputs)

    def enlarge(self, name: str, images: Tensor, onto: Tensor) -> Tensor:
        mixed = self.mix(name, images, 4 * onto.shape[3]).unflatten(3, (2, -1)).transpose(2, 3)
        return (onto.reshape(mixed.shape) + mixed).reshape(onto.shape)

    def pool(self, name: str, images: Tensor) -> Tensor:
        width = images.shape[3]
        means = self.mix(f"{name}a", images, width, rectify=True).mean(dim=(1, 2), keepdim=True)
        hidden = self.mix(f"{name}b", means, 2 * width, rectify=True)
        return images + self.mix(f"{name}c", hidden, width)

    def attend(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        attention = outputs[..., -2:].flatten(1, 2).transpose(1, 2).softmax(dim=2)
        means = [attention @ each.flatten(1, 2) for each in (inputs, outputs)]
        return torch.cat(means, dim=2).flatten(1)[:, None, None]

    def _parameters(self, name: str, taps: int, images: Tensor, outputs: int, gain: float) -> tuple[Tensor, Tensor]:
        """The weights and the biases with which a layer takes these images."""
        inputs = images.shape[3]
        if name not in self.weights:
            if name in _OUTPUT_LAYERS:
                gain *= _OUTPUT_GAIN
            # LeCun's initialisation. It is drawn on the CPU, since each device has a generator of its own kind.
            drawn = torch.randn(taps, inputs, outputs, generator=self._generator) * gain / (taps * inputs) ** 0.5
            self.weights[name] = drawn.to(images.device).requires_grad_()
            self.weights[f"{name}_bias"] = torch.zeros(outputs, device=images.device, requires_grad=True)
        weights = self.weights[name]
        if weights.shape[1] != inputs:
            weights = weights[:, :inputs]
        return weights, self.weights[f"{name}_bias"]
