"""An image or a stack in memory, with what is known of it and with the pixels that are to be left alone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from pksvd_cli.threads import spans
from pksvd_cli.volume.arrays import as_array, check_image, leading_axes
from pksvd_cli.volume.cfa import CFAPattern

# A slice for each axis that counts planes, then one for the rows and one for the columns.
Region = tuple[slice, ...]
# For some axis letters, the size of a step along that axis and its unit, such as {"Z": (0.5, "micrometer")}.
Spacing = Mapping[str, tuple[float, str]]

BATCH_AXIS = "N"
"""The letter of an axis that counts unrelated blocks, as in a sample."""
_PER_VALUE_FIELDS = ("missing", "protected", "holes", "sigmas")
_BAND_PIXELS = 2**20


class Origin(Enum):
    """What the values are."""

    SENSOR = "sensor"
    DEVELOPED = "developed photo"
    UNFILTERED = "unknown, but for having no CFA"
    UNKNOWN = "unknown"


class Geometry:
    """What follows from a volume's `shape`, which is without the channels, and from its `axes`."""

    shape: tuple[int, ...]
    axes: str

    @property
    def height(self) -> int:
        return self.shape[-2]

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def planes(self) -> int:
        return prod(self.shape[:-2])

    @property
    def pixels(self) -> int:
        return prod(self.shape)

    @property
    def whole(self) -> Region:
        return tuple(slice(0, size) for size in self.shape)

    @property
    def stack_axes(self) -> list[int]:
        """The numbers of the leading axes along which planes may be related."""
        return [axis for axis, letter in enumerate(self.axes) if letter != BATCH_AXIS]

    @property
    def longest_axis(self) -> int | None:
        """Of the `stack_axes`."""
        return max(self.stack_axes, key=self.shape.__getitem__, default=None)

    def plane_indices(self) -> Iterator[tuple[int, ...]]:
        return np.ndindex(self.shape[:-2])


@dataclass(frozen=True, eq=False)
class Volume(Geometry):
    """Planes whose channels are denoised together.

    values: (..., height, width, channels). It may be a strided view of a larger array.
    axes: a letter for each leading axis: T for time, Z for depth, and any other where the meaning is unknown.
    missing: true where a value means nothing. It takes no part, and comes back as it is. So do NaN and infinity.
    protected: true where a value is part of the picture, but must come back as it is.
    holes: true where a value is missing, and is to be filled in.
    sigmas: the noise of each value, if the user has given that.
    no_data: a value that marks missing pixels. No other pixel may become it.
    saturation: values from this one up are protected.
    spacing, cfa, origin: what the file says about how the values were measured.
    corner: the row and the column at which these values start, if they are a region of larger planes.
    Each mask has the shape of `values`, or only one channel, or is None for no pixel.
    """

    values: np.ndarray
    axes: str = ""
    missing: np.ndarray | None = None
    protected: np.ndarray | None = None
    holes: np.ndarray | None = None
    sigmas: np.ndarray | None = None
    no_data: float | None = None
    saturation: float | None = None
    spacing: Spacing = field(default_factory=dict)
    cfa: CFAPattern | None = None
    origin: Origin = Origin.UNKNOWN
    corner: tuple[int, int] = (0, 0)

    @classmethod
    def from_array(cls, image: Any, channel_axis: int | None = None) -> Self:
        """A view of an array as the Python calls take it. The masked pixels of a masked array are missing."""
        values = as_array(image, "an image")
        check_image(values.shape, values.dtype, channel_axis)
        mask = np.ma.getmaskarray(image) if np.ma.isMaskedArray(image) else None
        axes = leading_axes(values.ndim, channel_axis)
        return cls(values, missing=mask).map(lambda array: channels_last(array, channel_axis), axes)

    def to_array(self, channel_axis: int | None = None) -> np.ndarray:
        """Undo `from_array`."""
        return channels_back(self.values, channel_axis)

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.values.shape[:-1]

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def read(self, region: Region) -> Self:
        """A view."""
        rows, columns = region[-2:]
        corner = (self.corner[0] + rows.start, self.corner[1] + columns.start)
        return replace(self.map(lambda array: array[region], self.axes), corner=corner)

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

    def masks(self) -> dict[str, np.ndarray]:
        """The arrays beside `values` that have an entry for each pixel, by the names of their fields."""
        return {name: array for name in _PER_VALUE_FIELDS if (array := getattr(self, name)) is not None}

    def map(self, function: Callable[[np.ndarray], np.ndarray], axes: str) -> Self:
        """The same selection from the values and from each mask."""
        masks: dict[str, Any] = {name: function(array) for name, array in self.masks().items()}
        return replace(self, values=function(self.values), axes=axes, **masks)

    def gaps(self) -> np.ndarray | None:
        """Which values are missing or not finite, or None if none is."""
        masks = [np.broadcast_to(mask, self.values.shape) for mask in (self.missing, self.holes) if mask is not None]
        if self.dtype.kind == "f":
            masks.append(~np.isfinite(self.values))
        if self.no_data is not None:
            masks.append(self.values == self.no_data)
        if not masks:
            return None
        gaps = masks[0].copy()
        for mask in masks[1:]:
            gaps |= mask
        return gaps if gaps.any() else None

    def bands(self) -> Iterator[Self]:
        """Every plane in runs of rows, for a pass that must not make arrays of the volume's size."""
        for index, rows in product(self.plane_indices(), spans(self.height, 1 + _BAND_PIXELS // self.width)):
            yield self.plane(index).read((rows, slice(0, self.width)))

    def extent(self) -> tuple[float, float]:
        """The least and the greatest value that is not missing, or zeros if there is none."""
        ends = []
        for band in self.bands():
            gaps = band.gaps()
            known = band.values if gaps is None else band.values[~gaps]
            if known.size:
                ends += [float(known.min()), float(known.max())]
        return min(ends, default=0.0), max(ends, default=0.0)


def channels_last(array: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """A view of a caller's array in the order of a volume's values."""
    return array[..., None] if channel_axis is None else np.moveaxis(array, channel_axis, -1)


def channels_back(values: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """Undo `channels_last`."""
    return values[..., 0] if channel_axis is None else np.moveaxis(values, -1, channel_axis)


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def planes_in(region: Region) -> list[tuple[int, ...]]:
    """The index of each plane that the region meets."""
    return list(product(*(range(span.start, span.stop) for span in region[:-2])))
