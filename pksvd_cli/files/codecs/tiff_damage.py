"""Finding the damage that tifffile passes over. It only logs it, at levels that change between its versions."""

import struct
from math import prod

from tifffile import TiffFile, TiffPage, TiffPageSeries

from pksvd_cli.files.codecs import tiff_tags as tags

CIRCULAR = "its list of pages runs in a circle"
# Without these a page cannot be decoded as it was meant, or its place in a stack is unknown.
_ESSENTIAL = {*range(256, 260), 262, tags.DESCRIPTION, 273, 277, 278, 279, 284, 317, 320, *range(322, 326), 339}
_BYTE_COUNTS = (279, 325)
_SAMPLES_PER_PIXEL = 277
_MOST_SAMPLES = 65535
# Tiles may overhang a small picture, and each is decoded whole. This counts samples.
_LARGEST_OVERHANG = 1 << 26


def _directory(page: TiffPage) -> tuple[set[int], int]:
    """The codes of the tags that the page lists, and the offset of the next page."""
    form = page.parent.tiff
    handle = page.parent.filehandle
    handle.seek(page.offset)
    (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    entries = handle.read(count * form.tagsize)
    codes = {
        struct.unpack_from(f"{form.byteorder}H", entries, start)[0] for start in range(0, len(entries), form.tagsize)
    }
    return codes, struct.unpack(form.offsetformat, handle.read(form.offsetsize))[0]


def _malformed(page: TiffPage) -> set[int]:
    """The codes of the tags that tifffile takes as they come, though their types or values make no sense."""
    codes = set()
    if tags.ICC in page.tags and tags.profile(page) is None:
        codes.add(tags.ICC)
    if tags.COLOUR_MAP in page.tags and page.tags[tags.COLOUR_MAP].count < 3:
        codes.add(tags.COLOUR_MAP)
    if page.samplesperpixel > _MOST_SAMPLES:
        codes.add(_SAMPLES_PER_PIXEL)
    return codes


def check_pages(file: TiffFile, pages: list[TiffPage]) -> list[str]:
    """Raise if a page or its pixels are not all there. Returns a note if only other metadata is damaged."""
    _, beyond_the_last = _directory(file.pages[-1].aspage())
    if any(page.offset == beyond_the_last for page in pages):
        raise ValueError(CIRCULAR)
    if beyond_the_last:
        raise EOFError("it is cut short, or its list of pages is broken")
    lost: set[int] = set()
    for page in pages:
        lost |= _directory(page)[0] - {tag.code for tag in page.tags}
        lost |= _malformed(page)
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max([*ends, *(page.subifds or ())], default=0) > file.filehandle.size:
            raise EOFError("it is cut short")
        if page.size and min(len(page.dataoffsets), len(page.databytecounts)) < prod(page.chunked):
            raise ValueError("some of its strips or tiles are missing")
        if page.size and not any(page.databytecounts) and not any(code in page.tags for code in _BYTE_COUNTS):
            raise ValueError("the lengths of its strips or tiles are missing")  # tifffile would give zeros.
        if page.is_tiled and prod(page.chunks) > page.size + _LARGEST_OVERHANG:
            raise ValueError("its tiles are far larger than the picture")
    if lost & _ESSENTIAL:
        raise ValueError(f"its tag {min(lost & _ESSENTIAL)} is damaged")
    return [tags.DAMAGED] if lost else []


def check_imagej(file: TiffFile, pages: list[TiffPage]) -> None:
    """ImageJ's planes follow each other, whether or not each has a page."""
    declared = (file.imagej_metadata or {}).get("images", 1)
    first = pages[0]
    if isinstance(declared, int) and declared > len(pages):
        is_whole = first.is_final and first.dataoffsets[0] + declared * first.nbytes <= file.filehandle.size
        if not is_whole:
            raise EOFError(f"it holds {len(pages)} of the {declared:,} planes that it declares")


def check_series(file: TiffFile, series: TiffPageSeries) -> None:
    """Raise if the planes that a description declares are not all there."""
    page = series.keyframe
    if series.dataoffset is not None and page.size:
        declared = series.size // page.size
        present = (file.filehandle.size - series.dataoffset) // page.nbytes
        if present < declared:
            raise EOFError(f"it holds {present:,} of the {declared:,} planes that it declares")
    if any(each is None for each in series):
        raise EOFError("some of its planes are missing")
