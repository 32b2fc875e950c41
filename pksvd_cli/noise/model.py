"""What the noise is like: its strength by channel and brightness, its spectrum, and where it is clipped."""

from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from os import PathLike
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError, check_number, is_finite_number
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.fixed_pattern import FixedPattern
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.maps import VarianceMap
from pksvd_cli.volume.cfa import CFAPattern

# A curve is carried on for this many times the range of values that it was measured on.
_EXTRAPOLATED_SPANS = 1000


class Evidence(Enum):
    """What a model rests on, strongest first."""

    GIVEN = "given"
    REGION = "region"
    PLANES = "planes"
    BOUND = "bound"
    GUESS = "guess"


class Doubt(Enum):
    """Something that was kept, since it may be noise or picture. The value says so to the user."""

    STRIPES = "strong stripes were kept, since they may be part of the picture: --remove-stripes removes them"
    GRAIN = (
        "coarse grain was kept, since it may be part of the picture:"
        " if it is noise, pass --noise correlated, or mark an empty area with --noise-from"
    )
    TEXTURE = "fine texture was kept where it is stronger than the noise elsewhere: if it is noise, pass --noise photo"


@dataclass(frozen=True)
class Detector:
    """A photon counter: value = offset + gain × photons + read noise.

    Parameters
    ----------
    gain : float
        The pixel values that one photon adds.
    read_noise : float
        The σ of the Gaussian noise of the read-out, in pixel values.
    offset : float
        The pixel value of no light.
    """

    gain: float
    read_noise: float = 0.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        check_number("gain", "none" if self.gain is None else self.gain)
        check_number("read noise", "none" if self.read_noise is None else self.read_noise)
        if not is_finite_number(self.offset):
            raise UsageError(f"offset must be a finite number, not {self.offset}")


@dataclass(frozen=True)
class ChannelNoise:
    """One channel's noise, in pixel values.

    The variance is linear between the knots (`brightness`, `variance`), and level beyond them.
    sigma: its RMS over the image.
    gain: the slope, when the variance is one rising line. `offset` and `read_noise` split that line's
        intercept, where they are known.
    gain_error: the standard error of a gain that was measured.
    clipped_below, clipped_above: the values at which Gaussian noise was cut off, if any.
    """

    sigma: float
    brightness: tuple[float, ...] = (0.0,)
    variance: tuple[float, ...] = ()
    gain: float | None = None
    offset: float | None = None
    read_noise: float | None = None
    clipped_below: float | None = None
    clipped_above: float | None = None
    gain_error: float | None = None

    def __post_init__(self) -> None:
        if self.sigma and not 1e-100 < self.sigma < 1e100:
            raise InputError("the noise must be between 1e-100 and 1e100 in size: rescale the image")
        if not self.variance:
            object.__setattr__(self, "variance", (self.sigma**2,))

    @property
    def is_constant(self) -> bool:
        return len(self.variance) == 1

    @property
    def intercept(self) -> float | None:
        """b in variance = gain × value + b."""
        return None if self.gain is None else self.variance[-1] - self.gain * self.brightness[-1]

    @property
    def clipping_limits(self) -> list[float]:
        """Those of `clipped_below` and `clipped_above` that there are."""
        return [limit for limit in (self.clipped_below, self.clipped_above) if limit is not None]

    def variance_at(self, values: Any) -> np.ndarray:
        """The variance of the noise on pixels whose true brightness is `values`."""
        return np.interp(values, self.brightness, self.variance)

    def effective_variance_at(self, values: Any) -> np.ndarray:
        """With Anscombe's term, ⅜ of the curve's squared slope. Without it, a lone photon would pass for a star."""
        if self.is_constant:
            return self.variance_at(values)
        slopes = np.gradient(self.variance, self.brightness)
        return self.variance_at(values) + 3 / 8 * np.interp(values, self.brightness, slopes) ** 2

    def extrapolated(self) -> ChannelNoise:
        """With a rising curve carried on far beyond its last knot, for data that may be brighter than any measured."""
        if self.is_constant or self.variance[-1] <= self.variance[-2]:
            return self
        slope = (self.variance[-1] - self.variance[-2]) / (self.brightness[-1] - self.brightness[-2])
        reach = _EXTRAPOLATED_SPANS * (self.brightness[-1] - self.brightness[0])
        brightness = (*self.brightness, self.brightness[-1] + reach)
        return replace(self, brightness=brightness, variance=(*self.variance, self.variance[-1] + slope * reach))

    def describe(self) -> str:
        """The channel's noise in plain words."""
        text = f"σ = {self.sigma:.3g}"
        if self.gain is not None:
            text += self._describe_shot_noise()
        elif not self.is_constant:
            quietest = self._describe_knot(int(np.argmin(self.variance)))
            noisiest = self._describe_knot(int(np.argmax(self.variance)))
            text += f", varying with brightness from {quietest} to {noisiest}"
        if self.clipping_limits:
            text += "; clipped at " + " and ".join(f"{limit:g}" for limit in self.clipping_limits)
        return text

    def _describe_shot_noise(self) -> str:
        intercept = f"{self.intercept:+.3g}"
        sign = "+" if intercept[0] == "+" else "−"
        text = f", growing with brightness as shot noise with a gain of {self.gain:.3g}"
        text += f": variance = {self.gain:.3g} × value {sign} {intercept[1:]}"
        if self.offset is not None:
            text += f" (offset {self.offset:.4g}, read noise {self.read_noise:.3g})"
        return text

    def _describe_knot(self, knot: int) -> str:
        return f"{self.variance[knot] ** 0.5:.3g} at value {self.brightness[knot]:.3g}"


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of a sensor, as it was measured on an image or a stack.

    channels: the noise level function of each.
    spectra: None for noise that is white and independent between channels. Otherwise (C, 8, 8): the variance of each
        8×8 DCT coefficient of each channel that has noise, once that is divided by its own deviation.
    correlated_channels: the noise is correlated between the three colours, as in a developed photo. The spectra and the
        map are then those of the opponent channels.
    dark_outliers: the noise has a tail of single dark pixels, as subtracting a dark frame leaves.
    mosaic: the CFA pattern, if the one channel is a sensor's values under colour filters.

    full_spectra: (C, height, width), the power at each frequency of a Fourier transform, in the units of `spectra`.
        It is there only if the noise has a ripple or a slant, which `spectra` cannot hold.
    fixed_pattern: what dark or flat frames had in common. It is taken out of each image.
    evidence: what the model rests on.

    The last four fields describe the measured data. They say whether the noise is uneven or banded, and are never
    applied to another image, whose own maps are measured.

    places: the variance map, over the pixels and the planes of the channels that have noise.
    bands: the offsets of whole rows and columns, if there were any.
    graphics_share: how much was text, labels or padding.
    doubts: what was left in the picture, though it may be noise.
    """

    channels: tuple[ChannelNoise, ...]
    spectra: np.ndarray | None = None
    correlated_channels: bool = False
    dark_outliers: bool = False
    mosaic: CFAPattern | None = None
    full_spectra: np.ndarray | None = None
    fixed_pattern: FixedPattern | None = None
    evidence: Evidence = Evidence.GIVEN
    places: VarianceMap = field(default_factory=VarianceMap)
    bands: Bands | None = None
    graphics_share: float = 0.0
    doubts: tuple[Doubt, ...] = ()

    @property
    def sigma(self) -> float:
        """The RMS of the noise over all channels, in pixel values."""
        return float(np.sqrt(np.mean([channel.sigma**2 for channel in self.channels])))

    @property
    def is_white(self) -> bool:
        return self.spectra is None

    def extrapolated(self) -> NoiseModel:
        return replace(self, channels=tuple(channel.extrapolated() for channel in self.channels))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.npz` file that `load_noise` and `--noise` read. It replaces any file of that name."""
        from pksvd_cli.noise.model_file import save_noise

        save_noise([self], path, overwrite=True)

    def white_part(self) -> NoiseModel:
        """The even, white noise that lies under this one."""
        floor = 1.0 if self.spectra is None else float(np.sqrt(np.quantile(self.spectra[0], 0.4)))
        return NoiseModel(tuple(ChannelNoise(floor * each.sigma) for each in self.channels))

    def neighbour_correlation(self) -> tuple[float, float]:
        """Of the first channel, between pixels side by side and one above the other."""
        if self.spectra is None:
            return 0.0, 0.0
        # By the Wiener–Khinchin theorem, it is the cosine transform of the power spectrum at a lag of one pixel.
        power = self.spectra[0] / self.spectra[0].sum()
        cosines = np.cos(np.pi * (np.arange(CELL) + 0.5) / CELL)
        across = float(power.sum(axis=0) @ cosines)
        down = float(power.sum(axis=1) @ cosines)
        return across, down

    def describe(self) -> list[str]:
        """The model in plain words."""
        if self.sigma == 0:
            return ["No noise found."]
        if len(set(self.channels)) == 1:
            lines = [f"Noise: {self.channels[0].describe()}."]
        else:
            lines = [f"Noise: σ = {self.sigma:.3g} over all channels."]
            lines += [f"Channel {index}: {each.describe()}." for index, each in enumerate(self.channels, 1)]
        least, most = self.places.extent
        spread = (most / least) ** 0.5
        if spread >= 1.15:
            lines.append(f"It is uneven: up to {spread:.1f} times as strong in some places as in others.")
        if self.bands is not None:
            for line, offsets in (("row", self.bands.rows), ("column", self.bands.columns)):
                if offsets.std():
                    lines.append(f"There is banding: each {line} is offset by about {offsets.std():.3g}.")
        if self.graphics_share >= 0.005:
            lines.append(f"{self.graphics_share:.0%} of the image is text, labels or padding, and stays as it is.")
        if self.mosaic:
            lines.append(f"The image is a sensor's mosaic of colours, in the {self.mosaic.name} pattern.")
        if self.fixed_pattern:
            lines.append(self.fixed_pattern.describe())
        if self.dark_outliers:
            lines.append("It has a tail of single dark pixels.")
        if self.correlated_channels:
            lines.append("The colours share it, as they do in a developed photo.")
        return [*lines, self._describe_spectrum()]

    def _describe_spectrum(self) -> str:
        if self.is_white:
            return "It is white: neighbouring pixels are independent."
        # Adding 0 takes the sign off −0.
        across, down = (round(each, 2) + 0 for each in self.neighbour_correlation())
        if max(abs(across), abs(down)) < 0.05:
            return "It is nearly white: neighbouring pixels hardly correlate."
        return f"It is not white: neighbours correlate by {across:.2f} across and {down:.2f} down."

    def as_dict(self) -> dict[str, Any]:
        """The model as plain values, for JSON."""
        across, down = self.neighbour_correlation()
        banding = None
        if self.bands is not None:
            banding = {"rows": float(self.bands.rows.std()), "columns": float(self.bands.columns.std())}
        return {
            "sigma": self.sigma,
            "white": self.is_white,
            "correlation": {"across": across, "down": down},
            "local_range": self.places.extent,
            "shared": self.correlated_channels,
            "mosaic": self.mosaic.name if self.mosaic else None,
            "banding": banding,
            "channels": [asdict(channel) | {"intercept": channel.intercept} for channel in self.channels],
            "spectra": None if self.spectra is None else self.spectra.astype(float).round(4).tolist(),
        }
