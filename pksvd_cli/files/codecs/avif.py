"""Still AVIF. Pillow knows its metadata but only 8 bits, so deeper pixels are read by imagecodecs."""

import re
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from pksvd_cli.files.codecs import Opened, heif, pillow
from pksvd_cli.files.layout import flat_layout
from pksvd_cli.files.picture import Series

# At this speed 24 MP take seconds and not minutes, and the file is a little larger.
_ENCODING = {"subsampling": "4:4:4", "speed": 8}
_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20


def open_image(stream: BinaryIO) -> Opened:
    image = AvifImageFile(stream)
    pillow.refuse_animation(image)
    stream.seek(0)
    content = stream.read()
    # Neither library tells the depth or the colour codes. The main picture's properties come first.
    properties = content[content.index(b"ipco") : content.index(b"ipma")]
    flags = properties[properties.index(b"av1C") + 6]
    depth = 8 + 2 * bool(flags & _HIGH_DEPTH) + 2 * bool(flags & _TWELVE_BITS)
    codes = re.search(rb"colrnclx.(.).(.)", properties, re.DOTALL)
    metadata = replace(pillow.common_metadata(image.info), quality=heif.LOSSY_QUALITY)
    layout = flat_layout(
        image.height,
        image.width,
        "rgb" if image.mode.startswith("RGB") else "grey",
        alpha=image.mode.endswith("A"),
        dtype=np.uint8 if depth == 8 else np.uint16,
    )
    layout, metadata = heif.with_colour_codes(
        pillow.described(layout, metadata), metadata, *(map(ord, codes.groups()) if codes else (2, 2))
    )

    def load() -> list[Series]:
        pixels = pillow.pixels_of(image) if depth == 8 else heif.stretched(imagecodecs.avif_decode(content), depth)
        return [Series(pixels, layout, metadata)]

    has_gain_map = re.search(rb"infe.{8,10}tmap", content[: content.index(b"ipco")], re.DOTALL)
    notes = ["only the main picture is kept, and not its HDR gain map"] * bool(has_gain_map)
    return Opened([layout], load, notes + heif.depth_notes(depth))


def write_image(series: list[Series], stream: BinaryIO) -> None:
    metadata = series[0].metadata
    blocks = {"icc_profile": metadata.icc, "exif": metadata.exif, "xmp": metadata.xmp}
    options = _ENCODING | ({"subsampling": "4:0:0"} if series[0].layout.colour == "grey" else {})
    pillow.save(series[0], stream, "AVIF", quality=metadata.quality or heif.LOSSY_QUALITY, **options, **blocks)
