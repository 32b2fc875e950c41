"""Setting isolated outliers aside, so that they spoil no patch and come back as they were.

This runs on every image, so it is quick and cautious. `detection` has the thorough tests, for pixels that are to be
replaced. Values are stabilised.
"""

from itertools import product
from statistics import NormalDist

import numpy as np

from pksvd_cli.defects.neighbourhoods import Neighbourhoods, confirm_within_colour, square_offsets
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.threads import spans
from pksvd_cli.volume.cfa import Sites, site_sets

_EIGHT_NEIGHBOURS = np.delete(square_offsets(1), 4, axis=0)
# A pixel is examined if it lies this many σ from the mean of its four nearest neighbours.
_SUSPECT_SIGMAS = 4
_SUSPECT_SIGMAS_WITH_DARK_TAIL = 2
# An outlier lies beyond the range of its neighbours by this many σ, plus this many times that range.
_MARGIN_SIGMAS = 3
_MARGIN_RANGES = 2
# Below noise that has a dark tail, it lies this many σ further still.
_DARK_TAIL_SIGMAS = 6
# A value is stuck if this share of all pixels have it and lie this many deviations from their neighbours' median.
_LEAST_STUCK_SHARE = 1e-3
_FEWEST_STUCK = 8
_STUCK_SIGMAS = 3.5
# It is not if this many times as many pixels stop in the last part of the way to it, or if under this share of those
# that arrive come from the further half of the picture.
_TAIL_RATIO = 0.25
_LAST_OF_THE_WAY = 0.3
# The third and the sixth of eight normal values lie this many σ apart.
_MIDDLE_RANGE = 0.95
# Outliers too rare to show in every eighth patch cannot sway the dictionary.
_SURVEY_STEP = 8


def stable_deviation(noise: NoiseModel, variance: np.ndarray | None) -> np.ndarray | float:
    """The local σ of the stabilised channels, from a variance map (C, ...).

    The map of correlated channels is that of the opponent channels, so the largest of them serves for all.
    """
    if variance is None:
        return 1.0
    if noise.correlated_channels:
        variance = variance.max(axis=0)
    return np.sqrt(variance)


def set_outliers_aside(
    noise: NoiseModel, stable: np.ndarray, variance: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """A copy of `stable` (C, height, width) with each outlier replaced by its neighbours' median, and their mask."""
    deviation = np.broadcast_to(np.float32(stable_deviation(noise, variance)), stable.shape)
    stable = stable.copy()
    stuck = np.zeros(stable.shape, bool)
    for channel, sites in product(spans(len(stable), 1), site_sets(noise.mosaic)):
        stuck[channel, *sites] = _replace_stuck(stable[channel, *sites], deviation[channel, *sites])
    corrected, outliers = _median_replaced(stable, deviation, dark_tail=noise.dark_outliers)

    def replace_within_colour(sites: Sites) -> np.ndarray:
        own_colour, found = _median_replaced(stable[:, *sites], deviation[:, *sites])
        corrected[:, *sites] = own_colour
        return found

    if noise.mosaic:
        confirm_within_colour(outliers, noise.mosaic, replace_within_colour)
        np.copyto(corrected, stable, where=~outliers)
    return corrected, outliers | stuck


def patches_without_outliers(
    noise: NoiseModel, patches: np.ndarray, side: int, variance: np.ndarray | None
) -> np.ndarray:
    """The same for stabilised patches (C, N, depth × side²), each with its `variance` (C, N, 1)."""
    if noise.mosaic:
        # A patch holds too few pixels of each colour to tell.
        return patches
    channels, count, length = patches.shape
    patches = patches.copy()
    squares = patches.reshape(-1, side, side)
    deviation = np.broadcast_to(np.float32(stable_deviation(noise, variance)), (channels, count, length // side**2))
    deviation = deviation.reshape(-1, 1, 1)
    for channel in spans(len(squares), len(squares) // channels):
        _replace_stuck(squares[channel], deviation[channel])
    if not noise.dark_outliers:
        _, outliers = _median_replaced(squares[::_SURVEY_STEP], deviation[::_SURVEY_STEP])
        if not outliers.any():
            return patches
    corrected, _ = _median_replaced(squares, deviation, dark_tail=noise.dark_outliers)
    return corrected.reshape(patches.shape)


def _mean_of_nearest(neighbourhoods: Neighbourhoods) -> np.ndarray:
    """Of each pixel's four nearest neighbours."""
    padded = neighbourhoods.padded
    nearest_sum = padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]
    return np.asarray(nearest_sum / 4)


def _replace_stuck(images: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Give the stuck pixels of `images` (N, height, width) their neighbours' median in place, and return their mask.

    Dead pixels may lie too near the picture to be outliers one by one, but they all have one value. A pixel with that
    value is taken as stuck if that is likelier than noise that large.
    """
    stuck = np.zeros(images.shape, bool)
    neighbourhoods = Neighbourhoods(images, _EIGHT_NEIGHBOURS)
    fewest = max(_FEWEST_STUCK, _LEAST_STUCK_SHARE * images.size)
    levels = _mean_of_nearest(neighbourhoods)
    is_suspect = np.abs(images - levels) > _STUCK_SIGMAS * deviation
    values, counts = np.unique(images[is_suspect], return_counts=True)
    for value in values[counts >= fewest]:
        if _ends_a_tail(images, levels, deviation, value):
            continue
        places = np.nonzero(images == value)
        ranked = np.sort(neighbourhoods.at(*places))
        medians = ranked[:, 3:5].mean(axis=1)
        # Amid texture, a pixel is expected to differ by more than the noise.
        texture = (ranked[:, 5] - ranked[:, 2]) / _MIDDLE_RANGE
        distances = np.abs(value - medians) / np.maximum(np.broadcast_to(deviation, images.shape)[places], texture)
        certain = np.count_nonzero(distances > _STUCK_SIGMAS)
        if certain < fewest:
            continue
        found = distances > -NormalDist().inv_cdf(certain / images.size)
        stuck[places] |= found
        images[places] = np.where(found, medians, value)
    return stuck


def _ends_a_tail(images: np.ndarray, levels: np.ndarray, deviation: np.ndarray, value: float) -> bool:
    """Whether the value is where heavy noise was clipped.

    Then many pixels go most of the way to it from their `levels`, or fewer arrive the longer that way is.
    """
    ways = np.abs(levels - value)
    is_far = ways > _STUCK_SIGMAS * deviation
    ways = ways[is_far]
    left = np.abs(images - value)[is_far] / ways
    arrived = np.count_nonzero(left == 0)
    nearly_arrived = np.count_nonzero(left < _LAST_OF_THE_WAY) - arrived
    from_further_half = np.count_nonzero(left[ways >= np.median(ways)] == 0)
    return bool(nearly_arrived > _TAIL_RATIO * arrived or from_further_half < _TAIL_RATIO * arrived)


def _median_replaced(
    images: np.ndarray, deviation: np.ndarray, *, dark_tail: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A switching median filter of `images` (N, height, width), and the mask of the outliers that it replaced.

    An outlier stands far beyond both the noise and its neighbours' range, so a star with any width is none.
    If the noise has a `dark_tail`, its own dark specks are replaced too, but are not outliers.
    """
    neighbourhoods = Neighbourhoods(images, _EIGHT_NEIGHBOURS)
    threshold = _SUSPECT_SIGMAS_WITH_DARK_TAIL if dark_tail else _SUSPECT_SIGMAS
    is_suspect = np.abs(images - _mean_of_nearest(neighbourhoods)) > threshold * deviation
    suspects = np.unravel_index(np.flatnonzero(is_suspect), images.shape)

    values = images[suspects]
    sigmas = np.broadcast_to(deviation, images.shape)[suspects]
    ranked = np.sort(neighbourhoods.at(*suspects))
    medians = ranked[:, 3:5].mean(axis=1)
    # A second outlier may lie beside the first, so the most extreme neighbour on each side does not count.
    low = ranked[:, 1]
    high = ranked[:, -2]
    margin = _MARGIN_SIGMAS * sigmas + _MARGIN_RANGES * (high - low)
    floor = low - margin
    if dark_tail:
        floor = floor - _DARK_TAIL_SIGMAS * sigmas
    found = (values > high + margin) | (values < floor)
    replaced = found
    if dark_tail:
        replaced = found | (values < low - sigmas - (high - low) / 2)

    corrected = images.copy()
    corrected[suspects] = np.where(replaced, medians, values)
    outliers = np.zeros(images.shape, bool)
    outliers[suspects] = found
    return corrected, outliers
