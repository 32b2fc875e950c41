"""A camera's raw data in the terms of DNG: all that the sensor read, and the tags that a developer needs."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import ClassVar, Self

import numpy as np

from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.formats import DNG, Format
from pksvd_cli.files.layout import Layout, flat_layout
from pksvd_cli.files.metadata import Container, Metadata
from pksvd_cli.files.series import Series

_RECTANGULAR = 1


class Match(Enum):
    """Whether LibRaw developed our reading of a file as it developed the file."""

    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Sensor(Container):
    """One raw image.

    values: linear, with the masked margins.
    area: the part that saw the scene, which is denoised.
    half_floats: the file held floats of 16 bits.
    match, compared: the result of the colour check when the file was read, and the tags that it was made with.
    original: the file, kept only if the colours differ and LibRaw can still develop it with other values in it.
    """

    values: np.ndarray
    area: tuple[slice, slice]
    directory: Directory
    byteorder: str = "<"
    half_floats: bool = False
    match: Match = Match.UNKNOWN
    compared: Directory = field(default_factory=dict)
    original: bytes | None = None
    format: ClassVar[Format] = DNG
    content: ClassVar[str] = "the camera's levels, colour matrices and EXIF"
    warning: ClassVar[str] = "the result holds the sensor's values, and is not developed"

    @classmethod
    def of(cls, series: Series) -> Sensor:
        """The sensor that `series` came from, with the pixels as they are now, and any crop as its default crop."""
        sensor = series.metadata.container
        assert isinstance(sensor, Sensor)
        if series.pixels.base is sensor.values:
            return sensor
        left, top = series.metadata.cropped or (0, 0)
        values = sensor.values.copy()
        values[sensor.area][top : top + series.layout.height, left : left + series.layout.width] = series.pixels
        directory = dict(sensor.directory)
        if series.metadata.cropped:
            # The rest of the frame stays, since the lens corrections count on it.
            directory[dng.CROP_ORIGIN] = Tag(tags.LONG, (left, top))
            directory[dng.CROP_SIZE] = Tag(tags.LONG, (series.layout.width, series.layout.height))
            # It is given in shares of the default crop, and would cut the new one again.
            directory.pop(dng.USER_CROP, None)
        return replace(sensor, values=values, directory=directory)

    @property
    def pattern(self) -> np.ndarray | None:
        """The colour plane of each site, from the corner of the active area. None if there is no mosaic."""
        if dng.PATTERN not in self.directory or self.values.ndim == 3:
            return None
        size = self.directory[dng.PATTERN_SIZE].value if dng.PATTERN_SIZE in self.directory else (2, 2)
        return np.array(list(self.directory[dng.PATTERN].value), np.uint8).reshape(*size)

    @property
    def cfa(self) -> np.ndarray | None:
        """The pattern as 0 for red, 1 for green and 2 for blue. None if it has other colours, or is staggered."""
        if self.pattern is None or dng.numbers_of(self.directory, dng.PATTERN_LAYOUT, _RECTANGULAR)[0] != _RECTANGULAR:
            return None
        planes = self.directory.get(dng.PLANE_COLOURS, Tag(tags.BYTE, bytes([0, 1, 2])))
        colours = np.array(list(planes.value), np.uint8)
        if sorted(colours) != [0, 1, 2] or self.pattern.max() > 2:
            return None
        return colours[self.pattern]

    def shown_window(self) -> tuple[slice, slice]:
        return dng.default_crop(self.directory, *self.values[self.area].shape[:2])

    def without_descriptions(self) -> Self:
        return replace(self, directory=tags.only(self.directory, dng.FOR_DEVELOPING))

    def series(self, layout: Layout) -> Series:
        saturation = None
        # Floats have no ceiling, and their white level is only a scale.
        if layout.dtype.kind == "u":
            saturation = min(self.directory[dng.WHITE].value)
        return Series(self.values[self.area], layout, Metadata(container=self), saturation=saturation, cfa=self.cfa)


def raw_layout(area: tuple[slice, slice], samples: int, dtype: type | np.dtype, directory: Directory) -> Layout:
    height, width = (span.stop - span.start for span in area)
    orientation = directory[tags.ORIENTATION].value[0] if tags.ORIENTATION in directory else 1
    layout = flat_layout(height, width, "grey" if samples == 1 else "rgb", dtype=dtype)
    return replace(layout, raw=True, orientation=int(orientation) if orientation in range(1, 9) else 1)
