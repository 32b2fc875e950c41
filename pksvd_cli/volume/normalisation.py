"""Two exact changes that come before all others: a base for huge integers, and grey that is stored as colour."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pksvd_cli.threads import spans
from pksvd_cli.volume.blocks import is_large
from pksvd_cli.volume.lazy import AnyVolume, LazyVolume, in_blocks
from pksvd_cli.volume.volume import Region, Volume

# Below this, float64 holds integers and their fractions well enough.
_HUGE = 2**40


@dataclass(frozen=True)
class Normalisation:
    """base: what is subtracted from the values. is_grey: all channels are copies of the first, and only it is used."""

    base: int = 0
    is_grey: bool = False

    @classmethod
    def fit(cls, volume: AnyVolume, sample: Volume) -> Self:
        # Unless the volume is large, its sample is all of it.
        is_grey = has_equal_channels(sample) and (not is_large(volume) or has_equal_channels(volume))
        return cls(_base_of(sample), is_grey)

    def forward(self, volume: Volume) -> Volume:
        if self.base:
            # What wraps around is far from everything else, and so comes back as it was.
            missing = volume.missing if volume.no_data is None else volume.gaps()
            values = (volume.values - volume.dtype.type(self.base)).astype(np.int64)
            volume = replace(volume, values=values, missing=missing, no_data=None)
        return volume.map(lambda array: array[..., :1], volume.axes) if self.is_grey else volume

    def suits(self, sample: Volume) -> bool:
        """Whether another volume's values also lie near the base."""
        base = _base_of(sample)
        return bool(base) == bool(self.base) and abs(base - self.base) < _HUGE

    def restoring(self, out: AnyVolume, dtype: np.dtype) -> AnyVolume:
        """Where to write normalised results, so that they reach `out`. The input had this `dtype`."""
        if not self.base:
            return out

        def store(region: Region, values: np.ndarray) -> None:
            out.write(region, self._add_base(values, dtype).astype(out.dtype))

        return LazyVolume(out.shape, out.channels, np.dtype(np.int64), out.axes, out.read, store)

    def _add_base(self, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Back to `dtype`, which the input had. A result just past the type's limits stays within them."""
        limits = np.iinfo(dtype)
        low = limits.min - self.base
        high = limits.max - self.base
        clipped = np.clip(values, low if abs(low) < _HUGE else None, high if abs(high) < _HUGE else None)
        is_near = np.abs(values) < 2 * _HUGE
        return np.where(is_near, clipped, values).astype(dtype) + dtype.type(self.base)


def has_equal_channels(volume: AnyVolume) -> bool:
    """Whether its channels are copies of each other. Those hold nothing more, and share their noise."""
    if volume.channels == 1:
        return True
    for block in in_blocks(volume):
        arrays = [each for each in (block.values, block.missing, block.protected, block.holes) if each is not None]
        # A few rows at a time, since a colour picture shows itself in the first.
        for index in block.plane_indices():
            for rows in spans(block.height, 16):
                if not all(_equal_along_channels(array[index][rows]) for array in arrays):
                    return False
    return True


def _equal_along_channels(array: np.ndarray) -> bool:
    first = array[..., :1]
    return bool(((array == first) | (np.isnan(array) & np.isnan(first))).all())


def _base_of(volume: Volume) -> int:
    if volume.dtype.kind == "f" or volume.dtype.itemsize < 8:
        return 0
    sample = volume.values[..., :: 1 + volume.height // 64, :: 1 + volume.width // 64, :]
    median = int(np.sort(sample, axis=None)[sample.size // 2])
    return median if abs(median) >= _HUGE else 0
