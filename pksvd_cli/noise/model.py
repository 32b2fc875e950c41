"""What the noise is like: its strength by channel and brightness, its spectrum, and where it is clipped."""

from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError, check_number


@dataclass(frozen=True)
class Detector:
    """A photon counter: value = offset + gain × photons + read noise. All three are in pixel values."""

    gain: float
    read_noise: float = 0.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        check_number("gain", self.gain)
        check_number("read noise", self.read_noise)
        if not isfinite(self.offset):
            raise UsageError(f"offset must be a finite number, not {self.offset}")


@dataclass(frozen=True)
class ChannelNoise:
    """One channel's noise, in pixel values.

    The variance is linear between the knots (`brightness`, `variance`), and level beyond them.
    sigma: its RMS over the image.
    gain: the slope, when the variance is one rising line. `offset` and `read_noise` split that line's
        intercept, where they are known.
    clipped_below, clipped_above: the values at which pixels pile up, if any.
    """

    sigma: float
    brightness: tuple[float, ...] = (0.0,)
    variance: tuple[float, ...] = ()
    gain: float | None = None
    offset: float | None = None
    read_noise: float | None = None
    clipped_below: float | None = None
    clipped_above: float | None = None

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

    def variance_at(self, values: Any) -> np.ndarray:
        return np.interp(values, self.brightness, self.variance)

    def describe(self) -> str:
        text = f"σ = {self.sigma:.3g}"
        if self.gain is not None:
            text += f", growing with brightness as shot noise: variance = {self.gain:.3g} × value"
            text += f" {self.intercept:+.3g}".replace(" +", " + ").replace(" -", " − ")
            if self.offset is not None:
                text += f" (gain {self.gain:.3g}, offset {self.offset:.4g}, read noise {self.read_noise:.3g})"
        elif not self.is_constant:
            ends = (int(np.argmin(self.variance)), int(np.argmax(self.variance)))
            low, high = (f"{self.variance[end] ** 0.5:.3g} at value {self.brightness[end]:.3g}" for end in ends)
            text += f", varying with brightness from {low} to {high}"
        limits = [f"{limit:g}" for limit in (self.clipped_below, self.clipped_above) if limit is not None]
        return text + (f"; clipped at {' and '.join(limits)}" if limits else "")


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of an image or a stack.

    spectra: None for noise that is white and independent between channels. Otherwise (C, 8, 8): the variance of
        each 8×8 DCT coefficient of each opponent channel, once every channel is divided by its own deviation.
    local_range: the least and most variance from place to place, against the mean. A camera's own noise
        reduction smooths flat areas and spares detail, so its noise is uneven.
    """

    channels: tuple[ChannelNoise, ...]
    spectra: np.ndarray | None = None
    local_range: tuple[float, float] = (1.0, 1.0)

    @property
    def sigma(self) -> float:
        """The RMS of the noise over all channels, in pixel values."""
        return float(np.sqrt(np.mean([channel.sigma**2 for channel in self.channels])))

    @property
    def is_white(self) -> bool:
        return self.spectra is None

    @property
    def is_processed(self) -> bool:
        """Whether it is as uneven as a camera's own noise reduction leaves it."""
        return self.local_range[1] > 3 * self.local_range[0]

    def neighbour_correlation(self) -> tuple[float, float]:
        """Of the first opponent channel, between pixels side by side and one above the other."""
        if self.spectra is None:
            return 0.0, 0.0
        power, waves = self.spectra[0] / self.spectra[0].sum(), np.cos(np.pi * (np.arange(8) + 0.5) / 8)
        return float(power.sum(axis=0) @ waves), float(power.sum(axis=1) @ waves)

    def describe(self) -> list[str]:
        """The model in plain words."""
        if self.sigma == 0:
            return ["No noise found."]
        if len(set(self.channels)) == 1:
            lines = [f"Noise: {self.channels[0].describe()}."]
        else:
            lines = [f"Noise: σ = {self.sigma:.3g} over all channels."]
            lines += [f"Channel {index}: {each.describe()}." for index, each in enumerate(self.channels, 1)]
        if self.is_white:
            return [*lines, "It is white: neighbouring pixels are independent."]
        across, down = self.neighbour_correlation()
        lines.append(f"It is not white: neighbours correlate by {across:.2f} across and {down:.2f} down.")
        if (spread := (self.local_range[1] / self.local_range[0]) ** 0.5) > 1:
            lines.append(f"It is uneven: up to {spread:.1f} times as strong in detail as in flat areas.")
        return lines

    def as_dict(self) -> dict[str, Any]:
        across, down = self.neighbour_correlation()
        return {
            "sigma": self.sigma,
            "white": self.is_white,
            "correlation": {"across": across, "down": down},
            "local_range": self.local_range,
            "channels": [asdict(channel) | {"intercept": channel.intercept} for channel in self.channels],
            "spectra": None if self.spectra is None else self.spectra.astype(float).round(4).tolist(),
        }
