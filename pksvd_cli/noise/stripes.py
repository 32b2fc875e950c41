"""Whether bands are noise. The lines of a kymograph or of a matrix of traces look just the same."""

import numpy as np

from pksvd_cli.noise.bands import Bands
from pksvd_cli.volume.volume import Volume

# Removing lines that were picture costs their own variance. Up to this share of the pixels' noise, that does no harm.
_HARMLESS_SHARE = 0.5
# Lines that change over a still scene are more surely noise. Far stronger ones are patterns of light.
_MOST_TRANSIENT_SHARE = 16
# The planes show one scene if they correlate by this much. Their bands are their own if those correlate by less.
_SAME_SCENE = 0.3


def surely_noise(volume: Volume, bands: Bands, variances: np.ndarray) -> Bands | None:
    """The part of the `bands` that is too weak to matter, or that changes from plane to plane while the scene stays.

    `variances` (C,) are those of the pixels' noise.
    """
    parts = []
    for offsets, across in ((bands.rows, -2), (bands.columns, -3)):
        strengths = np.square(offsets).mean(axis=(*range(offsets.ndim - 2), -1))
        is_weak = strengths <= _HARMLESS_SHARE * variances
        if not is_weak.all() and _are_transient(volume, offsets, across):
            is_weak = strengths <= _MOST_TRANSIENT_SHARE * variances
        parts.append(offsets * is_weak[:, None])
    return Bands(*parts) if any(offsets.any() for offsets in parts) else None


def _known_values(volume: Volume) -> np.ndarray:
    gaps = volume.gaps()
    values = volume.values.astype(np.float64)
    return values if gaps is None else np.where(gaps, np.nan, values)


def _are_transient(volume: Volume, offsets: np.ndarray, across: int) -> bool:
    """Whether neighbouring planes have other `offsets` on one scene. `across` is the axis along which a line runs."""
    axis = volume.longest_axis
    if axis is None or volume.shape[axis] == 1:
        return False
    if _correlation(np.moveaxis(offsets, axis, 0)) > _SAME_SCENE:
        return False
    pair = [0] * len(volume.axes)
    planes = []
    for pair[axis] in range(2):
        values = np.nan_to_num(_known_values(volume.plane(tuple(pair))))
        planes.append(values - values.mean(axis=across, keepdims=True))
    return _correlation(np.array(planes)) > _SAME_SCENE


def _correlation(planes: np.ndarray) -> float:
    """Between neighbours along the first axis, for values whose mean is 0."""
    return float(np.mean(planes[1:] * planes[:-1]) / (np.mean(planes**2) or 1))
