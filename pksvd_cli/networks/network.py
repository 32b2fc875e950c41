"""A trained network, run on the package's own kernels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from pksvd_cli.fitted.tables import FOLDER, read_table
from pksvd_cli.kernels.buffers import aligned_empty, padded, round_up
from pksvd_cli.kernels.convolution import BATCH, WEIGHT_TRANSFORM, convolve_squares, scratch_size
from pksvd_cli.kernels.matrices import multiply
from pksvd_cli.networks.shape import Shape
from pksvd_cli.networks.weights import WeightFile
from pksvd_cli.threads import Workers, spans

_NOTHING = np.zeros((0, 0, 0, 0), np.float32)
# The multiply-adds of one job, by the direct sum. That is a few milliseconds.
_JOB_WORK = 2**27


class Network:
    """`weights` holds (taps, inputs, outputs) under each layer's name, and its biases under NAME_bias."""

    def __init__(self, shape: Shape, weights: Mapping[str, np.ndarray]) -> None:
        self.shape = shape
        self._plain_weights = weights

    def __reduce__(self) -> tuple[type, tuple[Shape, Mapping[str, np.ndarray]]]:
        return Network, (self.shape, self._plain_weights)

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """As the kernels read them. Most runs use one network of several, so this waits for the first use."""
        return {name: _prepared(padded(values, *values.shape)) for name, values in self._plain_weights.items()}

    def apply(self, inputs: np.ndarray, workers: Workers) -> np.ndarray:
        """`inputs` is contiguous float32 (1, height, width, channels), with sides that suit the shape."""
        return self.shape.apply(_Layers(self.weights, workers), inputs)

    def summarise(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self.shape.summarise(_Layers(self.weights, Workers(1)), inputs, outputs).ravel()


@cache
def shipped_network(name: str) -> Network:
    return Network(Shape(**read_table(name)["shape"]), WeightFile(FOLDER / f"{name}.npz"))


def _prepared(weights: np.ndarray) -> np.ndarray:
    """3×3 weights in the transformed panels that the kernel reads. Any others stay as they are."""
    if weights.ndim < 3 or len(weights) == 1:
        return weights
    _, inputs, outputs = weights.shape
    transform, panels = (
        padded(np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM), 36, 9),
        aligned_empty(outputs // 16, 36, inputs, 16),
    )
    for panel, columns in zip(panels, spans(outputs, 16), strict=True):
        multiply(panel.reshape(36, -1), transform, np.ascontiguousarray(weights[..., columns]).reshape(9, -1))
    return panels


@dataclass(frozen=True)
class _Layers:
    """The layers of a `Shape`, for one image. No value depends on how the work is cut into jobs."""

    weights: dict[str, np.ndarray]
    workers: Workers

    def convolve(
        self, name: str, images: np.ndarray, outputs: int, *, rectify: bool = False, onto: np.ndarray | None = None
    ) -> np.ndarray:
        _, height, width, inputs = images.shape
        # An input with fewer channels than the layer counts as zero in the others.
        weights, biases = np.ascontiguousarray(self.weights[name][:, :, :inputs]), self.weights[f"{name}_bias"]
        out = aligned_empty(1, height, width, outputs) if onto is None else onto
        floor, added = 0.0 if rectify else -np.inf, _NOTHING if onto is None else onto

        def convolve(squares: slice) -> None:
            scratch = aligned_empty(scratch_size(inputs))
            convolve_squares(images, weights, biases, floor, added, squares.start, squares.stop, scratch, out)

        batches = 1 + 4 * _JOB_WORK // (BATCH * 16 * 9 * inputs * outputs)
        self.workers.run(convolve, spans(height * width // 16, batches * BATCH))
        return out

    def mix(
        self, name: str, images: np.ndarray, outputs: int, *, rectify: bool = False, onto: np.ndarray | None = None
    ) -> np.ndarray:
        mixed = self._product(name, images).clip(0) if rectify else self._product(name, images)
        return mixed if onto is None else onto + mixed

    def shrink(self, name: str, images: np.ndarray, outputs: int) -> np.ndarray:
        _, height, width, _ = images.shape
        pairs, out = images.reshape(height // 2, 2, width // 2, -1), aligned_empty(1, height // 2, width // 2, outputs)

        def shrink(rows: slice) -> None:
            out[0, rows] = self._product(name, np.concatenate([pairs[rows, 0], pairs[rows, 1]], axis=-1))

        self.workers.run(shrink, self._bands(name, out))
        return out

    def enlarge(self, name: str, images: np.ndarray, onto: np.ndarray) -> np.ndarray:
        _, height, width, _ = images.shape
        pairs = onto.reshape(height, 2, width, -1).swapaxes(1, 2)

        def enlarge(rows: slice) -> None:
            pairs[rows] += self._product(name, images[0, rows]).reshape(pairs[rows].shape)

        self.workers.run(enlarge, self._bands(name, images))
        return onto

    def pool(self, name: str, images: np.ndarray) -> np.ndarray:
        means = self._product(f"{name}a", images).clip(0).mean(axis=(1, 2))
        images += self._product(f"{name}c", self._product(f"{name}b", means).clip(0))
        return images

    def attend(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        logits = outputs[0, ..., -2:].reshape(-1, 2).T
        weights = np.exp(logits - logits.max(axis=1, keepdims=True), order="C")
        weights /= weights.sum(axis=1, keepdims=True)
        means = [np.einsum("an,nc->ac", weights, each.reshape(weights.shape[1], -1)) for each in (inputs, outputs)]
        return np.hstack(means).reshape(1, 1, 1, -1)

    def _product(self, name: str, pixels: np.ndarray) -> np.ndarray:
        (weights,) = self.weights[name]
        rows = pixels.reshape(-1, len(weights))
        out = aligned_empty(round_up(len(rows), 4), weights.shape[1])
        multiply(out, rows if len(rows) == len(out) else padded(rows, len(out), len(weights)), weights)
        out += self.weights[f"{name}_bias"]
        return out[: len(rows)].reshape(*pixels.shape[:-1], -1)

    def _bands(self, name: str, coarse: np.ndarray) -> list[slice]:
        return spans(coarse.shape[1], 1 + _JOB_WORK // (3 * coarse.shape[2] * self.weights[name].size))
