"""What the formats that Pillow decodes have in common."""

import struct
import warnings
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened, palette, xmp_attachments
from pksvd_cli.files.layout import Colour, Layout, flat_layout
from pksvd_cli.files.metadata import Metadata, needs_profile
from pksvd_cli.files.series import Series

# The limit in `files.limits`, which the user can raise, replaces Pillow's.
Image.MAX_IMAGE_PIXELS = None
# These concern its reading of odd EXIF fields, and the block is copied as it is.
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")

EXIF_PREFIX = b"Exif\0\0"
_ORIENTATION = 274
_COLOURS: dict[str, Colour] = {"1": "grey", "L": "grey", "RGB": "rgb", "RGBA": "rgb", "CMYK": "cmyk"}
_STRIP_PIXELS = 1 << 20


def common_metadata(info: dict[Any, Any]) -> Metadata:
    """What Pillow's `info` gives under the same keys for every format."""
    dpi = tuple(float(value) for value in info.get("dpi", (0, 0)))
    return Metadata(
        icc=info.get("icc_profile") or None,
        exif=bytes(info.get("exif") or b"").removeprefix(EXIF_PREFIX) or None,
        xmp=xmp_attachments.self_contained(info.get("xmp") or b"") or None,
        dpi=(dpi[0], dpi[1]) if all(0 < value < np.inf for value in dpi) else None,
    )


def exif_fields(exif: bytes | None) -> dict[int, Any]:
    """The main directory of an EXIF block. A damaged one is empty, as it is to viewers."""
    fields = Image.Exif()
    try:
        fields.load(exif or b"")
        return dict(fields)
    except SyntaxError, ValueError, struct.error:
        return {}


def described(layout: Layout, metadata: Metadata) -> Layout:
    """`layout` with what the metadata says about displaying it."""
    orientation = exif_fields(metadata.exif).get(_ORIENTATION)
    return replace(
        layout,
        orientation=int(orientation) if orientation in range(1, 9) else 1,  # type: ignore[arg-type]
        profiled=needs_profile(metadata.icc),
    )


def refuse_animation(image: Image.Image) -> None:
    if getattr(image, "is_animated", False):
        raise InputError("animations are not supported: export the frames as PNG or TIFF first (ffmpeg)")


def opened(image: Image.Image, metadata: Metadata) -> Opened:
    """A grey, RGB, RGBA or CMYK image of up to 8 bits."""
    layout = flat_layout(image.height, image.width, _COLOURS[image.mode], alpha=image.mode == "RGBA")
    layout = described(replace(layout, maximum=1 if image.mode == "1" else None), metadata)
    return Opened([layout], lambda: [Series(pixels_of(image), layout, metadata)])


def opened_with_palette(image: Image.Image, metadata: Metadata) -> Opened:
    """An image of indices, in mode P, or in mode L with a transparent value."""
    table, opacity = _palette_of(image)
    indices = flat_layout(image.height, image.width, "grey")
    meaning = palette.interpret(indices, table, opacity, has_profile=metadata.icc is not None)
    layout = described(meaning.layout, metadata)
    return Opened([layout], lambda: [Series(meaning.pixels(pixels_of(image)), layout, metadata, meaning.lookup_table)])


def _palette_of(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """The (entries, 3) uint16 colours, and the uint8 opacity of all 256 entries if any is transparent."""
    transparency = image.info.get("transparency")
    if image.mode == "L" or image.palette is None:
        rgb = np.repeat(np.arange(256), 3).tolist()
    else:
        # Asking the image itself for its palette would decode it.
        swatch = Image.new("P", (1, 1))
        swatch.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
        rgb = swatch.getpalette() or []
        # Pillow 13 keeps a PNG's transparency in its palette.
        if image.palette.mode == "RGBA":
            rgba = swatch.getpalette("RGBA") or []
            transparency = bytes(rgba[3::4])
    return palette.table_from_bytes(rgb), _opacity(transparency)


def _opacity(transparency: bytes | int | None) -> np.ndarray | None:
    """Pillow gives either the opacity of the first entries, or the one index that is transparent."""
    if transparency is None:
        return None
    if isinstance(transparency, int):
        transparency = b"\xff" * transparency + b"\0"
    return np.frombuffer(transparency.ljust(256, b"\xff"), np.uint8)


def pixels_of(image: Image.Image) -> np.ndarray:
    """A writable uint8 array, filled in strips because converting it whole makes two more copies."""
    bands = len(image.getbands())
    shape = (image.height, image.width, bands) if bands > 1 else (image.height, image.width)
    pixels = np.empty(shape, np.uint8)
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        bottom = min(top + rows, image.height)
        pixels[top:bottom] = np.asarray(image.crop((0, top, image.width, bottom)))
    return pixels


def save(series: Series, stream: BinaryIO, format: str, **options: Any) -> None:
    """Encode one plane of 8-bit pixels. Options that are None are left at Pillow's default."""
    layout = series.layout
    pixels = np.ascontiguousarray(series.pixels)
    if layout.colour == "cmyk":
        image = Image.frombuffer("CMYK", (layout.width, layout.height), pixels, "raw", "CMYK", 0, 1)
    elif layout.maximum == 1:
        image = Image.fromarray(pixels.astype(bool))
    else:
        image = Image.fromarray(pixels)
    if series.lookup_table is not None:
        image.putpalette(palette.table_bytes(series.lookup_table))
    image.save(stream, format, **{name: value for name, value in options.items() if value is not None})
