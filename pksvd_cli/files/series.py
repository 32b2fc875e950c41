"""One array of an image file, in memory or on disk, with all that must be written back with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, sqrt
from typing import Any, Self, cast

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.arranging import arranged_order, samples_in, stored_region, stored_window, turned, turned_pattern
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.scratch import Scratch
from pksvd_cli.files.stored import Computed, Region, Stored
from pksvd_cli.threads import spans
from pksvd_cli.volume.casting import converted
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.lazy import AnyVolume, LazyVolume
from pksvd_cli.volume.volume import Origin, Volume, shape_of

_MOST_DISPLAYED_PIXELS = 2**24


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
        """Crops, conversions and volumes of such a series stay on disk too. `arranged` and `upright` need it loaded."""
        return cls(cast(np.ndarray, array), layout, metadata, **fields)

    @property
    def stored(self) -> Stored | None:
        """The pixels, if they are on disk."""
        pixels: object = self.pixels
        return pixels if isinstance(pixels, Stored) else None

    @property
    def whole(self) -> Region:
        return tuple(slice(0, size) for size in self.layout.shape)

    def block(self, region: Region) -> Self:
        """A region in memory."""
        return self.with_pixels(self.stored.read(region) if self.stored else self.pixels[region])

    def blocks(self) -> Iterator[Self]:
        """All of the series, in bounded memory."""
        return map(self.block, self.stored.pieces()) if self.stored else iter([self])

    def loaded(self) -> Self:
        return self.block(self.whole) if self.stored else self

    def arranged(self) -> np.ndarray:
        """A (parts, planes, H, W, samples and extras) view of the pixels."""
        layout = self.layout
        order = arranged_order(layout)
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

    def displayed(self, part: int, index: tuple[Any, ...]) -> np.ndarray:
        """`upright()[part][index]`, for an index of planes, rows, columns and samples, wherever the pixels lie.

        Of a huge window on disk, only every few pixels are read.
        """
        if not self.stored:
            return self.upright()[part][index]
        planes, rows, columns, samples = index
        width, height = self.layout.displayed_size
        numbers = np.arange(self.layout.planes)[planes]
        window = range(height)[rows if isinstance(rows, slice) else slice(rows, rows + 1)], range(width)[columns]
        pixels = np.array([self._displayed_plane(part, number, *window) for number in np.ravel(numbers)])
        return pixels[slice(None) if np.ndim(numbers) else 0, slice(None) if isinstance(rows, slice) else 0, :, samples]

    def _displayed_plane(self, part: int, number: int, rows: range, columns: range) -> np.ndarray:
        plane = [slice(start, start + 1) for start in np.unravel_index(number, self.layout.plane_shape)]
        step = ceil(sqrt(len(rows) * len(columns) / _MOST_DISPLAYED_PIXELS))
        bands = []
        for band in spans(len(rows), step * max(1, _MOST_DISPLAYED_PIXELS // (step * len(columns)))):
            window = slice(rows.start + band.start, rows.start + band.stop), slice(columns.start, columns.stop)
            block = self.block(self._stored_region(part, True, (*plane, *window)))
            bands.append(block.upright()[0, 0, ::step, ::step].copy())
        return np.concatenate(bands)

    def volume(self, part: int, *, upright: bool = False) -> AnyVolume:
        """One place along the C axis, with what the file says about it."""
        layout = self.layout
        orientation = layout.orientation if upright else 1
        if self.stored:
            size = layout.displayed_size[::-1] if upright else (layout.height, layout.width)
            load = partial(self._load, part, upright)
            store = partial(self._store, part, upright)
            shape = (*layout.plane_shape, *size)
            is_scratch = isinstance(self.stored, Scratch)
            return LazyVolume(shape, layout.samples, layout.dtype, layout.plane_axes, load, store, is_scratch)
        planes = turned(self.arranged()[part], "ZYXS", orientation)
        planes = planes.reshape(*layout.plane_shape, *planes.shape[1:])
        hidden = None if layout.alpha is None else planes[..., layout.alpha, None] == 0
        return Volume(
            planes[..., : layout.samples],
            layout.plane_axes,
            missing=hidden if hidden is not None and hidden.any() else None,
            no_data=self.no_data,
            saturation=self.saturation,
            spacing=self._spacing(orientation),
            cfa=self._pattern(orientation),
            origin=self._origin(),
        )

    def _pattern(self, orientation: int) -> CFAPattern | None:
        return None if self.cfa is None else turned_pattern(CFAPattern.of(self.cfa), self.layout, orientation)

    def _origin(self) -> Origin:
        if self.layout.raw:
            return Origin.SENSOR
        is_photo = self.layout.colour == "rgb" and self.metadata.quality is not None
        return Origin.DEVELOPED if is_photo or self.layout.developed else Origin.UNKNOWN

    def _spacing(self, orientation: int) -> dict[str, tuple[float, str]]:
        names = {"Y": "X", "X": "Y"} if orientation > 4 else {}
        return {names.get(axis, axis): step for axis, step in self.metadata.spacing.items()}

    def _stored_region(self, part: int, upright: bool, region: Region) -> Region:
        return stored_region(self.layout, slice(part, part + 1), region, self.layout.orientation if upright else 1)

    def _load(self, part: int, upright: bool, region: Region) -> Volume:
        volume = self.block(self._stored_region(part, upright, region)).volume(0, upright=upright)
        assert isinstance(volume, Volume)
        # The pattern is counted from the corner of the whole plane, and not from the block's.
        return replace(volume, cfa=self._pattern(self.layout.orientation if upright else 1))

    def _store(self, part: int, upright: bool, region: Region, values: np.ndarray) -> None:
        assert self.stored is not None
        target = samples_in(self.layout, self._stored_region(part, upright, region))
        block = self.with_pixels(np.empty(shape_of(target), self.layout.dtype), extras=0, alpha=None)
        volume = block.volume(0, upright=upright)
        volume.write(volume.whole, values)
        self.stored.write(target, block.pixels)

    def extent(self) -> tuple[float, float]:
        """The least and the greatest finite value of the samples that are denoised, or zeros if there is none."""
        return finite_extent(block.pixels for block in self.without_extras().blocks())

    def without_extras(self) -> Self:
        """A view without alpha and the like."""
        return self._viewed(samples_in(self.layout, self.whole), extras=0, alpha=None)

    def clip(self) -> None:
        """Bring the values back, in place, within what the file can declare."""
        layout = self.layout
        is_bounded = self.bounded_by_alpha and layout.alpha is not None
        if layout.maximum is None and not is_bounded:
            return
        if self.stored:
            unclipped = replace(self)
            self.pixels = cast(np.ndarray, Computed(layout.shape, self.stored.chunks, layout.dtype, unclipped._clipped))
            return
        values = self.arranged()[..., : layout.samples]
        if layout.maximum is not None:
            np.minimum(values, layout.maximum, out=values)
        if is_bounded:
            np.minimum(values, self.arranged()[..., layout.alpha, None], out=values)

    def _clipped(self, region: Region) -> np.ndarray:
        """The bound of a sample may be its pixel's alpha, so all samples are read."""
        is_sample = [axis == "S" for axis in self.layout.axes]
        axes = list(zip(region, self.whole, is_sample, strict=True))
        block = self.block(tuple(whole if sample else span for span, whole, sample in axes)).copy()
        block.clip()
        return block.pixels[tuple(span if sample else slice(None) for span, _, sample in axes)]

    def with_pixels(self, pixels: np.ndarray | Stored, **layout_changes: Any) -> Self:
        """The same series around another array."""
        layout = replace(self.layout, shape=pixels.shape, dtype=pixels.dtype, **layout_changes)
        return replace(self, pixels=cast(np.ndarray, pixels), layout=layout)

    def copy(self) -> Self:
        """Later changes to this series do not reach it. An input on disk is never changed, and needs no copying."""
        return self.with_pixels(self.stored or self.pixels.copy())

    def as_type(self, dtype: np.dtype) -> Self:
        """A copy."""
        if self.stored:
            pixels = Computed(self.layout.shape, self.stored.chunks, dtype, partial(self._converted, dtype))
            return self.declared_as(dtype).with_pixels(pixels)
        if dtype == self.layout.dtype:
            return self.copy()
        return self.declared_as(dtype).with_pixels(self._converted(dtype, self.whole))

    def _converted(self, dtype: np.dtype, region: Region) -> np.ndarray:
        return converted(Volume(self.block(region).pixels, no_data=self.no_data), dtype)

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
        window = stored_window(layout, slice(y, y + height), slice(x, x + width), layout.orientation)
        region = tuple(window.get(axis, whole) for axis, whole in zip(layout.axes, self.whole, strict=True))
        top = window["Y"].start
        left = window["X"].start
        cfa = None if self.cfa is None else np.roll(self.cfa, (-top, -left), axis=(0, 1))
        return replace(self._viewed(region).copy(), metadata=replace(self.metadata, cropped=(left, top)), cfa=cfa)

    def _viewed(self, region: Region, **layout_changes: Any) -> Self:
        stored = self.stored
        if stored is None:
            return self.with_pixels(self.pixels[region], **layout_changes)

        def read(inner: Region) -> np.ndarray:
            pairs = zip(inner, region, strict=True)
            return stored.read(tuple(slice(outer.start + span.start, outer.start + span.stop) for span, outer in pairs))

        return self.with_pixels(Computed(shape_of(region), stored.chunks, stored.dtype, read), **layout_changes)


def finite_extent(arrays: Iterable[np.ndarray]) -> tuple[float, float]:
    """The least and the greatest finite value in all the arrays, or zeros if there is none."""
    low = np.inf
    high = -np.inf
    for values in arrays:
        ends = values.min(), values.max()
        if not np.isfinite(ends).all():
            finite = np.isfinite(values)
            ends = values.min(where=finite, initial=np.inf), values.max(where=finite, initial=-np.inf)
        low = min(low, float(ends[0]))
        high = max(high, float(ends[1]))
    return (low, high) if low <= high else (0.0, 0.0)
