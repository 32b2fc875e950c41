"""Still WebP. It is written losslessly unless the source was lossy."""

import os
from dataclasses import replace
from typing import BinaryIO

from PIL.WebPImagePlugin import WebPImageFile

from pksvd_cli.files.codecs import Opened, pillow
from pksvd_cli.files.picture import Series

_LOSSY_QUALITY = 95
_EXACT_ALPHA = 100
# In lossless mode both numbers are effort. More of it costs much time and memory, for a few per cent.
_LOSSLESS_OPTIONS = {"lossless": True, "quality": 25, "method": 0}


def open_image(stream: BinaryIO) -> Opened:
    image = WebPImageFile(stream)
    pillow.refuse_animation(image)
    quality = _LOSSY_QUALITY if _is_lossy(stream) else None
    return pillow.opened(image, replace(pillow.common_metadata(image.info), quality=quality))


def write_image(series: list[Series], stream: BinaryIO) -> None:
    metadata = series[0].metadata
    lossy_options = {"quality": metadata.quality, "alpha_quality": _EXACT_ALPHA}
    options = _LOSSLESS_OPTIONS if metadata.quality is None else lossy_options
    blocks = {"icc_profile": metadata.icc, "exif": metadata.exif, "xmp": metadata.xmp}
    # Without `exact`, the encoder rewrites the colour under transparent pixels.
    pillow.save(series[0], stream, "WEBP", exact=True, **options, **blocks)


def _is_lossy(stream: BinaryIO) -> bool:
    """No library tells, and the name of the pixel chunk is the only sign."""
    stream.seek(12)
    while (chunk := stream.read(8)) and not chunk.startswith((b"VP8 ", b"VP8L")):
        size = int.from_bytes(chunk[4:], "little")
        stream.seek(size + size % 2, os.SEEK_CUR)
    return chunk.startswith(b"VP8 ")
