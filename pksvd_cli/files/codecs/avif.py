"""Still AVIF. Pillow reads its metadata and writes it. Pillow has only 8 bits, so imagecodecs decodes the pixels."""

import struct
from dataclasses import replace
from fractions import Fraction
from math import floor
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, heif, heif_items, pillow
from pksvd_cli.files.layout import Colour, flat_layout
from pksvd_cli.files.series import Series

# At this speed 24 MP take seconds and not minutes, and the file is a little larger.
_SPEED = 8
# Flags in the third byte of the av1C property.
_HIGH_DEPTH = 0x40
_TWELVE_BITS = 0x20
_MONOCHROME = 0x10


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    image = AvifImageFile(stream)
    pillow.refuse_animation(image)
    stream.seek(0)
    content = stream.read()
    # Neither library tells the depth, the colour codes or the crop. Pillow gives irot and imir as EXIF's orientation.
    contents = heif_items.read(content)
    colour, depth = _colour_and_depth(contents)
    rows, columns = _clean_aperture(contents, image.width, image.height)
    layout = flat_layout(
        rows.stop - rows.start,
        columns.stop - columns.start,
        colour,
        alpha=image.mode.endswith("A"),
        dtype=np.uint8 if depth == 8 else np.uint16,
    )
    heif.check_margins(contents, layout)
    metadata = replace(pillow.common_metadata(image.info), quality=heif.LOSSY_QUALITY)
    layout, metadata = heif.with_colour_codes(pillow.described(layout, metadata), metadata, *_colour_codes(contents))

    def load() -> list[Series]:
        pixels = np.ascontiguousarray(imagecodecs.avif_decode(content)[rows, columns])
        return [Series(heif.stretched(pixels, depth), layout, metadata)]

    return Opened([layout], load, heif.notes(contents, depth))


def _colour_and_depth(contents: heif_items.Contents) -> tuple[Colour, int]:
    configuration = contents.primary_property(b"av1C")
    if configuration is None:
        raise ValueError("its main picture is not coded as AV1")
    flags = configuration[2]
    colour: Colour = "grey" if flags & _MONOCHROME else "rgb"
    if flags & _TWELVE_BITS:
        return colour, 12
    return colour, 10 if flags & _HIGH_DEPTH else 8


def _colour_codes(contents: heif_items.Contents) -> tuple[int, int]:
    """The primaries and the transfer curve."""
    codes = contents.primary_property(b"colr", b"nclx")
    return struct.unpack_from(">4xHH", codes) if codes else (heif.UNSPECIFIED, heif.UNSPECIFIED)


def _clean_aperture(contents: heif_items.Contents, width: int, height: int) -> tuple[slice, slice]:
    """The stored rows and columns that are shown. The crop comes before any turning or mirroring."""
    clap = contents.items[contents.primary].property(b"clap")
    if clap is None:
        return slice(0, height), slice(0, width)
    numbers = struct.unpack_from(">4IiIiI", clap)
    if not all(numbers[1::2]):
        raise ValueError("its crop divides by zero")
    shown_width, shown_height, shift_right, shift_down = map(Fraction, numbers[::2], numbers[1::2], strict=False)
    return _shown(height, shown_height, shift_down), _shown(width, shown_width, shift_right)


def _shown(full_length: int, length: Fraction, shift: Fraction) -> slice:
    """Along one axis. `shift` leads from the picture's centre to the crop's."""
    start = floor(shift + (full_length - length) / 2)
    shown = slice(max(start, 0), min(start + round(length), full_length))
    if shown.start >= shown.stop:
        raise ValueError("its crop lies outside the picture")
    return shown


def write_image(series: list[Series], stream: BinaryIO) -> None:
    layout = series[0].layout
    metadata = series[0].metadata
    options: dict[str, Any] = {
        "quality": metadata.quality or heif.LOSSY_QUALITY,
        "subsampling": "4:0:0" if layout.colour == "grey" else "4:4:4",
        "speed": _SPEED,
    }
    if layout.alpha is not None:
        # Pillow has no setting for alpha's quality, but passes this one on to libaom.
        options |= {"codec": "aom", "advanced": {"alpha:lossless": "1"}}
    pillow.save(series[0], stream, "AVIF", icc_profile=metadata.icc, exif=metadata.exif, xmp=metadata.xmp, **options)


CODEC = Codec(
    open_image, write_image, Capacity(metadata=("icc", "exif", "xmp"), alpha=True, longest_side=16384, lossy=True)
)
