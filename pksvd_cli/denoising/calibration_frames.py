"""Measuring a sensor on dark and flat frames."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.scene_detection import Components, robust_sigma, scene_mask
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.fixed_pattern import FixedPattern
from pksvd_cli.noise.model import Detector
from pksvd_cli.volume.cfa import CFAPattern, site_sets
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.volume import Region, Volume

# Gives the same window of every frame, in the same order at each call.
FrameReader = Callable[[Region], Iterable[Volume]]

_SMALLEST_FRAME = 32
# A window of this side is looked at first. It starts at a multiple of every CFA's period.
_PREVIEW_SIDE = 240
_CFA_PERIOD = 12
# Flats are brighter than darks by this many times the spread of a dark's values, which is also what darks may differ.
_FLAT_SPREADS = 5
# Shading is a polynomial of this degree along each axis, plus what a Gaussian of this width leaves of the rest.
_SHADING_DEGREE = 4
_SHADING_WIDTH = 16
# A component counts from this many standard errors on, and a single pixel from this many.
_SIGNIFICANCE = 4
_HOT_PIXEL = 5


class Calibration(NamedTuple):
    """`detectors` has one for each channel if there were both darks and flats. `pattern` is None if there is none."""

    pattern: FixedPattern | None = None
    detectors: tuple[Detector, ...] = ()


class _Mean(NamedTuple):
    """The mean (height, width, C) of some frames, with NaN where one has a gap.

    error: noise that has the statistics of the mean's own error, from the difference between two halves of the frames.
    """

    values: np.ndarray
    error: np.ndarray
    frames: int

    def level_and_variance(self, channel: int) -> tuple[float, float]:
        """The mean value, and the variance of one frame's noise. Cosmic rays do not count."""
        squares = np.square(self.error[..., channel])
        limit = _HOT_PIXEL**2 * np.nanquantile(squares, 0.99)
        return float(np.nanmean(self.values[..., channel])), self.frames * float(squares[squares <= limit].mean())


class _Sums:
    """Adds up the even and the odd frames apart."""

    def __init__(self) -> None:
        self.count = 0
        self._halves: list[np.ndarray] = []

    def add(self, frame: Volume) -> None:
        values = frame.values.astype(np.float64)
        if (gaps := frame.gaps()) is not None:
            values[gaps] = np.nan
        if self.count < 2:
            self._halves.append(values)
        else:
            self._halves[self.count % 2] += values
        self.count += 1

    def mean(self) -> _Mean:
        even, odd = self._halves
        odd_count = self.count // 2
        even_count = self.count - odd_count
        difference = even / even_count - odd / odd_count
        error = difference * np.sqrt(even_count * odd_count) / self.count
        return _Mean((even + odd) / self.count, error, self.count)


def calibrate(read_frames: FrameReader, height: int, width: int) -> Calibration | None:
    """What the frames say of their sensor, or None if they show a scene or are too few.

    The darkest frames give the offsets. If there are much brighter ones too, the difference gives the gains, and the
    growth of the noise with brightness.
    """
    if min(height, width) < _SMALLEST_FRAME:
        return None
    preview = (_middle(height), _middle(width))
    frames = list(read_frames(preview))
    if len(frames) < 2:
        return None
    is_dark, is_flat = _darks_and_flats(frames)
    # Colour filters do not show in the dark.
    cfa = cfa_of(frames[np.argmax(is_flat if is_flat.any() else is_dark)])
    calibration = _calibration(frames, is_dark, is_flat, cfa)
    # Most stacks show a scene, and are spared a pass over whole frames.
    if calibration is None or frames[0].shape == (height, width):
        return calibration
    return _calibration(read_frames((slice(0, height), slice(0, width))), is_dark, is_flat, cfa)


def _middle(length: int) -> slice:
    start = max(0, length - _PREVIEW_SIDE) // 2 // _CFA_PERIOD * _CFA_PERIOD
    return slice(start, min(start + _PREVIEW_SIDE, length))


def _darks_and_flats(frames: list[Volume]) -> tuple[np.ndarray, np.ndarray]:
    """Which frames are the darkest, and which are much brighter. Frames of one brightness all count as darks."""
    levels, spreads = np.transpose([_level_and_spread(frame) for frame in frames])
    darkest = np.argmin(np.nan_to_num(levels, nan=np.inf))
    brightness = levels - levels[darkest]
    is_dark = brightness <= _FLAT_SPREADS * spreads[darkest]
    is_flat = ~is_dark & (brightness >= np.nan_to_num(brightness).max() / 2)
    if is_dark.sum() < 2:
        return is_flat, np.zeros_like(is_flat)
    return is_dark, is_flat


def _level_and_spread(frame: Volume) -> tuple[float, float]:
    gaps = frame.gaps()
    known = frame.values if gaps is None else frame.values[~gaps]
    if known.size == 0:
        return np.nan, np.nan
    # Hot pixels must not count, and the darks of a photon counter are mostly of one value.
    low, high = np.quantile(known.astype(np.float64), [0.01, 0.99])
    inner = known.clip(low, high)
    return float(inner.mean()), float(inner.std())


def _calibration(
    frames: Iterable[Volume], is_dark: np.ndarray, is_flat: np.ndarray, cfa: CFAPattern | None
) -> Calibration | None:
    if is_dark.sum() < 2:
        return None
    darks = _Sums()
    flats = _Sums()
    dtype = np.dtype(np.float32)
    for frame, dark, flat in zip(frames, is_dark, is_flat, strict=True):
        dtype = np.promote_types(dtype, frame.dtype)
        if dark:
            darks.add(frame)
        elif flat:
            flats.add(frame)

    dark_mean = darks.mean()
    offsets = _shared_detail(dark_mean, cfa, relative=False)
    if offsets is None:
        return None
    gains = None
    if flats.count >= 2:
        flat_mean = flats.mean()
        response = _Mean(flat_mean.values - dark_mean.values, flat_mean.error - dark_mean.error, flats.count)
        gains = _shared_detail(response, cfa, relative=True)
    levels = np.nanmean(dark_mean.values, axis=(0, 1))
    if gains is None:
        return Calibration(FixedPattern(offsets.astype(dtype), levels, None, darks.count) if offsets.any() else None)
    pattern = None
    if offsets.any() or gains.any():
        pattern = FixedPattern(offsets.astype(dtype), levels, gains.astype(np.float32), darks.count + flats.count)
    return Calibration(pattern, tuple(_photon_transfer(dark_mean, flat_mean, each) for each in range(len(levels))))


def _photon_transfer(darks: _Mean, flats: _Mean, channel: int) -> Detector:
    """The line through the variance of the darks and that of the flats."""
    dark_level, dark_variance = darks.level_and_variance(channel)
    flat_level, flat_variance = flats.level_and_variance(channel)
    gain = max(0.0, (flat_variance - dark_variance) / (flat_level - dark_level))
    return Detector(gain, dark_variance**0.5, dark_level)


def _shared_detail(mean: _Mean, cfa: CFAPattern | None, *, relative: bool) -> np.ndarray | None:
    """(height, width, C): the mean less its shading, and if `relative` over it. None if it shows a scene."""
    pattern = np.zeros(mean.values.shape)
    for channel in range(pattern.shape[-1]):
        gaps = np.isnan(mean.values[..., channel])
        if gaps.mean() > 0.5:
            return None
        detail, shading = _detail_and_shading(mean.values[..., channel], gaps, cfa)
        error, _ = _detail_and_shading(mean.error[..., channel], gaps, cfa)
        if relative:
            if shading.min() <= 0:
                return None
            detail /= shading
            error /= shading
        components = Components.of(detail)
        scene = scene_mask(components)
        if scene is None:
            return None
        pattern[..., channel] = np.where(scene | gaps, 0, _shrunk(components, Components.of(error)))
    return pattern


def _detail_and_shading(plane: np.ndarray, gaps: np.ndarray, cfa: CFAPattern | None) -> tuple[np.ndarray, np.ndarray]:
    """Each colour of a CFA has shading of its own. The detail is 0 in the gaps."""
    width = _SHADING_WIDTH / len(cfa.pattern) if cfa else _SHADING_WIDTH
    shading = np.empty(plane.shape)
    for sites in site_sets(cfa):
        values = filled(plane[sites], gaps[sites]) if gaps.any() else plane[sites]
        shading[sites] = _shading(values, width)
    return np.where(gaps, 0, plane - shading), shading


def _shading(plane: np.ndarray, width: float) -> np.ndarray:
    """Vignetting and amplifier glow. A blur alone would bend them at the borders."""
    from scipy import ndimage

    # A hot pixel would lift the shading all around it.
    median = ndimage.median_filter(plane, 3, mode="mirror")
    spread = robust_sigma(np.diff(plane, axis=0)) + robust_sigma(np.diff(plane, axis=1))
    plane = np.where(np.abs(plane - median) > _HOT_PIXEL * spread / 2, median, plane)

    down, across = (_polynomial_basis(length) for length in plane.shape)
    # Rounding must not leave any detail in a plane of one value.
    level = plane.flat[0]
    coefficients = np.einsum("jx,xk->jk", np.einsum("yj,yx->jx", down, plane - level), across)
    trend = level + np.einsum("yk,xk->yx", np.einsum("yj,jk->yk", down, coefficients), across)
    return trend + ndimage.gaussian_filter(plane - trend, width, truncate=3)


def _polynomial_basis(length: int) -> np.ndarray:
    """(length, degree + 1), with orthonormal columns."""
    positions = np.linspace(-1, 1, length)
    return np.linalg.qr(np.vander(positions, _SHADING_DEGREE + 1)).Q


def _shrunk(mean: Components, error: Components) -> np.ndarray:
    """The Wiener estimate of each component, so that the noise of a few frames does not pass into the pattern."""
    # Frames that are copies of each other cannot tell their noise from a pattern.
    if not error.pixels.any():
        return np.zeros(mean.pixels.shape)
    rows = mean.rows * _wiener_gain(mean.rows, error.rows)
    columns = mean.columns * _wiener_gain(mean.columns, error.columns)
    # A few hot pixels would raise the gain of all the others.
    spread = max(robust_sigma(mean.pixels), error.pixels.std())
    is_hot = np.abs(mean.pixels) > _HOT_PIXEL * spread
    pixels = mean.pixels * _wiener_gain(mean.pixels[~is_hot], error.pixels[~is_hot])
    # Chance makes as many such pixels in the error as in a mean with no pattern.
    by_chance = np.count_nonzero(np.abs(error.pixels) > _HOT_PIXEL * spread)
    if np.count_nonzero(is_hot) > by_chance + _SIGNIFICANCE * np.sqrt(2 * by_chance + 1):
        pixels[is_hot] = mean.pixels[is_hot]
    # A cosmic ray hits one half of the frames alone.
    pixels[is_hot & (np.abs(error.pixels) > np.abs(mean.pixels) / 2)] = 0
    return rows[:, None] + columns + pixels


def _wiener_gain(values: np.ndarray, errors: np.ndarray) -> float:
    """1 − error power / power, or 0 unless the power is significantly above the error's."""
    power = np.mean(np.square(values))
    error_power = np.mean(np.square(errors))
    # The log of a ratio of two powers has a standard error of 2 / √n.
    if power <= error_power * np.exp(_SIGNIFICANCE * 2 / np.sqrt(values.size)):
        return 0.0
    return float(1 - error_power / power)
