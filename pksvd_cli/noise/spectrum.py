"""The noise's spectrum in each opponent channel, from the blocks that are quietest for their brightness."""

import numpy as np

from pksvd_cli.noise.survey import ACROSS, DOWN, FREQUENCY, HALVES, Grid, busyness, half_band_means, quietest
from pksvd_cli.noise.texture import HIGH, TOP, WIDE, Tuning, noise_share, white_floor

# The smooth model: log variance is piecewise linear in frequency, plus three terms for direction.
_KNOTS = np.array([0, 1.2, 2.2, 3.4, 4.8, 6.5, 10])
_RADIAL = np.array([np.interp(FREQUENCY, _KNOTS, unit) for unit in np.eye(len(_KNOTS))]).T
_SLANT = (ACROSS**2 - DOWN**2) / 49
_DESIGN = np.c_[_RADIAL, _SLANT, _SLANT * np.abs(_SLANT), ACROSS * DOWN / 49]
_TEXTURE_WEIGHTS = (1 / (1 + (FREQUENCY / 4) ** 2))[None]
# Whitening amplifies no frequency by more than the root of this, against the strongest.
_RANGE = 250


def measure_spectra(
    energies: list[np.ndarray], texture: np.ndarray, usable: np.ndarray, grid: Grid, tuning: Tuning
) -> tuple[np.ndarray, np.ndarray]:
    """Spectra (C, 64) of the channels' normalised block `energies` (N, 64), and the white level under each.

    A spectrum that is flat within its error is made exactly flat.
    """
    candidates = np.flatnonzero(usable)
    busy = [busyness(half_band_means(each, _TEXTURE_WEIGHTS)[:, 0], usable, grid) for each in energies]
    aversion = np.exp(tuning.texture_aversion * texture)
    spectra, floors = [], []
    for channel, each in enumerate(energies):
        quiet = quietest(busy[0] * busy[channel] * aversion**2, candidates, tuning.quiet_share, 120)
        seen = (
            sum(half * each[chosen].mean(axis=0) for half, chosen in zip(HALVES, quiet, strict=True)) + 1e-9
        )
        high, top = seen[HIGH].mean(), seen[TOP].mean()
        # The two bands are pooled unless they differ by more than chance.
        chance = 1 + 1.2 / np.sqrt(quiet.shape[1])
        if channel == 0:
            textured = texture[quiet].mean()
        if high < top * chance:
            high = top = seen[HIGH | TOP].mean()
        floor = float(white_floor(seen[WIDE].mean(), high, top, textured, tuning))
        share = noise_share(textured, tuning)
        smooth = _smooth(seen, tuning.chroma_rise if channel else tuning.lowest_rise, tuning.rise_below)
        gain = tuning.correlated_gain * (tuning.chroma_gain if channel else 1)
        spectrum = np.minimum(smooth, floor) + share * gain * (smooth - floor).clip(0)
        # Picture leaks into the lowest frequencies, so they cannot show that noise is correlated.
        telling = spectrum[(FREQUENCY > 2.5) & (FREQUENCY < 4.8)]
        is_flat = np.quantile(telling, 0.75) < floor * tuning.white_within * chance
        spectra.append(np.full(64, floor) if is_flat else np.maximum(spectrum, spectrum.max() / _RANGE))
        floors.append(floor)
    return np.maximum(spectra, np.max(spectra) / _RANGE**1.5), np.array(floors)


def _smooth(seen: np.ndarray, rise: float, rise_below: float) -> np.ndarray:
    """Fit the smooth model, and make it level off towards frequency 0 as noise does and pictures do not."""
    fit = np.r_[0, np.linalg.lstsq(_DESIGN[1:, 1:], np.log(seen[1:]))[0]]
    fit[2] = min(fit[2], fit[3] + 1.5 * np.log(rise))
    fit[1] = min(fit[1], fit[2] + np.log(rise))
    fit[0] = fit[1] + rise_below * max(fit[1] - fit[2], 0)
    return np.exp(_DESIGN @ fit)
