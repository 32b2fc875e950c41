"""TIFF directories as plain data. An EXIF block is one too, so this also moves EXIF in and out of TIFF."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SIGNED_RATIONAL = 1, 2, 3, 4, 5, 7, 10
_POINTER_TYPES = (13, 18)

DESCRIPTION, ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 270, 274, 282, 283, 296
COLOUR_MAP, XMP, IPTC, PHOTOSHOP, ICC = 320, 700, 33723, 34377, 34675
EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 34665, 34853, 40965, 37500
NO_DATA = 42113  # GDAL's, as text.
VALUE_RANGE = (280, 281, 340, 341)
RESOLUTION = (X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT)
# Transfer function, white point and primaries.
COLORIMETRY = (301, 318, 319)
# What EXIF allows in its main directory: the above, make, model, software, date, artist, copyright, ratings.
EXIF_MAIN = {
    DESCRIPTION,
    ORIENTATION,
    *RESOLUTION,
    *COLORIMETRY,
    271,
    272,
    305,
    306,
    315,
    316,
    33432,
    EXIF,
    GPS,
}
EXIF_MAIN |= {18246, 18249, *range(40091, 40096)}
_COLOUR_SPACE, _GAMMA, _PIXEL_DIMENSIONS = 40961, 42240, (40962, 40963)


class Tag(NamedTuple):
    """`value` is bytes for the byte and text types, a flat tuple of numbers, or a nested directory."""

    datatype: int
    value: Any


Directory = dict[int, Tag]

DAMAGED = "a damaged metadata tag is left out"

_quiet: ContextVar[bool] = ContextVar("quiet", default=False)
tifffile.logger().addFilter(lambda record: not _quiet.get())


@contextmanager
def quietly() -> Iterator[None]:
    """Drop what tifffile logs on this thread. We find damage ourselves, and say so once."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def read_directory(page: tifffile.TiffPage, pointers: tuple[int, ...] = (EXIF, GPS)) -> Directory:
    """Every tag as stored, without tifffile's interpretation of it. Of a repeated tag, the first."""
    file, handle = page.parent, page.parent.filehandle
    directory: Directory = {}
    for tag in page.tags:
        if tag.code in directory:
            continue
        handle.seek(tag.valueoffset)
        if tag.code in pointers:
            directory[tag.code] = Tag(LONG, _read_nested(file, tag.code))
        elif tag.code not in (EXIF, GPS, INTEROPERABILITY) and tag.dtype not in _POINTER_TYPES:
            raw = handle.read(tag.valuebytecount)
            if tag.dtype in (BYTE, ASCII, UNDEFINED) or tag.code == IPTC:
                # IPTC is bytes, though Photoshop declares it as LONG.
                directory[tag.code] = Tag(UNDEFINED if tag.code == IPTC else int(tag.dtype), raw)
            else:
                numbers = np.frombuffer(raw, file.byteorder + tag.dataformat[-1])
                directory[tag.code] = Tag(int(tag.dtype), tuple(numbers.tolist()))
    return directory


def _read_nested(file: tifffile.TiffFile, code: int) -> Directory:
    page = _nested_page(file)
    return {} if page is None else read_directory(page, (INTEROPERABILITY,) if code == EXIF else ())


def _nested_page(file: tifffile.TiffFile) -> tifffile.TiffPage | None:
    """The directory at the file's position."""
    try:
        with quietly():  # It is no page, so tifffile misses the pixels.
            return tifffile.TiffPage(file, index=0)
    except tifffile.TiffFileError:
        # Careless editors leave such pointers dangling.
        return None


def only(directory: Directory, codes: Collection[int]) -> Directory:
    return {code: tag for code, tag in directory.items() if code in codes}


def without(directory: Directory, codes: Collection[int]) -> Directory:
    return only(directory, directory.keys() - set(codes))


def text(directory: Directory, code: int) -> bytes:
    tag = directory.get(code)
    return tag.value.rstrip(b"\0") if tag and isinstance(tag.value, bytes) else b""


def numbers(tag: Tag) -> list[float]:
    if tag.datatype in (RATIONAL, SIGNED_RATIONAL):
        return [above / (below or 1) for above, below in zip(tag.value[::2], tag.value[1::2], strict=True)]
    return list(tag.value)


def maker_note_offset(file: tifffile.TiffFile) -> int | None:
    if (pointer := file.pages.first.tags.get(EXIF)) is None:
        return None
    file.filehandle.seek(pointer.valueoffset)
    page = _nested_page(file)
    return page.tags[MAKER_NOTE].valueoffset if page is not None and MAKER_NOTE in page.tags else None


def for_display(directory: Directory) -> Directory:
    """The fields that say which way up the picture is and in what colours.

    Cameras mark Adobe RGB with no profile, by the colour space and the interoperability index alone.
    """
    kept = only(directory, (ORIENTATION, *COLORIMETRY))
    details = directory[EXIF].value if EXIF in directory else {}
    if _COLOUR_SPACE in details and details[_COLOUR_SPACE].value != (1,):
        kept[EXIF] = Tag(LONG, only(details, (_COLOUR_SPACE, _GAMMA, INTEROPERABILITY)))
    return kept


def for_crop(directory: Directory) -> Directory:
    """Without the fields that describe the whole picture."""
    kept = without(directory, (PHOTOSHOP,))
    if EXIF in kept:
        kept[EXIF] = Tag(LONG, without(kept[EXIF].value, _PIXEL_DIMENSIONS))
    return kept


def exif_directory(block: bytes) -> Directory:
    """The fields of an EXIF block, without its thumbnail."""
    with quietly(), tifffile.TiffFile(io.BytesIO(block)) as file:
        return only(read_directory(file.pages.first), EXIF_MAIN) if file.pages else {}


def exif_block(directory: Directory) -> bytes | None:
    """The fields of `directory` that EXIF allows, as a block for JPEG, PNG or WebP."""
    if not (fields := only(directory, EXIF_MAIN)):
        return None
    import tifftools

    block = io.BytesIO()
    tifftools.write_tiff([_for_tifftools(fields)], block, ifdsFirst=True)
    return block.getvalue()


def nested_directories(directory: Directory) -> Directory:
    return {code: tag for code, tag in only(directory, (EXIF, GPS)).items() if tag.value}


def copy_with_nested(tiff: BinaryIO, directories: list[Directory], target: BinaryIO) -> None:
    """Copy a TIFF file, giving each page its EXIF and GPS directories, which tifffile cannot write."""
    import tifftools

    structure = tifftools.read_tiff(tiff)
    for page, directory in zip(structure["ifds"], directories, strict=True):
        page["tags"] |= _for_tifftools(nested_directories(directory))["tags"]
    # With the directories first, the planes stay contiguous, as ImageJ needs.
    tifftools.write_tiff(structure, target, ifdsFirst=True)


def for_tifffile(directory: Directory) -> list[tuple[int, int, int, Any, bool]]:
    """The plain tags, as `extratags`."""
    return [
        (code, datatype, len(value) // (2 if datatype in (RATIONAL, SIGNED_RATIONAL) else 1), value, True)
        for code, (datatype, value) in directory.items()
        if value and not isinstance(value, dict)
    ]


def _for_tifftools(directory: Directory) -> dict[str, Any]:
    tags: dict[int, dict[str, Any]] = {}
    for code, (datatype, value) in directory.items():
        if not isinstance(value, dict):
            tags[code] = {
                "datatype": datatype,
                "data": value.removesuffix(b"\0") if datatype == ASCII else value,
            }
        elif value:
            tags[code] = {"datatype": _POINTER_TYPES[0], "ifds": [[_for_tifftools(value)]]}
    return {"tags": tags}
