"""Holding an estimate within the range of the data around it. Nothing here relies on the noise model being right."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from pksvd_cli.defects.neighbourhoods import Neighbourhoods, square_offsets
from pksvd_cli.space.brightness import SPACING
from pksvd_cli.volume.smoothing import redistributed

# The data around a pixel are those of its own cell and of the eight beside it.
_CELL = 4
# The noise at a cell is read from one pixel of each of these cells.
_NOISE_CELLS = square_offsets(4)
# Noise may have lowered a peak, so an estimate may pass it by this many median residuals, which is 1.35σ.
_SLACK = 2


def within_range(
    values: np.ndarray, pixels: np.ndarray, data: Sequence[np.ndarray], valid: np.ndarray, origin: tuple[int, int]
) -> np.ndarray:
    """Cut off what lies beyond the nearby data by more than the noise, or beyond all the data. The sum is conserved.

    Parameters
    ----------
    values, pixels : ndarray
        The denoised and the noisy plane (height, width), in pixel values.
    data : sequence of ndarray
        The planes that give the range, with NaN in their gaps: this one, and any beside it that it borrowed from.
    valid : ndarray
        The mask of the pixels that were estimated. No other is changed.
    origin : (int, int)
        Where the plane starts in the whole image, which fixes the cells.
    """
    if not valid.any():
        return values
    limited = _limited(values if valid.all() else np.where(valid, values, np.nan), pixels, data, origin)
    if limited is None:
        return values
    excess = np.subtract(values, limited, out=np.zeros_like(values), where=valid)
    residual = np.subtract(pixels, limited, out=np.zeros_like(values), where=valid)
    return values - excess + _handed_back(excess, residual, origin) - _handed_back(-excess, -residual, origin)


def _limited(
    values: np.ndarray, pixels: np.ndarray, data: Sequence[np.ndarray], origin: tuple[int, int]
) -> np.ndarray | None:
    """`values` clipped to their cells' limits, or None if none passes them. They have NaN in their gaps."""
    rows, columns = (
        (start % _CELL + np.arange(size)) // _CELL for start, size in zip(origin, values.shape, strict=True)
    )
    firsts = np.ix_(*(np.flatnonzero(np.diff(cells, prepend=-1)) for cells in (rows, columns)))
    residuals = Neighbourhoods(np.nan_to_num(np.abs(pixels[firsts] - values[firsts])), _NOISE_CELLS)

    limited = None
    for extreme, inward, sign in ((np.fmax, np.fmin, 1), (np.fmin, np.fmax, -1)):
        reached = _per_cell(extreme, values, origin)
        limits = _with_neighbours(extreme, _per_cell(extreme, reduce(extreme, data), origin).astype(np.float64))
        outermost = extreme.reduce(limits, axis=None)
        beyond = np.nonzero(sign * (reached - limits) > 0)
        limits[beyond] += sign * _SLACK * np.median(residuals.at(*beyond), axis=1)
        limits = inward(limits, outermost)
        if (sign * (reached - limits) > 0).any():
            limited = inward(values if limited is None else limited, limits[rows][:, columns])
    return limited


def _per_cell(extreme: np.ufunc, plane: np.ndarray, origin: tuple[int, int]) -> np.ndarray:
    """The greatest or the least value in each cell. This is far faster than `reduceat`."""
    for start in origin:
        before = start % _CELL
        after = -(before + len(plane)) % _CELL
        if before or after:
            plane = np.pad(plane, [(before, after), (0, 0)], "edge")
        plane = np.ascontiguousarray(extreme.reduce(plane.reshape(-1, _CELL, plane.shape[1]), axis=1).T)
    return plane


def _with_neighbours(extreme: np.ufunc, cells: np.ndarray) -> np.ndarray:
    """The greatest or the least of the 3×3 cells around each."""
    padded = np.pad(cells, 1, "edge")
    down = extreme(extreme(padded[:-2], padded[1:-1]), padded[2:])
    return np.asarray(extreme(extreme(down[:, :-2], down[:, 1:-1]), down[:, 2:]))


def _handed_back(excess: np.ndarray, residual: np.ndarray, origin: tuple[int, int]) -> np.ndarray | float:
    """The positive `excess`, shared among the nearby pixels that lie below their data. None passes its own datum."""
    most = excess.max()
    if most <= 0:
        return 0.0
    room = residual.clip(0)
    # In these units, any image's values fit float32.
    weights = (room / max(room.max(), most)).astype(np.float32)
    shares = redistributed(excess.clip(0) / most, weights, SPACING, origin)
    return np.minimum(most * shares.astype(np.float64), room)
