"""The Multi-Picture Format (CIPA DC-007): further pictures after a JPEG's first, and the index that points to them."""

import re
import struct
from typing import NamedTuple

from pksvd_cli.files.codecs.jpeg_segments import START_OF_IMAGE, application_segment, picture_end, segments
from pksvd_cli.files.codecs.pillow import exif_fields

PREFIX = b"MPF\0"

_VERSION = 0xB000
_COUNT = 0xB001
_ENTRIES = 0xB002
_LONG = 4
_UNDEFINED = 7
_PRIMARY_IMAGE = 0x030000
_ENTRY_BYTES = 16
# Offsets count from the index's TIFF header, which follows the marker, the length and the prefix.
_HEADER_START = 4 + len(PREFIX)
_PADDING = re.compile(rb"[\0\r\n]*+(\xff(?!\xd8)[\0\r\n]*+)*+")


class Trailer(NamedTuple):
    """What follows the first picture: whole JPEG pictures, one that is cut short, and anything else but padding."""

    pictures: list[bytes]
    is_cut_short: bool
    has_other_data: bool


def trailer(content: bytes) -> Trailer:
    """Pictures are looked for where the index says, and after one another, since editors leave the index stale."""
    pictures: list[bytes] = []
    has_other_data = False
    indexed = iter(sorted(_indexed_starts(content)))
    position = picture_end(content)
    while (position := _after_padding(content, position)) < len(content):
        if not _starts_picture(content, position):
            has_other_data = True
            later = (start for start in indexed if start > position and _starts_picture(content, start))
            position = next(later, len(content))
            continue
        try:
            end = picture_end(content, position)
        except EOFError:
            return Trailer(pictures, True, has_other_data)
        pictures.append(content[position:end])
        position = end
    return Trailer(pictures, False, has_other_data)


def _after_padding(content: bytes, position: int) -> int:
    padding = _PADDING.match(content, position)
    return padding.end() if padding else position


def _starts_picture(content: bytes, position: int) -> bool:
    return content.startswith(START_OF_IMAGE + b"\xff", position)


def _indexed_starts(content: bytes) -> list[int]:
    index = next((each for each in segments(content) if each.data.startswith(PREFIX, 4)), None)
    if index is None:
        return []
    block = index.data[_HEADER_START:]
    entries = exif_fields(block).get(_ENTRIES)
    if not isinstance(entries, bytes):
        return []
    entry_format = "<8xI4x" if block.startswith(b"II") else ">8xI4x"
    whole_entries = entries[: len(entries) - len(entries) % _ENTRY_BYTES]
    return [index.start + _HEADER_START + offset for (offset,) in struct.iter_unpack(entry_format, whole_entries)]


def joined(first: bytes, second: bytes) -> bytes:
    """One file of both pictures, with an index after the first one's application segments."""
    position = next(each.start for each in segments(first) if not each.is_application)
    first_size = len(first) + len(_index(0, 0, 0))
    index = _index(first_size, len(second), first_size - position - _HEADER_START)
    return b"".join([first[:position], index, first[position:], second])


def _index(first_size: int, second_size: int, second_offset: int) -> bytes:
    header = struct.pack(">2sHI", b"MM", 42, 8)
    # The entries follow the directory: its count, three fields and the pointer to a next one.
    entries_offset = len(header) + 2 + 3 * 12 + 4
    parts = [
        header,
        struct.pack(">H", 3),
        struct.pack(">HHI4s", _VERSION, _UNDEFINED, 4, b"0100"),
        struct.pack(">HHII", _COUNT, _LONG, 1, 2),
        struct.pack(">HHII", _ENTRIES, _UNDEFINED, 2 * _ENTRY_BYTES, entries_offset),
        struct.pack(">I", 0),
        struct.pack(">III4x", _PRIMARY_IMAGE, first_size, 0),
        struct.pack(">III4x", 0, second_size, second_offset),
    ]
    return application_segment(2, PREFIX + b"".join(parts))
