"""Finding the damage that tifffile passes over. It only logs it, at levels that change between its versions."""

import struct
from math import prod

from tifffile import TiffFile, TiffPage

from pksvd_cli.files.codecs import tiff_tags as tags

# Without these a page cannot be decoded as it was meant, or its place in a stack is unknown.
_ESSENTIAL = {*range(256, 260), 262, tags.DESCRIPTION, 273, 277, 278, 279, 284, 317, 320, *range(322, 326), 339}


def _directory(page: TiffPage) -> tuple[set[int], int]:
    """The codes of the tags that the page lists, and the offset of the next page."""
    form, handle = page.parent.tiff, page.parent.filehandle
    handle.seek(page.offset)
    (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    entries = handle.read(count * form.tagsize)
    codes = {
        struct.unpack_from(f"{form.byteorder}H", entries, start)[0] for start in range(0, len(entries), form.tagsize)
    }
    return codes, struct.unpack(form.offsetformat, handle.read(form.offsetsize))[0]


def check_pages(file: TiffFile, pages: list[TiffPage]) -> list[str]:
    """Raise if a page or its pixels are not all there. Returns a note if only other metadata is damaged."""
    if _directory(file.pages[-1].aspage())[1]:
        raise EOFError("it is cut short, or its list of pages is broken")
    lost: set[int] = set()
    for page in pages:
        lost |= _directory(page)[0] - {tag.code for tag in page.tags}
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max([*ends, *(page.subifds or ())], default=0) > file.filehandle.size:
            raise EOFError("it is cut short")
        if page.size and min(len(page.dataoffsets), len(page.databytecounts)) < prod(page.chunked):
            raise ValueError("some of its strips or tiles are missing")
    if lost & _ESSENTIAL:
        raise ValueError(f"its tag {min(lost & _ESSENTIAL)} is damaged")
    return [tags.DAMAGED] * bool(lost)


def check_imagej(file: TiffFile, pages: list[TiffPage]) -> None:
    """ImageJ's planes follow each other, whether or not each has a page."""
    declared, first = (file.imagej_metadata or {}).get("images", 1), pages[0]
    if isinstance(declared, int) and declared > len(pages):
        is_whole = first.is_final and first.dataoffsets[0] + declared * first.nbytes <= file.filehandle.size
        if not is_whole:
            raise EOFError(f"it holds {len(pages)} of the {declared:,} planes that it declares")
