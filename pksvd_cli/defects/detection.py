"""Finding pixels that no optics can have made: hot and dead ones, impulses, and the tracks of cosmic rays.

They are to be replaced. Planes are stabilised, so that the noise has σ = 1, except in the search for stuck pixels.
"""

from collections.abc import Sequence

import numpy as np

from pksvd_cli.defects.clusters import sharp_clusters
from pksvd_cli.defects.neighbourhoods import Neighbourhoods, confirm_within_colour, detrended, square_offsets
from pksvd_cli.threads import spans
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.smoothing import blurred, box_taps

# A neighbourhood is a flattened square of 5×5 pixels. These pick its parts.
_OFFSETS = square_offsets(2)
_CENTRE = len(_OFFSETS) // 2
_INNER_RING = np.abs(_OFFSETS).max(axis=1) == 1
_OUTER_RING = np.abs(_OFFSETS).max(axis=1) == 2
_LEFT_AND_RIGHT = _CENTRE + np.array([-1, 1])
_ABOVE_AND_BELOW = _CENTRE + np.array([-5, 5])
_CENTRAL_QUADS = _CENTRE + np.array([[0, across, down, down + across] for down in (-5, 5) for across in (-1, 1)])

# A pixel is examined if it lies this many σ from the mean of the 3×3 pixels around it.
_SUSPECT_SIGMAS = 2.5
# Noise alone stands this many σ from its neighbours' median in one pixel of a million.
_SIGNIFICANT_SIGMAS = 5.2
# Amid texture, a pixel must stand out by this many times its neighbours' spread as well.
_ROUGHNESS_FACTOR = 5
# The interquartile range that noise alone gives each ring.
_OUTER_NOISE_RANGE = 1.3
_INNER_NOISE_RANGE = 1.5
# A star of 1.3 pixels at half height lifts its neighbours by this share of its own height, both across and down.
_LEAST_SUPPORT = 0.15
# A track is a line: it goes on at this share of its height, and most pixels beside it stay below the other share.
_TRACK_ALONG = 0.4
_TRACK_BESIDE = 0.1
_COLOUR_OFFSET_WIDTH = 5
_SUSPECTS_AT_ONCE = 2**16
# In an image with fewer levels than this, any of them may be far more common than the next.
_FEWEST_LEVELS = 16


def sharp_pixels(plane: np.ndarray) -> np.ndarray:
    """The mask of those that stand out from their neighbours, up or down, more sharply than any blur allows."""
    neighbourhoods = Neighbourhoods(plane, _OFFSETS)
    found = np.zeros(plane.shape, bool)
    rows, columns = np.nonzero(_suspects(plane))
    for part in spans(len(rows), _SUSPECTS_AT_ONCE):
        squares = _as_peaks(neighbourhoods.at(rows[part], columns[part]))
        inner = np.sort(squares[:, _INNER_RING])
        outer = np.sort(squares[:, _OUTER_RING])
        outer_roughness = (outer[:, 11] - outer[:, 4] - _OUTER_NOISE_RANGE).clip(0)
        roughness = np.maximum(outer_roughness, inner[:, 5] - inner[:, 2] - _INNER_NOISE_RANGE)
        is_isolated = _is_isolated(squares, inner, roughness)
        found[rows[part], columns[part]] = is_isolated | _is_on_track(squares, inner, outer_roughness)
    return found | sharp_clusters(plane)


def sharp_under_cfa(plane: np.ndarray, cfa: CFAPattern, corner: tuple[int, int]) -> np.ndarray:
    """`sharp_pixels` for a sensor's values that start at this row and column of the pattern."""
    found = sharp_pixels(plane - cfa.colour_offsets(plane, corner, _COLOUR_OFFSET_WIDTH))
    confirm_within_colour(found, cfa, lambda sites: sharp_pixels(np.ascontiguousarray(plane[sites])))
    return found


def passing_pixels(plane: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
    """Sharp pixels that only other frames of the scene show up, as a cosmic ray on a star."""
    # The median of n frames has a variance of about 1.5 / n.
    deviation = np.float32((1 + 1.5 / len(others)) ** 0.5)
    difference = (plane - np.median(others, axis=0)) / deviation
    return _suspects(plane) & sharp_pixels(difference)


def _suspects(plane: np.ndarray) -> np.ndarray:
    return np.abs(plane - blurred(plane, box_taps(3))) > _SUSPECT_SIGMAS


def _as_peaks(squares: np.ndarray) -> np.ndarray:
    """Detrended neighbourhoods (N, 25), negated where the centre is a pit."""
    squares = detrended(squares)
    signs = np.sign(squares[:, _CENTRE] - np.median(squares[:, _INNER_RING], axis=1))
    return np.asarray(squares * signs[:, None])


def _is_isolated(squares: np.ndarray, inner: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """Whether each centre is a peak with no flanks. `inner` (N, 8) is the sorted inner ring."""
    height = squares[:, _CENTRE] - inner[:, 3:5].mean(axis=1)
    is_significant = height > _SIGNIFICANT_SIGMAS + _ROUGHNESS_FACTOR * roughness
    support = np.minimum(squares[:, _LEFT_AND_RIGHT].max(axis=1), squares[:, _ABOVE_AND_BELOW].max(axis=1))
    lacks_support = support < np.maximum(_LEAST_SUPPORT * height, 2)
    return np.asarray(is_significant & lacks_support)


def _is_on_track(squares: np.ndarray, inner: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """Whether each centre lies on a line that is one pixel wide."""
    height = squares[:, _CENTRE]
    is_significant = height > 2 * (_SIGNIFICANT_SIGMAS + _ROUGHNESS_FACTOR * roughness)
    on_both_sides = np.minimum(squares, squares[:, ::-1])[:, _INNER_RING].max(axis=1)
    through_both_rings = np.minimum(squares[:, _OUTER_RING].max(axis=1), inner[:, -1])
    continues = np.maximum(on_both_sides, through_both_rings) > _TRACK_ALONG * height
    has_dark_sides = inner[:, 2:5].mean(axis=1) < _TRACK_BESIDE * height
    # A star lights whole squares of 2×2 pixels, also on its flanks.
    lights_no_quad = squares[:, _CENTRAL_QUADS].min(axis=2).max(axis=1) < _TRACK_ALONG * height
    return np.asarray(is_significant & continues & has_dark_sides & lights_no_quad)


def stuck_values(values: np.ndarray) -> list[float]:
    """Up to two values of a sorted sample that are far more common than those next to them, as salt and pepper are."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < _FEWEST_LEVELS:
        return []
    padded = np.pad(counts, 3)
    most_nearby = np.max([padded[shift:][: len(counts)] for shift in (0, 1, 2, 4, 5, 6)], axis=0)
    spikes = np.flatnonzero(counts > 3 * most_nearby + 10)
    tallest = spikes[np.argsort(-counts[spikes])[:2]]
    return list(levels[tallest])


def stuck_pixels(plane: np.ndarray, values: list[float], sigma: float) -> np.ndarray:
    """The pixels at these values, unless they lie in an area of it, or noise of `sigma` could have taken them there."""
    taps = box_taps(5)
    at_any = np.isin(plane, values)
    mean_of_others = blurred(np.where(at_any, 0, plane), taps) / blurred(~at_any, taps).clip(1e-6)
    found = np.zeros(plane.shape, bool)
    for value in values:
        at_value = plane == value
        is_beyond_noise = np.abs(mean_of_others - value) > 1.5 * sigma
        # Salt and pepper are as likely in one place as in any other. Saturation and clipped noise crowd together.
        usual_density = np.median(blurred(at_value, box_taps(15))[::4, ::4])
        standard_error = np.sqrt(usual_density / len(taps) ** 2)
        is_scattered = blurred(at_value, taps) < usual_density + 4.5 * standard_error + 0.05
        found |= at_value & is_beyond_noise & is_scattered
    return found
