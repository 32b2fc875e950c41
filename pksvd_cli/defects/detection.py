"""Finding pixels that no optics can have made: hot and dead ones, impulses, and the tracks of cosmic rays.

Planes are stabilised, so that the noise has σ = 1.
"""

from collections.abc import Sequence

import numpy as np

from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.smoothing import blurred, box_taps

_STEPS = np.indices((5, 5)).reshape(2, -1).T - 2
_MIDDLE = len(_STEPS) // 2
_RING, _RIM = (np.abs(_STEPS).max(axis=1) == distance for distance in (1, 2))
_BESIDE, _ABOVE = (np.flatnonzero((np.abs(_STEPS) == pair).all(axis=1)) for pair in ((0, 1), (1, 0)))
_SQUARES = _MIDDLE + np.array([[0, across, down, down + across] for down in (-5, 5) for across in (-1, 1)])
# Noise alone stands this many σ from its neighbours' median in one pixel of a million.
_SIGNIFICANT = 5.2
# Amid texture, a pixel must stand out by this many times its neighbours' spread as well.
_ROUGH = 5
# A star of 1.3 pixels at half height lifts its neighbours by this share of its own height, both across and down.
_LEAST_SUPPORT = 0.15
# A track is a line: it goes on at this share of its height, and most pixels beside it stay below the other share.
_TRACK_ALONG, _TRACK_BESIDE = 0.4, 0.1
_JOB = 2**16


def sharp_pixels(plane: np.ndarray) -> np.ndarray:
    """Those that stand out from their neighbours, up or down, more sharply than any blur allows."""
    framed, found = np.pad(plane, 2, "reflect"), np.zeros(plane.shape, bool)
    suspects = np.nonzero(_stands_out(plane))
    for start in range(0, len(suspects[0]), _JOB):
        rows, columns = (each[start : start + _JOB] for each in suspects)
        around = _levelled(framed[rows[:, None] + 2 + _STEPS[:, 0], columns[:, None] + 2 + _STEPS[:, 1]])
        ring, rim = np.sort(around[:, _RING]), np.sort(around[:, _RIM])
        # Noise alone spreads the middle half of the rim by 1.3, and that of the ring by about as much.
        rim_spread = (rim[:, 11] - rim[:, 4] - 1.3).clip(0)
        roughness = np.maximum(rim_spread, ring[:, 5] - ring[:, 2] - 1.5)
        found[rows, columns] = _is_alone(around, ring, roughness) | _is_on_track(around, ring, rim_spread)
    return found


def sharp_under_cfa(plane: np.ndarray, cfa: CFAPattern, corner: tuple[int, int]) -> np.ndarray:
    """A pixel must stand out both among its own colour and among its nearest neighbours."""
    found = sharp_pixels(plane - cfa.colour_offsets(plane, corner, 5))
    for sites in cfa.sites:
        found[sites] &= sharp_pixels(np.ascontiguousarray(plane[sites]))
    return found


def _stands_out(plane: np.ndarray) -> np.ndarray:
    return np.abs(plane - blurred(plane, box_taps(3))) > 2.5


def _levelled(around: np.ndarray) -> np.ndarray:
    """Squares of 5×5 pixels (N, 25) without the level and the slope of their rims, and with their middles upwards."""
    squares = around.reshape(-1, 5, 5)
    slopes = np.median([squares[:, -1] - squares[:, 0], squares[:, :, -1] - squares[:, :, 0]], axis=2) / 4
    around = around - np.einsum("an,sa->ns", slopes, _STEPS)
    around -= np.median(around[:, _RIM], axis=1, keepdims=True)
    return np.asarray(around * np.sign(around[:, _MIDDLE] - np.median(around[:, _RING], axis=1))[:, None])


def _is_alone(around: np.ndarray, ring: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    height = around[:, _MIDDLE] - ring[:, 3:5].mean(axis=1)
    support = np.minimum(around[:, _BESIDE].max(axis=1), around[:, _ABOVE].max(axis=1))
    return np.asarray((height > _SIGNIFICANT + _ROUGH * roughness) & (support < np.maximum(_LEAST_SUPPORT * height, 2)))


def _is_on_track(around: np.ndarray, ring: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    value, opposite = around[:, _MIDDLE], np.minimum(around, around[:, ::-1])[:, _RING].max(axis=1)
    goes_on = np.maximum(opposite, np.minimum(around[:, _RIM].max(axis=1), ring[:, -1])) > _TRACK_ALONG * value
    # A star lights whole squares of 2×2 pixels, also on its flanks.
    is_thin = (ring[:, 2:5].mean(axis=1) < _TRACK_BESIDE * value) & (
        around[:, _SQUARES].min(axis=2).max(axis=1) < _TRACK_ALONG * value
    )
    return np.asarray((value > 2 * (_SIGNIFICANT + _ROUGH * roughness)) & goes_on & is_thin)


def passing_pixels(plane: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
    """Sharp pixels that only other frames of the scene show up, as a cosmic ray on a star."""
    return _stands_out(plane) & sharp_pixels(
        (plane - np.median(others, axis=0)) / np.float32((1 + 1.5 / len(others)) ** 0.5)
    )


def stuck_values(values: np.ndarray) -> list[float]:
    """The values of a sorted sample that are far more common than those next to them, as salt and pepper are."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 16:
        return []
    framed = np.pad(counts, 3)
    beside = np.max([framed[shift:][: len(counts)] for shift in (0, 1, 2, 4, 5, 6)], axis=0)
    piled = np.flatnonzero(counts > 3 * beside + 10)
    return list(levels[piled[np.argsort(-counts[piled])[:2]]])


def stuck_pixels(plane: np.ndarray, values: list[float], sigma: float) -> np.ndarray:
    """The pixels at these values, unless they lie in an area of it, or noise of `sigma` could have taken them there."""
    found, at_any = np.zeros(plane.shape, bool), np.isin(plane, values)
    taps = box_taps(5)
    others = blurred(np.where(at_any, 0, plane), taps) / blurred(~at_any, taps).clip(1e-6)
    for value in values:
        at_value = plane == value
        share = blurred(at_value, taps)
        # Salt and pepper are as likely in one place as in any other. Saturation and clipped noise crowd together.
        usual = np.median(blurred(at_value, box_taps(15))[::4, ::4])
        found |= at_value & (np.abs(others - value) > 1.5 * sigma) & (share < usual + 4.5 * np.sqrt(usual / 25) + 0.05)
    return found
