"""The coded data of a JPEG file: whether it is whole, and carrying it over as it is."""

import re
from collections.abc import Iterator

import simplejpeg

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_SCAN, _END, _COMMENT = 0xDA, 0xD9, 0xFE
# libjpeg only warns of these, and fills in the rest of the picture. Pillow does not pass its warnings on.
_DAMAGE = re.compile(
    r"premature end|bad (huffman|arithmetic) code|instead of RST|(\d+) extraneous bytes", re.IGNORECASE
)
# Some encoders leave this many stray bytes after their data.
_STRAY_BYTES = 64


def _segments(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker of the main picture with its bytes. A scan's include its coded data."""
    found = _MARKER.search(content, 2)
    while found and (marker := content[found.start() + 1]) != _END:
        start, stop = found.start(), found.end() + int.from_bytes(content[found.end() : found.end() + 2])
        found = _MARKER.search(content, stop)
        yield marker, content[start : found.start() if found and marker == _SCAN else stop]
    if not found:
        raise EOFError("it is cut short")


def _is_metadata(marker: int, segment: bytes) -> bool:
    """JFIF's and Adobe's segments are not: they say how the colours are coded."""
    return marker == _COMMENT or (0xE0 <= marker <= 0xEF and not segment.startswith((b"JFIF\0", b"Adobe"), 4))


def check_whole(content: bytes) -> None:
    segments = [segment for marker, segment in _segments(content) if not _is_metadata(marker, segment)]
    try:
        simplejpeg.decode_jpeg(b"".join([b"\xff\xd8", *segments, b"\xff\xd9"]), "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        if damage := _DAMAGE.search(str(error)):
            # Zeros after the last block are padding. Zeros that were decoded as blocks are a broken download.
            padding, stray = len(segments[-1]) - len(segments[-1].rstrip(b"\0")), int(damage[2] or 0)
            if not stray or abs(stray - padding) > _STRAY_BYTES:
                raise EOFError("part of its picture is missing or corrupt") from error


def with_picture_of(original: bytes, rewritten: bytes) -> bytes:
    """The metadata of `rewritten` around the coded picture of `original`."""
    metadata = [segment for marker, segment in _segments(rewritten) if _is_metadata(marker, segment)]
    picture = [segment for marker, segment in _segments(original) if not _is_metadata(marker, segment)]
    first = int(picture[0].startswith(b"JFIF\0", 4))
    return b"".join([b"\xff\xd8", *picture[:first], *metadata, *picture[first:], b"\xff\xd9"])
