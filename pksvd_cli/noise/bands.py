"""Banding: a random offset on each whole row or column, as many sensors' read-out leaves. A line is either."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import fft, ndimage

from pksvd_cli.volume.volume import Volume

# A line's offset is read from up to this many of its pixels, in this many separate segments.
_PIXELS_PER_LINE = 256
_SEGMENTS = 4
_SHORTEST_LINE = 32
# Banding is believed when it is this many standard errors from none. Up to this many planes decide that.
_SIGNIFICANCE = 3
_MOST_PLANES = 8
_LAGS = 5
# Steps beyond this many robust standard deviations are edges of the scene, or lone lines.
_EDGE_DEVIATIONS = 4
_LONE_SURROUNDINGS = 11
_MOST_CORRELATION = 0.96
# The median absolute value of a standard normal variable.
_NORMAL_MAD = 0.6745


@dataclass(frozen=True, eq=False)
class Bands:
    """The offsets of the `rows` (..., C, height) and of the `columns` (..., C, width) of planes, in pixel values."""

    rows: np.ndarray
    columns: np.ndarray

    def offsets(self, plane: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
        """(C, height, width): the offset of each pixel in a window of a plane."""
        return self.rows[plane][:, window[0], None] + self.columns[plane][:, None, window[1]]

    def of_channel(self, channel: int) -> Bands:
        return Bands(self.rows[..., channel, None, :], self.columns[..., channel, None, :])

    def channels_first(self) -> Bands:
        """For a stack of one channel, whose first axis is these channels."""
        return Bands(*(np.moveaxis(offsets, -2, 0)[..., None, :] for offsets in (self.rows, self.columns)))


def measure_bands(volume: Volume, *, forced: bool = False) -> Bands | None:
    """The offsets of every plane, or None if there is no significant banding.

    If it is `forced`, whatever a whole line has in common is an offset, even where it repeats as a grating does.
    """
    if min(volume.height, volume.width) < _SHORTEST_LINE:
        return None
    rows = _line_offsets(volume, axis=0, forced=forced)
    columns = _line_offsets(volume, axis=1, forced=forced)
    return Bands(rows, columns) if rows.any() or columns.any() else None


def _line_offsets(volume: Volume, axis: int, forced: bool) -> np.ndarray:
    """(..., C, lines), for rows along axis 0 of a plane or for columns along axis 1."""
    indices = list(volume.plane_indices())
    sampled = indices[:: 1 + len(indices) // _MOST_PLANES]

    def steps_of(index: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        steps = _steps(volume.plane(index), axis)
        lone = _lone_offsets(steps) if forced else np.zeros((len(steps), steps.shape[2] + 1))
        return steps - np.diff(lone)[:, None], lone

    sampled_steps = np.array([steps_of(index)[0] for index in sampled])
    ratios = [_banding_to_error_ratio(sampled_steps[:, channel], forced) for channel in range(volume.channels)]
    offsets = np.zeros((*volume.shape[:-2], volume.channels, volume.shape[axis - 2]))
    if forced or any(ratios):
        for index in indices:
            steps, offsets[index] = steps_of(index)
            for channel, ratio in enumerate(ratios):
                offsets[index][channel] += _wiener_offsets(steps[channel].mean(axis=0), ratio)
    return offsets


def _lone_offsets(steps: np.ndarray) -> np.ndarray:
    """(C, lines): those of the few lines that stand far out from the ones around them, in every segment alike."""
    profiles = np.cumulative_sum(steps, axis=2, include_initial=True)
    heights = profiles - ndimage.median_filter(profiles, _LONE_SURROUNDINGS, mode="mirror", axes=2)
    deviations = np.median(np.abs(np.median(steps, axis=1)), axis=1, keepdims=True) / _NORMAL_MAD
    is_lone = np.maximum(heights.min(axis=1), -heights.max(axis=1)) > _EDGE_DEVIATIONS * deviations
    offsets = np.zeros(is_lone.shape)
    for channel, (profile, lone) in enumerate(zip(profiles.mean(axis=1), is_lone, strict=True)):
        lines = np.arange(len(profile))
        offsets[channel] = profile - np.interp(lines, lines[~lone], profile[~lone])
    return offsets


def _steps(plane: Volume, axis: int) -> np.ndarray:
    """(C, segments, lines − 1): the step from each line to the next, as the interquartile mean of each segment."""
    length = plane.shape[1 - axis]
    count = min(_PIXELS_PER_LINE, length // _SEGMENTS * _SEGMENTS)
    positions = np.linspace(0, length - 1, count).round().astype(int)
    sample = plane.map(lambda array: np.moveaxis(array, axis, 0)[:, positions], "")
    values = sample.values.astype(np.float64)
    gaps = sample.gaps()
    if gaps is not None:
        values[gaps] = np.nan
    steps = np.nan_to_num(np.diff(values, axis=0)).reshape(len(values) - 1, _SEGMENTS, -1, plane.channels)
    ranked = np.sort(steps.transpose(3, 1, 0, 2))
    quarter = ranked.shape[-1] // 4
    return ranked[..., quarter:-quarter].mean(axis=-1)


def _banding_to_error_ratio(steps: np.ndarray, forced: bool) -> float:
    """The variance of the offsets over that of a step's error, or 0. `steps` is (planes, segments, lines − 1).

    A random offset makes a step up and then a step down, in every segment alike. An edge makes one step, a thin line
    shows in few lines, and a CFA or a grating also ties steps that are further apart. Only signs are counted, so that
    no strong line weighs more than any other.
    """
    signs = np.sign(steps)
    agreements = [_sign_agreement(signs, lag) for lag in range(_LAGS)]
    same_line, next_line, *further = map(np.mean, agreements)
    standard_error = agreements[1].std() / np.sqrt(agreements[1].size)
    periodicity = max(0, np.abs(further).max() - 2 * standard_error)
    if forced:
        next_line = -same_line
        periodicity = 0
    if min(same_line / 2, -next_line - 1.5 * periodicity) <= _SIGNIFICANCE * standard_error:
        return 0.0
    # Sheppard's formula gives the correlation between segments, which is 2 variance / (2 variance + a segment's error).
    correlation = min(np.sin(same_line * np.pi / 2), 3 * np.sin(-next_line * np.pi / 2), _MOST_CORRELATION)
    return float(_SEGMENTS * correlation / (2 - 2 * correlation))


def _sign_agreement(signs: np.ndarray, lag: int) -> np.ndarray:
    """The mean product of the signs of steps that lie `lag` lines apart, in segments that do not touch."""
    count = signs.shape[2] - lag
    pairs = [(first, second) for first, second in np.ndindex(_SEGMENTS, _SEGMENTS) if abs(first - second) > 1]
    return np.mean([signs[:, first, lag:] * signs[:, second, :count] for first, second in pairs], axis=0)


def _wiener_offsets(steps: np.ndarray, ratio: float) -> np.ndarray:
    """The Wiener estimate of the lines' offsets, in the cosine domain. The scene's slope hides the slowest changes."""
    limit = _EDGE_DEVIATIONS * np.median(np.abs(steps)) / _NORMAL_MAD
    profile = np.r_[0, np.cumsum(np.where(np.abs(steps) <= limit, steps, 0))]
    # The power response of a first difference.
    response = 4 * np.sin(np.pi / 2 * np.arange(len(profile)) / len(profile)) ** 2
    total_power = ratio * response**2 + response + 0.002 * ratio + 1e-12
    return fft.idct(fft.dct(profile) * ratio * response**2 / total_power)
