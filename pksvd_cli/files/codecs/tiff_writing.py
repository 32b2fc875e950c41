"""Writing TIFF page by page, each with the tags that it came with."""

import io
import json
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import prod
from typing import Any, BinaryIO, cast

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from pksvd_cli.files.codecs import ome
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_places import moved
from pksvd_cli.files.codecs.tiff_series import toggle_lab_signs
from pksvd_cli.files.codecs.tiff_storage import TiffStorage
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.picture import Series

# Leaves room below 4 GiB for the tags, and for noise that compression makes larger.
_CLASSIC_BYTES = 2**32 - 2**27
_PHOTOMETRICS = {"rgb": PHOTOMETRIC.RGB, "cmyk": PHOTOMETRIC.SEPARATED}
_SUBFILE_TYPE = 254


def write_image(series: list[Series], stream: BinaryIO) -> None:
    storages = [_with_shape(each, each.metadata.tiff or _new_storage(each)) for each in series]
    if storages[0].kind == "ome":
        images = [
            (len(_page_indices(each, storage)), each.layout.height, each.layout.width, each.layout.dtype)
            for each, storage in zip(series, storages, strict=True)
        ]
        storages[0] = storages[0].with_description(ome.for_pages(storages[0].description, images))
    too_large = sum(each.pixels.nbytes for each in series) > _CLASSIC_BYTES
    if too_large and len(series) == 1 and storages[0].kind == "imagej" and not storages[0].packed_bits:
        _write_large_imagej(series[0], storages[0], stream)
    else:
        _write_pages(series, storages, stream, bigtiff=storages[0].bigtiff or too_large)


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
    target = io.BytesIO() if has_nested else stream
    # The byte order stays, because private blocks such as ImageJ's depend on it.
    byteorder: Any = storages[0].byteorder
    with tifffile.TiffWriter(target, bigtiff=bigtiff, byteorder=byteorder, ome=False) as writer:
        written = [
            directory
            for each, storage in zip(series, storages, strict=True)
            for directory in _write_series(writer, each, storage)
        ]
    if has_nested:
        tags.copy_with_nested(target, written, stream)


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


def _page_indices(series: Series, storage: TiffStorage) -> list[tuple[int, ...]]:
    return list(np.ndindex(series.pixels.shape[: -len(storage.page_axes)]))


def _encoding(series: Series, storage: TiffStorage) -> dict[str, Any]:
    is_integer = series.layout.dtype.kind != "f"
    bits = storage.packed_bits if is_integer else None
    # Deflate stands in for every compression, since it is lossless. tifffile cannot compress odd depths.
    # There is no predictor, which ImageJ before 1.53v would ignore, showing garbage with no error.
    compressed = storage.compressed and bits in (None, 1)
    table = series.lookup_table
    return {
        "photometric": storage.photometric if table is None else PHOTOMETRIC.PALETTE,
        "colormap": None if table is None else table.T,
        "planarconfig": {0: "separate", -1: None}.get(storage.page_axes.find("S"), "contig"),
        "extrasamples": storage.extrasamples or None,
        "volumetric": "Z" in storage.page_axes,
        "tile": None if bits else storage.tile,
        "bitspersample": bits,
        "compression": "adobe_deflate" if compressed else None,
        "compressionargs": {"level": 3} if compressed else None,
        "iccprofile": series.metadata.icc,
        "software": False,
        "metadata": None,
        "maxworkers": 1,
    }


def _tag_options(directory: Directory) -> dict[str, Any]:
    """tifffile takes a few tags only as arguments of their own."""
    own = (_SUBFILE_TYPE, *tags.RESOLUTION)
    kind, across, down, unit = (directory[code].value if code in directory else None for code in own)
    has_resolution = all(ratio and len(ratio) == 2 and ratio[1] for ratio in (across, down))
    return {
        "subfiletype": kind[0] if kind else None,
        "resolution": (across, down) if has_resolution else None,
        "resolutionunit": unit[0] if unit and unit[0] in range(1, 6) else None,
        "extratags": tags.for_tifffile(tags.without(directory, own)),
    }


def _with_shape(series: Series, storage: TiffStorage) -> TiffStorage:
    """tifffile's own description states the shape, which a crop or an expanded palette changes."""
    if storage.kind != "shaped":
        return storage
    fields: dict[str, Any] = {}
    with suppress(ValueError):  # It is absent, or of the old form that has nothing but the shape.
        fields = json.loads(storage.description)
    fields.pop("truncated", None)
    if not fields or prod(fields["shape"]) != series.pixels.size:
        fields |= {"shape": series.pixels.shape, "axes": series.layout.axes}
    return storage.with_description(json.dumps(fields).encode())


def _new_storage(series: Series) -> TiffStorage:
    """For pixels from another format, which end in the axes YX or YXS."""
    layout, metadata = series.layout, series.metadata
    directory = tags.exif_directory(metadata.exif) if metadata.exif else {}
    if layout.orientation != 1:
        directory[tags.ORIENTATION] = Tag(tags.SHORT, (layout.orientation,))
    if metadata.dpi and tags.X_RESOLUTION not in directory:
        for code, dots in zip((tags.X_RESOLUTION, tags.Y_RESOLUTION), metadata.dpi, strict=True):
            directory[code] = Tag(tags.RATIONAL, Fraction(dots).limit_denominator(5000).as_integer_ratio())
        directory[tags.RESOLUTION_UNIT] = Tag(tags.SHORT, (2,))
    if metadata.comment:
        texts = (tags.text(directory, tags.DESCRIPTION).strip(), metadata.comment)
        directory[tags.DESCRIPTION] = Tag(tags.ASCII, b"\n".join(filter(None, texts)))
    for code, datatype, block in (
        (tags.XMP, tags.BYTE, metadata.xmp),
        (tags.IPTC, tags.UNDEFINED, metadata.iptc),
    ):
        if block:
            directory[code] = Tag(datatype, block)
    photometric = _PHOTOMETRICS.get(layout.colour, PHOTOMETRIC.MINISBLACK)
    extrasamples = [EXTRASAMPLE.UNSPECIFIED] * (layout.length("S") - tifffile.TIFF.PHOTOMETRIC_SAMPLES[photometric])
    if layout.alpha is not None:
        extrasamples[layout.alpha - layout.length("S")] = EXTRASAMPLE.UNASSALPHA
    page_axes = "YXS" if "S" in layout.axes else "YX"
    storage = TiffStorage(page_axes, photometric, tuple(extrasamples), pages=(directory,))
    if layout.axes != page_axes:
        storage = replace(storage, kind="shaped")
    bits = (layout.maximum or 0).bit_length()
    return replace(storage, packed_bits=bits) if layout.maximum == 2**bits - 1 and bits in (1, 2, 4) else storage
