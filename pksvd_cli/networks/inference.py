"""Running a network over an image, a block at a time.

The network works at half the resolution: each square of 2×2 pixels is folded into the channels of one (pixel
unshuffle, as in FFDNet), and its outputs are unfolded in the same way (pixel shuffle).
"""

from collections.abc import Callable

import numpy as np

from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.networks.network import Network
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.dihedral import dihedral
from pksvd_cli.volume.tiles import GRID, even_spans, within

# Blocks have up to this side, which bounds the memory, and a halo of this width. Both are in pixels.
_BLOCK = 720
_HALO = 24
# The rows of one job, when the features are computed and when they are folded.
_FEATURE_ROWS = 128
_FOLDED_ROWS = 32
# The order of the self-ensemble, in which any first few rotations and reflections differ most.
_ENSEMBLE_ORDER = (0, 7, 2, 5, 1, 6, 3, 4)
# What `saturated` approaches.
_INPUT_LIMIT = 16


def predict_image(
    network: Network,
    features: Callable[[slice], np.ndarray],
    shape: tuple[int, ...],
    ensemble_size: int,
    workers: Workers,
) -> np.ndarray:
    """The network's prediction for an image, averaged over a geometric self-ensemble.

    Parameters
    ----------
    network : Network
    features : callable
        Gives the F inputs of each channel for a slice of rows, as (C, F, rows, width).
    shape : tuple of int
        The image's (C, height, width).
    ensemble_size : int
        How many rotations and reflections to average over, from 1 to 8.
    workers : Workers

    Returns
    -------
    ndarray of float32, shape (C, height, width)
    """
    channels, height, width = shape
    prediction = np.empty(shape, np.float32)
    feature_count = features(slice(0, 1)).shape[1]

    def predict_rows(core_rows: slice, read_rows: slice) -> None:
        inputs = np.empty((channels, feature_count, read_rows.stop - read_rows.start, width), np.float32)

        def compute_features(band: slice) -> None:
            inputs[:, :, band] = features(slice(read_rows.start + band.start, read_rows.start + band.stop))

        workers.run(compute_features, spans(inputs.shape[2], _FEATURE_ROWS))
        for core_columns, read_columns in _blocks_along(width):
            block = inputs[..., read_columns]
            total = np.zeros((channels, *block.shape[2:]), np.float32)
            for index in _ENSEMBLE_ORDER[:ensemble_size]:
                _add_prediction(network, dihedral(block, index), dihedral(total, index), workers)
            core = within((core_rows, core_columns), (read_rows, read_columns))
            np.divide(total[:, *core], ensemble_size, out=prediction[:, core_rows, core_columns])

    for core_rows, read_rows in _blocks_along(height):
        predict_rows(core_rows, read_rows)
    return prediction


def _blocks_along(size: int) -> list[tuple[slice, slice]]:
    """Each block's core along one axis, and the same with its halo."""
    return even_spans(slice(0, size), size, _BLOCK, _HALO, GRID)


def _add_prediction(network: Network, inputs: np.ndarray, total: np.ndarray, workers: Workers) -> None:
    """Add the prediction for `inputs` (C, F, height, width) to `total` (C, height, width)."""
    folded = _pixel_unshuffle(inputs, network.shape.multiple, workers)
    (outputs,) = network.apply(folded, workers)
    _add_pixel_shuffled(outputs, total, workers)


def _pixel_unshuffle(inputs: np.ndarray, multiple: int, workers: Workers) -> np.ndarray:
    """(C, F, height, width) as (1, height / 2, width / 2, 4 C F), mirrored out to sides of this `multiple`."""
    channels, feature_count, height, width = inputs.shape
    rows = round_up(height, 2 * multiple) // 2
    columns = round_up(width, 2 * multiple) // 2
    if (2 * rows, 2 * columns) != (height, width):
        inputs = np.pad(inputs, [(0, 0), (0, 0), (0, 2 * rows - height), (0, 2 * columns - width)], "symmetric")
    folded = aligned_zeros(rows, columns, channels, feature_count, 2, 2)
    squares = inputs.reshape(channels, feature_count, rows, 2, columns, 2)

    def fold(band: slice) -> None:
        for y, x in np.ndindex(2, 2):
            folded[band, :, :, :, y, x] = squares[:, :, band, y, :, x].transpose(2, 3, 0, 1)

    workers.run(fold, spans(rows, _FOLDED_ROWS))
    return folded.reshape(1, rows, columns, -1)


def _add_pixel_shuffled(outputs: np.ndarray, total: np.ndarray, workers: Workers) -> None:
    """Add `outputs` (rows, columns, 4 C or more) to `total` (C, height, width), leaving out what was padding."""

    def unfold(y: int) -> None:
        for channel, x in np.ndindex(len(total), 2):
            target = total[channel, y::2, x::2]
            rows, columns = target.shape
            target += outputs[:rows, :columns, 4 * channel + 2 * y + x]

    workers.run(unfold, range(2))


def saturated(values: np.ndarray) -> np.ndarray:
    """A scaled softsign: however great the contrast, a network stays within the range that it was trained on."""
    return values / (1 + np.abs(values) / _INPUT_LIMIT)
