"""The EXIF of the camera makers' raw formats, which rawpy does not hand on."""

import io
import re
import struct
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

import tifffile

from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import raw_containers as containers
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

# Canon's boxes, and the previews of Fujifilm and Panasonic with their EXIF, lie within this many bytes of the start.
_HEAD = 1 << 20
# EXIF in a JPEG preview, or in the block that Minolta has for it.
_EMBEDDED_TIFF = re.compile(rb"(?:Exif\0\0|\0TTW....)(?=II\*\0|MM\0\*)", re.DOTALL)
_KEPT = {*tags.EXIF_MAIN, tags.XMP, tags.IPTC} - {*tags.COLORIMETRY}
_TIFF_HEADER = 8

_ARTIST = 315
_EXPOSURE_TIME = 33434
_F_NUMBER = 33437
_ISO = 34855
_TIME_TAKEN = 36867
_FOCAL_LENGTH = 37386
_PIXEL_DIMENSIONS = (40962, 40963)
_LENS_MODEL = 42036

_CRW_CAMERA = 0x080A
_CRW_OWNER = 0x0810
_CRW_TIME = 0x180E


def shot_details(content: bytes) -> tuple[Directory, str]:
    """The camera, lens, exposure, place and maker note, and the byte order that they are in."""
    if containers.is_cr3(content):
        return _of_cr3(content[:_HEAD]), "<"
    if containers.is_crw(content):
        return _of_crw(content), containers.byte_order(content)
    tiff = containers.as_tiff(content)
    # Panasonic has the full EXIF and the maker note only in its preview.
    if tiff and not content.startswith(b"IIU\0"):
        return _of_tiff(tiff), containers.byte_order(tiff)
    directory = _of_tiff(tiff) if tiff else {}
    if found := _EMBEDDED_TIFF.search(content, 0, _HEAD):
        tiff = content[found.end() : found.end() + _HEAD]
        directory = _merged(_of_tiff(tiff), directory)
    return directory, containers.byte_order(tiff or b"II")


def exposure_details(raw: Any) -> Directory:
    """The EXIF fields that LibRaw has found, wherever the maker keeps them."""
    shot = raw.other
    details = {}
    for code, value in (
        (_EXPOSURE_TIME, shot.shutter_speed),
        (_F_NUMBER, shot.aperture),
        (_FOCAL_LENGTH, shot.focal_length),
    ):
        if 1e-5 < value < 1e4:
            ratio = Fraction(f"{value:.3g}").limit_denominator(100_000)
            details[code] = Tag(tags.RATIONAL, ratio.as_integer_ratio())
    if shot.iso_speed >= 1:
        details[_ISO] = Tag(tags.SHORT, (round(min(shot.iso_speed, 65535)),))
    if raw.lens.model:
        details[_LENS_MODEL] = _text(raw.lens.model.encode())
    return details


def _text(value: bytes) -> Tag:
    return Tag(tags.ASCII, value + b"\0")


def _merged(preview: Directory, main: Directory) -> Directory:
    """The main directory decides where both have a field. The preview's size is not the shot's."""
    details: Directory = {}
    if tags.EXIF in preview:
        details |= tags.without(preview[tags.EXIF].value, _PIXEL_DIMENSIONS)
    if tags.EXIF in main:
        details |= main[tags.EXIF].value
    return preview | main | {tags.EXIF: Tag(tags.LONG, details)}


def _of_tiff(content: bytes) -> Directory:
    with tags.quietly(), tifffile.TiffFile(io.BytesIO(content)) as file:
        directory = tags.only(tags.read_directory(file.pages.first), _KEPT)
        return dng.with_movable_maker_note(directory, tags.maker_note_offset(file), file.byteorder)


def _of_cr3(head: bytes) -> Directory:
    """The main directory, EXIF, the maker note and GPS are each a little TIFF file, in the boxes CMT1 to CMT4."""
    details = _box_directory(head, b"CMT2")
    if note := _box(head, b"CMT3")[_TIFF_HEADER:]:
        details[tags.MAKER_NOTE] = Tag(tags.UNDEFINED, note)
    directory = tags.only(_box_directory(head, b"CMT1"), _KEPT)
    directory[tags.EXIF] = Tag(tags.LONG, details)
    directory[tags.GPS] = Tag(tags.LONG, _box_directory(head, b"CMT4"))
    return dng.with_movable_maker_note(directory, _TIFF_HEADER, "<")


def _box(head: bytes, name: bytes) -> bytes:
    start = head.find(name + b"II*\0")
    if start < 4:
        return b""
    (size,) = struct.unpack_from(">I", head, start - 4)
    return head[start + 4 : start - 4 + size]


def _box_directory(head: bytes, name: bytes) -> Directory:
    if not (block := _box(head, name)):
        return {}
    with tags.quietly(), tifffile.TiffFile(io.BytesIO(block)) as file:
        return tags.read_directory(file.pages.first, ()) if file.pages else {}


def _of_crw(content: bytes) -> Directory:
    records = containers.crw_records(content)
    names = records.get(_CRW_CAMERA, b"").split(b"\0")
    directory = {code: _text(name) for code, name in zip((dng.MAKE, dng.MODEL), names, strict=False) if name}
    if owner := records.get(_CRW_OWNER, b"").partition(b"\0")[0]:
        directory[_ARTIST] = _text(owner)
    if _CRW_TIME in records:
        # The seconds count the camera's local time as if it were UTC.
        (seconds,) = struct.unpack_from(containers.byte_order(content) + "I", records[_CRW_TIME])
        taken = datetime.fromtimestamp(seconds, UTC).strftime("%Y:%m:%d %H:%M:%S")
        directory[tags.EXIF] = Tag(tags.LONG, {_TIME_TAKEN: _text(taken.encode())})
    return directory
