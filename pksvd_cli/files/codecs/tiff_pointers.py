"""Tags whose values are offsets into the file. Copied as they are, they would point at something else in the result."""

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate

from tifffile import DATATYPE, TiffFile, TiffPage, TiffPageSeries

from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

# The blocks of MetaMorph, Olympus SIS, FluoView and Zeiss LSM hold offsets of their own.
VENDOR_POINTERS = (33628, 33629, 33630, 33631, 33471, 33560, 34361, 34412)
_KNOWN_POINTERS = {
    400,  # TIFF-FX's global parameters
    20520,  # GDI+'s thumbnail
    33424,  # Kodak's directory
    33858,  # DEFF's extended tags
    34263,  # JPL's cartographic directory
    34710,  # MarCCD's header, which its readers expect at a fixed place
    34954,  # Leaf's directory
    40976,  # Samsung's raw rows
    50933,  # DNG's extra camera profiles
    65324,  # NDPI's high bytes of the offsets
    65426,  # NDPI's restart markers
    65432,  # Their high bytes
}
# Private tags that are known to hold plain numbers: sizes, IPTC, ISO speeds, LERC's and ImageJ's.
_KNOWN_NUMBERS = {32997, 32998, 33300, 33301, tags.IPTC, 34855, *range(34865, 34870), 40962, 40963, 50674, 50838}
_OFFSET_TYPES = (DATATYPE.LONG, DATATYPE.SLONG, DATATYPE.LONG8)
_TVIPS = 37706
_TVIPS_HEADER_BYTES = {1: 244, 2: 6312}  # By version.
# The first directory usually starts at 8 or 16, which are far likelier to be plain numbers.
_HEADER_BYTES = 16
_PROBE_BYTES = 4096


def pointed_blocks(page: TiffPage) -> Directory:
    """The self-contained blocks that the page's tags point to, each as the value of its tag.

    The tag's entry then holds the block's new offset, where it held the old one.
    """
    if (tag := page.tags.get(_TVIPS)) is None:
        return {}
    handle = page.parent.filehandle
    handle.seek(tag.valueoffset)
    block = handle.read(max(*_TVIPS_HEADER_BYTES.values(), tag.valuebytecount))
    (version,) = struct.unpack_from(page.parent.byteorder + "i", block.ljust(4))
    length = _TVIPS_HEADER_BYTES.get(version)
    if length is None or len(block) < length:
        return {}
    return {_TVIPS: Tag(tags.UNDEFINED, block[: max(length, tag.valuebytecount)])}


def immovable_tags(file: TiffFile, pages: list[TiffPage], series: list[TiffPageSeries]) -> set[int]:
    """The codes of the tags that point into the file, and whose targets cannot be carried along.

    An unknown private tag counts if every one of its values, on every page, looks like an offset.
    """
    directories = [directory for page in pages for directory in (page, *tags.nested_pages(page))]
    found = set()
    candidates: dict[int, set[int]] = defaultdict(set)
    for directory in directories:
        carried = pointed_blocks(directory)
        for tag in directory.tags:
            if tag.code in (*carried, *tags.NESTED, tags.SUB_IFDS):
                continue
            is_pointer = tag.code == _TVIPS and tag.count == 1
            if is_pointer or tag.code in _KNOWN_POINTERS or tag.dtype in tags.POINTER_TYPES:
                found.add(tag.code)
            elif tag.code >= tags.FIRST_PRIVATE and tag.code not in _KNOWN_NUMBERS and tag.dtype in _OFFSET_TYPES:
                candidates[tag.code].update(filter(None, tags.read_tag(file, tag).value))
    if candidates:
        extents = _Extents(file, directories, series)
        found |= {code for code, values in candidates.items() if values and all(map(extents.is_target, values))}
    return found - set(VENDOR_POINTERS)


def without_tags(directory: Directory, codes: Collection[int]) -> Directory:
    """Without these tags at any depth."""
    kept = tags.without(directory, codes)
    for code, tag in tags.only(kept, tags.NESTED).items():
        kept[code] = Tag(tag.datatype, without_tags(tag.value, codes))
    return kept


class _Extents:
    """The byte ranges that the file's structure accounts for."""

    def __init__(self, file: TiffFile, directories: list[TiffPage], series: list[TiffPageSeries]) -> None:
        ranges = [(0, 0), (file.filehandle.size, 0)]
        for directory in directories:
            ranges.extend(_ranges_of(directory))
        # Contiguous planes need not each have a page.
        ranges.extend((each.dataoffset, each.nbytes) for each in series if each.dataoffset is not None)
        ranges.sort()
        self._handle = file.filehandle
        self._starts = [start for start, _ in ranges]
        self._reach = list(accumulate((start + length for start, length in ranges), max))

    def is_target(self, offset: int) -> bool:
        """Whether a directory, a value or a strip starts there, or data lies there that nothing else accounts for."""
        if not _HEADER_BYTES < offset < self._handle.size:
            return False
        following = bisect_right(self._starts, offset)
        if self._starts[following - 1] == offset:
            return True
        if self._reach[following - 1] > offset:
            return False
        self._handle.seek(offset)
        return any(self._handle.read(min(self._starts[following] - offset, _PROBE_BYTES)))  # Zeros are padding.


def _ranges_of(directory: TiffPage) -> Iterator[tuple[int, int]]:
    """The offset and length of the directory, of each value that lies outside it, and of each strip or tile."""
    form = directory.parent.tiff
    yield directory.offset, form.tagnosize + len(directory.tags) * form.tagsize + form.offsetsize
    for tag in directory.tags:
        if tag.valuebytecount > form.offsetsize:
            yield tag.valueoffset, tag.valuebytecount
    yield from zip(directory.dataoffsets, directory.databytecounts, strict=False)
