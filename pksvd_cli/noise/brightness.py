"""How one channel's noise grows with brightness: not at all, along a line (shot noise), or along a curve."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.noise.clipping import before_clipping
from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.noise.survey import FREQUENCY, HIGH, TOP, WIDE, Blocks, busyness, half_band_means, quietest
from pksvd_cli.noise.texture import Tuning, noise_share, white_floor

_MOST_BINS, _BLOCKS_PER_BIN = 14, 150
_BANDS = np.array([FREQUENCY < 5, WIDE, HIGH, TOP])


@dataclass(frozen=True)
class _Bins:
    """The noise's variance by brightness, with its relative error from chance and from texture.

    seen_means, kept: the mean after clipping, and the share of the variance that clipping leaves.
    """

    means: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    seen_means: np.ndarray
    kept: np.ndarray


def fit_brightness(
    blocks: Blocks, texture: np.ndarray, limits: ChannelNoise, tuning: Tuning
) -> tuple[ChannelNoise, np.ndarray]:
    """The curve, up to a factor that the spectrum settles, and the variance that each block shows under it."""
    energies = half_band_means(np.square(blocks.coefficients), _BANDS)
    members = _bin_members(blocks)
    expected = np.ones(len(blocks.means), np.float32)
    # The second round compares blocks fairly within a bin, now that the slope across it is known.
    for _ in range(2):
        bins = _measure(blocks, members, energies, expected, texture, limits, tuning)
        curve = _simplest_curve(bins, float(blocks.means[members[-1][-1]]), tuning)
        knots = np.sort(np.r_[bins.seen_means, blocks.means.min(), blocks.means.max()])
        unclipped = knots + np.interp(knots, bins.seen_means, bins.means - bins.seen_means)
        seen = curve.variance_at(unclipped) * np.interp(knots, bins.seen_means, bins.kept)
        expected = np.interp(blocks.means, knots, seen).astype(np.float32)
        if curve.is_constant:
            break
    return curve, expected


def _bin_members(blocks: Blocks) -> list[np.ndarray]:
    """Runs of blocks in order of brightness: a blend of equal counts and equal widths."""
    order = np.flatnonzero(blocks.usable)
    order = order[np.argsort(blocks.means[order].astype(np.float32))]
    above_darkest = blocks.means[order] - blocks.means[order[0]]
    count = int(np.clip(len(order) // _BLOCKS_PER_BIN, 1, _MOST_BINS))
    width = above_darkest[int(0.998 * (len(order) - 1))] or 1
    position = (np.linspace(0, 1, len(order)) + np.sqrt(above_darkest / width).clip(max=1)) / 2
    runs = np.split(order, np.searchsorted(position, np.arange(1, count) / count))
    return [run for run in runs if len(run) >= min(40, len(order) / count)]


def _measure(
    blocks: Blocks,
    members: list[np.ndarray],
    energies: np.ndarray,
    expected: np.ndarray,
    texture: np.ndarray,
    limits: ChannelNoise,
    tuning: Tuning,
) -> _Bins:
    busy = busyness(energies[:, 0] / expected, blocks.usable, blocks.grid)
    rows = []
    for run in members:
        quiet = quietest(busy, run, tuning.bin_share, 30)
        levels = energies[[[0], [1]], 1:, quiet].mean(axis=(0, 1)) + 1e-12
        rows.append((blocks.means[quiet].mean(), quiet.shape[1], texture[quiet].mean(), *levels))
    seen_means, count, textured, most, high, top = np.array(rows).T
    floor = np.minimum(white_floor(most, high, top, textured, tuning), most)
    # Correlated noise slopes in every bin. If some bins are flat, the slope in the others is texture.
    correlated = np.interp(np.log(np.quantile(most / top, 0.15)), [0.2, 0.2 + tuning.correlated_span], [0, 1])
    least = floor + correlated * noise_share(textured, tuning) * (most - floor)
    likeliest = least * (most / least) ** (tuning.bin_middle * correlated)
    means, unclipped = before_clipping(seen_means, likeliest, limits)
    kept = likeliest / unclipped
    # The floor rests on fewer coefficients than the whole band.
    by_chance = (1 - 0.6 * correlated) / np.sqrt(count)
    doubt = tuning.bin_doubt * np.log(most / least)
    error = np.sqrt(tuning.bin_error**2 + by_chance**2 + doubt**2) + 0.3 * (1 - kept) ** 2
    return _Bins(means, unclipped, error, seen_means, kept)


def _fit(bins: _Bins, design: np.ndarray, penalty: np.ndarray, logarithmic: bool) -> tuple[np.ndarray, float]:
    """Robust least squares, and its cost."""
    fitted, target = bins.variance, np.log(bins.variance) if logarithmic else bins.variance
    for _ in range(4):
        # Texture can pass for noise, so a bin above the fit may be an outlier. One below it may not.
        misfit = np.log(bins.variance / fitted) / bins.error
        weights = 1 / bins.error / np.sqrt(1 + misfit.clip(0) ** 2 / 4) / (1 if logarithmic else fitted)
        system = np.vstack([design * weights[:, None], penalty])
        solution = np.linalg.lstsq(system, np.r_[target * weights, np.zeros(len(penalty))])[0]
        fitted = np.exp(design @ solution) if logarithmic else np.maximum(design @ solution, bins.variance / 10)
    misfit = np.log(bins.variance / fitted) / bins.error
    cost = np.where(misfit > 0, 4 * np.log1p(misfit**2 / 4), misfit**2).sum()
    return solution, float(cost + np.square(penalty @ solution).sum())


def _simplest_curve(bins: _Bins, brightest: float, tuning: Tuning) -> ChannelNoise:
    count, no_penalty = len(bins.means), np.zeros((0, 2))
    (level,), constant_cost = _fit(bins, np.ones((count, 1)), no_penalty[:, :1], True)
    constant = ChannelNoise(float(np.exp(level / 2)))
    if count < 3:
        return constant
    (intercept, gain), line_cost = _fit(bins, np.c_[np.ones(count), bins.means], no_penalty, False)
    line_cost += tuning.line_cost if gain > 0 else np.inf
    logs, curve_cost = _fit(bins, np.eye(count), np.diff(np.eye(count), axis=0) / tuning.curve_step, True)
    curve_cost += tuning.curve_cost
    if constant_cost <= min(line_cost, curve_cost):
        return constant
    if line_cost <= curve_cost:
        darkest = max(gain * bins.means.min() + intercept, bins.variance.min())
        return line_noise(float(gain), float(intercept), float(darkest) / 8, brightest)
    return ChannelNoise(1.0, tuple(np.maximum.accumulate(bins.means).tolist()), tuple(np.exp(logs).tolist()))


def line_noise(gain: float, intercept: float, least: float, brightest: float) -> ChannelNoise:
    """variance = gain × value + intercept, from where it is `least` to well past `brightest`."""
    start = (least - intercept) / gain
    stop = start + 4 * max(brightest - start, gain)
    return ChannelNoise(1.0, (start, stop), (least, gain * stop + intercept), gain=gain)


def with_offset(noise: ChannelNoise, blocks: Blocks, texture: np.ndarray) -> ChannelNoise:
    """Split a line's intercept into offset and read noise, if the image holds enough dark, even blocks.

    Variance alone cannot tell them apart. Skew can: the third moment is gain² × (value − offset).
    """
    even = np.flatnonzero(blocks.usable & (texture < 1.5))
    if noise.gain is None or noise.intercept is None or len(even) < 100:
        return noise
    even = even[:: 1 + len(even) // 4096]
    deviations = blocks.patches[even] - blocks.means[even, None].astype(np.float32)
    third = np.einsum("ij,ij,ij->i", deviations, deviations, deviations) * 64 / (63 * 62)
    offsets = blocks.means[even] - third / noise.gain**2
    weights = noise.variance_at(blocks.means[even]) ** -3.0
    offset = float(np.average(offsets, weights=weights))
    # Blocks overlap, which doubles the error.
    error = 2 * float(np.linalg.norm(weights * (offsets - offset)) / weights.sum())
    if error > 0.15 * noise.gain:
        return noise
    read_variance = max(noise.intercept + noise.gain * offset, 0)
    return replace(noise, offset=(read_variance - noise.intercept) / noise.gain, read_noise=read_variance**0.5)
