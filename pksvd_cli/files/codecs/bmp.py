"""BMP, through Pillow."""

import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, pillow
from pksvd_cli.files.series import Series

_FILE_HEADER_BYTES = 14
# Of a version 5 header: its length, the colour space, and the place and length of the profile.
_V5_HEADER = struct.Struct("<I52x4s52xII")
_V5_LENGTH = 124
# The colour space MBED, in little-endian order.
_EMBEDDED_PROFILE = b"DEBM"
_METRES_PER_INCH = 0.0254


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    image = BmpImageFile(stream)
    metadata = replace(pillow.common_metadata(image.info), icc=_embedded_profile(stream))
    if image.mode == "P":
        return pillow.opened_with_palette(image, metadata)
    return pillow.opened(image, metadata)


def write_image(series: list[Series], stream: BinaryIO) -> None:
    (plane,) = series
    dpi = plane.metadata.dpi or (0, 0)
    if plane.layout.alpha is None:
        pillow.save(plane, stream, "BMP", dpi=dpi)
        return
    # Pillow writes a header that does not declare the alpha, so readers ignore it.
    import imagecodecs

    stream.write(imagecodecs.bmp_encode(np.ascontiguousarray(plane.pixels), ppm=round(dpi[0] / _METRES_PER_INCH)))


def _embedded_profile(stream: BinaryIO) -> bytes | None:
    """Pillow passes over it."""
    stream.seek(_FILE_HEADER_BYTES)
    length, space, offset, size = _V5_HEADER.unpack(stream.read(_V5_HEADER.size).ljust(_V5_HEADER.size))
    if length != _V5_LENGTH or space != _EMBEDDED_PROFILE:
        return None
    stream.seek(_FILE_HEADER_BYTES + offset)
    return stream.read(size) or None


CODEC = Codec(
    open_image,
    write_image,
    Capacity(metadata=("dpi",), alpha=True, grey_alpha_as_rgba=True, lookup_table=True, low_depths=(1,)),
)
