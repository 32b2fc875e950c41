"""The way from a denoised, stabilised plane back to pixel values, on which no brightness is lost or gained."""

import numpy as np

from pksvd_cli.space.stabilise import Stabiliser
from pksvd_cli.volume.smoothing import blurred, box_taps, shared_out

# Brightness is kept within regions about twice this wide.
SPACING = 32
# Levels that are closer than this many σ differ mostly by the noise that is left, which must not be amplified.
_LEVEL_STEP = 0.3
_MOST_LEVELS, _SAMPLE_PIXELS = 64, 2**17
# A photo keeps its brightness over wider regions, so that blotches of colour can go.
_PHOTO_SPACING = 96
# Noise counts as clipped where between these shares of a square of 33 pixels lie at a limit.
_CLIPPED_SHARES = 0.002, 0.01


def conserved(
    stabiliser: Stabiliser,
    estimate: np.ndarray,
    stable: np.ndarray,
    pixels: np.ndarray,
    counted: np.ndarray,
    origin: tuple[int, int],
) -> np.ndarray:
    """`estimate` in pixel values, with the sum that `pixels` have over the `counted` ones, in each region.

    `stable` is `pixels`, stabilised. Nothing here relies on the noise's model being right.
    """
    values, slope = stabiliser.inverse(estimate), stabiliser.slope(estimate)
    removed = np.subtract(pixels, values, out=np.zeros_like(values), where=counted)
    if not stabiliser.is_linear and counted.any():
        # A curved transform moves the mean of noise. By how much at each level is measured, as in Duan's smearing.
        sample = np.flatnonzero(counted)[:: 1 + np.count_nonzero(counted) // _SAMPLE_PIXELS]
        levels, curvature = estimate.take(sample), (removed / slope - (stable - estimate)).take(sample)
        bins = ((levels - levels.min()) / max(_LEVEL_STEP, np.ptp(levels) / _MOST_LEVELS)).astype(int)
        counts = np.bincount(bins)
        knots, shifts = (
            (np.bincount(bins, each) / counts.clip(1))[counts >= min(100, counts.max())] for each in (levels, curvature)
        )
        shift = slope * np.interp(estimate, knots, shifts)
        values += shift
        removed -= shift * counted
    unit = np.max(slope)
    values += unit * shared_out(
        removed / unit, np.multiply(counted, slope / unit, dtype=np.float32), SPACING, origin
    ).astype(np.float64)
    return values


def at_limits(planes: np.ndarray) -> np.ndarray:
    """−1 where a channel of `planes` (C, height, width) has its least value, 1 at its greatest, and 0 elsewhere."""
    least, greatest = (extreme(planes, axis=(1, 2), keepdims=True) for extreme in (np.min, np.max))
    return (planes == greatest).view(np.int8) - (planes == least).view(np.int8)


def free_of_clipping(planes: np.ndarray) -> np.ndarray:
    """From 1 where no channel's noise reaches a limit, to 0 where one often does."""
    low, high = _CLIPPED_SHARES
    return ((high - blurred(np.abs(at_limits(planes)).max(axis=0), box_taps(33))) / (high - low)).clip(0, 1)


def conserved_in_photo(
    values: np.ndarray, pixels: np.ndarray, counted: np.ndarray, free: np.ndarray, origin: tuple[int, int]
) -> np.ndarray:
    """`values` with the sums of `pixels`, where those are `free` of clipping. Elsewhere the sums are themselves off."""
    removed = np.subtract(pixels, values, out=np.zeros_like(free), where=counted, casting="same_kind")
    return values + shared_out(removed * free, counted * free, _PHOTO_SPACING, origin)
