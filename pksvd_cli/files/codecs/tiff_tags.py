"""TIFF directories as plain data. An EXIF block is one too, so this also moves EXIF in and out of TIFF."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

BYTE = 1
ASCII = 2
SHORT = 3
LONG = 4
RATIONAL = 5
UNDEFINED = 7
SIGNED_RATIONAL = 10
POINTER_TYPES = (13, 18)

SUBFILE_TYPE = 254
DESCRIPTION = 270
ORIENTATION = 274
X_RESOLUTION = 282
Y_RESOLUTION = 283
RESOLUTION_UNIT = 296
SOFTWARE = 305
COLOUR_MAP = 320
SUB_IFDS = 330
XMP = 700
FIRST_PRIVATE = 32768
IPTC = 33723
PHOTOSHOP = 34377
EXIF = 34665
ICC = 34675
GPS = 34853
MAKER_NOTE = 37500
INTEROPERABILITY = 40965
NO_DATA = 42113  # GDAL's, as text.

NESTED = (EXIF, GPS, INTEROPERABILITY)
VALUE_RANGE = (280, 281, 340, 341)
RESOLUTION = (X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT)
# Transfer function, white point and primaries.
COLORIMETRY = (301, 318, 319)
# Make, model, software, date, artist, computer and copyright, then Windows' ratings and captions.
_EXIF_TEXTS = (271, 272, SOFTWARE, 306, 315, 316, 33432, 18246, 18249, *range(40091, 40096))
# What EXIF allows in its main directory.
EXIF_MAIN = {DESCRIPTION, ORIENTATION, *RESOLUTION, *COLORIMETRY, *_EXIF_TEXTS, EXIF, GPS}
# The offsets of strips, tiles, further directories and JPEG data. In a nested directory they lead to a thumbnail.
_DATA_OFFSETS = (273, 288, 324, SUB_IFDS, 400, 513, 519, 520, 521)
_INCHES = 2
_COLOUR_SPACE = 40961
_GAMMA = 42240
_PIXEL_DIMENSIONS = (40962, 40963)
_LARGEST_TERM = 2**31 - 1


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
    directory: Directory = {}
    for tag in page.tags:
        if tag.code in directory:
            continue
        if tag.code in pointers:
            directory[tag.code] = Tag(LONG, _read_nested(page, tag.code))
        elif tag.code not in NESTED and tag.dtype not in POINTER_TYPES:
            directory[tag.code] = read_tag(page.parent, tag)
    return directory


def read_tag(file: tifffile.TiffFile, tag: tifffile.TiffTag) -> Tag:
    field_bytes = 8 if file.is_bigtiff else 4
    # tifffile takes some tags for offsets even if their values fit into the entry, after its code, type and count.
    is_inline = tag.valuebytecount <= field_bytes
    file.filehandle.seek(tag.offset + 4 + field_bytes if is_inline else tag.valueoffset)
    raw = file.filehandle.read(tag.valuebytecount)
    if tag.code == IPTC:
        return Tag(UNDEFINED, raw)  # It is bytes, though Photoshop declares it as LONG.
    if tag.dtype in (BYTE, ASCII, UNDEFINED):
        return Tag(int(tag.dtype), raw)
    return Tag(int(tag.dtype), tuple(np.frombuffer(raw, file.byteorder + tag.dataformat[-1]).tolist()))


def nested_pages(page: tifffile.TiffPage) -> list[tifffile.TiffPage]:
    """The page's EXIF, GPS and interoperability directories."""
    exif = _nested_page(page, EXIF)
    found = [exif, _nested_page(page, GPS)]
    if exif is not None:
        found.append(_nested_page(exif, INTEROPERABILITY))
    return [each for each in found if each is not None]


def _read_nested(page: tifffile.TiffPage, code: int) -> Directory:
    if (nested := _nested_page(page, code)) is None:
        return {}
    return without(read_directory(nested, (INTEROPERABILITY,) if code == EXIF else ()), _DATA_OFFSETS)


def _nested_page(page: tifffile.TiffPage, code: int) -> tifffile.TiffPage | None:
    """The directory that this tag of the page points to."""
    if (pointer := page.tags.get(code)) is None:
        return None
    page.parent.filehandle.seek(pointer.valueoffset)
    try:
        with quietly():  # It is no page, so tifffile misses the pixels.
            return tifffile.TiffPage(page.parent, index=0)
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


def profile(page: tifffile.TiffPage) -> bytes | None:
    """The ICC profile, unless its tag holds something other than bytes."""
    return page.iccprofile if isinstance(page.iccprofile, bytes) else None


def numbers(tag: Tag) -> list[float]:
    if tag.datatype in (RATIONAL, SIGNED_RATIONAL):
        return [above / (below or 1) for above, below in zip(tag.value[::2], tag.value[1::2], strict=True)]
    return list(tag.value)


def rational(value: float, largest_denominator: int = _LARGEST_TERM) -> tuple[int, int]:
    """The nearest numerator and denominator that a tag can hold."""
    value = min(value, _LARGEST_TERM)
    limit = min(largest_denominator, int(_LARGEST_TERM / max(value, 1)))
    return Fraction(float(value)).limit_denominator(limit).as_integer_ratio()


def ratio(directory: Directory, code: int) -> tuple[int, int] | None:
    """The tag's numerator and denominator, if it is one rational that is not negative."""
    tag = directory.get(code)
    if tag is None or tag.datatype not in (RATIONAL, SIGNED_RATIONAL) or len(tag.value) != 2:
        return None
    numerator, denominator = tag.value
    return (numerator, denominator) if numerator >= 0 and denominator > 0 else None


def positive_ratio(directory: Directory, code: int) -> tuple[int, int] | None:
    """A resolution of zero stands for an unknown one."""
    found = ratio(directory, code)
    return found if found and found[0] else None


def whole_number(directory: Directory, code: int) -> int | None:
    """The tag's first value, if that is an integer."""
    tag = directory.get(code)
    return tag.value[0] if tag and tag.value and isinstance(tag.value[0], int) else None


def resolution_unit(directory: Directory) -> int | None:
    return whole_number(directory, RESOLUTION_UNIT) if RESOLUTION_UNIT in directory else _INCHES


def imagej_block(fields: dict[str, Any], byteorder: Any) -> Directory:
    """The two tags that hold ImageJ's tables, labels and notes."""
    made = tifffile.imagej_metadata_tag(fields, byteorder)
    return {code: Tag(datatype, value) for code, datatype, _, value, _ in made}


def maker_note_offset(file: tifffile.TiffFile) -> int | None:
    page = _nested_page(file.pages.first, EXIF)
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
            tags[code] = {"datatype": POINTER_TYPES[0], "ifds": [[_for_tifftools(value)]]}
    return {"tags": tags}
