"""Testing a guess against what it would remove.

Any texture could be correlated noise, so that reading needs support. Each test here is something that noise does, and
that dense stars, weaves and gratings do not.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.noise.bounds import floor_of
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.features import transformed
from pksvd_cli.noise.floor import LEAST_VARIANCE
from pksvd_cli.noise.frequencies import CELL, neighbour_correlation, patch_dct
from pksvd_cli.noise.sample import Sample
from pksvd_cli.noise.scale import Scale
from pksvd_cli.noise.spectrum import detrended, on_fourier_grid, periodogram

# A denoiser removes the coefficients below this many times the noise's variance.
_THRESHOLD = 2.7**2
# A cell holds noise alone if it varies no more than this many times as much as the noise.
_ALONE_RATIO = 2
# In pixels. Longer waves may be only shading.
_WAVELENGTHS = (28, 46), (12, 20)
# A Wiener filter that is told up to this many times the true variance leaves no more error than there was.
_HARMLESS_RATIO = 2
# Rounding to steps of 1 leaves a variance of 1/12. Colour conversions and JPEG round several times.
_ROUNDING_VARIANCE = 4 / 12
# Limits on the statistics. `training/verification.py` counts how often they pass harmful guesses and stop sound ones.
_LEAST_COLOUR = 0.03
_MOST_SKEW = 0.6
_MOST_LACKING = 0.2
_LEAST_ALONE = 0.03
_LEAST_COARSE = 2.5
_MOST_ABOVE_FLOOR = 8
_LEAST_COARSE_ABOVE_FLOOR = 5
_LEAST_CORRELATION = 0.09
_OUTLIER_DEPTH = 4
_MOST_NEIGHBOUR_DEPTH = 0.1
_FOUR_NEIGHBOURS = np.array([[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]) / 4


class Statistics(NamedTuple):
    """Of a reading of correlated noise, on a sample.

    skew: that of what it would remove.
    lacking: the share of its variance that lies at frequencies where the data have less.
    alone: the share of the cells in which it explains all that there is.
    coarse: the power of long waves over that of shorter ones. It is near 1 if grain is all there is.
    colour: the variance of the second principal colour of what it would remove, over the first's. 0 for grey.
    above_floor: its variance over that of the white noise that is surely there. It is 0 if there is none but rounding.
    proportional: whether its deviation is a fixed share of the brightness over a wide range, as that of speckle is.
    along_lines: whether it is correlated along one axis only, as a scanner's is. Optics blur a picture along both.
    """

    skew: float
    lacking: float
    alone: float
    coarse: float
    colour: float
    above_floor: float
    proportional: bool
    along_lines: bool


def is_harmless(found: Statistics) -> bool:
    """Whether the reading is so near the floor that it does no harm even if it is wrong."""
    return 0 < found.above_floor <= _HARMLESS_RATIO


def is_supported(found: Statistics) -> bool:
    """Whether the reading passes every test."""
    # A picture's colours agree. Colours that differ at random are evidence of their own.
    if found.colour > _LEAST_COLOUR:
        return abs(found.skew) < 2 * _MOST_SKEW
    is_symmetric = abs(found.skew) < _MOST_SKEW or found.proportional or found.along_lines
    is_in_the_data = found.lacking < _MOST_LACKING
    is_seen_alone = found.alone > _LEAST_ALONE
    # A filter that correlates noise takes its floor away. What stands far above a floor has another source, and
    # must be the more unlike the picture.
    is_far_above_floor = found.above_floor > _MOST_ABOVE_FLOOR
    lies_on_a_picture = found.coarse > (_LEAST_COARSE_ABOVE_FLOOR if is_far_above_floor else _LEAST_COARSE)
    return is_symmetric and is_in_the_data and is_seen_alone and lies_on_a_picture


def statistics_of(reading: CellNoise, sample: Sample) -> Statistics:
    """`sample` has at least one measured cell."""
    measured = reading.measured[sample.places]
    levels = np.exp([each[sample.places] for each in reading.levels])
    variances = levels[:, measured, None] * reading.spectra.reshape(len(levels), 1, -1)
    coefficients = np.array([transformed(sample.cells(channel)[measured][None])[0] for channel in range(len(levels))])
    variances[..., 0] = coefficients[..., 0] = 0
    removed = coefficients * (np.square(coefficients) < _THRESHOLD * variances)

    energies = np.square(coefficients[0])
    window_levels = (levels[0] * measured).sum(axis=(1, 2)) / measured.sum(axis=(1, 2))
    windows = sample.planes[0]
    weaker, stronger = np.sort(np.abs(neighbour_correlation(reading.spectra[0]))).tolist()
    floor = floor_of(reading, sample)
    has_floor = floor.is_flat and floor.variance > _ROUNDING_VARIANCE * sample.step() ** 2
    # Clipping skews noise too.
    unclipped = sample.intact[measured]
    return Statistics(
        skew=_skew(removed[0][unclipped]),
        lacking=_lacking_share(windows / np.sqrt(window_levels)[:, None, None], reading.spectra[0]),
        alone=_alone_share(energies.sum(axis=1) / variances[0].sum(axis=1), measured),
        coarse=_coarse_ratio(windows),
        colour=_colour_ratio(removed),
        above_floor=floor.reading / floor.variance if has_floor else 0.0,
        along_lines=weaker < _LEAST_CORRELATION < stronger,
        proportional=_is_proportional(reading, sample.reader.scale),
    )


def has_single_dark_pixels(white: CellNoise, sample: Sample) -> bool:
    """Whether the darkest outliers stand alone. Those of the picture, such as pores, darken their neighbours too."""
    windows = sample.planes[0]
    depths = ndimage.median_filter(windows, 5, axes=(1, 2)) - windows
    deviations = np.exp(white.levels[0][sample.places] / 2).repeat(CELL, axis=1).repeat(CELL, axis=2)
    is_deep = depths > _OUTLIER_DEPTH * deviations
    beside = ndimage.convolve(depths, _FOUR_NEIGHBOURS, mode="mirror")
    return bool(beside[is_deep].sum() <= _MOST_NEIGHBOUR_DEPTH * depths[is_deep].sum())


def _skew(coefficients: np.ndarray) -> float:
    """Of the cells (N, 64) with these DCT coefficients, each divided by its own RMS."""
    if not len(coefficients):
        return 0.0
    pixels = inner_products(coefficients, patch_dct(CELL).T)
    pixels /= np.sqrt(np.square(pixels).mean(axis=1, keepdims=True) + LEAST_VARIANCE)
    return float(np.mean(pixels * np.square(pixels)))


def _alone_share(ratios: np.ndarray, measured: np.ndarray) -> float:
    """From how much each `measured` cell varies against the noise. In any texture, single cells are quiet by chance."""
    grid = np.zeros(measured.shape)
    grid[measured] = ratios.clip(max=100)
    sums, counts = (ndimage.uniform_filter(each, 2, np.float64, axes=(1, 2))[measured] for each in (grid, measured))
    return float(np.mean(sums < _ALONE_RATIO * counts))


def _lacking_share(windows: np.ndarray, spectrum: np.ndarray) -> float:
    """A wave or a stripe fills a whole frequency of a cell, but only a narrow part of that in a larger window."""
    observed = ndimage.uniform_filter(periodogram(windows, 2), 3, mode="wrap")
    expected = on_fourier_grid(spectrum, observed.shape)
    return float((expected - observed).clip(0).sum() / expected.sum())


def _coarse_ratio(windows: np.ndarray) -> float:
    """A picture's power goes on rising towards longer waves. That of a grain levels off."""
    power = periodogram(detrended(windows))
    down, across = (np.fft.fftfreq(size) for size in power.shape)
    frequencies = np.hypot(down[:, None], across)
    long, short = ((frequencies * least <= 1) & (frequencies * most >= 1) for least, most in _WAVELENGTHS)
    if not (long.any() and short.any()):
        return 0.0
    return float(power[long].mean() / (power[short].mean() + LEAST_VARIANCE))


def _colour_ratio(removed: np.ndarray) -> float:
    if len(removed) == 1:
        return 0.0
    flat = removed.reshape(len(removed), -1)
    *_, second, first = np.linalg.eigvalsh(inner_products(flat, flat))
    return float(second / (first + LEAST_VARIANCE))


def _is_proportional(reading: CellNoise, scale: Scale) -> bool:
    """Speckle is skewed, but symmetric enough once its logarithm is taken."""
    brightness = reading.means.astype(np.float64) + scale.centre / scale.unit
    if brightness[reading.measured].min() <= 0:
        return False
    # Over some cells, so that it is the scene's brightness and not the grain's.
    logs = np.log(ndimage.median_filter(brightness, 3, axes=(-2, -1))[reading.measured].clip(LEAST_VARIANCE))
    relative = reading.levels[0][reading.measured] / 2 - logs
    return bool(logs.std() > 2 * relative.std())
