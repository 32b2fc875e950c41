"""The containers of the camera makers' raw formats, and whether a file is all there."""

import io
import struct
from collections.abc import Iterator

import numpy as np
import rawpy
import tifffile

from pksvd_cli.files.codecs import libraw
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff import all_pages

# Where a RAF file gives the offset and the length of its raw data.
_FUJI_DATA = 100
# The largest block that one of LibRaw's decoders reads at once.
_BLOCK = 0x4000
# A camera's file with more than this is only a header.
_MOST_PIXELS_PER_BYTE = 64
_CUT_SHORT = "it is cut short"


def is_cr3(content: bytes) -> bool:
    return content[4:12] == b"ftypcrx "


def is_crw(content: bytes) -> bool:
    return content[6:14] == b"HEAPCCDR"


def is_phase_one(content: bytes) -> bool:
    return b"IIII" in content[:32] or b"MMMM" in content[:32]


def byte_order(content: bytes) -> str:
    return "<" if content.startswith(b"II") else ">"


def as_tiff(content: bytes) -> bytes | None:
    """Olympus and Panasonic put numbers of their own in the place of TIFF's 42."""
    if not content.startswith((b"II", b"MM")) or content.startswith((b"IIII", b"MMMM")) or is_crw(content):
        return None
    header = b"II*\0" if content.startswith(b"II") else b"MM\0*"
    return content if content.startswith(header) else header + content[4:]


def crw_records(content: bytes) -> dict[int, bytes]:
    """The records of Canon's CIFF, which is a heap of heaps, each with its table at its end."""
    order = byte_order(content)
    (start,) = struct.unpack_from(order + "I", content, 2)
    records: dict[int, bytes] = {}
    heaps = [memoryview(content)[start:]]
    # A sound file has a dozen heaps. A damaged one may hold itself.
    for _ in range(64):
        if not heaps:
            return records
        for kind, record in _heap_records(heaps.pop(), order):
            if kind >> 8 in (0x28, 0x30):
                heaps.append(record)
            elif len(record) < 1024:
                records[kind] = bytes(record)
    raise ValueError("its records run in a circle")


def _heap_records(heap: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    (table,) = struct.unpack_from(order + "I", heap, len(heap) - 4)
    (count,) = struct.unpack_from(order + "H", heap, table)
    for number in range(count):
        kind, length, offset = struct.unpack_from(order + "HII", heap, table + 2 + 10 * number)
        # The others keep their value in the table itself.
        if kind < 0x4000:
            yield kind, heap[offset : offset + length]


def check_length(content: bytes) -> None:
    """Raise EOFError if the file is shorter than its container says. LibRaw would complain on stderr."""
    if _stated_end(content) > len(content):
        raise EOFError(_CUT_SHORT)


def check_whole(content: bytes, pixels: int) -> None:
    """Raise EOFError unless the raw data of so many pixels is all there. LibRaw makes up what some files lack."""
    # The raw data is most of any file, so here the container has not said where it ends.
    is_open_ended = _stated_end(content) < len(content) / 2 or is_phase_one(content)
    if pixels > _MOST_PIXELS_PER_BYTE * len(content) or (is_open_ended and _is_read_past_its_end(content)):
        raise EOFError(_CUT_SHORT)


def _stated_end(content: bytes) -> int:
    if is_cr3(content):
        end = 0
        while end < len(content):
            size, _, long_size = struct.unpack(">I4sQ", content[end : end + 16].ljust(16, b"\0"))
            end += max(8, long_size if size == 1 else size or len(content) - end)
        return end
    if content.startswith(b"FUJIFILM"):
        return int(sum(struct.unpack_from(">II", content, _FUJI_DATA)))
    if is_crw(content):
        # Its table comes last, and LibRaw opens no file that lacks it.
        return len(content)
    # Panasonic's offsets and lengths of strips are not true.
    if (tiff := as_tiff(content)) and not content.startswith(b"IIU\0"):
        with tags.quietly(), tifffile.TiffFile(io.BytesIO(tiff)) as file:
            if not file.pages:
                raise EOFError(_CUT_SHORT)
            runs = [run for page in all_pages(file) for run in zip(page.dataoffsets, page.databytecounts, strict=False)]
        return max((start + length for start, length in runs), default=0)
    return 0


def _is_read_past_its_end(content: bytes) -> bool:
    """Whether the values depend on what follows the file."""
    results = []
    for filling in (b"\0", b"\x55"):
        try:
            with libraw.opened(content + filling * _BLOCK) as raw:
                results.append(raw.raw_image.copy())
        except rawpy.LibRawError:
            # Either LibRaw knows the file by its length, or it notices the damage itself.
            return False
    return not np.array_equal(*results)
