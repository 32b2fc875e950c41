"""Telling noise from texture.

Correlated noise and fine texture can have the same spectrum. But noise is equally strong from block to block,
has no direction, and levels off at low frequencies. Texture seldom does all three.
"""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.noise.survey import ACROSS, DOWN, FREQUENCY, HIGH, TOP, WIDE, Grid, band_means


@dataclass(frozen=True)
class Tuning:
    """The estimator's constants. They were set on simulated noise."""

    # Mean texture scores of the quiet blocks
    noise_up_to: float = 4.0  # Below this, all that they hold is noise,
    texture_from: float = 8.0  # and above this, only what is white.
    grey_noise_up_to: float = 4.8  # The same two for a grey picture's score,
    grey_texture_from: float = 7.2
    colour_noise_up_to: float = 5.5  # and for a colour picture's.
    colour_texture_from: float = 7.0
    structure_from: float = 18.3  # From here on even white noise is doubted,
    slope_span: float = 0.4  # if the spectrum slopes by this much.
    leak: float = 0.55  # Texture at the top frequencies, against what it adds just below them.
    # The brightness curve
    bin_share: float = 0.2  # of each bin's blocks are taken as quiet.
    bin_error: float = 0.04  # A bin's least relative error.
    bin_middle: float = 0.63  # Where between its bounds a bin's noise is likeliest,
    bin_doubt: float = 0.8  # and its error against their distance.
    correlated_span: float = 0.4  # Bins that all slope this much more than chance hold correlated noise.
    line_cost: float = 11.6  # What a line and a free curve must gain in χ² over a constant.
    curve_cost: float = 25.2
    curve_step: float = 0.35  # The free curve's usual change in log variance from bin to bin.
    # The spectrum
    quiet_share: float = 0.02  # of all blocks are taken as quiet,
    texture_aversion: float = 0.07  # after this weight on their texture scores.
    shot_share: float = 0.08  # With shot noise it is this share of the blocks
    least_photons: float = 4.0  # that count this many photons a pixel.
    lowest_rise: float = 1.4  # The most that noise grows from one ring of frequencies to the next lower one,
    chroma_rise: float = 8.12  # and in the colour channels.
    rise_below: float = 0.714  # How much of that rise goes on below the lowest measured frequency.
    chroma_proof_share: float = 0.078  # of the blocks show whether there is colour noise, and
    chroma_share: float = 0.214  # of the blocks measure the colour channels,
    chroma_gain: float = 1.5  # whose correlated noise is taken as this much more.
    white_within: float = 1.25  # A spectrum that varies by less than this is white.
    # Noise that a camera has processed
    most_uneven: float = 45.0
    soft_up_to: float = 10.0  # The finest detail in busy blocks against quiet ones, when it is noise,
    sharp_from: float = 28.0  # and when it is picture.


_MIDDLE = (FREQUENCY > 0) & (FREQUENCY < 5.5)
_DIRECTIONS = ACROSS > 2 * DOWN, DOWN > 2 * ACROSS
_RINGS = [(low < FREQUENCY) & (high > FREQUENCY) for low, high in ((0.5, 1.5), (1.5, 2.5), (2.5, 3.7))]
_BANDS = np.array(
    [
        _MIDDLE * (1 + FREQUENCY),
        *_RINGS,
        *(_MIDDLE * FREQUENCY * part for part in _DIRECTIONS),
        *(_MIDDLE * FREQUENCY * part for part in (ACROSS * DOWN == 0, ACROSS * DOWN > 0)),
    ]
)
_REACH = 12  # pixels around a block


def texture_scores(coefficients: np.ndarray, usable: np.ndarray, grid: Grid) -> np.ndarray:
    """For each block, from the 32×32 pixels around it: about 0 in pure noise, and 5 to 15 in texture.

    The weights are those of a logistic regression between simulated camera noise and the textures of train400.
    """
    bands = band_means(np.square(coefficients), _BANDS) + np.float32(1e-12)
    weight = usable.astype(np.float32)
    maps = np.vstack([bands, np.log(bands[:1]), np.ones_like(bands[:1])]) * weight
    sums = _box_sums(maps.reshape(-1, *grid.shape), _REACH // grid.step)
    *means, mean_log = (sums[:-1] / np.maximum(sums[-1], 1)).reshape(len(sums) - 1, -1)
    middle, lowest, second, third, across, down, on_axes, off_axes = np.log(np.maximum(means, 1e-12))
    unevenness = np.log(np.maximum(middle - mean_log, 0.03))
    score = 4.0 + 1.7 * unevenness + 0.8 * (lowest - second) + 2.0 * (second - third)
    score += 2.9 * np.abs(across - down) + 1.35 * (on_axes - off_axes)
    # A few blocks among flat areas, such as a word on a screen, prove nothing.
    return score.clip(0) + 8 * (1 - 4 * sums[-1].ravel() / sums[-1].max().clip(1)).clip(0)


def _box_sums(maps: np.ndarray, reach: int) -> np.ndarray:
    for _ in range(2):
        sums = maps.copy()
        for offset in range(1, reach + 1):
            sums[..., offset:, :] += maps[..., :-offset, :]
            sums[..., :-offset, :] += maps[..., offset:, :]
        maps = sums.swapaxes(-1, -2)
    return maps


def noise_share(texture: np.ndarray, tuning: Tuning) -> np.ndarray:
    """How much of the energy above the white floor is taken as noise, in blocks with this mean score."""
    return np.interp(texture, [tuning.noise_up_to, tuning.texture_from], [1, 0])


def correlated_share(texture: float, spectra: np.ndarray, tuning: Tuning) -> float:
    """The same for a whole image, by its quiet blocks' mean score and their `spectra` (C, 64) in opponent channels.

    Noise is level at low frequencies and then drops, and a camera's has colour. Texture is steepest at the lowest
    frequencies, and mostly grey. The weights are those of logistic regressions: between simulated scans and train400,
    and between simulated cameras and scaled-down crops of train_colour.
    """
    rings = (*_RINGS[:2], WIDE & ~HIGH & ~TOP, HIGH, TOP)
    lowest, second, middle, high, top = np.log([spectra[0, ring].mean() for ring in rings])
    if len(spectra) == 1:
        # A scanner smears along one axis, the same way everywhere.
        across, down = (spectra[0, (HIGH | TOP) & part].mean() for part in _DIRECTIONS)
        score = 8.5 + texture + 3 * (lowest - second) - 5 * (middle - high) - (high - top)
        score -= 2.75 * abs(np.log(across / down))
        return float(np.interp(score, [tuning.grey_noise_up_to, tuning.grey_texture_from], [1, 0]))
    colour = np.log(2 * spectra[1:, rings[1]].mean()) - second
    score = 4 + texture - 5 * (middle - high) - 1.2 * colour
    return float(np.interp(score, [tuning.colour_noise_up_to, tuning.colour_texture_from], [1, 0]))


def white_floor(wide: np.ndarray, high: np.ndarray, top: np.ndarray, texture: np.ndarray, tuning: Tuning) -> np.ndarray:
    """The white noise under a spectrum with these energies in the bands WIDE, HIGH and TOP.

    Texture falls off with frequency, so what it adds to TOP can be told from HIGH. Under strong structure,
    such as text, a spectrum that is far from flat shows no floor at all.
    """
    floor = np.maximum(top - tuning.leak * (high - top), top / 4).clip(max=top)
    structured = np.interp(texture, [tuning.structure_from, 1.5 * tuning.structure_from], [0, 1])
    sloping = np.interp(np.log(wide / top), [0.2, 0.2 + tuning.slope_span], [0, 1])
    return floor * 1000 ** -(structured * sloping)
