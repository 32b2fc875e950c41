"""Holding a reading of the noise to the floor that the data show."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.noise import outputs
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.floor import LEAST_VARIANCE, Floor
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.model import Evidence
from pksvd_cli.noise.reader import Reader
from pksvd_cli.noise.sample import Sample

_FEWEST_CELLS = 16
_FEWEST_QUIET_CELLS = 64
# A guess may lie this far above the plateau, since real noise is seldom quite white.
_PLATEAU_SLACK = 1.5
# Where the picture hides the floor, a guess keeps this share of its variance.
_HIDDEN_SHARE = 0.25
# It is hidden if the bound is this many times the guess.
_HIDDEN_RATIO = 2
# This share of the patches of 3×3 pixels of Gaussian noise have less than this share of its variance.
_QUIET_PATCHES = 0.02
_QUIET_PATCH_VARIANCE = 0.254
# Noise with longer tails has more quiet patches.
_TAIL_SLACK = 2.5
# What other bands leave unexplained holds their noise too, so it needs little slack.
_BAND_SLACK = 1.1
# A floor below this is the rounding of float32.
_ROUNDING = 100 * LEAST_VARIANCE
_FLATNESS = 0.8
_EVENNESS = 1.2
_BRIGHTNESS_BINS = 8
_BIN_ERROR = 0.1


def under_floor(guess: CellNoise, sample: Sample) -> CellNoise:
    """A guess of white noise, lowered if the data do not show so much."""
    usable = sample.intact
    if usable.sum() < max(_FEWEST_CELLS, usable.size / 10):
        return guess
    variances = np.exp(guess.levels.mean(axis=0)[sample.places])
    floor = Floor.of(sample.energies, usable, variances)
    factor = max(_PLATEAU_SLACK * floor.plateau + 2 * floor.error * floor.most, _HIDDEN_SHARE * min(floor.most, 1))
    if floor.most > _HIDDEN_RATIO:
        factor = min(factor, _bound_between_edges(sample, variances) or 1)
    elif guess.indicates(outputs.CONSTANT):
        factor = min(factor, _TAIL_SLACK * _bound_between_edges(sample, variances) or 1)
    if not 0 < factor < 1:
        return guess
    return guess.scaled(factor)


def under_site_floor(guess: CellNoise, sites: Sample) -> CellNoise:
    """A guess under a CFA, lowered if the planes of the single `sites` cannot hold so much.

    Their detail is aliased and hides the plateau, so only the upper bound counts.
    """
    if sites.intact.sum() < _FEWEST_CELLS or not guess.measured.any():
        return guess
    guessed = np.exp(np.median(guess.log_variances[guess.measured]))
    factor = _PLATEAU_SLACK * sites.energies.emptiest[sites.intact].mean() / guessed
    return guess.scaled(factor) if 0 < factor < 1 else guess


def under_other_bands(white: CellNoise, reader: Reader, others: list[Reader]) -> CellNoise:
    """A guess of `white` noise in one channel, lowered if the `others` have most of its finest detail too."""
    sample = Sample.of(reader, white.measured)
    if sample.intact.sum() < _FEWEST_CELLS:
        return white
    deviations = np.exp(white.log_variances[sample.places][sample.intact] / 2)

    def diagonal_detail(each: Sample) -> np.ndarray:
        cells = each.cells(0)[sample.intact].reshape(-1, CELL, CELL).astype(np.float64)
        return (np.diff(np.diff(cells, axis=1), axis=2) / (2 * deviations[:, None, None])).ravel()

    own = diagonal_detail(sample)
    predictors = np.column_stack([diagonal_detail(Sample.of(other, white.measured)) for other in others])
    unexplained = np.mean(np.square(own - predictors @ np.linalg.lstsq(predictors, own)[0]))
    factor = _BAND_SLACK * unexplained
    if not 0 < factor < 1 or 2 * unexplained > np.mean(np.square(own)):
        return white
    return white.scaled(factor)


def _bound_between_edges(sample: Sample, variances: np.ndarray) -> float:
    """The most white noise that the quietest patches of 3×3 pixels allow, as a multiple of their cells' `variances`.

    Where every cell has an edge, a few pixels between the edges may still show the noise alone.
    """
    cells = sample.cells(0)[sample.intact].reshape(-1, CELL, CELL)
    patches = sliding_window_view(cells, (3, 3), axis=(1, 2))[:, ::2, ::2]
    ratios = patches.var(axis=(3, 4), ddof=1) / variances[sample.intact][:, None, None]
    return float(np.quantile(ratios, _QUIET_PATCHES) / _QUIET_PATCH_VARIANCE)


class QuietFloor(NamedTuple):
    """The `variance` of the even, white noise that is surely there, and the one that a `reading` gives the same cells.

    is_flat: the floor is level over the whole sample, and is not merely the tail of a spectrum that falls slowly.
    is_even: it is also no higher over the whole sample than in the quietest cells.
    """

    variance: float = 0.0
    reading: float = 0.0
    is_flat: bool = False
    is_even: bool = False


def floor_of(guess: CellNoise, sample: Sample) -> QuietFloor:
    usable = guess.measured[sample.places]
    if (usable & sample.intact).sum() >= _FEWEST_CELLS:
        usable = usable & sample.intact
    energies = sample.energies
    # Even noise is no stronger than in the quietest cells. A plateau that rises elsewhere is sharp detail.
    others = np.sort(energies.others[usable & (energies.others > _ROUNDING)])
    if not len(others):
        return QuietFloor()
    quiet_count = min(len(others), max(_FEWEST_QUIET_CELLS, len(others) // 10))
    is_quiet = usable & (energies.others <= others[quiet_count - 1])
    reading = float(np.exp(np.median(guess.log_variances[sample.places][is_quiet])))
    whole = Floor.of(energies, usable)
    is_flat = whole.plateau > (_FLATNESS - whole.error) * whole.most
    quiet = Floor.of(energies, is_quiet)
    is_even = is_flat and np.mean(energies.emptiest[usable]) < _EVENNESS * quiet.most
    # A few cells cannot show a plateau. Half of their bound is seldom too much.
    variance = quiet.sure if quiet_count > _FEWEST_CELLS else quiet.most / 2
    return QuietFloor(variance, reading, is_flat, bool(is_even))


def above_floor(guess: CellNoise, sample: Sample) -> CellNoise:
    """A guess of white noise, or the floor if that is far higher. Only noise is level at every frequency and place."""
    floor = floor_of(guess, sample)
    is_sure = floor.is_even and sample.intact.sum() >= _FEWEST_QUIET_CELLS
    return as_floor(guess, floor.variance) if is_sure and floor.variance > _PLATEAU_SLACK * floor.reading else guess


def as_floor(guess: CellNoise, variance: float) -> CellNoise:
    """Even, white noise of this variance. If that is 0, no cell is measured."""
    cells = guess.as_white(np.log(variance + LEAST_VARIANCE), Evidence.BOUND, outputs.CONSTANT, outputs.EVEN)
    return replace(cells, measured=guess.measured & (variance > _ROUNDING))


def as_photon_floor(guess: CellNoise, sample: Sample) -> CellNoise:
    """White noise that is as strong as the floor at each brightness."""
    energies = sample.energies
    usable = guess.measured[sample.places]
    means = guess.means[sample.places]
    edges = np.quantile(means[usable], np.linspace(0, 1, _BRIGHTNESS_BINS + 1))
    bins = [usable & (means >= low) & (means <= high) for low, high in pairwise(edges)]
    points = [(np.median(means[each]), Floor.of(energies, each).sure) for each in bins if each.any()]
    points = [(brightness, variance) for brightness, variance in points if variance > _ROUNDING]
    if not points:
        return as_floor(guess, 0.0)
    brightness, variances = np.transpose(points)
    cells = guess.as_white(np.log(np.interp(guess.means, brightness, variances)), Evidence.BOUND, outputs.EVEN)
    is_known = (guess.means >= brightness[0]) & (guess.means <= brightness[-1]) | (len(points) == 1)
    return replace(cells, measured=guess.measured & is_known, errors=np.full_like(guess.errors, _BIN_ERROR))
