"""Telling a scene from a sensor's fixed pattern, in what many frames share.

A sensor's pixels, rows and columns each have an error of their own, so its pattern looks the same when they are
shuffled. Optics tie neighbours together, so a scene loses its coarser detail then. This is a permutation test.
"""

from typing import NamedTuple, Self

import numpy as np

# The Gaussian widths between which the bands of detail lie.
_WIDTHS = (1, 2, 4, 8)
# A band shows a scene if its RMS is this many times that of shuffled values, beyond this many standard errors.
_MOST_RMS_RATIO = 1.1
_RMS_SIGNIFICANCE = 4.5
# A place shows one if a band stands this many times as high there as anywhere in shuffled values.
_MOST_PEAK_RATIO = 1.5
# Dust and clusters of hot pixels take up less than this share of a frame.
_MOST_SCENE_SHARE = 0.02
_FEWEST_SHUFFLED = 2**16
# Values from this many σ on are peaks. They are stars if their neighbours have more of them than crosstalk gives.
_PEAK = 4
_MOST_CROSSTALK = 0.04
_PEAK_SIGNIFICANCE = 3
_NORMAL_MAD = 0.6745


class Components(NamedTuple):
    """A plane as the sum of an offset for each row, one for each column, and the rest."""

    rows: np.ndarray
    columns: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray) -> Self:
        """By one step of a median polish, which keeps a hot pixel out of its row and its column."""
        rows = _interquartile_mean(plane, axis=1)
        columns = _interquartile_mean(plane - rows[:, None], axis=0)
        return cls(rows, columns, plane - rows[:, None] - columns)


def scene_mask(detail: Components) -> np.ndarray | None:
    """The few places that may show something else than the sensor, or None if the frames show a scene."""
    rows, columns, pixels = (_structured_places(component) for component in detail)
    if rows is None or columns is None or pixels is None:
        return None
    mask = rows[:, None] | columns | pixels
    return None if mask.mean() > _MOST_SCENE_SHARE else mask


def _structured_places(values: np.ndarray) -> np.ndarray | None:
    """Where a line or a plane has more coarse detail than its shuffled values, or None if it has all over."""
    from scipy import ndimage

    places = np.zeros(values.shape, bool)
    if not values.any():
        return places
    values = (values / np.abs(values).max()).astype(np.float32)
    if _has_wide_peaks(values):
        return None
    # A short line is shuffled many times, so that the reference has next to no error.
    rng = np.random.default_rng(0)
    copies = 1 + _FEWEST_SHUFFLED // values.size
    shuffled = np.concatenate([rng.permutation(values.ravel()).reshape(values.shape) for _ in range(copies)])
    for width, band, reference in zip(_WIDTHS, _bands(values), _bands(shuffled), strict=True):
        peaks = np.abs(band) > _MOST_PEAK_RATIO * np.abs(reference).max()
        around_peaks = ndimage.maximum_filter(peaks, 2 * width + 3)
        places |= around_peaks
        if places.mean() > _MOST_SCENE_SHARE:
            return None
        independent_values = values.size / (2 * width) ** values.ndim
        most_ratio = _MOST_RMS_RATIO + _RMS_SIGNIFICANCE / np.sqrt(2 * independent_values)
        if band[~places].std() > most_ratio * reference.std():
            return None
    return places


def _has_wide_peaks(values: np.ndarray) -> bool:
    """Whether peaks lift their neighbours, as even the sharpest stars do, and as shuffled values cannot."""
    from scipy import ndimage

    cross = ndimage.generate_binary_structure(values.ndim, 1).astype(np.float32)
    cross[(1,) * values.ndim] = 0
    is_peak = (values > _PEAK * robust_sigma(values)) & (values == ndimage.maximum_filter(values, 3))
    if np.count_nonzero(is_peak) < 2:
        return False
    neighbours = ndimage.correlate(values, cross / cross.sum(), mode="mirror")
    # The bounds keep a few hot pixels that lie side by side from deciding.
    shares = ((neighbours[is_peak] - np.median(neighbours)) / values[is_peak]).clip(-0.25, 0.25)
    error = shares.std(ddof=1) / np.sqrt(shares.size)
    return bool(shares.mean() > _MOST_CROSSTALK + _PEAK_SIGNIFICANCE * error)


def robust_sigma(values: np.ndarray) -> float:
    """The σ of values about 0, from their median absolute value."""
    return float(np.median(np.abs(values))) / _NORMAL_MAD


def _bands(values: np.ndarray) -> list[np.ndarray]:
    """Differences of Gaussians, an octave each. A median goes first, so that no hot pixel shows in them."""
    from scipy import ndimage

    finer = ndimage.median_filter(values, 3, mode="mirror")
    bands = []
    for width in _WIDTHS:
        coarser = ndimage.gaussian_filter(finer, width, mode="wrap", truncate=3)
        bands.append(finer - coarser)
        finer = coarser
    return bands


def _interquartile_mean(plane: np.ndarray, axis: int) -> np.ndarray:
    ranked = np.sort(np.moveaxis(plane, axis, -1))
    quarter = ranked.shape[-1] // 4
    return ranked[:, quarter:-quarter].mean(axis=-1)
