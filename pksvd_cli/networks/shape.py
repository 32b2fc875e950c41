"""The shape of every network here: a U-Net of residual blocks. Training and inference supply the layers."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

Images = TypeVar("Images")


class Layers(Protocol[Images]):
    """Operations on images (N, height, width, channels). Each name has weights of its own."""

    def convolve(
        self, name: str, images: Images, outputs: int, *, rectify: bool = False, onto: Images | None = None
    ) -> Images:
        """A 3×3 convolution, then ReLU if `rectify`, added to `onto`. That may be used up."""

    def mix(
        self, name: str, images: Images, outputs: int, *, rectify: bool = False, onto: Images | None = None
    ) -> Images:
        """The same with a 1×1 convolution."""

    def shrink(self, name: str, images: Images, outputs: int) -> Images:
        """A 2×2 convolution that halves the sides."""

    def enlarge(self, name: str, images: Images, onto: Images) -> Images:
        """A transposed 2×2 convolution that doubles the sides, added to `onto`. That may be used up."""

    def pool(self, name: str, images: Images) -> Images:
        """Add to every pixel what a small perceptron makes of the means over its image."""

    def attend(self, inputs: Images, outputs: Images) -> Images:
        """One pixel: the means of both, under the softmax of each of the last two channels of `outputs` in turn."""


@dataclass(frozen=True)
class Shape:
    """For each scale from fine to coarse: its channels, and its residual blocks on the way down and up.

    summary: the outputs on the whole image, if it has any. Every scale then hears of the means over the image, and the
        outer layers are 1×1.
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

    def apply(self, layers: Layers[Images], inputs: Images) -> Images:
        def blocks(name: str, count: int, images: Images, width: int) -> Images:
            for block in range(count):
                inner = layers.convolve(f"{name}{block}a", images, width, rectify=True)
                images = layers.convolve(f"{name}{block}b", inner, width, onto=images)
            return images

        def from_scale(scale: int, images: Images) -> Images:
            images = blocks(f"down{scale}_", self.down[scale], images, self.widths[scale])
            if scale + 1 < len(self.widths):
                coarse = from_scale(scale + 1, layers.shrink(f"shrink{scale}", images, self.widths[scale + 1]))
                images = layers.enlarge(f"enlarge{scale}", coarse, images)
            if self.summary:
                images = layers.pool(f"pool{scale}", images)
            return blocks(f"up{scale}_", self.up[scale], images, self.widths[scale])

        if not self.summary:
            first = layers.convolve("first", inputs, self.widths[0])
            return layers.convolve("last", from_scale(0, first), self.outputs)
        wide = layers.mix("wide", inputs, 2 * self.widths[0], rectify=True)
        first = layers.mix("narrow", wide, self.widths[0], onto=layers.mix("first", inputs, self.widths[0]))
        return layers.mix("last", from_scale(0, first), self.outputs)

    def summarise(self, layers: Layers[Images], inputs: Images, outputs: Images) -> Images:
        """(N, 1, 1, summary), from the inputs and what `apply` made of them."""
        means = layers.attend(inputs, outputs)
        hidden = layers.mix("deeper", layers.mix("hidden", means, 192, rectify=True), 128, rectify=True)
        return layers.mix("summary", hidden, self.summary, onto=layers.mix("direct", means, self.summary))
