"""An image file in memory: its arrays, and all that must be written back with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.stored import Region, Stored
from pksvd_cli.volume.casting import converted
from pksvd_cli.volume.volume import Volume

_AXIS_RANK = {"C": 0, "Y": 2, "X": 3, "S": 4}
# The EXIF orientations that reverse each stored axis. Those above 4 then swap the two.
_ROWS_REVERSED = (3, 4, 6, 7)
_COLUMNS_REVERSED = (2, 3, 7, 8)
_SAMPLE_PLANES, _SAMPLE_SIDE = 8, 384


class Part(NamedTuple):
    """The planes of a file that share a noise model and a dictionary: one place along the C axis of one series.

    volume: a writable view of the picture, without alpha. Fully transparent pixels are missing.
    name: "" if the picture has no other, else such as "channel 2" or "series 3, channel 1".
    layout: that of the whole series, for its `colour` and `limits`.
    """

    volume: Volume
    name: str
    layout: Layout

    @property
    def values(self) -> np.ndarray:
        """A view of the volume as (planes, H, W, channels)."""
        return np.reshape(self.volume.values, (-1, *self.volume.values.shape[-3:]), copy=False)


@dataclass(eq=False)
class Series:
    """One array of a file. `pixels` has the layout's shape and dtype, and is not turned upright.

    lookup_table: (entries, 3) uint16, the colours through which measured values are shown.
    bounded_by_alpha: no premultiplied colour exceeded its alpha when read, so none may when written.
    no_data: the value that marks missing pixels.
    saturation: pixels from this value up must stay as they are.
    cfa: the repeating pattern of a sensor's colour filters, if the file states it. 0 is red, 1 green and 2 blue,
        and it is counted from the top left of `pixels`.
    """

    pixels: np.ndarray
    layout: Layout
    metadata: Metadata = field(default_factory=Metadata)
    lookup_table: np.ndarray | None = None
    bounded_by_alpha: bool = False
    no_data: float | None = None
    saturation: float | None = None
    cfa: np.ndarray | None = None

    @classmethod
    def on_disk(cls, array: Stored, layout: Layout, metadata: Metadata, **fields: Any) -> Self:
        """Such a series can only give its `block`s, and be written."""
        return cls(cast(np.ndarray, array), layout, metadata, **fields)

    def block(self, region: Region | None = None) -> Self:
        """A region of a series that is on disk, or all of it, in memory."""
        pixels = cast(Stored, self.pixels).read(region or tuple(slice(0, size) for size in self.layout.shape))
        is_exceeded = self.layout.maximum is not None and pixels.max() > self.layout.maximum
        return self.with_pixels(pixels, maximum=None if is_exceeded else self.layout.maximum)

    def arranged(self) -> np.ndarray:
        """A (parts, planes, H, W, samples and extras) view of the pixels."""
        layout = self.layout
        order = sorted(range(len(layout.axes)), key=lambda axis: _AXIS_RANK.get(layout.axes[axis], 1))
        shape = (layout.parts, layout.planes, layout.height, layout.width, layout.length("S"))
        try:
            return np.reshape(self.pixels.transpose(order), shape, copy=False)
        except ValueError:
            # With C between T and Z, a part's planes are unevenly spaced until they are moved, once.
            self.pixels = np.ascontiguousarray(self.pixels.transpose(order)).transpose(np.argsort(order))
            return self.arranged()

    def upright(self) -> np.ndarray:
        """`arranged`, turned the way that the picture is displayed. Still a view."""
        return turned(self.arranged(), "CZYXS", self.layout.orientation)

    def clip(self) -> None:
        """Bring the values back, in place, within what the file can declare."""
        if isinstance(self.pixels, Stored):
            return
        values = self.arranged()[..., : self.layout.samples]
        if self.layout.maximum is not None:
            np.minimum(values, self.layout.maximum, out=values)
        if self.bounded_by_alpha and self.layout.alpha is not None:
            np.minimum(values, self.arranged()[..., self.layout.alpha, None], out=values)

    def with_pixels(self, pixels: np.ndarray, **layout_changes: Any) -> Self:
        """The same series around another array."""
        layout = replace(self.layout, shape=pixels.shape, dtype=pixels.dtype, **layout_changes)
        return replace(self, pixels=pixels, layout=layout)

    def as_type(self, dtype: np.dtype) -> Self:
        pixels = converted(Volume(self.pixels, no_data=self.no_data), dtype)
        return replace(self.declared_as(dtype), pixels=pixels.copy() if pixels is self.pixels else pixels)

    def declared_as(self, dtype: np.dtype) -> Self:
        """With the layout and the metadata for pixels of this type, which are yet to be put in."""
        if dtype == self.layout.dtype:
            return self
        metadata = replace(self.metadata, tiff=self.metadata.tiff and self.metadata.tiff.for_plain_values())
        return replace(
            self, layout=self.layout.as_type(dtype), metadata=metadata, lookup_table=None, bounded_by_alpha=False
        )

    def cropped(self, x: int, y: int, width: int, height: int) -> Self:
        layout = self.layout
        full_width, full_height = layout.displayed_size
        if not (0 <= x < x + width <= full_width and 0 <= y < y + height <= full_height):
            raise InputError(
                f"the crop {x},{y},{width},{height} does not lie inside the {full_width}×{full_height} image"
            )
        if layout.orientation > 4:
            x, y, width, height = y, x, height, width
        if layout.orientation in _ROWS_REVERSED:
            y = layout.height - y - height
        if layout.orientation in _COLUMNS_REVERSED:
            x = layout.width - x - width
        region = {"Y": slice(y, y + height), "X": slice(x, x + width)}
        pixels = self.pixels[tuple(region.get(axis, slice(None)) for axis in layout.axes)].copy()
        cfa = None if self.cfa is None else np.roll(self.cfa, (-y, -x), axis=(0, 1))
        return replace(self.with_pixels(pixels), metadata=replace(self.metadata, cropped=(x, y)), cfa=cfa)


@dataclass(eq=False)
class Picture:
    """Every series of a file. `notes` are lines for the user on whatever was left out or assumed."""

    format: Format
    series: list[Series]
    notes: list[str] = field(default_factory=list)

    @property
    def header(self) -> Header:
        return Header(self.format, tuple(series.layout for series in self.series))

    def parts(self, *, upright: bool = False) -> Iterator[Part]:
        """Every part of every series. Change `values` in place, then write the picture.

        `upright` gives views in the displayed orientation, for comparing files that are stored differently.
        """
        for series_number, series in enumerate(self.series, 1):
            layout = series.layout
            if not layout.samples:
                continue  # A page that is only a mask.
            for number, planes in enumerate(series.upright() if upright else series.arranged(), 1):
                names = [f"series {series_number}"] * (len(self.series) > 1)
                names += [f"channel {number}"] * (layout.parts > 1)
                planes = planes.reshape(*layout.plane_shape, *planes.shape[1:])
                hidden = None if layout.alpha is None else planes[..., layout.alpha, None] == 0
                missing = hidden if hidden is not None and hidden.any() else None
                values = planes[..., : layout.samples]
                volume = Volume(
                    values, layout.plane_axes, missing, no_data=series.no_data, saturation=series.saturation
                )
                yield Part(volume, ", ".join(names), layout)

    def full_range(self, part: Part | None = None) -> float:
        """What 100 % means, and the peak of PSNR: for the first series, or for the one that has `part`.

        It is the range of the declared depth. For floats it is 1 if the values fit that scale, else their
        span, so ask before changing them.
        """
        series = next(s for s in self.series if part is None or s.layout is part.layout)
        if series.saturation is not None:
            return float(series.saturation)
        # Nobody means 64 bits as a depth: it is only NumPy's default integer.
        if series.layout.limits is not None and series.layout.dtype.itemsize < 8:
            return float(series.layout.limits[1] - series.layout.limits[0])
        low, high = finite_extent(series.arranged()[..., : series.layout.samples])
        # Unclipped noise overshoots 0–1, while values that never reach one 8-bit step are on another scale.
        fits_unit_scale = low >= -1 and 1 / 255 <= high <= 2
        return 1.0 if fits_unit_scale else (high - low) or abs(high) or 1.0

    def clip(self) -> None:
        """Apply, in place, the limits that writing applies (12 bits, maxval, premultiplied alpha)."""
        for series in self.series:
            series.clip()

    def copy(self) -> "Picture":
        """A picture with pixels of its own."""
        return self._with_series([series.with_pixels(series.pixels.copy()) for series in self.series])

    def as_type(self, dtype: np.dtype) -> "Picture":
        """A copy on the same scale, except that 8 bits are stretched over 16."""
        return self._with_series([series.as_type(dtype) for series in self.series])

    def cropped(self, x: int, y: int, width: int, height: int) -> "Picture":
        """A copy of one region of every plane, measured from the top left of the picture as displayed."""
        return self._with_series([series.cropped(x, y, width, height) for series in self.series])

    def declared_as(self, dtypes: list[np.dtype]) -> "Picture":
        return self._with_series([each.declared_as(dtype) for each, dtype in zip(self.series, dtypes, strict=True)])

    def sample(self) -> "Picture":
        """The middle of each series that is on disk, with every channel."""

        def middle(layout: Layout) -> Region:
            planes = _SAMPLE_PLANES if sum(size > 1 for size in layout.plane_shape) < 2 else 3
            side = max(128, int(_SAMPLE_SIDE / (layout.parts * len(self.series)) ** 0.5))
            most = (
                size if axis in "CS" else side if axis in "YX" else planes
                for axis, size in zip(layout.axes, layout.shape, strict=True)
            )
            return tuple(
                slice(max(0, size - n) // 2, min(size, (size + n) // 2))
                for size, n in zip(layout.shape, most, strict=True)
            )

        return self._with_series([series.block(middle(series.layout)) for series in self.series])

    def with_history(self, line: str) -> "Picture":
        return self._with_series([replace(each, metadata=replace(each.metadata, history=line)) for each in self.series])

    def _with_series(self, series: list[Series]) -> "Picture":
        return Picture(self.format, series, list(self.notes))


def turned(pixels: np.ndarray, axes: str, orientation: int) -> np.ndarray:
    """A view of stored pixels in their displayed orientation."""
    rows, columns = axes.index("Y"), axes.index("X")
    if orientation in _ROWS_REVERSED:
        pixels = np.flip(pixels, rows)
    if orientation in _COLUMNS_REVERSED:
        pixels = np.flip(pixels, columns)
    return pixels.swapaxes(rows, columns) if orientation > 4 else pixels


def finite_extent(values: np.ndarray) -> tuple[float, float]:
    """The least and greatest finite value, or zeros if there is none."""
    low, high = float(values.min()), float(values.max())
    if np.isfinite(low) and np.isfinite(high):
        return low, high
    finite = np.isfinite(values)
    if not finite.any():
        return 0.0, 0.0
    return float(values.min(where=finite, initial=np.inf)), float(values.max(where=finite, initial=-np.inf))
