"""Scientific instruments in simulation: microscopes, telescopes, scanners and radar."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from draws import any_of, log_uniform, one_of, smooth_field, zero_unless
from numpy.random import Generator
from PIL import Image
from scipy import ndimage, special, stats

Filter = Callable[[np.ndarray], np.ndarray]

# The bias, variance and third moment of Rician noise with σ = 1, against the signal-to-noise ratio.
_RATIOS = np.linspace(0.01, 8, 40)
_MEANS, _VARIANCES, _SKEWS = stats.rice.stats(_RATIOS, moments="mvs")
_RICIAN = _MEANS - _RATIOS, _VARIANCES, _SKEWS * _VARIANCES**1.5

_KINDS = {"gaussian": 42, "photons": 44, "speckle": 7, "proportional": 5, "decibels": 2, "magnitude": 3}
# The generator's methods, with the arguments that give a mean of 0 and a variance of 1.
_UNIT_DISTRIBUTIONS = {"normal": (0, 1), "laplace": (0, 0.5**0.5), "uniform": (-(3**0.5), 3**0.5)}


@dataclass(frozen=True)
class Shot:
    """An image with the truth about its noise, on the scale 0–255.

    noise: a draw of the noise, before any clipping. None says that it is white.
    variance, skew: maps of it, where they are known.
    constant, even: it does not depend on brightness, and on position.
    dark_outliers: it has a tail of single dark pixels.
    """

    pixels: np.ndarray
    noise: np.ndarray | None = None
    variance: np.ndarray | None = None
    skew: np.ndarray | float = 0.0
    constant: bool = False
    even: bool = False
    dark_outliers: bool = False

    @property
    def known_variance(self) -> np.ndarray:
        """For a shot that must have one, as all but those of cameras do."""
        assert self.variance is not None
        return self.variance


class _Draw(NamedTuple):
    """Maps of the expected values, of one draw of the noise, and of its central moments."""

    clean: np.ndarray
    noise: np.ndarray
    variance: np.ndarray
    third_moment: np.ndarray | float = 0.0


class _Correlation(NamedTuple):
    """A linear filter that correlates neighbours, and whether the scene goes through it too."""

    apply: Filter
    filters_scene: bool


def position_factor(rng: Generator, side: int) -> np.ndarray:
    """How the noise's deviation varies over the frame."""
    rows, columns = np.indices((side, side), np.float32) / side - rng.uniform(0.2, 0.8, (2, 1, 1)).astype(np.float32)
    kind = any_of(rng, "corners", "tiles", "slope", "patches")
    if kind == "corners":
        profile = (rows**2 + columns**2) * rng.choice([1, 1, -1])
    elif kind == "tiles":
        levels = rng.random((2, 2))
        profile = levels[(rows > 0).astype(int), (columns > 0) * rng.integers(2)]
    elif kind == "slope":
        profile = rng.normal() * rows + rng.normal() * columns
    else:
        profile = smooth_field(rng, side, log_uniform(rng, 12, 60))
    spread = log_uniform(rng, 1.3, 6)
    return (spread ** ((profile - profile.mean()) / np.ptp(profile))).astype(np.float32)


def _gaussian_blur(rng: Generator) -> Filter:
    widths = log_uniform(rng, 0.4, 1.6) * rng.uniform(0.85, 1.15, 2)
    return lambda image: ndimage.gaussian_filter(image, widths)


def _low_pass(rng: Generator, side: int) -> Filter:
    """A Butterworth filter. Its flat pass band is round, square or a diamond, as those of interpolation kernels are."""
    frequencies = np.broadcast_arrays(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    radius = np.linalg.norm(frequencies, any_of(rng, 1, 2, 6), axis=0)
    gains = 1 / np.sqrt(1 + (radius / rng.uniform(0.15, 0.45)) ** rng.uniform(4, 12))
    return lambda image: np.fft.irfft2(np.fft.rfft2(image) * gains)


def _line_blur(rng: Generator) -> Filter:
    """Along the lines of a scan: an amplifier's exponential decay, or a Gaussian."""
    axis = int(rng.random() < 0.75)
    length = log_uniform(rng, 0.35, 4)
    steps = np.arange(-10, 11)
    decay = np.exp(-np.abs(steps) / length) * (steps >= 0)
    gaussian = np.exp(-((steps / length) ** 2) / 2)
    weights = decay if rng.random() < 0.5 else gaussian
    return lambda image: ndimage.convolve1d(image, weights / weights.sum(), axis)


def _unsharp_mask(rng: Generator) -> Filter:
    amount = rng.uniform(0.3, 2)
    width = rng.uniform(0.7, 2)
    return lambda image: image + amount * (image - ndimage.gaussian_filter(image, width))


def _back_projection(rng: Generator, side: int) -> Filter:
    """The spectrum that filtered back-projection gives to noise."""
    down = np.fft.fftfreq(side)[:, None]
    across = np.fft.rfftfreq(side)
    radius = np.hypot(down, across)
    angle = np.arctan2(down, across) + rng.choice([0, np.pi / 2, rng.uniform(0, 4)])
    gains = np.sqrt(radius + 0.01) * np.exp(-((radius / rng.uniform(0.15, 0.5)) ** 2))
    gains *= 1 + rng.uniform(0, 0.6) * np.cos(2 * angle)
    return lambda image: np.fft.irfft2(np.fft.rfft2(image) * gains / gains.max())


def _resampling(rng: Generator, side: int, kind: str) -> Filter:
    """The pixels are "rotated", "enlarged" or "repeated"."""
    angle = 0.0
    zoom = rng.choice([2, 2, 3]) if kind == "repeated" else log_uniform(rng, 1.1, 3)
    if kind == "rotated":
        angle = zero_unless(rng, log_uniform(rng, 0.002, 0.7), 0.8)
        zoom = 1.0
    method = Image.Resampling.NEAREST
    if kind != "repeated":
        method = any_of(rng, Image.Resampling.BILINEAR, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
    cosine = np.cos(angle) / zoom
    sine = np.sin(angle) / zoom
    x, y = side // 4 + rng.random(2)
    matrix = (cosine, sine, x, -sine, cosine, y + max(0, sine * side - side / 4))

    def resampled(image: np.ndarray) -> np.ndarray:
        framed = Image.fromarray(np.pad(image.astype(np.float32), (side // 4, side), "reflect"))
        return np.asarray(framed.transform((side, side), Image.Transform.AFFINE, matrix, method))

    return resampled


def _random_correlation(rng: Generator, side: int, scanned: bool) -> _Correlation:
    blurs = {"round": 3, "band": 4, "lines": 10 if scanned else 3}
    kind = one_of(rng, {**blurs, "rotated": 2, "enlarged": 2, "repeated": 2, "sharpened": 1, "tomography": 1.5})
    if kind == "round":
        return _Correlation(_gaussian_blur(rng), rng.random() < 0.7)
    if kind == "band":
        return _Correlation(_low_pass(rng, side), rng.random() < 0.7)
    if kind == "lines":
        return _Correlation(_line_blur(rng), rng.random() < 0.5)
    if kind == "sharpened":
        return _Correlation(_unsharp_mask(rng), True)
    if kind == "tomography":
        return _Correlation(_back_projection(rng, side), False)
    return _Correlation(_resampling(rng, side, kind), True)


class Instrument:
    """One instrument with random settings. It takes any number of shots of scenes from 0 to about 1.

    kind: of noise. By default it is drawn too.
    plain: the noise is white and even, and the values are linear.
    correlated: the noise is surely not white.
    faintest: scales the range of noise levels, for scenes whose detail is far below 1.
    """

    def __init__(
        self,
        rng: Generator,
        side: int,
        *,
        kind: str | None = None,
        plain: bool = False,
        correlated: bool = False,
        faintest: float = 1.0,
    ) -> None:
        self._rng = rng
        self.kind = kind or one_of(rng, _KINDS)
        sigmas = (3, 60) if rng.random() < 0.8 else (0.7, 200)
        self._sigma = faintest * log_uniform(rng, *sigmas)
        most_photons = 40 if rng.random() < 0.6 else 3000
        self._gain = 255 * faintest / log_uniform(rng, 0.4, most_photons)
        self._background = zero_unless(rng, faintest * log_uniform(rng, 0.002, 0.5), 0.85)
        # Photomultipliers and electron multipliers give pulses whose heights have a gamma distribution of this shape.
        self._pulse_shape = one_of(rng, {np.inf: 3, 1.0: 1.5, log_uniform(rng, 1, 10): 1})
        self._read_noise = zero_unless(rng, self._gain * log_uniform(rng, 0.05, 4), 0.7)
        looks = log_uniform(rng, 15, 1000) if self.kind == "proportional" else log_uniform(rng, 0.7, 20)
        self._looks = max(looks, 1)
        self._factor = position_factor(rng, side) if rng.random() < 0.2 and not plain else 1.0
        self._correlation = None
        if correlated or (rng.random() < 0.33 and not plain):
            self._correlation = _random_correlation(rng, side, scanned=self.kind == "photons")
        # White noise that comes in after the correlating filter, against what comes through it.
        self._white_share = zero_unless(rng, rng.uniform(0, 1), 0.45)
        self._gamma = rng.uniform(0.3, 0.8) if rng.random() < 0.07 and not plain else 1
        self._negative = rng.random() < 0.05
        self._distribution = one_of(rng, {"normal": 20, "laplace": 1, "uniform": 1})

    def shoot(self, scene: np.ndarray) -> Shot:
        clean, noise, variance, third_moment = self._draw(scene)
        variance = variance + 1e-4 * np.quantile(variance[::4, ::4], 0.1) + 1e-12
        clean, noise, variance, skew = self._toned(clean, noise, variance, third_moment / variance**1.5)
        constant = bool(np.log(variance[::4, ::4]).std() < 0.04 and np.abs(skew).mean() < 0.2)
        even = np.isscalar(self._factor)
        noise = noise * self._factor
        variance = variance * self._factor**2
        if self._correlation is None:
            return Shot(clean + noise, None, variance, skew, constant, even)

        correlate = self._correlation.apply
        if self._correlation.filters_scene:
            clean = correlate(clean)
            variance = correlate(variance).clip(variance.min())
            skew = correlate(skew)
        power_gain = float(np.var(correlate(self._rng.standard_normal(scene.shape, np.float32))))
        white_sigma = self._white_share * np.sqrt(power_gain * np.quantile(variance[::4, ::4], 0.3))
        noise = correlate(noise) + white_sigma * self._rng.standard_normal(scene.shape, np.float32)
        total = power_gain * variance + white_sigma**2
        skew = skew * np.sqrt(min(power_gain, 1)) * (power_gain * variance / total) ** 1.5
        return Shot(clean + noise, noise, total, skew, constant, even)

    def _draw(self, scene: np.ndarray) -> _Draw:
        if self.kind == "gaussian":
            return self._additive(scene)
        draws = {
            "photons": self._poisson_gaussian,
            "magnitude": self._rician,
            "decibels": self._log_speckle,
            "speckle": self._speckle,
            "proportional": self._proportional,
        }
        light = 255 * (scene.clip(0) + self._background)
        return draws[self.kind](light)

    def _additive(self, scene: np.ndarray) -> _Draw:
        draw = getattr(self._rng, self._distribution)
        noise = self._sigma * draw(*_UNIT_DISTRIBUTIONS[self._distribution], scene.shape)
        return _Draw(255 * scene, noise, np.full(scene.shape, self._sigma**2))

    def _poisson_gaussian(self, light: np.ndarray) -> _Draw:
        pulses: np.ndarray = self._rng.poisson(light / self._gain)
        excess = 1 / self._pulse_shape
        if excess:
            pulses = self._rng.gamma(pulses / excess, excess)
        noise = self._gain * pulses - light + self._read_noise * self._rng.standard_normal(light.shape, np.float32)
        variance = self._gain * (1 + excess) * light + self._read_noise**2
        return _Draw(light, noise, variance, self._gain**2 * (1 + excess) * (1 + 2 * excess) * light)

    def _rician(self, light: np.ndarray) -> _Draw:
        """The magnitude of complex Gaussian noise, as in MRI."""
        bias, variance, third_moment = (np.interp(light / self._sigma, _RATIOS, each) for each in _RICIAN)
        real = self._rng.normal(light, self._sigma, light.shape)
        imaginary = self._rng.normal(0, self._sigma, light.shape)
        mean = light + self._sigma * bias
        return _Draw(mean, np.hypot(real, imaginary) - mean, self._sigma**2 * variance, self._sigma**3 * third_moment)

    def _log_speckle(self, light: np.ndarray) -> _Draw:
        looks = self._looks
        noise = np.log(self._rng.gamma(looks, 1, light.shape)) - special.digamma(looks)
        variance, third_moment = (40**order * special.polygamma(order - 1, looks) for order in (2, 3))
        return _Draw(255 + 40 * np.log(light / 255 + 0.002), 40 * noise, np.full(light.shape, variance), third_moment)

    def _speckle(self, light: np.ndarray) -> _Draw:
        looks = self._looks
        noise = self._rng.gamma(looks, 1 / looks, light.shape) - 1
        return _Draw(light, light * noise, light**2 / looks, 2 * light**3 / looks**2)

    def _proportional(self, light: np.ndarray) -> _Draw:
        noise = light * self._rng.standard_normal(light.shape) / self._looks**0.5
        return _Draw(light, noise, light**2 / self._looks)

    def _toned(
        self, clean: np.ndarray, noise: np.ndarray, variance: np.ndarray, skew: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Some images are saved with a gamma, and some as negatives. The moments follow from the curve's slope."""
        if self._gamma != 1:
            lift = 1 - min(0, np.min(clean - 3 * np.sqrt(variance)))
            slope = self._gamma * ((clean + lift) / 255) ** (self._gamma - 1)
            skew = skew + 3 * (self._gamma - 1) * np.sqrt(variance) / (clean + lift)
            noisy, clean = (255 * ((each + lift).clip(0) / 255) ** self._gamma for each in (clean + noise, clean))
            noise = noisy - clean
            variance = variance * slope**2
        if self._negative:
            return 255 - clean, -noise, variance, -skew
        return clean, noise, variance, skew
