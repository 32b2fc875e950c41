"""Smooth averages over a plane."""

from math import ceil

import numpy as np

from pksvd_cli.kernels.buffers import Canvas, aligned_zeros
from pksvd_cli.kernels.pixels import blur_rows
from pksvd_cli.kernels.products import along_both_axes

# A Gaussian is cut off at this many standard deviations.
_TRUNCATION = 2.5


def box_taps(side: int) -> np.ndarray:
    """A moving average over `side` pixels."""
    return np.full(side, 1 / side, np.float32)


def gaussian_taps(width: float) -> np.ndarray:
    """A Gaussian whose standard deviation is `width` pixels. The taps add up to 1."""
    radius = round(_TRUNCATION * width)
    taps = np.exp(-np.square(np.arange(-radius, radius + 1) / width) / 2)
    return (taps / taps.sum()).astype(np.float32)


def blurred(image: np.ndarray, taps: np.ndarray, rows: slice | None = None) -> np.ndarray:
    """Convolve an image with a separable filter. The borders are repeated.

    Parameters
    ----------
    image : ndarray
        (height, width), of any real or boolean type.
    taps : ndarray
        An odd number of float32 weights, for both axes.
    rows : slice, optional
        The rows to compute, by default all.

    Returns
    -------
    ndarray
        float32 (rows, width).
    """
    height, width = image.shape
    radius = len(taps) // 2
    top, bottom, _ = (rows or slice(None)).indices(height)
    padded = Canvas.zeros(bottom - top + 2 * radius, width + 2 * radius)
    pixels = padded.pixels
    right = radius + width
    pixels[:, radius:right] = image[np.arange(top - radius, bottom + radius).clip(0, height - 1)]
    pixels[:, :radius] = pixels[:, radius, None]
    pixels[:, right:] = pixels[:, right - 1, None]
    out = Canvas.zeros(bottom - top, width)
    blur_rows(padded.buffer, taps, aligned_zeros(padded.pitch + out.pitch), out.buffer)
    return out.pixels


def coarsely_blurred(image: np.ndarray, cell: int) -> np.ndarray:
    """A mean over a square of about 10 cells, interpolated from the means of cells of this side."""
    height, width = image.shape
    tops = np.arange(0, height, cell)
    lefts = np.arange(0, width, cell)
    sums = np.add.reduceat(np.add.reduceat(image, tops), lefts, axis=1)
    counts = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))
    down, across = (hat_weights((np.arange(size) + 0.5) / cell - 0.5, ceil(size / cell)) for size in image.shape)
    return along_both_axes(down, blurred(sums / counts, box_taps(9)), across)


def hat_weights(positions: np.ndarray, knots: int) -> np.ndarray:
    """(len(positions), knots): the matrix of linear interpolation between knots at 0, 1, 2, …"""
    distances = np.abs(positions.clip(0, knots - 1)[:, None] - np.arange(knots))
    return (1 - distances).clip(0)


def redistributed(amounts: np.ndarray, weights: np.ndarray, spacing: int, origin: tuple[int, int]) -> np.ndarray:
    """`amounts` (height, width) spread over about twice `spacing` in proportion to `weights`. Their sum is conserved.

    They are gathered at the knots of a grid by bilinear weights, and handed back the same way. The grid is that of a
    plane in which the image starts at `origin`.
    """

    def interpolation(start: int, size: int) -> np.ndarray:
        pixels = start % spacing + np.arange(size)
        return hat_weights(pixels / spacing, pixels[-1] // spacing + 2)

    down, across = map(interpolation, origin, amounts.shape, strict=True)
    amounts_at_knots = along_both_axes(down.T, amounts, across.T)
    weights_at_knots = along_both_axes(down.T, weights, across.T)
    return weights * along_both_axes(down, amounts_at_knots / np.maximum(weights_at_knots, 1e-20), across)
