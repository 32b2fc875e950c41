"""The coded data of a JPEG file: whether it is whole, and carrying it over as it is."""

import re

import simplejpeg

from pksvd_cli.files.codecs import mpf
from pksvd_cli.files.codecs.jpeg_segments import END_OF_IMAGE, metadata_of, picture_end, with_metadata

# libjpeg only warns of these, and fills in the rest of the picture. Pillow does not pass its warnings on.
_DAMAGE = re.compile(
    r"premature end|bad (huffman|arithmetic) code|instead of RST|(\d+) extraneous bytes", re.IGNORECASE
)
# Some encoders leave this many stray bytes after their data.
_STRAY_BYTES = 64


def check_whole(content: bytes) -> None:
    """Raises EOFError if the first picture's coded data is cut short or corrupt."""
    picture = with_metadata(content, [])
    try:
        simplejpeg.decode_jpeg(picture, "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        if damage := _DAMAGE.search(str(error)):
            # Zeros after the last block are padding. Zeros that were decoded as blocks are a broken download.
            coded = picture.removesuffix(END_OF_IMAGE)
            padding = len(coded) - len(coded.rstrip(b"\0"))
            stray = int(damage[2] or 0)
            if not stray or abs(stray - padding) > _STRAY_BYTES:
                raise EOFError("part of its picture is missing or corrupt") from error


def with_picture_of(original: bytes, rewritten: bytes) -> bytes:
    """The metadata and the gain map of `rewritten` around the coded picture of `original`."""
    metadata = [segment for segment in metadata_of(rewritten) if not segment.startswith(mpf.PREFIX, 4)]
    picture = with_metadata(original, metadata)
    gain_map = rewritten[picture_end(rewritten) :]
    return mpf.joined(picture, gain_map) if gain_map else picture
