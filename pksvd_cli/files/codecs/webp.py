"""Still WebP. It is written losslessly unless the source was lossy."""

import io
from dataclasses import replace
from typing import BinaryIO

from PIL.WebPImagePlugin import WebPImageFile

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, pillow
from pksvd_cli.files.series import Series

_LOSSY_QUALITY = 95
_EXACT_ALPHA = 100
_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_LOSSY_CHUNK = b"VP8 "
_LOSSLESS_CHUNK = b"VP8L"
# In lossless mode both numbers are effort. More of it costs much time and memory, for a few per cent.
_LOSSLESS_OPTIONS = {"lossless": True, "quality": 25, "method": 0}


def open_image(source: InputFile) -> Opened:
    stream = source.stream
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
    stream.seek(_RIFF_HEADER_BYTES)
    while header := stream.read(_CHUNK_HEADER_BYTES):
        name = header[:4]
        if name in (_LOSSY_CHUNK, _LOSSLESS_CHUNK):
            return name == _LOSSY_CHUNK
        size = int.from_bytes(header[4:], "little")
        # Chunks are padded to an even length.
        stream.seek(size + size % 2, io.SEEK_CUR)
    return False


def _stripped_copy(original: bytes, series: list[Series]) -> bytes:
    """The decoded pixels, written losslessly."""
    stream = io.BytesIO()
    write_image([replace(each, metadata=replace(each.metadata, quality=None)) for each in series], stream)
    return stream.getvalue()


CODEC = Codec(
    open_image,
    write_image,
    Capacity(metadata=("icc", "exif", "xmp"), alpha=True, grey_as_rgb=True, longest_side=16383, lossy=True),
    stripped_copy=_stripped_copy,
)
