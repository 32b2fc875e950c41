"""How a format declares what it can hold, and whether a picture fits that."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from pksvd_cli.files.layout import Colour, Header, Layout, flat_layout

_COLOUR_NAMES = {"rgb": "full colour", "cmyk": "CMYK", "bands": "channels that are neither grey nor RGB"}


class RawData(Enum):
    """What a format makes of a camera's raw data."""

    DEVELOPED = auto()
    """It is developed to sRGB, at the format's greatest depth."""
    VALUES = auto()
    """The sensor's values are written as any other array."""
    NATIVE = auto()
    """The format is made for it, and holds nothing else."""


@dataclass(frozen=True)
class Capacity:
    """What a format can hold. The defaults describe one 8-bit picture, in grey or RGB, with no metadata.

    Attributes
    ----------
    measures
        It holds arrays with any axes and samples, and its values are not changed to look right on a screen.
        `colours`, `alpha` and `longest_side` then set no limit.
    dtypes
        The names of its types, with the deepest last, or None for all integers and floats.
    several_series
        One file holds several arrays.
    metadata
        The fields of `Metadata` that it has a place for. The user gets a note on the others.
    grey_as_rgb, grey_alpha_as_rgba
        It has no form of its own for grey, or for grey with alpha, and so cannot keep a grey profile. Grey with alpha
        reaches the writer as RGBA, while plain grey is for the writer to expand.
    lookup_table
        It can show values through a table of colours.
    low_depths, any_maximum
        The maxima below 255 that plain grey can declare, or that every picture can declare any maximum.
    coded_colour
        It takes pictures whose colour space is given by the numbers of ITU-T H.273.
    unpacks_exif
        EXIF's tags become the file's own, so that block cannot stay whole.
    names_axes
        False if a reader has to guess which axis is which.
    keeps_stored_order
        Its writer takes the axes in any order, and the pixels are not turned upright. A note says so.
    lossy
        The pixels that are read back may differ from those that were written.
    own_obstacle
        For any limit that the other fields cannot state. It returns what `obstacle` returns.
    """

    measures: bool = False
    dtypes: tuple[str, ...] | None = ("uint8",)
    several_series: bool = False
    metadata: tuple[str, ...] = ()
    colours: tuple[Colour, ...] = ("grey", "rgb")
    alpha: bool = False
    grey_as_rgb: bool = False
    grey_alpha_as_rgba: bool = False
    lookup_table: bool = False
    low_depths: tuple[int, ...] = ()
    any_maximum: bool = False
    longest_side: int = 2**31 - 1
    coded_colour: bool = False
    raw_data: RawData = RawData.DEVELOPED
    unpacks_exif: bool = False
    names_axes: bool = True
    keeps_stored_order: bool = False
    lossy: bool = False
    own_obstacle: Callable[[Header], str | None] | None = None

    @property
    def is_for_display(self) -> bool:
        """Whether it holds one picture, whose values must look right as they are."""
        return not self.measures and self.raw_data is not RawData.NATIVE

    def obstacle(self, header: Header) -> str | None:
        """What it cannot hold of this picture, in words that follow "PNG cannot hold", or None if it holds it all."""
        if self.raw_data is RawData.NATIVE:
            return _raw_obstacle(header)
        if not self.coded_colour and any(layout.coded_colour for layout in header.layouts):
            return "its HDR or wide-gamut colour space"
        if len(header.layouts) > 1 and not self.several_series:
            return f"{len(header.layouts)} separate images"
        if self.own_obstacle is not None and (problem := self.own_obstacle(header)):
            return problem
        if self.measures:
            return self._type_obstacle(header.layouts[0])
        return self._picture_obstacle(header.layouts[0])

    def developed_type(self, layout: Layout) -> np.dtype | None:
        """The type in which a camera's raw data is developed for this format, or None if it is not developed."""
        if self.raw_data is not RawData.DEVELOPED or not (layout.raw or layout.developed):
            return None
        return np.dtype(np.uint16 if self.dtypes is None else self.dtypes[-1])

    def stores_as_rgb(self, layout: Layout) -> bool:
        """Whether this is a grey picture that must become a colour one."""
        if layout.colour != "grey":
            return False
        return self.grey_as_rgb or (self.grey_alpha_as_rgba and layout.alpha is not None)

    def holds_profile(self, layout: Layout) -> bool:
        return "icc" in self.metadata and not self.stores_as_rgb(layout)

    def _type_obstacle(self, layout: Layout) -> str | None:
        if self.dtypes is None or layout.dtype.name in self.dtypes:
            return None
        return f"{layout.dtype} values"

    def _picture_obstacle(self, layout: Layout) -> str | None:
        dtype = self.developed_type(layout)
        if dtype is not None:
            layout = flat_layout(layout.height, layout.width, "rgb", dtype=dtype)
        planes = layout.planes * layout.parts
        has_alpha = layout.alpha is not None
        if planes > 1:
            return f"a stack of {planes} planes"
        if problem := self._type_obstacle(layout):
            return problem
        if layout.colour not in self.colours:
            return _COLOUR_NAMES.get(layout.colour, layout.colour)
        if has_alpha and not self.alpha:
            return "transparency"
        if layout.extras > int(has_alpha):
            return "extra channels"
        if layout.indexed and not (self.lookup_table and layout.dtype.itemsize == 1):
            return "its lookup table"
        if layout.profiled and not self.holds_profile(layout):
            return "its colour profile"
        if max(layout.width, layout.height) > self.longest_side:
            return f"more than {self.longest_side} pixels a side"
        return None


def _raw_obstacle(header: Header) -> str | None:
    if header.layouts[0].developed:
        return "this camera's data, which LibRaw can only develop"
    if not all(layout.raw for layout in header.layouts):
        return "anything but a camera's raw data"
    return None
