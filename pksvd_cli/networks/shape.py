"""The architecture of every network here: a U-Net of residual blocks. Training and inference supply the layers."""

from dataclasses import dataclass
from typing import Protocol

# The hidden layers of the perceptron that gives the outputs for a whole image.
_HIDDEN_WIDTH = 192
_DEEPER_WIDTH = 128


class Layers[Images](Protocol):
    """Operations on images (N, height, width, channels). Each name has weights of its own.

    `onto` is a skip connection: the result is added to it, and may overwrite it.
    """

    def convolve(
        self, name: str, images: Images, outputs: int, *, rectify: bool = False, onto: Images | None = None
    ) -> Images:
        """A 3×3 convolution, then ReLU if `rectify`, added to `onto`."""

    def mix(
        self, name: str, images: Images, outputs: int, *, rectify: bool = False, onto: Images | None = None
    ) -> Images:
        """The same with a 1×1 convolution."""

    def shrink(self, name: str, images: Images, outputs: int) -> Images:
        """Downsampling: a 2×2 convolution of stride 2."""

    def enlarge(self, name: str, images: Images, onto: Images) -> Images:
        """Upsampling: a transposed 2×2 convolution of stride 2, added to `onto`."""

    def pool(self, name: str, images: Images) -> Images:
        """Global context: add to every pixel what a small perceptron makes of the means over its image."""

    def attend(self, inputs: Images, outputs: Images) -> Images:
        """Attention pooling to one pixel: the weighted means of both, for each of two heads.

        A head's weights are the softmax over the image of one of the last two channels of `outputs`.
        """


@dataclass(frozen=True)
class Shape:
    """A U-Net's architecture.

    Parameters
    ----------
    widths : tuple of int
        The channels of each scale, from fine to coarse.
    down, up : tuple of int
        The residual blocks of each scale, in the encoder and in the decoder.
    outputs : int
        The output channels of each pixel.
    summary : int, default 0
        The outputs for the image as a whole. If there are any, every scale gets global context, and the first and
        last layers are 1×1.
    """

    widths: tuple[int, ...]
    down: tuple[int, ...]
    up: tuple[int, ...]
    outputs: int
    summary: int = 0

    @property
    def multiple(self) -> int:
        """The sides of an input are multiples of this, so that those of the coarsest scale are multiples of 4."""
        return 2 << len(self.widths)

    def apply[Images](self, layers: Layers[Images], inputs: Images) -> Images:
        """The forward pass, from (N, height, width, channels) to (N, height, width, outputs)."""
        if not self.summary:
            features = layers.convolve("first", inputs, self.widths[0])
            features = self._from_scale(layers, 0, features)
            return layers.convolve("last", features, self.outputs)
        features = _pointwise_stem(layers, inputs, self.widths[0])
        features = self._from_scale(layers, 0, features)
        return layers.mix("last", features, self.outputs)

    def summarise[Images](self, layers: Layers[Images], inputs: Images, outputs: Images) -> Images:
        """(N, 1, 1, summary), from the inputs and what `apply` made of them."""
        means = layers.attend(inputs, outputs)
        hidden = layers.mix("hidden", means, _HIDDEN_WIDTH, rectify=True)
        hidden = layers.mix("deeper", hidden, _DEEPER_WIDTH, rectify=True)
        skip = layers.mix("direct", means, self.summary)
        return layers.mix("summary", hidden, self.summary, onto=skip)

    def _from_scale[Images](self, layers: Layers[Images], scale: int, images: Images) -> Images:
        """The part of the U from this scale down and back."""
        width = self.widths[scale]
        images = _residual_blocks(layers, f"down{scale}_", self.down[scale], images, width)
        if scale + 1 < len(self.widths):
            coarse = layers.shrink(f"shrink{scale}", images, self.widths[scale + 1])
            coarse = self._from_scale(layers, scale + 1, coarse)
            images = layers.enlarge(f"enlarge{scale}", coarse, images)
        if self.summary:
            images = layers.pool(f"pool{scale}", images)
        return _residual_blocks(layers, f"up{scale}_", self.up[scale], images, width)


def _pointwise_stem[Images](layers: Layers[Images], inputs: Images, width: int) -> Images:
    """A perceptron of two layers on each pixel, with a linear skip connection."""
    wide = layers.mix("wide", inputs, 2 * width, rectify=True)
    skip = layers.mix("first", inputs, width)
    return layers.mix("narrow", wide, width, onto=skip)


def _residual_blocks[Images](layers: Layers[Images], name: str, count: int, images: Images, width: int) -> Images:
    """`count` times x + convolution(ReLU(convolution(x)))."""
    for block in range(count):
        inner = layers.convolve(f"{name}{block}a", images, width, rectify=True)
        images = layers.convolve(f"{name}{block}b", inner, width, onto=images)
    return images
