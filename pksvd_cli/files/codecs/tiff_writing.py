"""Writing TIFF page by page, each with the tags that it came with."""

import io
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, BinaryIO, cast

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from pksvd_cli.files.codecs import ome
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_places import moved
from pksvd_cli.files.codecs.tiff_series import toggle_lab_signs
from pksvd_cli.files.codecs.tiff_spacing import read_spacing, with_spacing
from pksvd_cli.files.codecs.tiff_storage import TiffStorage, description_kind
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.series import Series
from pksvd_cli.volume.volume import Spacing

# Leaves room below 4 GiB for the tags, and for noise that compression makes larger.
_CLASSIC_BYTES = 2**32 - 2**27
_PHOTOMETRICS = {"rgb": PHOTOMETRIC.RGB, "cmyk": PHOTOMETRIC.SEPARATED}
# For each maximum, the depth below a byte that it fills.
_PACKED_BITS: dict[int | None, int] = {1: 1, 3: 2, 15: 4}
_NOT_OME = "the result has no OME-XML, whatever its name says: convert it with bfconvert if you need that"


def write_image(series: list[Series], stream: BinaryIO, *, as_ome: bool = False) -> list[str]:
    """Returns notes on what had no place in the file. `as_ome`: its name promises an OME-TIFF."""
    notes = []
    storages = []
    for each in series:
        storage = each.metadata.tiff
        if storage is None:
            spacing = each.metadata.spacing
            storage = _new_storage(each, spacing, alone=len(series) == 1, as_ome=as_ome)
            notes += _notes_on_spacing(spacing, storage)
        storages.append(_with_shape(each, storage))
    if storages[0].kind == "ome":
        images = [
            (prod(_page_grid(each, storage)), each.layout.height, each.layout.width, each.layout.dtype)
            for each, storage in zip(series, storages, strict=True)
        ]
        storages[0] = storages[0].with_description(ome.for_pages(storages[0].description, images))
    elif as_ome:
        notes.append(_NOT_OME)
    too_large = sum(each.pixels.nbytes for each in series) > _CLASSIC_BYTES
    if too_large and len(series) == 1 and storages[0].kind == "imagej" and not storages[0].packed_bits:
        _write_large_imagej(series[0], storages[0], stream)
    else:
        _write_pages(series, storages, stream, bigtiff=storages[0].bigtiff or too_large)
    return notes


def _notes_on_spacing(spacing: Spacing, storage: TiffStorage) -> list[str]:
    written = read_spacing(storage)
    # A step of 1 in no unit is what every reader assumes.
    lost = [axis for axis, step in spacing.items() if axis not in written and step != (1, "")]
    return [f"left out, as this TIFF has no place for it: the step along {', '.join(lost)}"] if lost else []


def _write_large_imagej(series: Series, storage: TiffStorage, stream: BinaryIO) -> None:
    """ImageJ cannot open BigTIFF. Its own large stacks have one page, after whose pixels the other planes follow."""
    others = (series.pixels[index] for index in _page_indices(series, storage))
    first = next(others)
    page = series.with_pixels(first, axes=series.layout.axes[-first.ndim :])
    _write_pages([page], [replace(storage, compressed=False, tile=None)], stream, bigtiff=False)
    stream.seek(0, io.SEEK_END)
    for plane in others:
        stream.write(np.ascontiguousarray(plane, plane.dtype.newbyteorder(cast(Any, storage.byteorder))).data)


def _write_pages(series: list[Series], storages: list[TiffStorage], stream: BinaryIO, *, bigtiff: bool) -> None:
    has_nested = any(tags.nested_directories(page) for storage in storages for page in storage.pages)
    if not has_nested:
        _write_plain_pages(series, storages, stream, bigtiff=bigtiff)
        return
    # EXIF and GPS can only be added while a whole file is copied.
    is_large = any(each.stored for each in series)
    with tempfile.TemporaryFile() if is_large else io.BytesIO() as draft:
        written = _write_plain_pages(series, storages, draft, bigtiff=bigtiff)
        tags.copy_with_nested(draft, written, stream)


def _write_plain_pages(
    series: list[Series], storages: list[TiffStorage], stream: BinaryIO, *, bigtiff: bool
) -> list[Directory]:
    """Returns the tags of each page, of which the nested ones are not written."""
    # The byte order stays, because private blocks such as ImageJ's depend on it.
    byteorder: Any = storages[0].byteorder
    with tifffile.TiffWriter(
        tifffile.FileHandle(stream, "wb", name="result.tif"), bigtiff=bigtiff, byteorder=byteorder, ome=False
    ) as writer:
        return [
            directory
            for each, storage in zip(series, storages, strict=True)
            for directory in _write_series(writer, each, storage)
        ]


def _write_series(writer: tifffile.TiffWriter, series: Series, storage: TiffStorage) -> list[Directory]:
    """Returns the tags of each page written."""
    options = _encoding(series, storage)
    # ImageJ reads only the first page's tags, and expects the other planes right after its pixels.
    contiguous = storage.kind == "imagej" and not (options["compression"] or options["tile"] or storage.packed_bits)
    shared = tags.only(storage.pages[0], (tags.ORIENTATION, *tags.RESOLUTION))
    directories = []
    for number, index in enumerate(_page_indices(series, storage)):
        directory = storage.pages[number] if number < len(storage.pages) else shared
        if series.metadata.cropped:
            directory = moved(tags.for_crop(directory), *series.metadata.cropped)
        page = series.pixels[index]
        if storage.photometric == PHOTOMETRIC.CIELAB:
            page = page.copy()
            toggle_lab_signs(page, storage.page_axes.find("S"))
        if storage.packed_bits == 1 and page.dtype.kind == "u":
            page = page.astype(bool)
        writer.write(
            np.ascontiguousarray(page),
            contiguous=contiguous and number > 0,
            **options,
            **_tag_options(directory),
        )
        directories.append(directory)
    return directories


def _page_grid(series: Series, storage: TiffStorage) -> tuple[int, ...]:
    """The lengths of the axes that count pages."""
    return series.pixels.shape[: -len(storage.page_axes)]


def _page_indices(series: Series, storage: TiffStorage) -> Iterator[tuple[int, ...]]:
    return np.ndindex(_page_grid(series, storage))


def _encoding(series: Series, storage: TiffStorage) -> dict[str, Any]:
    is_integer = series.layout.dtype.kind != "f"
    bits = storage.packed_bits if is_integer else None
    # Deflate stands in for every compression, since it is lossless. tifffile cannot compress odd depths.
    # There is no predictor, which ImageJ before 1.53v would ignore, showing garbage with no error.
    compressed = storage.compressed and bits in (None, 1)
    volumetric = "Z" in storage.page_axes
    tile = storage.tile if volumetric or not storage.tile else storage.tile[-2:]
    # Readers take tiles of any size, but the standard and tifffile's writer ask for multiples of 16.
    is_tiled = tile and not bits and not any(side % 16 for side in tile[-2:])
    table = series.lookup_table
    return {
        "photometric": storage.photometric if table is None else PHOTOMETRIC.PALETTE,
        "colormap": None if table is None else table.T,
        "planarconfig": {0: "separate", -1: None}.get(storage.page_axes.find("S"), "contig"),
        "extrasamples": storage.extrasamples or None,
        "volumetric": volumetric,
        "tile": tile if is_tiled else None,
        "bitspersample": bits,
        "compression": "adobe_deflate" if compressed else None,
        "compressionargs": {"level": 3} if compressed else None,
        "iccprofile": series.metadata.icc,
        "software": False,
        "metadata": None,
        "maxworkers": 1,
    }


def _tag_options(directory: Directory) -> dict[str, Any]:
    """tifffile takes the resolution only as arguments of its own."""
    across = tags.ratio(directory, tags.X_RESOLUTION)
    down = tags.ratio(directory, tags.Y_RESOLUTION)
    unit = tags.whole_number(directory, tags.RESOLUTION_UNIT)
    return {
        "resolution": (across, down) if across and down else None,
        "resolutionunit": unit if unit in range(1, 6) else None,
        "extratags": tags.for_tifffile(tags.without(directory, tags.RESOLUTION)),
    }


def _with_shape(series: Series, storage: TiffStorage) -> TiffStorage:
    """tifffile's own description states the shape, which a crop or an expanded palette changes."""
    if storage.kind != "shaped":
        return storage
    fields = storage.shaped_fields
    fields.pop("truncated", None)
    if "shape" not in fields or prod(fields["shape"]) != series.pixels.size:
        fields |= {"shape": series.pixels.shape, "axes": series.layout.axes}
    return storage.with_description(json.dumps(fields).encode())


def _new_storage(series: Series, spacing: Spacing, *, alone: bool = True, as_ome: bool = False) -> TiffStorage:
    """For pixels from another format, which end in the axes YX or YXS. `alone`: the file holds no other series."""
    layout = series.layout
    photometric = _PHOTOMETRICS.get(layout.colour, PHOTOMETRIC.MINISBLACK)
    extrasamples = [EXTRASAMPLE.UNSPECIFIED] * (layout.length("S") - tifffile.TIFF.PHOTOMETRIC_SAMPLES[photometric])
    if layout.alpha is not None:
        extrasamples[layout.alpha - layout.length("S")] = EXTRASAMPLE.UNASSALPHA
    page_axes = "YXS" if "S" in layout.axes else "YX"
    storage = TiffStorage(
        page_axes,
        photometric,
        tuple(extrasamples),
        kind="" if layout.axes == page_axes else "shaped",
        pages=(_new_directory(series),),
        packed_bits=_PACKED_BITS.get(layout.maximum),
    )
    return with_spacing(storage, layout, spacing, alone=alone, as_ome=as_ome)


def _new_directory(series: Series) -> Directory:
    metadata = series.metadata
    directory = tags.exif_directory(metadata.exif) if metadata.exif else {}
    if series.layout.orientation != 1:
        directory[tags.ORIENTATION] = Tag(tags.SHORT, (series.layout.orientation,))
    if metadata.dpi and tags.X_RESOLUTION not in directory:
        for code, dots in zip((tags.X_RESOLUTION, tags.Y_RESOLUTION), metadata.dpi, strict=True):
            directory[code] = Tag(tags.RATIONAL, tags.rational(dots, largest_denominator=5000))
        directory[tags.RESOLUTION_UNIT] = Tag(tags.SHORT, (tifffile.RESUNIT.INCH.value,))
    if metadata.comment:
        texts = (tags.text(directory, tags.DESCRIPTION).strip(), metadata.comment)
        directory[tags.DESCRIPTION] = Tag(tags.ASCII, b"\n".join(filter(None, texts)))
    if description_kind(description := tags.text(directory, tags.DESCRIPTION)):
        # It came along from some stack, and readers would apply it to this file unless it is quoted.
        directory[tags.DESCRIPTION] = Tag(tags.ASCII, b'"%s"' % description.partition(b"\0")[0])
    if metadata.xmp:
        directory[tags.XMP] = Tag(tags.BYTE, metadata.xmp)
    if metadata.iptc:
        directory[tags.IPTC] = Tag(tags.UNDEFINED, metadata.iptc)
    return directory
