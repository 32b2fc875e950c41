"""What the noise is like: its strength by channel and brightness, its spectrum, and where it is clipped."""

from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from os import PathLike
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError, check_number, is_finite_number
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.fixed_pattern import FixedPattern
from pksvd_cli.noise.frequencies import neighbour_correlation
from pksvd_cli.noise.maps import VarianceMap
from pksvd_cli.volume.cfa import CFAPattern

# It needs this module.
lazy from pksvd_cli.noise.description import describe_channel, describe_model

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
        "grain was kept, since it may be part of the picture:"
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
        return describe_channel(self)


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
        return neighbour_correlation(self.spectra[0])

    def describe(self) -> list[str]:
        """The model in plain words."""
        return describe_model(self)

    def as_dict(self) -> dict[str, Any]:
        """The model as plain values, for JSON."""
        across, down = self.neighbour_correlation()
        banding = None
        if self.bands is not None:
            banding = {"rows": float(self.bands.rows.std()), "columns": float(self.bands.columns.std())}
        return {
            "sigma": self.sigma,
            "white": self.is_white and Doubt.GRAIN not in self.doubts,
            "correlation": {"across": across, "down": down},
            "local_range": self.places.extent,
            "evidence": self.evidence.value,
            "doubts": [doubt.name.lower() for doubt in self.doubts],
            "shared": self.correlated_channels,
            "mosaic": self.mosaic.name if self.mosaic else None,
            "banding": banding,
            "channels": [asdict(channel) | {"intercept": channel.intercept} for channel in self.channels],
            "spectra": None if self.spectra is None else self.spectra.astype(float).round(4).tolist(),
        }
