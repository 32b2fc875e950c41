"""What each format can hold."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.files.formats import AVIF, BMP, DNG, FITS, GIF, JPEG, MRC, NPY, PNG, PNM, TIFF, WEBP, ZARR, Format
from pksvd_cli.files.layout import Header, Layout, flat_layout, ome_axes


@dataclass(frozen=True)
class Capacity:
    """Of a format that holds one plane. `low_depths` are the maxima below 255 that plain grey can declare."""

    colours: tuple[str, ...] = ("grey", "rgb")
    dtypes: tuple[str, ...] = ("uint8",)
    alpha: bool = False
    lookup_table: bool = False
    low_depths: tuple[int, ...] = ()
    longest_side: int = 2**31 - 1


_DEEP = ("uint8", "uint16")
CAPACITIES = {
    # libpng's default limit on a side is a million.
    PNG: Capacity(dtypes=_DEEP, alpha=True, lookup_table=True, low_depths=(1, 3, 15), longest_side=1_000_000),
    JPEG: Capacity(colours=("grey", "rgb", "cmyk"), longest_side=65500),
    WEBP: Capacity(alpha=True, longest_side=16383),
    AVIF: Capacity(alpha=True, longest_side=16384),
    BMP: Capacity(alpha=True, lookup_table=True, low_depths=(1,)),
    GIF: Capacity(colours=("grey",), lookup_table=True, longest_side=65535),
    PNM: Capacity(dtypes=_DEEP),
}

METADATA_FIELDS = {
    PNG: ("icc", "exif", "xmp", "iptc", "comment", "dpi", "png_chunks"),
    TIFF: ("icc", "exif", "xmp", "iptc", "comment", "dpi", "spacing", "tiff"),
    JPEG: ("icc", "exif", "xmp", "iptc", "comment", "dpi", "aspect", "jpeg_segments", "gain_map"),
    WEBP: ("icc", "exif", "xmp"),
    AVIF: ("icc", "exif", "xmp"),
    BMP: ("dpi",),
    GIF: ("comment",),
    PNM: ("comment",),
    NPY: (),
    FITS: (),
    MRC: ("spacing",),
    ZARR: ("spacing",),
    DNG: (),
}
"""The fields of `Metadata` that each format has a place for."""

_MRC_TYPES = ("int8", "uint8", "int16", "uint16", "float16", "float32")
_COLOUR_NAMES = {"rgb": "full colour", "cmyk": "CMYK", "bands": "channels that are neither grey nor RGB"}


def obstacle(header: Header, format: Format) -> str | None:
    """What `format` cannot hold of this picture, or None if it holds it all."""
    if format == DNG and header.layouts[0].developed:
        return "this camera's data, which LibRaw can only develop"
    if format == DNG:
        return None if all(layout.raw for layout in header.layouts) else "anything but a camera's raw data"
    if format != PNG and any(layout.coded_colour for layout in header.layouts) and format != NPY:
        return "its HDR or wide-gamut colour space"
    if format == header.format == ZARR:
        return None
    if format == ZARR and len(ome_axes(header.layouts[0])) < len(header.layouts[0].axes):
        return f"the axes {header.layouts[0].axes}"
    if len(header.layouts) > 1 and format not in (TIFF, FITS):
        return f"{len(header.layouts)} separate images"
    layout = header.layouts[0]
    if format == MRC and layout.length("S") > 1:
        return "several samples in a pixel"
    if format.measures:
        return f"{layout.dtype} values" if format == MRC and layout.dtype.name not in _MRC_TYPES else None
    capacity = CAPACITIES[format]
    if (dtype := developed_type(layout, format)) is not None:
        layout = flat_layout(layout.height, layout.width, "rgb", dtype=dtype)
    has_alpha = layout.alpha is not None
    problems = {
        f"a stack of {layout.planes * layout.parts} planes": layout.planes * layout.parts > 1,
        f"{layout.dtype} values": layout.dtype.name not in capacity.dtypes,
        _COLOUR_NAMES.get(layout.colour, ""): layout.colour not in capacity.colours,
        "transparency": has_alpha and not capacity.alpha,
        "extra channels": layout.extras > has_alpha,
        "its lookup table": layout.indexed and not (capacity.lookup_table and layout.dtype.itemsize == 1),
        "its colour profile": layout.profiled and not holds_profile(layout, format),
        f"more than {capacity.longest_side} pixels a side": max(layout.width, layout.height) > capacity.longest_side,
    }
    return next((problem for problem, found in problems.items() if found), None)


def developed_type(layout: Layout, format: Format) -> np.dtype | None:
    """The type in which a camera's raw data is developed for this format, or None if it is not developed."""
    if not (layout.raw or layout.developed) or not (format == TIFF or format in CAPACITIES):
        return None
    return np.dtype(np.uint16 if format == TIFF else CAPACITIES[format].dtypes[-1])


def stores_grey_as_rgb(layout: Layout, format: Format) -> bool:
    return layout.colour == "grey" and (format == WEBP or (format == BMP and layout.alpha is not None))


def holds_profile(layout: Layout, format: Format) -> bool:
    return "icc" in METADATA_FIELDS[format] and not stores_grey_as_rgb(layout, format)
