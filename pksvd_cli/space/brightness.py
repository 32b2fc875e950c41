"""The unbiased inverse of variance stabilisation: back to pixel values, with no brightness lost or gained."""

import numpy as np

from pksvd_cli.space.stabilise import Stabiliser
from pksvd_cli.volume.smoothing import blurred, box_taps, redistributed

# Brightness is conserved within regions about twice this wide.
SPACING = 32
# A photo conserves it over wider regions, so that blotches of colour can go.
_PHOTO_SPACING = 96
# Levels that are closer than this many σ differ mostly by the noise that is left, which must not be amplified.
_LEVEL_STEP = 0.3
_MOST_LEVELS = 64
_FEWEST_PIXELS_PER_LEVEL = 100
_SAMPLE_PIXELS = 2**17
# Noise goes from unclipped to clipped as the share of a window that lies at a limit goes from one to the other.
_CLIPPED_SHARES = 0.002, 0.01
_CLIPPING_WINDOW = box_taps(33)


def conserved(
    stabiliser: Stabiliser,
    estimate: np.ndarray,
    stable: np.ndarray,
    pixels: np.ndarray,
    valid: np.ndarray,
    origin: tuple[int, int],
) -> np.ndarray:
    """Take an estimate back to pixel values, with the sum that the noisy pixels have in each region.

    Nothing here relies on the noise model being right. All arrays are (height, width).

    Parameters
    ----------
    stabiliser : Stabiliser
        The channel's transform.
    estimate, stable : ndarray
        The denoised and the noisy plane, stabilised.
    pixels : ndarray
        The noisy plane in pixel values.
    valid : ndarray
        The mask of the pixels that count.
    origin : (int, int)
        Where the plane starts in the whole image, which fixes the regions.
    """
    values = stabiliser.inverse(estimate)
    slope = stabiliser.slope(estimate)
    residual = np.subtract(pixels, values, out=np.zeros_like(values), where=valid)
    if not stabiliser.is_linear and valid.any():
        beyond_tangent = residual / slope - (stable - estimate)
        levels, shifts = _mean_by_level(beyond_tangent, estimate, valid)
        # Above the levels that were measured, a steep curve would multiply their shift many times.
        bias = np.minimum(slope, np.max(stabiliser.slope(levels))) * np.interp(estimate, levels, shifts)
        values += bias
        residual -= bias * valid
    # In units of the steepest slope, any image's values fit float32.
    unit = np.max(slope)
    weights = np.multiply(valid, slope / unit, dtype=np.float32)
    values += unit * redistributed(residual / unit, weights, SPACING, origin).astype(np.float64)
    return values


def _mean_by_level(errors: np.ndarray, estimate: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels of `estimate` that many valid pixels have, and the mean of the `errors` at each.

    A curved transform moves the mean of noise. This measures by how much, as Duan's smearing estimate does.
    """
    sample = np.flatnonzero(valid)[:: 1 + np.count_nonzero(valid) // _SAMPLE_PIXELS]
    levels = estimate.take(sample)
    bin_width = max(_LEVEL_STEP, np.ptp(levels) / _MOST_LEVELS)
    bins = ((levels - levels.min()) / bin_width).astype(int)
    counts = np.bincount(bins)
    well_filled = counts >= min(_FEWEST_PIXELS_PER_LEVEL, int(counts.max()))
    mean_levels = np.bincount(bins, levels) / counts.clip(1)
    mean_errors = np.bincount(bins, errors.take(sample)) / counts.clip(1)
    return mean_levels[well_filled], mean_errors[well_filled]


def at_limits(planes: np.ndarray) -> np.ndarray:
    """−1 where a channel of `planes` (C, height, width) has its least value, 1 at its greatest, and 0 elsewhere."""
    at_least = planes == planes.min(axis=(1, 2), keepdims=True)
    at_greatest = planes == planes.max(axis=(1, 2), keepdims=True)
    return at_greatest.view(np.int8) - at_least.view(np.int8)


def free_of_clipping(planes: np.ndarray) -> np.ndarray:
    """(height, width): from 1 where no channel's noise reaches a limit, to 0 where one often does."""
    low, high = _CLIPPED_SHARES
    clipped_share = blurred(np.abs(at_limits(planes)).max(axis=0), _CLIPPING_WINDOW)
    return ((high - clipped_share) / (high - low)).clip(0, 1)


def conserved_in_photo(
    values: np.ndarray, pixels: np.ndarray, valid: np.ndarray, free: np.ndarray, origin: tuple[int, int]
) -> np.ndarray:
    """`values` with the sums of `pixels`, where those are `free` of clipping. Elsewhere the sums are themselves off."""
    residual = np.subtract(pixels, values, out=np.zeros_like(free), where=valid, casting="same_kind")
    values = values + redistributed(residual * free, valid * free, _PHOTO_SPACING, origin)
    if valid.any():
        # Where no sum is kept, what passes a limit is cut off, and is owed to no other pixel.
        measured = pixels[valid]
        np.clip(values, measured.min(), measured.max(), out=values, where=free == 0)
    return values
