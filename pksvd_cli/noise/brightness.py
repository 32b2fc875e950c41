"""The noise level function: a channel's variance against brightness, as a constant, a line or a parabola."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise.model import ChannelNoise

_MOST_BINS = 24
_CELLS_PER_BIN = 24
_MOST_CELLS = 2**16
_LEAST_RELATIVE_ERROR = 0.05
# The powers of brightness in each candidate: Gaussian noise, shot noise, speckle, and both.
_CANDIDATES = [0], [0, 1], [0, 2], [0, 1, 2]
# The χ² that each further power must save.
_TERM_COST = 8
_REWEIGHTINGS = 6
_PARABOLA_KNOTS = 48
_FEWEST_EVEN_CELLS = 100


class _Bins(NamedTuple):
    """Cells pooled by brightness, darkest first. The `errors` of the `variances` are relative."""

    brightness: np.ndarray
    variances: np.ndarray
    errors: np.ndarray


class _Fit(NamedTuple):
    """The `coefficients` of 1, x and x², where x is the brightness above the darkest bin."""

    coefficients: np.ndarray
    cost: float


def fit_curve(
    means: np.ndarray, log_variances: np.ndarray, weights: np.ndarray, lowest: float, *, is_line: bool = False
) -> ChannelNoise:
    """Fit the simplest noise level function that explains the cells.

    Parameters
    ----------
    means, log_variances, weights : ndarray
        The brightness of each cell, its noise, and the precision of that. Cells of weight 0 take no part.
    lowest : float
        A line goes on a little below the darkest cells, or down to this value if that is further.
    is_line : bool
        The noise is known to be that of photons, so a rising line is taken wherever one fits.

    Returns
    -------
    ChannelNoise
        Its `sigma` is 1 unless the noise is constant, since that depends on the image.
    """
    cells = np.flatnonzero(weights)
    cells = cells[:: 1 + len(cells) // _MOST_CELLS]
    cells = cells[np.argsort(means.ravel()[cells], kind="stable")]
    means, log_variances, weights = (each.ravel()[cells].astype(np.float64) for each in (means, log_variances, weights))
    bins = _binned(means, log_variances, weights)
    fits = [_robust_fit(bins, powers) for powers in _CANDIDATES]
    best = min(fits, key=lambda fit: fit.cost)
    if is_line:
        best = fits[1] if np.isfinite(fits[1].cost) else fits[0]
    constant, slope, bend = best.coefficients.tolist()
    if slope == bend == 0:
        return ChannelNoise(constant**0.5)

    darkest = bins.brightness[0]
    # Single pixels reach a few σ past the brightest cell. Beyond that nothing is known, and the curve stays level.
    span = means[-1] - darkest
    span += 6 * np.sqrt(constant + slope * span + bend * span**2) + 6 * slope
    if bend == 0:
        below = max(4 * constant**0.5, darkest - lowest)
        least_variance = max(constant / 8, constant - slope * below)
        return line_noise(slope, constant - slope * darkest, least_variance, darkest + span)
    return _parabola_noise(constant, slope, bend, darkest, span)


def _binned(means: np.ndarray, log_variances: np.ndarray, weights: np.ndarray) -> _Bins:
    """The cells are sorted by their `means`."""
    # Bins are a blend of equal counts and equal widths, so that a few bright cells have bins of their own.
    by_rank = np.linspace(0, 1, len(means))
    by_brightness = np.sqrt((means - means[0]) / (np.ptp(means) or 1))
    count = min(_MOST_BINS, 1 + len(means) // _CELLS_PER_BIN)
    labels = ((by_rank + by_brightness) / 2 * count * 0.999).astype(int)
    _, bins = np.unique(labels, return_inverse=True)
    totals = np.bincount(bins, weights)
    brightness = np.bincount(bins, weights * means) / totals
    variances = np.exp(np.bincount(bins, weights * log_variances) / totals)
    # The errors of a bin's cells are correlated, so its own shrinks slowly with their number.
    errors = np.sqrt(_LEAST_RELATIVE_ERROR**2 + np.bincount(bins) ** 0.5 / totals)
    return _Bins(brightness, variances, errors)


def _robust_fit(bins: _Bins, powers: list[int]) -> _Fit:
    """Iteratively reweighted least squares under a Cauchy loss. A coefficient that is not positive rules the fit out.

    Noise that also varies with position puts some bins far off, and the loss makes those count for less.
    """
    brightness, variances, errors = bins
    design = (brightness - brightness[0])[:, None] ** powers
    least_constant = variances.min() / 4

    def misfits(fitted: np.ndarray) -> np.ndarray:
        return (np.log(variances / fitted) / errors) ** 2 / 4

    coefficients = np.zeros(3)
    fitted = variances
    for _ in range(_REWEIGHTINGS):
        weights = 1 / errors / np.sqrt(fitted * variances) / np.sqrt(1 + misfits(fitted))
        coefficients[powers] = _weighted_least_squares(design, variances, weights)
        if coefficients[0] < least_constant and len(powers) > 1:
            coefficients[0] = least_constant
            coefficients[powers[1:]] = _weighted_least_squares(design[:, 1:], variances - least_constant, weights)
        if (coefficients[powers] <= 0).any():
            return _Fit(coefficients, np.inf)
        fitted = design @ coefficients[powers]
    loss = float(4 * np.log1p(misfits(fitted)).sum())
    return _Fit(coefficients, loss + _TERM_COST * sum(powers))


def _weighted_least_squares(design: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(design * weights[:, None], targets * weights)[0]


def line_noise(gain: float, intercept: float, least: float, brightest: float) -> ChannelNoise:
    """Poisson–Gaussian noise: variance = gain × value + intercept, from where it is `least` up to `brightest`."""
    start = float((least - intercept) / gain)
    stop = float(max(brightest, start + gain))
    return ChannelNoise(1.0, (start, stop), (float(least), float(gain * stop + intercept)), gain=gain)


def _parabola_noise(constant: float, slope: float, bend: float, darkest: float, span: float) -> ChannelNoise:
    """variance = constant + slope × x + bend × x², for x = value − darkest up to `span`."""
    knots = np.r_[0, np.geomspace(min(constant**0.5, span) / 4, span, _PARABOLA_KNOTS)]
    variances = constant + slope * knots + bend * knots**2
    # The tangent goes on for one σ below, or until the variance has halved.
    below = min(constant**0.5, constant / 2 / max(slope, 1e-300))
    return ChannelNoise(
        sigma=1.0,
        brightness=(darkest - below, *(darkest + knots).tolist()),
        variance=(constant - slope * below, *variances.tolist()),
    )


def with_measured_gain(
    noise: ChannelNoise, means: np.ndarray, energies: np.ndarray, level_error: float
) -> ChannelNoise:
    """Correct a line by the cells that hold nothing but noise, and give its slope a standard error.

    Over a narrow range of brightness, the estimator's levels lean towards their mean, and the slope comes out too low.

    Parameters
    ----------
    noise : ChannelNoise
        The line that was fitted to levels.
    means, energies : ndarray
        The brightness of each cell, and an unbiased measure of its variance. That is NaN where the cell holds picture.
    level_error : float
        How far the levels may be off from one brightness to another, as a share.
    """
    if noise.gain is None:
        return noise
    means = means.astype(np.float64)
    centre, spread = _weighted_moments(means, noise.variance_at(means) ** -2.0)
    variance = float(noise.variance_at(centre))
    gains = [noise.gain]
    errors = [level_error * variance / max(spread, 1e-9 * variance / noise.gain)]
    even = np.isfinite(energies)
    if np.count_nonzero(even) >= _FEWEST_EVEN_CELLS and np.ptp(means[even]) > 0:
        weights = 1 / noise.variance_at(means[even])
        (slope, at_centre), covariance = np.polyfit(means[even] - centre, energies[even], 1, w=weights, cov=True)
        variance = float(np.clip(at_centre, (1 - 2 * level_error) * variance, variance))
        gains.append(slope)
        errors.append(np.hypot(covariance[0, 0] ** 0.5, _LEAST_RELATIVE_ERROR * slope))

    precisions = np.power(errors, -2.0)
    gain = float(np.average(gains, weights=precisions))
    error = float(precisions.sum() ** -0.5)
    if gain <= 0:
        return replace(noise, gain_error=error)
    line = line_noise(gain, variance - gain * centre, noise.variance[0], noise.brightness[-1])
    return replace(line, gain_error=error)


def _weighted_moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation."""
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average(np.square(values - mean), weights=weights)))


def with_offset(noise: ChannelNoise, means: np.ndarray, third_moments: np.ndarray) -> ChannelNoise:
    """Split a line's intercept into offset and read noise, if the image holds enough dark, even cells.

    Variance alone cannot tell them apart. Skew can: the third moment is gain² × (value − offset).
    """
    even = np.isfinite(third_moments)
    if noise.gain is None or noise.intercept is None or np.count_nonzero(even) < _FEWEST_EVEN_CELLS:
        return noise
    offsets = means[even] - third_moments[even] / noise.gain**2
    # The variance of a third moment grows with the cube of the noise's variance.
    weights = noise.variance_at(means[even]) ** -3.0
    offset = float(np.average(offsets, weights=weights))
    standard_error = np.linalg.norm(weights * (offsets - offset)) / weights.sum()
    if standard_error > 0.1 * noise.gain:
        return noise
    read_variance = max(noise.intercept + noise.gain * offset, 0)
    return replace(noise, offset=(read_variance - noise.intercept) / noise.gain, read_noise=read_variance**0.5)
