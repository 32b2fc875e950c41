"""An image file: its series, and the parts of them that are denoised each by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.arranging import displayed_window
from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.series import Series
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.volume import Volume


class Part(NamedTuple):
    """The planes of a file that share a noise model and a dictionary: one place along the C axis of one series.

    volume: a view of the picture, without alpha, through which it can be written. Fully transparent pixels are missing.
    name: "" if the picture has no other, else such as "channel 2" or "series 3, channel 1".
    layout: that of the whole series, for its `colour` and `limits`.
    """

    volume: AnyVolume
    name: str
    layout: Layout

    @property
    def values(self) -> np.ndarray:
        """A view of a volume in memory as (planes, H, W, channels)."""
        assert isinstance(self.volume, Volume)
        return np.reshape(self.volume.values, (-1, *self.volume.values.shape[-3:]), copy=False)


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
        """Every part of every series. Write to their volumes, and then write the picture.

        `upright` gives views in the displayed orientation, for comparing files that are stored differently.
        """
        for series_number, series in enumerate(self.series, 1):
            layout = series.layout
            if not layout.samples:
                continue  # A page that is only a mask.
            for part in range(layout.parts):
                names = []
                if len(self.series) > 1:
                    names.append(f"series {series_number}")
                if layout.parts > 1:
                    names.append(f"channel {part + 1}")
                yield Part(series.volume(part, upright=upright), ", ".join(names), layout)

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
        low, high = series.extent()
        # Unclipped noise overshoots 0–1, while values that never reach one 8-bit step are on another scale.
        fits_unit_scale = low >= -1 and 1 / 255 <= high <= 2
        return 1.0 if fits_unit_scale else (high - low) or abs(high) or 1.0

    def clip(self) -> None:
        """Apply, in place, the limits that writing applies (12 bits, maxval, premultiplied alpha)."""
        for series in self.series:
            series.clip()

    def copy(self) -> Picture:
        """A picture with pixels of its own."""
        return self.with_series([series.copy() for series in self.series])

    def as_type(self, dtype: np.dtype) -> Picture:
        """A copy on the same scale, except that 8 bits are stretched over 16."""
        return self.with_series([series.as_type(dtype) for series in self.series])

    def box_in_pixels(self, x: int, y: int, width: int, height: int, name: str = "crop") -> tuple[int, int, int, int]:
        """A region of what viewers show, as `cropped` and the parts count it. They include a raw file's margin."""
        series = self.series[0]
        container = series.metadata.container
        window = container.shown_window() if container else None
        if window is None:
            return x, y, width, height
        rows, columns = displayed_window(series.layout, *window)
        across = columns.stop - columns.start
        down = rows.stop - rows.start
        if x + width > across or y + height > down:
            raise InputError(f"the {name} {x},{y},{width},{height} does not lie inside the {across}×{down} image")
        return columns.start + x, rows.start + y, width, height

    def cropped(self, x: int, y: int, width: int, height: int) -> Picture:
        """A copy of one region of every plane, measured from the top left of the picture as displayed."""
        return self.with_series([series.cropped(x, y, width, height) for series in self.series])

    @property
    def is_stored(self) -> bool:
        return any(series.stored for series in self.series)

    def loaded(self) -> Picture:
        return self.with_series([series.loaded() for series in self.series])

    def with_history(self, line: str) -> Picture:
        return self.with_series([replace(each, metadata=replace(each.metadata, history=line)) for each in self.series])

    def with_series(self, series: list[Series]) -> Picture:
        return Picture(self.format, series, list(self.notes))
