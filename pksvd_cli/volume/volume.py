"""An image or a stack, with named axes and with the pixels that are to be left alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Integral
from typing import Any, Self

import numpy as np

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.threads import spans
from pksvd_cli.volume.arrays import as_array

# A slice for each axis that counts planes, then one for the rows and one for the columns.
Region = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Volume:
    """Planes whose channels are denoised together.

    values: (..., height, width, channels). It may be a strided view of a larger array.
    axes: a letter for each leading axis: T for time, Z for depth, and any other where the meaning is unknown.
    missing: true where a value means nothing. It takes no part, and comes back as it is. So do NaN and infinity.
    kept: true where a value is part of the picture, but must come back as it is.
    holes: true where a value is missing, and is to be filled in.
    no_data: a value that marks missing pixels. No other pixel may become it.
    saturation: values from this one up are kept.
    Each mask has the shape of `values`, or only one channel, or is None for no pixel.
    """

    values: np.ndarray
    axes: str = ""
    missing: np.ndarray | None = None
    kept: np.ndarray | None = None
    no_data: float | None = None
    saturation: float | None = None
    holes: np.ndarray | None = None

    @classmethod
    def from_array(cls, image: Any, channel_axis: int | None = None) -> Self:
        """A view of an array as the Python calls take it. The masked pixels of a masked array are missing."""
        mask, image = np.ma.getmaskarray(image) if np.ma.isMaskedArray(image) else None, as_array(image, "an image")
        if image.dtype.kind not in "buif":
            raise InputError(f"an image must hold real numbers, not {image.dtype}")
        if image.ndim < 2 + (channel_axis is not None) or image.size == 0:
            raise InputError(f"an image needs a height and a width beside any channels, but its shape is {image.shape}")
        if channel_axis is None and image.ndim > 2 and image.shape[-1] <= 4:
            raise UsageError(f"the shape {image.shape} looks like a colour image: pass channel_axis=-1")
        if channel_axis is not None and not (
            isinstance(channel_axis, Integral) and -image.ndim <= channel_axis < image.ndim
        ):
            raise UsageError(f"an image of shape {image.shape} has no axis {channel_axis}")
        volume = cls(image, missing=mask)
        axes = "Q" * (image.ndim - 2 - (channel_axis is not None))
        return volume.map(
            lambda each: each[..., None] if channel_axis is None else np.moveaxis(each, channel_axis, -1), axes
        )

    def to_array(self, channel_axis: int | None = None) -> np.ndarray:
        """Undo `from_array`."""
        return self.values[..., 0] if channel_axis is None else np.moveaxis(self.values, -1, channel_axis)

    @property
    def shape(self) -> tuple[int, ...]:
        """Without the channels."""
        return self.values.shape[:-1]

    @property
    def height(self) -> int:
        return self.shape[-2]

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    @property
    def pixels(self) -> int:
        return prod(self.shape)

    @property
    def whole(self) -> Region:
        return tuple(slice(0, size) for size in self.shape)

    def read(self, region: Region) -> Self:
        return self.map(lambda array: array[region], self.axes)

    def write(self, region: Region, values: np.ndarray) -> None:
        """Values of one channel go to every channel."""
        self.values[region] = values

    def plane(self, index: tuple[int, ...]) -> Self:
        return self.map(lambda array: array[index], "")

    def channel(self, number: int) -> Self:
        return self.map(lambda array: array[..., number, None] if array.shape[-1] > 1 else array, self.axes)

    def channels_first(self, array: np.ndarray) -> np.ndarray:
        """A view of the values or of a mask, as (channels, ..., height, width)."""
        return np.moveaxis(np.broadcast_to(array, self.values.shape), -1, 0)

    def plane_indices(self) -> Iterator[tuple[int, ...]]:
        return np.ndindex(self.shape[:-2])

    def map(self, function: Callable[[np.ndarray], np.ndarray], axes: str) -> Self:
        """The same selection from the values and from each mask."""
        missing, kept, holes = (
            None if each is None else function(each) for each in (self.missing, self.kept, self.holes)
        )
        return replace(self, values=function(self.values), axes=axes, missing=missing, kept=kept, holes=holes)

    def gaps(self) -> np.ndarray | None:
        """Which values are missing or not finite, or None if none is."""
        gaps = None if self.values.dtype.kind != "f" else ~np.isfinite(self.values)
        if self.no_data is not None:
            gaps = (self.values == self.no_data) | (False if gaps is None else gaps)
        for mask in (self.missing, self.holes):
            if mask is not None:
                gaps = np.broadcast_to(mask, self.values.shape) | (False if gaps is None else gaps)
        return gaps if gaps is not None and gaps.any() else None

    def extent(self) -> tuple[float, float]:
        """The least and the greatest value that is not missing, or zeros if there is none."""
        ends = []
        for index, rows in product(self.plane_indices(), spans(self.height, 1 + 2**20 // self.width)):
            band = self.plane(index).read((rows,))
            known = band.values if (gaps := band.gaps()) is None else band.values[~gaps]
            ends += [float(known.min()), float(known.max())] if known.size else []
        return min(ends, default=0.0), max(ends, default=0.0)

    def near_zero(self) -> tuple[Self, int]:
        """The volume less a base, and that base. It is 0 unless the values are integers too large for float64."""
        if self.values.dtype.kind == "f" or self.values.itemsize < 8:
            return self, 0
        sample = self.values[..., :: 1 + self.height // 64, :: 1 + self.width // 64, :]
        base = np.sort(sample, axis=None)[sample.size // 2]
        if abs(int(base)) < 2**40:
            return self, 0
        # What wraps around is far from everything else, and so comes back as it was.
        marked = None if self.no_data is None else self.gaps()
        values = (self.values - base).astype(np.int64)
        return replace(self, values=values, missing=self.missing if marked is None else marked, no_data=None), int(base)

    def distinct_channels(self) -> Self:
        """Grey that is stored as colour, as one channel. Copies hold nothing more, and share their noise."""
        arrays = [
            each
            for each in (self.values, self.missing, self.kept, self.holes)
            if each is not None and each.shape[-1] > 1
        ]
        bands = (
            each[index][rows] for each in arrays for index in self.plane_indices() for rows in spans(self.height, 16)
        )
        if all(((band == band[..., :1]) | (np.isnan(band) & np.isnan(band[..., :1]))).all() for band in bands):
            return self.map(lambda array: array[..., :1], self.axes)
        return self
