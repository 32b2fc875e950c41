"""The noise's spectrum in each opponent channel, from the blocks that are quietest for their brightness."""

from typing import NamedTuple

import numpy as np

from pksvd_cli.noise.frequencies import fine_band
from pksvd_cli.noise.survey import (
    ACROSS,
    DOWN,
    FREQUENCY,
    HALVES,
    HIGH,
    TOP,
    WIDE,
    Grid,
    band_means,
    busyness,
    half_band_means,
    quietest,
)
from pksvd_cli.noise.texture import Tuning, correlated_share, white_floor

# The smooth model: log variance is piecewise linear in frequency, plus three terms for direction.
_KNOTS = np.array([0, 1.2, 2.2, 3.4, 4.8, 6.5, 10])
_RADIAL = np.array([np.interp(FREQUENCY, _KNOTS, unit) for unit in np.eye(len(_KNOTS))]).T
_SLANT = (ACROSS**2 - DOWN**2) / 49
_DESIGN = np.c_[_RADIAL, _SLANT, _SLANT * np.abs(_SLANT), ACROSS * DOWN / 49]
_TEXTURE_WEIGHTS = (1 / (1 + (FREQUENCY / 4) ** 2))[None]
# Picture leaks into the lowest frequencies, so it takes these to show that noise is correlated.
_MIDDLE_BAND = WIDE & (FREQUENCY < 4.8)
# Whitening amplifies no frequency by more than the root of this, against the lowest.
_RANGE = 250


class Spectra(NamedTuple):
    variances: np.ndarray  # (C, 64). A spectrum that is flat within its error is exactly flat.
    floors: np.ndarray  # (C,), the white noise under each
    most: float  # In detail, the noise may be up to this many times the quiet blocks',
    mean: float  # and is this many times on average.


def measure_spectra(
    energies: list[np.ndarray],
    texture: np.ndarray,
    usable: np.ndarray,
    photons: np.ndarray | None,
    grid: Grid,
    tuning: Tuning,
) -> Spectra:
    """From the opponent channels' block `energies` (N, 64), each divided by its brightness curve.

    `photons` is each block's count per pixel, where the noise is shot noise.
    """
    candidates, colour = np.flatnonzero(usable), len(energies) > 1
    busy = [busyness(half_band_means(each, _TEXTURE_WEIGHTS)[:, 0], usable, grid) for each in energies]
    quiet_share = tuning.quiet_share
    if photons is not None:
        # In the dark, a block is quiet because few photons happened to come, and it reads low.
        enough = min(tuning.least_photons, np.quantile(photons[candidates], 0.9))
        candidates, quiet_share = candidates[photons[candidates] >= enough], tuning.shot_share
    aversion = np.exp(tuning.texture_aversion * texture)
    quiet = quietest(busy[0] * aversion, candidates, quiet_share, 120)
    textured, chance = texture[quiet].mean(), 1 + 1.2 / np.sqrt(quiet.shape[1])

    def observe(chroma_share: float) -> np.ndarray:
        chosen = [quiet, *(quietest(each * aversion, candidates, chroma_share, 120) for each in busy[1:])]
        pairs = zip(energies, chosen, strict=True)
        return np.array([np.einsum("hf,hnf->f", HALVES, each[rows]) / rows.shape[1] + 1e-9 for each, rows in pairs])

    share = correlated_share(textured, observe(tuning.chroma_proof_share), tuning)
    # Once it is known to be noise, colour is read in more blocks: cameras smooth it most where it is quietest.
    observed = observe(tuning.chroma_share)
    spectra: list[np.ndarray] = []
    floors = []
    for channel, seen in enumerate(observed):
        high, top = seen[HIGH].mean(), seen[TOP].mean()
        if high < top * chance:
            high = top = seen[HIGH | TOP].mean()
        floor = float(white_floor(seen[WIDE].mean(), high, top, textured, tuning))
        smooth = _smooth(seen, tuning.chroma_rise if channel else tuning.lowest_rise, tuning.rise_below)
        excess = (smooth - floor).clip(0) * (tuning.chroma_gain if channel else 1)
        spectrum = np.minimum(smooth, floor) + share * excess
        is_flat = np.quantile(spectrum[_MIDDLE_BAND], 0.75) < floor * tuning.white_within * chance
        is_flat &= channel == 0 or np.ptp(spectra[0]) == 0
        spectra.append(np.full(64, floor) if is_flat else np.maximum(spectrum, spectrum[1] / _RANGE))
        floors.append(floor)
    variances = np.maximum(spectra, np.max(spectra, axis=0)[1] / _RANGE**1.5)
    # 0 for white noise, and 1 for a spectrum as steep as a camera's.
    processed = share * np.interp(
        np.log(variances[0, _MIDDLE_BAND].mean() / variances[0, TOP].mean()), [0.5, 1.5], [0, 1]
    )
    if not colour or processed == 0:
        return Spectra(variances, np.array(floors), 1.0, 1.0)
    most, mean = _unevenness(energies[0], variances[0], candidates, processed, tuning)
    return Spectra(variances, np.array(floors), most, mean)


def _smooth(seen: np.ndarray, rise: float, rise_below: float) -> np.ndarray:
    """Fit the smooth model, and make it level off towards frequency 0 as noise does and pictures do not."""
    fit = np.r_[0, np.linalg.lstsq(_DESIGN[1:, 1:], np.log(seen[1:]))[0]]
    fit[2] = min(fit[2], fit[3] + 1.5 * np.log(rise))
    fit[1] = min(fit[1], fit[2] + np.log(rise))
    fit[0] = fit[1] + rise_below * max(fit[1] - fit[2], 0)
    return np.exp(_DESIGN @ fit)


def _unevenness(
    energies: np.ndarray, spectrum: np.ndarray, candidates: np.ndarray, processed: float, tuning: Tuning
) -> tuple[float, float]:
    """The most and the mean of the local noise against the quiet blocks'.

    Straight from a camera, the finest detail is mostly noise, and nowhere far above that of the quiet blocks.
    In a picture that has been scaled down or is nearly clean, it is picture, and often far above.
    """
    band = fine_band(8, 8).ravel() / spectrum
    levels = band_means(energies, band[None])[0, candidates] * band.sum() / np.count_nonzero(band)
    soft = np.interp(np.log(np.quantile(levels, 0.9)), np.log([tuning.soft_up_to, tuning.sharp_from]), [1, 0])
    most = float(tuning.most_uneven ** (processed * soft))
    return most, float(levels.clip(1, most).mean())
