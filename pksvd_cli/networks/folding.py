"""Running a network over a picture, a block at a time. It takes each square of 2×2 pixels as one, and gives one."""

from collections.abc import Callable

import numpy as np

from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.networks.network import Network
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.dihedral import dihedral
from pksvd_cli.volume.tiles import GRID, even_spans, within

# Blocks have up to this side, which bounds the memory, and this much context.
_BLOCK, _CONTEXT = 720, 24
_BAND_ROWS = 128
# The order of the self-ensemble, in which any first few rotations and reflections differ most.
_ENSEMBLE_ORDER = (0, 7, 2, 5, 1, 6, 3, 4)


def predict_image(
    network: Network,
    features: Callable[[slice], np.ndarray],
    shape: tuple[int, ...],
    ensemble_size: int,
    workers: Workers,
) -> np.ndarray:
    """The answer for a picture of this `shape` (C, height, width), averaged over some ways to lay it down.

    `features` gives the inputs (C, F, rows, width) for some rows.
    """
    channels, height, width = shape
    answer, count = np.empty(shape, np.float32), features(slice(0, 1)).shape[1]

    def over_rows(core: slice, read: slice) -> None:
        inputs = np.empty((channels, count, read.stop - read.start, width), np.float32)
        workers.run(
            lambda band: np.copyto(
                inputs[:, :, band], features(slice(read.start + band.start, read.start + band.stop))
            ),
            spans(inputs.shape[2], _BAND_ROWS),
        )
        for kept, seen in even_spans(slice(0, width), width, _BLOCK, _CONTEXT, GRID):
            block = inputs[..., seen]
            total = np.zeros((channels, *block.shape[2:]), np.float32)
            for index in _ENSEMBLE_ORDER[:ensemble_size]:
                _add_answer(network, dihedral(block, index), dihedral(total, index), workers)
            np.divide(total[:, *within((core, kept), (read, seen))], ensemble_size, out=answer[:, core, kept])

    for rows in even_spans(slice(0, height), height, _BLOCK, _CONTEXT, GRID):
        over_rows(*rows)
    return answer


def _add_answer(network: Network, inputs: np.ndarray, total: np.ndarray, workers: Workers) -> None:
    channels, count, height, width = inputs.shape
    rows, columns = (round_up(size, 2 * network.shape.multiple) // 2 for size in (height, width))
    if (2 * rows, 2 * columns) != (height, width):
        inputs = np.pad(inputs, [(0, 0), (0, 0), (0, 2 * rows - height), (0, 2 * columns - width)], "symmetric")
    folded = aligned_zeros(rows, columns, channels, count, 2, 2)
    squares = inputs.reshape(channels, count, rows, 2, columns, 2)

    def fold(band: slice) -> None:
        for y, x in np.ndindex(2, 2):
            folded[band, :, :, :, y, x] = squares[:, :, band, y, :, x].transpose(2, 3, 0, 1)

    workers.run(fold, spans(rows, 32))
    (answer,) = network.apply(folded.reshape(1, rows, columns, -1), workers)

    def unfold(y: int) -> None:
        for channel, x in np.ndindex(channels, 2):
            target = total[channel, y::2, x::2]
            target += answer[: len(target), : target.shape[1], 4 * channel + 2 * y + x]

    workers.run(unfold, range(2))


def saturated(values: np.ndarray) -> np.ndarray:
    """However great the contrast, a network stays within the range that it was trained on."""
    return values / (1 + np.abs(values) / 16)
