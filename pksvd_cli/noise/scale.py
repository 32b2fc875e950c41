"""The scale on which the estimator sees values, so that it depends on neither their size nor their offset."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pksvd_cli.noise.model import ChannelNoise


class Scale(NamedTuple):
    """A pixel value is centre + unit × x."""

    centre: float
    unit: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """The median and the spread of sorted values. The extremes may be saturation or markers, and are left out."""
        if len(values) == 0:
            return cls(0.0, 1.0)
        inner = values[(values > values[0]) & (values < values[-1])]
        if len(inner) > 1 and inner[0] < inner[-1]:
            values = inner
        margin = len(values) // 100
        spread = values[-1 - margin] - values[margin]
        median = values[len(values) // 2]
        return cls(float(median), float(spread or np.ptp(values) or 1))

    @classmethod
    def of_channels(cls, samples: Sequence[np.ndarray]) -> Self:
        """One scale for the samples of several channels."""
        return cls.of(np.sort(np.concatenate(samples)))

    def forward(self, values: Any) -> Any:
        """Pixel values on this scale."""
        return (values - self.centre) / self.unit

    def in_pixel_values(self, noise: ChannelNoise) -> ChannelNoise:
        """Noise that was measured on this scale, in pixel values."""
        brightness = tuple(self.centre + self.unit * value for value in noise.brightness)
        return ChannelNoise(
            sigma=noise.sigma * self.unit,
            brightness=(0.0,) if noise.is_constant else brightness,
            variance=tuple(self.unit * self.unit * value for value in noise.variance),
            gain=None if noise.gain is None else noise.gain * self.unit,
            gain_error=None if noise.gain_error is None else noise.gain_error * self.unit,
            offset=None if noise.offset is None else self.centre + self.unit * noise.offset,
            read_noise=None if noise.read_noise is None else noise.read_noise * self.unit,
        )

    def from_pixel_values(self, noise: ChannelNoise) -> ChannelNoise:
        """Undo `in_pixel_values`."""
        inverse = Scale(-self.centre / self.unit, 1 / self.unit)
        return inverse.in_pixel_values(noise)
