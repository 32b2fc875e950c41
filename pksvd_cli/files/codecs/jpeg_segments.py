"""The marker segments that a JPEG file is made of."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

START_OF_IMAGE = b"\xff\xd8"
END_OF_IMAGE = b"\xff\xd9"
MAX_CONTENT = 65533
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
ICC_PREFIX = b"ICC_PROFILE\0"

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_SCAN = 0xDA
_END = 0xD9
_COMMENT = 0xFE
_APP0 = 0xE0
_APP14 = 0xEE
_APP15 = 0xEF


class Segment(NamedTuple):
    """`data` starts with the marker, which lies at `start` in the file. A scan's includes its coded data."""

    marker: int
    start: int
    data: bytes

    @property
    def content(self) -> bytes:
        return self.data[4:]

    @property
    def is_application(self) -> bool:
        return _APP0 <= self.marker <= _APP15

    @property
    def is_jfif(self) -> bool:
        return self.marker == _APP0 and self.data.startswith(b"JFIF\0", 4)

    @property
    def is_adobe(self) -> bool:
        return self.marker == _APP14 and self.data.startswith(b"Adobe", 4)

    @property
    def is_metadata(self) -> bool:
        """JFIF's and Adobe's segments are not: they say how the colours are coded."""
        return self.marker == _COMMENT or (self.is_application and not (self.is_jfif or self.is_adobe))


def segments(content: bytes, start: int = 0) -> Iterator[Segment]:
    """Those of the picture that starts at `start`, from the first after its start marker to its end marker."""
    found = _MARKER.search(content, start + 2)
    while found:
        start = found.start()
        marker = content[start + 1]
        if marker == _END:
            yield Segment(marker, start, END_OF_IMAGE)
            return
        stop = found.end() + int.from_bytes(content[found.end() : found.end() + 2])
        found = _MARKER.search(content, stop)
        if found and marker == _SCAN:
            stop = found.start()
        yield Segment(marker, start, content[start:stop])
    raise EOFError("it is cut short")


def picture_end(content: bytes, start: int = 0) -> int:
    """Where whatever follows the picture at `start` begins."""
    return next(each.start for each in segments(content, start) if each.marker == _END) + len(END_OF_IMAGE)


def application_segment(number: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, _APP0 + number, len(content) + 2) + content


def contents(picture: bytes, prefix: bytes) -> list[bytes]:
    """What follows the prefix in each application segment that has it."""
    found = (each for each in segments(picture) if each.is_application and each.data.startswith(prefix, 4))
    return [each.content.removeprefix(prefix) for each in found]


def metadata_of(picture: bytes) -> list[bytes]:
    return [each.data for each in segments(picture) if each.is_metadata]


def with_metadata(picture: bytes, metadata: Iterable[bytes]) -> bytes:
    """The coded data of the first picture, with these segments in place of its own metadata."""
    jfif = b""
    coded = []
    for segment in segments(picture):
        if segment.is_jfif:
            # The version and the densities, without the thumbnail that may follow.
            jfif = application_segment(0, segment.content[:12] + b"\0\0")
        elif segment.is_adobe:
            coded.append(application_segment(14, segment.content[:12]))
        elif not segment.is_metadata:
            coded.append(segment.data)
    return b"".join([START_OF_IMAGE, jfif, *metadata, *coded])
