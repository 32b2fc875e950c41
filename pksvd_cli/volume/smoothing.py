"""Smooth averages over a plane."""

import numpy as np

from pksvd_cli.kernels.buffers import Canvas, aligned_zeros
from pksvd_cli.kernels.pixels import blur_rows
from pksvd_cli.kernels.products import along_both_axes


def box_taps(side: int) -> np.ndarray:
    return np.full(side, 1 / side, np.float32)


def gaussian_taps(width: float) -> np.ndarray:
    taps = np.exp(-np.square(np.arange(-round(2.5 * width), round(2.5 * width) + 1) / width) / 2)
    return (taps / taps.sum()).astype(np.float32)


def blurred(image: np.ndarray, taps: np.ndarray, rows: slice | None = None) -> np.ndarray:
    """Those rows of `image` convolved with an odd number of `taps` along both axes. The borders are repeated."""
    (height, width), reach = image.shape, len(taps) // 2
    top, bottom, _ = (rows or slice(None)).indices(height)
    framed, out = Canvas.zeros(bottom - top + 2 * reach, width + 2 * reach), Canvas.zeros(bottom - top, width)
    pixels = framed.pixels
    pixels[:, reach : reach + width] = image[np.arange(top - reach, bottom + reach).clip(0, height - 1)]
    pixels[:, :reach], pixels[:, reach + width :] = pixels[:, reach, None], pixels[:, reach + width - 1, None]
    blur_rows(framed.buffer, taps, aligned_zeros(framed.pitch + out.pitch), out.buffer)
    return out.pixels


def coarsely_blurred(image: np.ndarray, cell: int) -> np.ndarray:
    """A mean over about 10 cells each way, from the means of cells of this side."""
    starts = [np.arange(0, size, cell) for size in image.shape]
    sums = np.add.reduceat(np.add.reduceat(image, starts[0]), starts[1], axis=1)
    counts = np.outer(*(np.diff(each, append=size) for each, size in zip(starts, image.shape, strict=True)))
    down, across = (hat_weights((np.arange(size) + 0.5) / cell - 0.5, -(-size // cell)) for size in image.shape)
    return along_both_axes(down, blurred(sums / counts, box_taps(9)), across)


def hat_weights(positions: np.ndarray, knots: int) -> np.ndarray:
    """(len(positions), knots): linear interpolation between knots at 0, 1, 2, …"""
    return (1 - np.abs(positions.clip(0, knots - 1)[:, None] - np.arange(knots))).clip(0)


def shared_out(amounts: np.ndarray, weights: np.ndarray, spacing: int, origin: tuple[int, int]) -> np.ndarray:
    """`amounts` spread over about twice `spacing` in proportion to `weights`. Their sum stays exactly as it is.

    The grid is that of a plane in which the image starts at `origin`.
    """
    places = (start % spacing + np.arange(size) for start, size in zip(origin, amounts.shape, strict=True))
    down, across = (hat_weights(each / spacing, each[-1] // spacing + 2) for each in places)
    gathered, capacity = (along_both_axes(down.T, each, across.T) for each in (amounts, weights))
    return weights * along_both_axes(down, gathered / np.maximum(capacity, 1e-20), across)
