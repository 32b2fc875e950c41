"""The noise in windows that hold nothing else: a region that the user names, or the quietest parts of a picture."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.noise import outputs
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.features import transformed
from pksvd_cli.noise.floor import LEAST_VARIANCE
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.model import Evidence
from pksvd_cli.noise.reader import Reader
from pksvd_cli.noise.sample import Sample
from pksvd_cli.noise.spectrum import (
    cell_spectrum,
    detrended,
    narrow_peaks,
    needs_full_spectrum,
    periodogram,
    smooth_spectrum,
    white_level,
)

# In cells.
_SMALL_SIDE = 4
_QUIET_SHARE = 0.25
# By chance, this share of the areas of noise alone have less than this share of its energy in the middle band.
_QUIETEST_SHARE = 0.1
_QUIETEST_RATIO = 0.89
# So much does no harm even if it is picture.
_MOST_RAISED = 2
_GRAIN_RATIO = 1.5
_FEWEST_AREAS = 80
# The variances of three colours count as equal within this log.
_EQUAL_TOLERANCE = 0.2


def as_in_quietest_windows(reader: Reader, guess: CellNoise) -> CellNoise:
    """Even noise that is like what the quietest windows of the volume hold."""
    sample = Sample.of(reader, guess.measured, longest_side=_SMALL_SIDE)
    usable = sample.intact.all(axis=(1, 2))
    windows = detrended(sample.planes[:, usable] if usable.any() else sample.planes)
    variances = windows[0].var(axis=(1, 2))
    return as_in_windows(guess, windows[:, variances <= np.quantile(variances, _QUIET_SHARE)], Evidence.BOUND)


def raised_to_quietest_areas(reading: CellNoise, sample: Sample) -> CellNoise:
    """Correlated noise that has passed its tests, raised if even the quietest areas hold more.

    The estimator leans towards too little noise wherever a grain could be picture. The tests have settled that.
    """
    usable = _area_means(sample.intact) == 1
    # A photo's network finds the strength of its noise again.
    if usable.sum() < _FEWEST_AREAS or len(reading.levels) > 1:
        return reading
    energies = np.square(transformed(np.concatenate(sample.cells(0))))[..., outputs.MIDDLE_BAND]
    ratios = energies.sum(axis=-1) / reading.spectra[0].ravel()[outputs.MIDDLE_BAND].sum()
    ratios = ratios.reshape(sample.intact.shape) / np.exp(reading.levels[0][sample.places])
    factor = np.clip(np.quantile(_area_means(ratios)[usable], _QUIETEST_SHARE) / _QUIETEST_RATIO, 1, _MOST_RAISED)
    return reading.scaled(factor)


def _area_means(cells: np.ndarray) -> np.ndarray:
    """Over each square of a few of the `cells` (N, rows, columns) of a sample."""
    area = np.minimum(cells.shape[1:], _SMALL_SIDE).tolist()
    return sliding_window_view(cells, area, axis=(1, 2)).mean(axis=(3, 4))


def has_even_grain(white: CellNoise, sample: Sample) -> bool:
    """Whether the quietest areas vary far more than their finest detail, and most others vary just as much."""
    usable = _area_means(sample.intact) == 1
    if usable.sum() < _FEWEST_AREAS:
        return False
    variances = _area_means(sample.cells(0).var(axis=3))[usable]
    finest = _area_means(white.finest[sample.places])[usable]
    quiet, typical = np.quantile(variances, [0.1, 0.5])
    is_coarse = np.quantile(variances / (finest + LEAST_VARIANCE), 0.1) > _GRAIN_RATIO
    return bool(is_coarse and typical < _GRAIN_RATIO * quiet)


def as_in_windows(guess: CellNoise, windows: np.ndarray, evidence: Evidence, *, is_white: bool = False) -> CellNoise:
    """Even noise that is like `windows` (C, N, height, width). If those are flat, no cell is measured."""
    variances = np.square(windows).mean(axis=(1, 2, 3))
    if variances[0] <= 100 * LEAST_VARIANCE:
        return replace(guess, measured=np.zeros_like(guess.measured), evidence=evidence)
    spectra = np.array([cell_spectrum(each) for each in windows]) + LEAST_VARIANCE
    is_flat = all(white_level(spectrum, windows[0].size / CELL**2) for spectrum in spectra)
    full_spectra = np.array([_full_spectrum(each) for each in windows]) + LEAST_VARIANCE
    if not any(map(needs_full_spectrum, full_spectra, spectra, strict=True)):
        full_spectra = None
        is_white |= is_flat and np.ptp(np.log(variances + LEAST_VARIANCE)) < _EQUAL_TOLERANCE

    even = outputs.CONSTANT, outputs.EVEN
    if is_white:
        return guess.as_white(np.log(variances.mean()), evidence, *even)
    levels = np.zeros_like(guess.levels)
    cells = replace(guess, levels=levels, tails=None, properties=frozenset(even), evidence=evidence)
    return replace(cells, spectra=spectra, full_spectra=full_spectra)


def _full_spectrum(windows: np.ndarray) -> np.ndarray:
    power = periodogram(windows) + LEAST_VARIANCE
    smooth = smooth_spectrum(power, len(windows))
    return np.where(narrow_peaks(power / smooth, len(windows)), power, smooth)
