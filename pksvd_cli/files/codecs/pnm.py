"""PGM and PPM, through netpbmfile, which keeps the values as they are at any maxval."""

import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from netpbmfile import NetpbmFile

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened
from pksvd_cli.files.layout import Header, flat_layout, native_dtype
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series

_BINARY_KINDS = ("P5", "P6")


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    file = NetpbmFile(stream)
    if not 0 < file.maxval < 65536:
        raise InputError(f"its maxval is {file.maxval}, and PGM and PPM allow 1 to 65535")
    dtype = native_dtype(file.dtype)
    layout = flat_layout(file.height, file.width, "rgb" if file.depth == 3 else "grey", dtype=dtype)
    if file.magicnumber in _BINARY_KINDS:
        _check_is_only_picture(stream, file.dataoffset + layout.nbytes)
    if file.maxval < np.iinfo(dtype).max:
        layout = replace(layout, maximum=file.maxval)
    comments = re.findall(r"#[ \t]*([^\r\n]*)", file.header)
    metadata = Metadata(comment="\n".join(comments).encode() or None)

    def load() -> list[Series]:
        pixels = file.asarray(copy=False).reshape(-1, *layout.shape)[0]
        return [Series(pixels.astype(dtype), layout, metadata)]

    return Opened([layout], load)


def _check_is_only_picture(stream: BinaryIO, end: int) -> None:
    """netpbmfile would take the headers of further pictures, after the offset `end`, for pixels."""
    stream.seek(end)
    if re.match(rb"\s*P[1-7]\s", stream.read(8)):
        raise InputError("it holds several pictures: split it first (pnmsplit), or convert it to TIFF")


def write_image(series: list[Series], stream: BinaryIO) -> None:
    (plane,) = series
    layout = plane.layout
    # netpbmfile's writer cuts comments to 66 characters, and copies the pixels three times.
    comments = b"".join(b"# %s\n" % line for line in (plane.metadata.comment or b"").splitlines())
    maxval = layout.maximum or np.iinfo(layout.dtype).max
    kind = b"P6" if layout.colour == "rgb" else b"P5"
    stream.write(b"%s\n%s%d %d\n%d\n" % (kind, comments, layout.width, layout.height, maxval))
    stream.write(np.ascontiguousarray(plane.pixels, ">u2" if maxval > 255 else "u1").data)


def _check_extension(header: Header, extension: str) -> None:
    layout = header.layouts[0]
    if extension == ".pgm" and (layout.colour != "grey" or layout.raw):
        raise InputError("PGM cannot hold colour: write PPM, PNG or TIFF instead")


CODEC = Codec(
    open_image,
    write_image,
    Capacity(dtypes=("uint8", "uint16"), metadata=("comment",), any_maximum=True),
    check_extension=_check_extension,
)
