"""TIFF, through tifffile: finding every series of a file."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Any, BinaryIO

import tifffile
from tifffile import TiffFile, TiffFrame, TiffPage, TiffPageSeries

from pksvd_cli.errors import InputError
from pksvd_cli.files import foreign
from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, OtherFormat, ome
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_damage import CIRCULAR, check_imagej, check_pages, check_series
from pksvd_cli.files.codecs.tiff_pointers import VENDOR_POINTERS, immovable_tags
from pksvd_cli.files.codecs.tiff_series import LAYERS, SeriesReader
from pksvd_cli.files.codecs.tiff_spacing import ome_spacings
from pksvd_cli.files.codecs.tiff_writing import write_image
from pksvd_cli.files.formats import DNG, RAW, SIGNATURE_LENGTH, image_suffix
from pksvd_cli.files.series import Series

_DNG_VERSION = 50706
# A sensor's colour filter pattern, and Sony's raw file type.
_RAW_TAGS = (33422, 28672)
RAW_PHOTOMETRICS = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)
# These kinds of series are read from sibling files, or skip the tags of later pages.
_PLAIN_READING: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False, "is_scanimage": False}
_MICRO_MANAGER_MAGIC = (54773648).to_bytes(4, "little")
_SCANIMAGE_MAGIC = (117637889).to_bytes(4, "little")


def open_image(source: InputFile) -> Opened:
    _check_is_plain_tiff(source)
    stream = source.stream
    notes: list[str] = []
    with tags.quietly():
        file, xml = _open(stream, notes)
        pages = all_pages(file)
        if _DNG_VERSION in pages[0].tags:
            raise OtherFormat(DNG)
        if any(map(_is_raw, pages)):
            raise OtherFormat(RAW)
        notes += check_pages(file, pages)
        check_imagej(file, pages)
        all_series = _all_series(file, pages, notes)
        immovable = immovable_tags(file, pages, all_series)
        readers = _readers(file, pages, all_series, xml, immovable)
    if LAYERS in pages[0].tags:
        notes.append("its Photoshop layers are left out: the result is the flattened picture")
    if any(code in pages[0].tags for code in VENDOR_POINTERS) or _has_block_after_header(stream):
        notes.append("the instrument's private block of settings is left out: convert to OME-TIFF first to keep it")
    if any(reader.loses_no_data for reader in readers):
        notes.append("its value for no data is left out, since its palette becomes true colour")
    if immovable:
        codes = ", ".join(map(str, sorted(immovable)))
        notes.append(f"private tags that point to other places in the file are left out: {codes}")

    def load() -> list[Series]:
        with tags.quietly():
            loaded = [reader.load() for reader in readers]
        notes.extend(tags.DAMAGED for reader in readers if reader.has_dangling_pointer)
        return loaded

    def stored() -> list[Series]:
        with tags.quietly():
            on_disk = [reader.stored() for reader in readers]
        notes.extend(tags.DAMAGED for reader in readers if reader.has_dangling_pointer)
        return on_disk

    streams = all(reader.streams for reader in readers)
    return Opened([reader.layout for reader in readers], load, notes, stored if streams else None)


def _check_is_plain_tiff(source: InputFile) -> None:
    """Many cameras' and instruments' formats are TIFF inside, and a DICOM file may start as a TIFF does."""
    suffix = image_suffix(source.path.name) if source.path else ""
    start = source.stream.read(SIGNATURE_LENGTH)
    source.stream.seek(0)
    if advice := foreign.advice_for(start, suffix):
        raise InputError(advice)
    if suffix in RAW.extensions:
        raise OtherFormat(RAW)


def _is_raw(page: TiffPage) -> bool:
    return page.photometric in RAW_PHOTOMETRICS or any(code in page.tags for code in _RAW_TAGS)


def _readers(
    file: TiffFile, pages: list[TiffPage], all_series: list[TiffPageSeries], xml: bytes | None, immovable: set[int]
) -> list[SeriesReader]:
    depths = ome.significant_bits(xml) if xml else []
    if xml and len(depths) != sum(series.kind == "ome" for series in all_series):
        raise ValueError(ome.MISMATCH)
    names = ome.channel_names(xml) if xml else [_imagej_names(file, all_series[0])]
    spacings = ome_spacings(xml) if xml else []
    by_offset = {page.offset: page for page in pages}
    return [
        SeriesReader(
            series,
            by_offset,
            None if index else xml,
            depths[index] if index < len(depths) else 0,
            names[index] if index < len(names) else (),
            spacing=spacings[index] if index < len(spacings) else None,
            immovable=immovable,
        )
        for index, series in enumerate(all_series)
    ]


def _imagej_names(file: TiffFile, series: TiffPageSeries) -> tuple[str, ...]:
    """ImageJ labels each plane, and its channels come first."""
    labels = (file.imagej_metadata or {}).get("Labels")
    count = series.sizes.get("channel", 0)
    names = tuple(str(label).partition("\n")[0] for label in labels[:count]) if isinstance(labels, list) else ()
    return names if len(set(names)) == count and all(names) else ()


def _open(stream: BinaryIO, notes: list[str]) -> tuple[TiffFile, bytes | None]:
    file = TiffFile(stream, **_PLAIN_READING)
    if not file.pages:
        raise ValueError("it has no pages")
    if not file.is_ome:
        return file, None
    pages = _chain(file.pages)
    xml = ome.for_this_file(pages[0].description.encode(), len(pages))
    stream.seek(0)
    if xml is None:
        notes.append("its OME description is in another file, so the result is a plain TIFF")
        return TiffFile(stream, is_ome=False, **_PLAIN_READING), None
    ome.check_plane_sizes(xml, [page.size for page in pages])
    return TiffFile(stream, omexml=xml.decode(), is_shaped=False, **_PLAIN_READING), xml


def _has_block_after_header(stream: BinaryIO) -> bool:
    """Micro-Manager and ScanImage put their settings there, where no tag points."""
    stream.seek(8)
    start = stream.read(12)
    return start[:4] == _MICRO_MANAGER_MAGIC or start[8:] == _SCANIMAGE_MAGIC


def all_pages(file: TiffFile) -> list[TiffPage]:
    """Each page, followed by those of its SubIFDs."""
    return [page for top in _chain(file.pages) for page in (top, *_chain(top.pages or ()))]


def _chain(pages: Iterable[TiffPage | TiffFrame]) -> list[TiffPage]:
    """Older versions of tifffile would follow a loop for ever."""
    found: dict[int, TiffPage] = {}
    for page in pages:
        if page.offset in found:
            raise ValueError(CIRCULAR)
        found[page.offset] = page.aspage()
    return list(found.values())


def _all_series(file: TiffFile, pages: list[TiffPage], notes: list[str]) -> list[TiffPageSeries]:
    """The series that the file describes, then its other pages in runs of the same kind.

    For undescribed pages, tifffile's own grouping would reorder them, give them all the first one's palette,
    and take any half-sized picture for a preview.
    """
    described = [series for series in file.series if series.kind not in ("generic", "uniform")]
    described = [series for series in described if series.kind == "ome" or not series.keyframe.is_reduced]
    for series in described:
        check_series(file, series)
    taken = {page.offset for series in described for page in series if page is not None}
    if any(series.is_truncated or len(series) * series.keyframe.size < series.size for series in described):
        # One page stands for a whole run of planes, whose own pages would otherwise count twice.
        taken = {page.offset for page in pages if not page.is_reduced}
    rest = [page for page in pages if page.offset not in taken]
    levels = {page.offset for each in described for level in each.levels[1:] for page in level if page is not None}
    full_size = [page for page in rest if not page.is_reduced and page.offset not in levels]
    if not described and not full_size:
        full_size = rest
    if len(full_size) < len(rest):
        notes.append("its reduced copies (thumbnails or pyramid levels) are left out")
    for _, group in groupby(full_size, key=_appearance):
        run = list(group)
        shape = (len(run), *run[0].shape)
        axes = "I" + run[0].axes
        described.append(TiffPageSeries(run, shape, run[0].dtype, axes, parent=file, kind="generic"))
    return described


def _appearance(page: TiffPage) -> tuple[object, ...]:
    colours = None if page.colormap is None else page.colormap.tobytes()
    return page.hash, page.is_mask, colours, page.iccprofile, page.tags.valueof(tags.ORIENTATION)


CODEC = Codec(
    open_image,
    write_image,
    Capacity(
        measures=True,
        dtypes=None,
        several_series=True,
        metadata=("icc", "exif", "xmp", "iptc", "comment", "dpi", "spacing", "tiff"),
        lookup_table=True,
        unpacks_exif=True,
    ),
    variants={".ome": partial(write_image, as_ome=True)},
    writes_stored=True,
    decodes_in_place=True,
)
