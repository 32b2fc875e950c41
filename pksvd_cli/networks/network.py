"""A trained network, run on the package's own kernels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from pksvd_cli.fitted.tables import FOLDER, read_table
from pksvd_cli.kernels.buffers import LANES, PANEL_ROWS, aligned_empty, padded, round_up
from pksvd_cli.kernels.convolution import BATCH, POINTS, WEIGHT_TRANSFORM, convolve_squares, scratch_size
from pksvd_cli.kernels.matrices import multiply
from pksvd_cli.networks.shape import Shape
from pksvd_cli.networks.weights import WeightFile
from pksvd_cli.threads import Workers, spans

_NO_SKIP = np.zeros((0, 0, 0, 0), np.float32)
# The weights of a 3×3 filter, and the pixels of one of the 4×4 squares that the kernel computes.
_TAPS = 9
_SQUARE_PIXELS = 16
# The multiply-adds of one job, by the direct sum. That is a few milliseconds.
_JOB_WORK = 2**27


class Network:
    """A network for inference.

    Parameters
    ----------
    shape : Shape
        Its architecture.
    weights : mapping of str to ndarray
        (taps, inputs, outputs) under each layer's name, and its biases (outputs,) under NAME_bias.
    """

    def __init__(self, shape: Shape, weights: Mapping[str, np.ndarray]) -> None:
        self.shape = shape
        self._plain_weights = weights

    def __reduce__(self) -> tuple[type, tuple[Shape, Mapping[str, np.ndarray]]]:
        """Pickle the plain weights, which are smaller than the transformed ones. Another host may lack their file."""
        return Network, (self.shape, dict(self._plain_weights))

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """As the kernels read them. Most runs use one network of several, so this waits for the first use."""
        return {name: _prepared(padded(values, *values.shape)) for name, values in self._plain_weights.items()}

    def apply(self, inputs: np.ndarray, workers: Workers) -> np.ndarray:
        """`inputs` is contiguous float32 (1, height, width, channels), with sides that suit the shape."""
        return self.shape.apply(_Layers(self.weights, workers), inputs)

    def summarise(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The outputs for the image as a whole, (summary,), from the inputs and what `apply` made of them."""
        return self.shape.summarise(_Layers(self.weights, Workers(1)), inputs, outputs).ravel()


@cache
def shipped_network(name: str) -> Network:
    """One of the networks in `fitted/`."""
    shape = Shape(**read_table(name)["shape"])
    return Network(shape, WeightFile(FOLDER / f"{name}.npz"))


def _prepared(weights: np.ndarray) -> np.ndarray:
    """3×3 weights g as Winograd's G g Gᵀ, in the panels that the kernel reads. Any others stay as they are."""
    if weights.ndim < 3 or len(weights) == 1:
        return weights
    _, inputs, outputs = weights.shape
    transform = padded(np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM), POINTS, _TAPS)
    panels = aligned_empty(outputs // LANES, POINTS, inputs, LANES)
    for panel, columns in zip(panels, spans(outputs, LANES), strict=True):
        filters = np.ascontiguousarray(weights[..., columns]).reshape(_TAPS, -1)
        multiply(panel.reshape(POINTS, -1), transform, filters)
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
        weights = np.ascontiguousarray(self.weights[name][:, :, :inputs])
        biases = self.weights[f"{name}_bias"]
        out = aligned_empty(1, height, width, outputs) if onto is None else onto
        skip = _NO_SKIP if onto is None else onto
        floor = 0.0 if rectify else -np.inf

        def convolve(squares: slice) -> None:
            scratch = aligned_empty(scratch_size(inputs))
            convolve_squares(images, weights, biases, floor, skip, squares.start, squares.stop, scratch, out)

        # Winograd's method does a quarter of the direct sum's work, so a job can hold four times as much.
        batch_work = BATCH * _SQUARE_PIXELS * _TAPS * inputs * outputs
        batches_per_job = 1 + 4 * _JOB_WORK // batch_work
        self.workers.run(convolve, spans(height * width // _SQUARE_PIXELS, batches_per_job * BATCH))
        return out

    def mix(
        self, name: str, images: np.ndarray, outputs: int, *, rectify: bool = False, onto: np.ndarray | None = None
    ) -> np.ndarray:
        mixed = self._linear(name, images)
        if rectify:
            mixed = _relu(mixed)
        return mixed if onto is None else onto + mixed

    def shrink(self, name: str, images: np.ndarray, outputs: int) -> np.ndarray:
        _, height, width, _ = images.shape
        row_pairs = images.reshape(height // 2, 2, width // 2, -1)
        out = aligned_empty(1, height // 2, width // 2, outputs)

        def shrink(rows: slice) -> None:
            squares = np.concatenate([row_pairs[rows, 0], row_pairs[rows, 1]], axis=-1)
            out[0, rows] = self._linear(name, squares)

        self.workers.run(shrink, self._bands(name, out))
        return out

    def enlarge(self, name: str, images: np.ndarray, onto: np.ndarray) -> np.ndarray:
        _, height, width, _ = images.shape
        squares = onto.reshape(height, 2, width, -1).swapaxes(1, 2)

        def enlarge(rows: slice) -> None:
            target = squares[rows]
            target += self._linear(name, images[0, rows]).reshape(target.shape)

        self.workers.run(enlarge, self._bands(name, images))
        return onto

    def pool(self, name: str, images: np.ndarray) -> np.ndarray:
        means = _relu(self._linear(f"{name}a", images)).mean(axis=(1, 2))
        hidden = _relu(self._linear(f"{name}b", means))
        images += self._linear(f"{name}c", hidden)
        return images

    def attend(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        logits = outputs[0, ..., -2:].reshape(-1, 2).T
        weights = np.exp(logits - logits.max(axis=1, keepdims=True), order="C")
        weights /= weights.sum(axis=1, keepdims=True)
        pixel_count = weights.shape[1]
        input_means = np.einsum("an,nc->ac", weights, inputs.reshape(pixel_count, -1))
        output_means = np.einsum("an,nc->ac", weights, outputs.reshape(pixel_count, -1))
        return np.hstack([input_means, output_means]).reshape(1, 1, 1, -1)

    def _linear(self, name: str, pixels: np.ndarray) -> np.ndarray:
        """pixels @ weights + biases, from (..., inputs) to (..., outputs)."""
        (weights,) = self.weights[name]
        inputs, outputs = weights.shape
        rows = pixels.reshape(-1, inputs)
        count = len(rows)
        if count % PANEL_ROWS:
            rows = padded(rows, round_up(count, PANEL_ROWS), inputs)
        out = aligned_empty(len(rows), outputs)
        multiply(out, rows, weights)
        out += self.weights[f"{name}_bias"]
        return out[:count].reshape(*pixels.shape[:-1], -1)

    def _bands(self, name: str, coarse: np.ndarray) -> list[slice]:
        """The rows of the coarser side of a resampling layer, as jobs."""
        _, height, width, _ = coarse.shape
        row_work = width * self.weights[name].size
        return spans(height, 1 + _JOB_WORK // (3 * row_work))


def _relu(values: np.ndarray) -> np.ndarray:
    return values.clip(0)
