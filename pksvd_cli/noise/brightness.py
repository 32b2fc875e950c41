"""How one channel's variance grows with brightness: not at all, along a line (shot noise), or along a parabola."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise.model import ChannelNoise

_BINS, _CELLS_PER_BIN, _MOST_CELLS = 24, 24, 2**16
# The least relative error of a bin, and the χ² that each further term of the curve must save.
_BIN_ERROR, _TERM_COST = 0.05, 8
_KNOTS = 48


def fit_curve(means: np.ndarray, log_variances: np.ndarray, weights: np.ndarray, lowest: float) -> ChannelNoise:
    """From the cells that have a weight. A line goes on a little below them, or down to `lowest`."""
    cells = np.flatnonzero(weights)
    cells = cells[:: 1 + len(cells) // _MOST_CELLS]
    cells = cells[np.argsort(means.ravel()[cells], kind="stable")]
    means, logs, weights = (each.ravel()[cells].astype(np.float64) for each in (means, log_variances, weights))
    # Bins are a blend of equal counts and equal widths, so that a few bright cells have bins of their own.
    places = np.linspace(0, 1, len(means)) + np.sqrt((means - means[0]) / (np.ptp(means) or 1))
    bins = np.unique(
        (places / 2 * min(_BINS, 1 + len(means) // _CELLS_PER_BIN) * 0.999).astype(int), return_inverse=True
    )[1]
    total = np.bincount(bins, weights)
    brightness, level = (np.bincount(bins, weights * each) / total for each in (means, logs))
    # The cells of a bin share much of their error, so it shrinks slowly with their number.
    errors = np.sqrt(_BIN_ERROR**2 + np.bincount(bins) ** 0.5 / total)

    darkest, above = brightness[0], brightness - brightness[0]
    fits = [_fit(above, np.exp(level), errors, powers) for powers in ([0], [0, 1], [0, 2], [0, 1, 2])]
    constant, slope, bend = min(fits, key=lambda fit: fit[1])[0].tolist()
    if slope == bend == 0:
        return ChannelNoise(constant**0.5)
    # Single pixels reach a few σ past the brightest cell. Beyond that nothing is known, and the curve stays level.
    top = means[-1] - darkest
    top += 6 * np.sqrt(constant + slope * top + bend * top**2) + 6 * slope
    if bend == 0:
        least = max(constant / 8, constant - slope * max(4 * constant**0.5, darkest - lowest))
        return line_noise(slope, constant - slope * darkest, least, darkest + top)
    knots = np.r_[0, np.geomspace(min(constant**0.5, top) / 4, top, _KNOTS)]
    variance, below = constant + slope * knots + bend * knots**2, min(constant**0.5, constant / 2 / max(slope, 1e-300))
    return ChannelNoise(
        1.0, (darkest - below, *(darkest + knots).tolist()), (constant - slope * below, *variance.tolist())
    )


def _fit(above: np.ndarray, variances: np.ndarray, errors: np.ndarray, powers: list[int]) -> tuple[np.ndarray, float]:
    """The coefficients of 1, x and x², of which only `powers` are used, and the cost. None may be negative."""
    design, fitted, terms = above[:, None] ** powers, variances, np.zeros(3)
    least = variances.min() / 4
    for _ in range(6):
        # Noise that also varies with position puts some bins far off, so those count for less.
        weights = 1 / errors / np.sqrt(fitted * variances) / np.sqrt(1 + (np.log(variances / fitted) / errors) ** 2 / 4)
        terms[powers] = np.linalg.lstsq(design * weights[:, None], variances * weights)[0]
        if terms[0] < least and len(powers) > 1:
            terms[0] = least
            terms[powers[1:]] = np.linalg.lstsq(design[:, 1:] * weights[:, None], (variances - least) * weights)[0]
        if (terms[powers] <= 0).any():
            return terms, np.inf
        fitted = design @ terms[powers]
    return terms, float(4 * np.log1p((np.log(variances / fitted) / errors) ** 2 / 4).sum()) + _TERM_COST * sum(powers)


def line_noise(gain: float, intercept: float, least: float, brightest: float) -> ChannelNoise:
    """variance = gain × value + intercept, from where it is `least` up to `brightest`."""
    start = float((least - intercept) / gain)
    stop = float(max(brightest, start + gain))
    return ChannelNoise(1.0, (start, stop), (float(least), float(gain * stop + intercept)), gain=gain)


def with_offset(noise: ChannelNoise, means: np.ndarray, thirds: np.ndarray) -> ChannelNoise:
    """Split a line's intercept into offset and read noise, if the image holds enough dark, even cells.

    Variance alone cannot tell them apart. Skew can: the third moment is gain² × (value − offset).
    """
    even = np.isfinite(thirds)
    if noise.gain is None or noise.intercept is None or np.count_nonzero(even) < 100:
        return noise
    offsets, weights = means[even] - thirds[even] / noise.gain**2, noise.variance_at(means[even]) ** -3.0
    offset = float(np.average(offsets, weights=weights))
    if np.linalg.norm(weights * (offsets - offset)) / weights.sum() > 0.1 * noise.gain:
        return noise
    read_variance = max(noise.intercept + noise.gain * offset, 0)
    return replace(noise, offset=(read_variance - noise.intercept) / noise.gain, read_noise=read_variance**0.5)
