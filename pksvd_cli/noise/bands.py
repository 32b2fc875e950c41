"""Banding: a random offset on each whole row or column, as many sensors' read-out leaves."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.volume.volume import Volume

# A line's offset is read from up to this many of its pixels, in this many separate runs.
_PIXELS, _RUNS = 256, 4
_SHORTEST = 32
# Banding is believed when it is this many standard errors from none. Up to this many planes decide that.
_SIGNIFICANCE, _PLANES = 3, 8


@dataclass(frozen=True, eq=False)
class Bands:
    """The offsets of the `rows` (..., C, height) and of the `columns` (..., C, width) of each plane."""

    rows: np.ndarray
    columns: np.ndarray

    def offsets(self, plane: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
        """(C, height, width)"""
        return self.rows[plane][:, window[0], None] + self.columns[plane][:, None, window[1]]

    def of_channel(self, channel: int) -> "Bands":
        return Bands(self.rows[..., channel, None, :], self.columns[..., channel, None, :])


def measure_bands(volume: Volume) -> Bands | None:
    if min(volume.height, volume.width) < _SHORTEST:
        return None
    indices = list(volume.plane_indices())
    found = [np.zeros((*volume.shape[:-2], volume.channels, size)) for size in volume.shape[-2:]]
    for axis, offsets in enumerate(found):
        sampled = np.array([_steps(volume.plane(index), axis) for index in indices[:: 1 + len(indices) // _PLANES]])
        shares = [_banding_against_error(sampled[:, channel]) for channel in range(volume.channels)]
        for index in indices if any(shares) else ():
            for channel, steps in enumerate(_steps(volume.plane(index), axis)):
                offsets[index][channel] = _offsets(steps.mean(axis=0), shares[channel])
    return Bands(*found) if any(offsets.any() for offsets in found) else None


def _steps(plane: Volume, axis: int) -> np.ndarray:
    """(C, runs, lines − 1): the step from each line to the next, as the mean of the middle half of each run."""
    length = plane.shape[1 - axis]
    picked = np.linspace(0, length - 1, min(_PIXELS, length // _RUNS * _RUNS)).round().astype(int)
    sample = plane.map(lambda array: np.moveaxis(array, axis, 0)[:, picked], "")
    values, gaps = sample.values.astype(np.float64), sample.gaps()
    if gaps is not None:
        values[gaps] = np.nan
    steps = np.nan_to_num(np.diff(values, axis=0)).reshape(len(values) - 1, _RUNS, -1, plane.channels)
    ranked, quarter = np.sort(steps.transpose(3, 1, 0, 2)), steps.shape[2] // 4
    return ranked[..., quarter:-quarter].mean(axis=-1)


def _banding_against_error(steps: np.ndarray) -> float:
    """The variance of the offsets over that of a step's error, or 0. `steps` is (planes, runs, lines − 1).

    A random offset makes a step up and then a step down, in every run alike. An edge makes one step, a thin line shows
    in few lines, and a mosaic or a grating also ties steps that are further apart. Only signs are counted, so that no
    strong line weighs more than any other.
    """
    pairs = [(first, second) for first in range(_RUNS) for second in range(_RUNS) if abs(first - second) > 1]
    signs = np.sign(steps)
    lines = signs.shape[2]
    agreements = [
        np.mean([signs[:, first, lag:] * signs[:, second, : lines - lag] for first, second in pairs], axis=0)
        for lag in range(5)
    ]
    (same, next_line, *further), error = map(np.mean, agreements), agreements[1].std() / np.sqrt(agreements[1].size)
    regular = max(0, np.abs(further).max() - 2 * error)
    if min(same / 2, -next_line - 1.5 * regular) <= _SIGNIFICANCE * error:
        return 0.0
    # Sheppard's formula gives the correlation between runs, which is 2 variance / (2 variance + a run's error).
    correlation = min(np.sin(same * np.pi / 2), 3 * np.sin(-next_line * np.pi / 2), 0.96)
    return float(_RUNS * correlation / (2 - 2 * correlation))


def _offsets(steps: np.ndarray, share: float) -> np.ndarray:
    """The Wiener estimate, in the cosine domain. The scene's own slope hides the slowest changes."""
    from scipy import fft

    limit = 4 * np.median(np.abs(steps)) / 0.6745
    profile = np.r_[0, np.cumsum(np.where(np.abs(steps) <= limit, steps, 0))]
    response = 4 * np.sin(np.pi / 2 * np.arange(len(profile)) / len(profile)) ** 2
    return fft.idct(fft.dct(profile) * share * response**2 / (share * response**2 + response + 0.002 * share + 1e-12))
