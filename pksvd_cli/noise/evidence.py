"""Choosing the strongest evidence of the noise: what planes measure, a guess that passes its tests, or a bound."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.bounds import above_floor, as_floor, as_photon_floor, floor_of, under_floor
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.envelope import within_envelope
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.model import Doubt, Evidence
from pksvd_cli.noise.planes import PlaneNoise, measure_planes
from pksvd_cli.noise.quiet import as_in_quietest_windows, has_even_grain, raised_to_quietest_areas
from pksvd_cli.noise.reader import Reader
from pksvd_cli.noise.sample import Sample
from pksvd_cli.noise.spectrum import all_in_full
from pksvd_cli.noise.verification import has_single_dark_pixels, is_harmless, is_supported, statistics_of
from pksvd_cli.threads import Workers

# Blinking particles and a stain's own picture are independent between planes too. So noise that is correlated and
# skewed, or is measured between channels, may be only this many times the guessed variance.
_MOST_ABOVE_GUESS = 2.5
_MOST_SKEW = 0.5
# A guess agrees with a measurement if its level and its spectrum are within these logs of it.
_LEVEL_TOLERANCE = 0.08
_SPECTRUM_TOLERANCE = 0.2


def planes_of(reader: Reader, usable: np.ndarray, hints: Hints, workers: Workers) -> list[PlaneNoise] | None:
    """What the planes measure in each channel, if they do in all, and if that is of the kind that the user named."""
    found = []
    for channel in range(reader.volume.channels):
        noise = measure_planes(reader, channel, usable, workers, any_ripple=hints.remove_stripes)
        if noise is None:
            return None
        if noise.spectrum is not None and hints.is_white:
            return None
        found.append(noise)
    return found if np.logical_and.reduce([each.measured for each in found]).any() else None


def best_evidence(reader: Reader, guess: CellNoise, planes: list[PlaneNoise] | None, hints: Hints) -> CellNoise:
    """From the estimator's `guess`, which has some measured cells, and what the `planes` measured."""
    if planes:
        cells = _from_planes(guess, planes)
        if hints.kind == "auto":
            return _checked(reader, guess, cells, planes, hints)
    elif hints.kind == "auto":
        return _verified(reader, guess, hints)
    else:
        cells = _as_told(reader, guess, hints)
    if hints.kind == "white":
        return replace(cells, properties=cells.properties | {outputs.CONSTANT})
    if hints.kind == "photon":
        return replace(cells, properties=cells.properties - {outputs.CONSTANT})
    return cells


def _checked(
    reader: Reader, guess: CellNoise, measured: CellNoise, planes: list[PlaneNoise], hints: Hints
) -> CellNoise:
    """What the planes have `measured`, unless single planes tell against it."""
    is_skewed = not measured.indicates(outputs.WHITE) and abs(planes[0].skew) > _MOST_SKEW
    may_be_picture = is_skewed or (planes[0].is_of_a_channel and not _fills_finest_detail(measured))
    may_be_shared = any(each.shares_noise for each in planes) and guess.indicates(outputs.WHITE)
    if not (may_be_picture or may_be_shared):
        return measured
    verified = _verified(reader, guess, hints)
    log_ratio = np.median((measured.log_variances - verified.log_variances)[measured.measured])
    if may_be_picture and log_ratio > np.log(_MOST_ABOVE_GUESS):
        return verified if Doubt.GRAIN in verified.doubts else verified.doubting(Doubt.GRAIN)
    # Planes cannot see what they share, and the estimator can.
    return verified if may_be_shared and log_ratio < 0 else measured


def _fills_finest_detail(cells: CellNoise) -> bool:
    """Whether the noise is white, and the data have as much at their highest frequencies."""
    ratios = cells.finest[cells.measured] / np.exp(cells.log_variances[cells.measured])
    return cells.indicates(outputs.WHITE) and bool(ratios.mean() > 1 - 2 * _LEVEL_TOLERANCE)


def _verified(reader: Reader, guess: CellNoise, hints: Hints) -> CellNoise:
    sample = Sample.of(reader, guess.measured)
    if not guess.measured[sample.places].any():
        return guess
    if guess.indicates(outputs.DARK_OUTLIERS) and not has_single_dark_pixels(guess, sample):
        guess = replace(guess, properties=guess.properties - {outputs.DARK_OUTLIERS})
    if guess.indicates(outputs.WHITE):
        cells = under_floor(guess, sample)
        if cells is guess:
            cells = above_floor(guess, sample)
        # Noise that lacks only some frequencies has no floor, and is tested as other correlated noise is.
        elif is_supported(statistics_of(guess, sample)):
            return guess
        return cells.doubting(Doubt.GRAIN) if has_even_grain(cells, sample) else cells
    reading = within_envelope(guess)
    found = statistics_of(reading, sample)
    # If the lines of an image may be its picture, so may what varies along them.
    is_of_lines = not hints.remove_stripes and _has_strong_stripes(reader, reading)
    if is_supported(found) and not is_of_lines:
        return raised_to_quietest_areas(reading, sample)
    if is_harmless(found):
        return reading
    return as_floor(guess, floor_of(reading, sample).variance).doubting(Doubt.GRAIN)


def _has_strong_stripes(reader: Reader, reading: CellNoise) -> bool:
    if not isinstance(reader.offsets, Bands) or len(reading.levels) > 1:
        return False
    variance = np.exp(np.median(reading.log_variances[reading.measured])) * reader.scale.unit**2
    return bool(max(reader.offsets.rows.var(), reader.offsets.columns.var()) > variance)


def _as_told(reader: Reader, guess: CellNoise, hints: Hints) -> CellNoise:
    """The guess if it is of that kind. Otherwise its levels are of no use, and the noise is measured anew."""
    if not hints.is_white:
        return as_in_quietest_windows(reader, guess) if guess.indicates(outputs.WHITE) else guess
    sample = Sample.of(reader, guess.measured)
    if guess.indicates(outputs.WHITE):
        return under_floor(guess, sample)
    return (
        as_photon_floor(guess, sample) if hints.kind == "photon" else as_floor(guess, floor_of(guess, sample).variance)
    )


def _from_planes(guess: CellNoise, planes: list[PlaneNoise]) -> CellNoise:
    first = planes[0]
    is_white = all(each.spectrum is None for each in planes)
    spectra = np.array([np.ones((CELL, CELL)) if each.spectrum is None else each.spectrum for each in planes])
    levels = np.log([each.variances for each in planes], dtype=np.float32)
    if np.ptp(np.median(levels[:, first.measured], axis=1)) > 2 * _LEVEL_TOLERANCE:
        is_white = False
    measured = replace(
        guess,
        levels=levels,
        errors=np.full_like(guess.errors, first.error),
        measured=np.logical_and.reduce([each.measured for each in planes]),
        tails=None,
        means=first.means,
        spectra=spectra,
        full_spectra=all_in_full([each.full_spectrum for each in planes], spectra),
        properties=frozenset({outputs.EVEN, outputs.WHITE} if is_white else {outputs.EVEN}),
    )
    # A guess that is borne out also knows the noise's tails, its clipping, and the places that could not be measured.
    cells = guess if _agree(guess, measured) else measured
    cells = replace(cells if is_white else within_envelope(cells), evidence=Evidence.PLANES)
    return cells.doubting(Doubt.STRIPES) if any(each.keeps_ripple for each in planes) else cells


def _agree(guess: CellNoise, measured: CellNoise) -> bool:
    if measured.full_spectra is not None or guess.indicates(outputs.WHITE) != measured.indicates(outputs.WHITE):
        return False
    shapes = np.log(guess.spectra / guess.spectra.mean(axis=(1, 2), keepdims=True) / measured.spectra)
    levels = (guess.log_variances - measured.log_variances)[measured.measured]
    scatter = np.quantile(np.abs(levels), 0.75) - 2 * measured.errors.mean()
    return bool(max(abs(np.median(levels)), scatter) < _LEVEL_TOLERANCE and shapes.std() < _SPECTRUM_TOLERANCE)
