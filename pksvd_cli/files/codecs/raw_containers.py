"""The containers of the camera makers' raw formats: their EXIF, which rawpy does not hand on, and their length."""

import io
import struct

import tifffile

from pksvd_cli.files.codecs import pillow, sensor
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff import all_pages
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

# Canon's boxes, and Fujifilm's preview with its EXIF, lie within this many bytes of the start.
_HEAD = 1 << 20
# Where a RAF file gives the offset and the length of its raw data.
_FUJI_DATA = 100


def shot_details(content: bytes) -> tuple[Directory, str]:
    """The camera, lens, exposure, place and maker note, and the byte order that they are in."""
    if content[4:12] == b"ftypcrx ":
        return _of_cr3(content[:_HEAD])
    if tiff := _as_tiff(content):
        return _of_tiff(tiff)
    _, found, block = content[:_HEAD].partition(pillow.EXIF_PREFIX)
    return _of_tiff(block) if found else ({}, "<")


def check_whole(content: bytes) -> None:
    """LibRaw fills in what some files lack."""
    end = 0
    if content[4:12] == b"ftypcrx ":
        while end < len(content):
            size, _, long_size = struct.unpack(">I4sQ", content[end : end + 16].ljust(16, b"\0"))
            end += max(8, long_size if size == 1 else size or len(content) - end)
    elif content.startswith(b"FUJIFILM"):
        end = sum(struct.unpack_from(">II", content, _FUJI_DATA))
    elif tiff := _as_tiff(content):
        with tags.quietly(), tifffile.TiffFile(io.BytesIO(tiff)) as file:
            # Panasonic fills in an offset that is no place, and gives the true one in a tag of its own.
            runs = [run for page in all_pages(file) for run in zip(page.dataoffsets, page.databytecounts, strict=False)]
            end = max((start + length for start, length in runs if start != 0xFFFFFFFF), default=0)
    if end > len(content):
        raise EOFError("it is cut short")


def _as_tiff(content: bytes) -> bytes | None:
    """Olympus and Panasonic put numbers of their own in the place of TIFF's 42."""
    if not content.startswith((b"II", b"MM")) or content[6:14] == b"HEAPCCDR":
        return None
    return (b"II*\0" if content.startswith(b"II") else b"MM\0*") + content[4:]


def _of_tiff(content: bytes) -> tuple[Directory, str]:
    with tags.quietly(), tifffile.TiffFile(io.BytesIO(content)) as file:
        directory = tags.only(tags.read_directory(file.pages.first), {*tags.EXIF_MAIN, tags.XMP} - {*tags.COLORIMETRY})
        return sensor.with_movable_maker_note(directory, tags.maker_note_offset(file), file.byteorder), file.byteorder


def _of_cr3(head: bytes) -> tuple[Directory, str]:
    """The main, EXIF and GPS directories are each a little TIFF file, in the boxes CMT1, CMT2 and CMT4."""

    def in_box(name: bytes) -> Directory:
        _, found, block = head.partition(name + b"II*\0")
        if not found:
            return {}
        with tags.quietly(), tifffile.TiffFile(io.BytesIO(b"II*\0" + block)) as file:
            return tags.read_directory(file.pages.first, ()) if file.pages else {}

    nested = {tags.EXIF: Tag(tags.LONG, in_box(b"CMT2")), tags.GPS: Tag(tags.LONG, in_box(b"CMT4"))}
    return tags.only(in_box(b"CMT1"), tags.EXIF_MAIN) | nested, "<"
