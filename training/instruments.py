"""Scientific instruments in simulation: microscopes, telescopes, scanners and radar."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scenes import log_uniform, one_of, smooth_field
from scipy import ndimage, special, stats

_RATIOS = np.linspace(0.01, 8, 40)
_MEANS, _VARIANCES, _SKEWS = stats.rice.stats(_RATIOS, moments="mvs")
_RICIAN = _MEANS - _RATIOS, _VARIANCES, _SKEWS * _VARIANCES**1.5


@dataclass(frozen=True)
class Shot:
    """An image with the truth about its noise, on the scale 0–255.

    noise: a draw of the noise, before any clipping. None says that it is white.
    variance, skew: maps of it, where they are known.
    """

    pixels: np.ndarray
    noise: np.ndarray | None = None
    variance: np.ndarray | None = None
    skew: np.ndarray | float = 0.0
    constant: bool = False
    even: bool = False
    cold: bool = False


def position_factor(rng, side):
    """How the noise's deviation varies over the frame."""
    rows, columns = np.indices((side, side), np.float32) / side - rng.uniform(0.2, 0.8, (2, 1, 1)).astype(np.float32)
    shapes = {
        "corners": lambda: (rows**2 + columns**2) * rng.choice([1, 1, -1]),
        "tiles": lambda: rng.random((2, 2))[(rows > 0) * 1, (columns > 0) * rng.integers(2)],
        "slope": lambda: rng.normal() * rows + rng.normal() * columns,
        "patches": lambda: smooth_field(rng, side, log_uniform(rng, 12, 60)),
    }
    shape = shapes[rng.choice(list(shapes))]()
    return (log_uniform(rng, 1.3, 6) ** ((shape - shape.mean()) / np.ptp(shape))).astype(np.float32)


def _smearing(rng, side, scanned):
    """A linear filter that correlates neighbours, and whether the scene goes through it too."""
    kind = one_of(
        rng,
        {
            "round": 4,
            "lines": 10 if scanned else 3,
            "turned": 2,
            "enlarged": 2,
            "repeated": 2,
            "sharpened": 1,
            "tomography": 1.5,
        },
    )
    if kind == "round":
        widths = log_uniform(rng, 0.4, 1.6) * rng.uniform(0.85, 1.15, 2)
        return lambda image: ndimage.gaussian_filter(image, widths), rng.random() < 0.7
    if kind == "lines":
        axis, length, steps = int(rng.random() < 0.75), log_uniform(rng, 0.35, 4), np.arange(-10, 11)
        weights = (
            np.exp(-np.abs(steps) / length) * (steps >= 0)
            if rng.random() < 0.5
            else np.exp(-((steps / length) ** 2) / 2)
        )
        return lambda image: ndimage.convolve1d(image, weights / weights.sum(), axis), rng.random() < 0.5
    if kind == "sharpened":
        amount, width = rng.uniform(0.3, 2), rng.uniform(0.7, 2)
        return lambda image: image + amount * (image - ndimage.gaussian_filter(image, width)), True
    if kind == "tomography":
        down, across = np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)
        radius, angle = np.hypot(down, across), np.arctan2(down, across) + rng.choice([0, np.pi / 2, rng.uniform(0, 4)])
        gains = np.sqrt(radius + 0.01) * np.exp(-((radius / rng.uniform(0.15, 0.5)) ** 2))
        gains *= 1 + rng.uniform(0, 0.6) * np.cos(2 * angle)
        return lambda image: np.fft.irfft2(np.fft.rfft2(image) * gains / gains.max()), False
    angle, zoom = 0.0, rng.choice([2, 2, 3]) if kind == "repeated" else log_uniform(rng, 1.1, 3)
    if kind == "turned":
        angle, zoom = log_uniform(rng, 0.002, 0.7) * (rng.random() < 0.8), 1.0
    resampling = Image.Resampling.NEAREST if kind == "repeated" else Image.Resampling(rng.choice([2, 2, 3]))
    cosine, sine, (x, y) = np.cos(angle) / zoom, np.sin(angle) / zoom, 2 * side // 8 + rng.random(2)
    matrix = cosine, sine, x, -sine, cosine, y + max(0, sine * side - side / 4)

    def resampled(image):
        framed = Image.fromarray(np.pad(image.astype(np.float32), (side // 4, side), "reflect"))
        return np.asarray(framed.transform((side, side), Image.Transform.AFFINE, matrix, resampling))

    return resampled, True


class Instrument:
    """One instrument with random settings. It takes any number of shots of scenes from 0 to about 1.

    `faintest` scales the range of noise levels, for scenes whose detail is far below 1.
    """

    def __init__(self, rng, side, *, kind=None, plain=False, smeared=False, faintest=1.0):
        self._rng = rng
        self.kind = kind or one_of(
            rng, {"gaussian": 42, "photons": 44, "speckle": 7, "proportional": 5, "decibels": 2, "magnitude": 3}
        )
        self._sigma = faintest * (log_uniform(rng, 3, 60) if rng.random() < 0.8 else log_uniform(rng, 0.7, 200))
        self._gain = 255 * faintest / log_uniform(rng, 0.4, 40 if rng.random() < 0.6 else 3000)
        self._ground = faintest * log_uniform(rng, 0.002, 0.5) * (rng.random() < 0.85)
        # Photomultipliers and electron multipliers give pulses of varying height.
        self._pulse_shape = one_of(rng, {np.inf: 3, 1.0: 1.5, log_uniform(rng, 1, 10): 1})
        self._read = self._gain * log_uniform(rng, 0.05, 4) * (rng.random() < 0.7)
        self._looks = log_uniform(rng, 0.7, 20) if self.kind != "proportional" else log_uniform(rng, 15, 1000)
        self._factor = position_factor(rng, side) if rng.random() < 0.2 and not plain else 1.0
        self._smear, self._smears_scene = (
            _smearing(rng, side, self.kind == "photons")
            if smeared or (rng.random() < 0.33 and not plain)
            else (None, False)
        )
        self._later_share = rng.uniform(0, 1) * (rng.random() < 0.45)
        self._gamma = rng.uniform(0.3, 0.8) if rng.random() < 0.07 and not plain else 1
        self._negative = rng.random() < 0.05
        self._tails = one_of(rng, {"normal": 20, "laplace": 1, "uniform": 1})

    def _draw(self, scene):
        """The expected values, the noise, its variance and its third moment."""
        rng, light = self._rng, 255 * (scene.clip(0) + self._ground)
        if self.kind == "gaussian":
            draws = {"normal": (0, 1), "laplace": (0, 0.5**0.5), "uniform": (-(3**0.5), 3**0.5)}
            noise = self._sigma * getattr(rng, self._tails)(*draws[self._tails], scene.shape)
            return 255 * scene, noise, np.full(scene.shape, self._sigma**2), 0.0
        if self.kind == "photons":
            pulses, spread = rng.poisson(light / self._gain), 1 / self._pulse_shape
            pulses = rng.gamma(pulses / spread, spread) if spread else pulses
            noise = self._gain * pulses - light + self._read * rng.standard_normal(scene.shape, np.float32)
            third = self._gain**2 * (1 + spread) * (1 + 2 * spread) * light
            return light, noise, self._gain * (1 + spread) * light + self._read**2, third
        if self.kind == "magnitude":
            # Rician noise, as in MRI. Its moments are tabulated against the signal-to-noise ratio.
            mean, variance, third = (np.interp(light / self._sigma, _RATIOS, each) for each in _RICIAN)
            seen = np.hypot(*(rng.normal(part, self._sigma, scene.shape) for part in (light, 0)))
            light = light + self._sigma * mean
            return light, seen - light, self._sigma**2 * variance, self._sigma**3 * third
        looks = max(self._looks, 1)
        if self.kind == "decibels":
            noise = np.log(rng.gamma(looks, 1, scene.shape)) - special.digamma(looks)
            variance, third = (40**order * special.polygamma(order - 1, looks) for order in (2, 3))
            return 255 + 40 * np.log(light / 255 + 0.002), 40 * noise, np.full(scene.shape, variance), third
        if self.kind == "speckle":
            noise = rng.gamma(looks, 1 / looks, scene.shape) - 1
            return light, light * noise, light**2 / looks, 2 * light**3 / looks**2
        return light, light * rng.standard_normal(scene.shape) / looks**0.5, light**2 / looks, 0.0

    def _toned(self, clean, noise, variance, skew):
        """Some images are saved with a gamma, and some as negatives. The moments follow from the curve's slope."""
        if self._gamma != 1:
            lift = 1 - min(0, np.min(clean - 3 * np.sqrt(variance)))
            slope = self._gamma * ((clean + lift) / 255) ** (self._gamma - 1)
            skew = skew + 3 * (self._gamma - 1) * np.sqrt(variance) / (clean + lift)
            seen, clean = (255 * ((each + lift).clip(0) / 255) ** self._gamma for each in (clean + noise, clean))
            noise, variance = seen - clean, variance * slope**2
        return (255 - clean, -noise, variance, -skew) if self._negative else (clean, noise, variance, skew)

    def shoot(self, scene):
        clean, noise, variance, third = self._draw(scene)
        variance = variance + 1e-4 * np.quantile(variance[::4, ::4], 0.1) + 1e-12
        clean, noise, variance, skew = self._toned(clean, noise, variance, third / variance**1.5)
        constant = bool(np.log(variance[::4, ::4]).std() < 0.04 and np.abs(skew).mean() < 0.2)
        noise, variance, even = noise * self._factor, variance * self._factor**2, np.isscalar(self._factor)
        if self._smear is None:
            return Shot(clean + noise, None, variance, skew, constant, even)
        if self._smears_scene:
            clean, variance, skew = self._smear(clean), self._smear(variance).clip(variance.min()), self._smear(skew)
        kept = float(np.var(self._smear(self._rng.standard_normal(scene.shape, np.float32))))
        later = self._later_share * np.sqrt(kept * np.quantile(variance[::4, ::4], 0.3))
        noise = self._smear(noise) + later * self._rng.standard_normal(scene.shape, np.float32)
        skew = skew * np.sqrt(min(kept, 1)) * (kept * variance / (kept * variance + later**2)) ** 1.5
        return Shot(clean + noise, noise, kept * variance + later**2, skew, constant, even)
