"""Fitting a series to the format that it is written in. `files.capacity` has already said that it can be."""

from dataclasses import replace

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files import views
from pksvd_cli.files.capacity import CAPACITIES, METADATA_FIELDS, developed_type, holds_profile, stores_grey_as_rgb
from pksvd_cli.files.failures import reading
from pksvd_cli.files.formats import DNG, NPY, PNM, TIFF, Format
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Picture, Series

_FIELD_NAMES = {
    "icc": "the ICC profile",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "comment": "the comment",
    "dpi": "the resolution",
    "spacing": "the voxel size",
    "aspect": "the pixels' aspect ratio",
    "png_chunks": "PNG's own text and colour chunks",
    "jpeg_segments": "JPEG's application segments",
    "gain_map": "the HDR gain map",
}


def fitted(series: Series, format: Format, *, strip_metadata: bool) -> tuple[Series, list[str]]:
    """The series as the format's writer takes it, and notes on whatever had no place there."""
    notes = []
    if (dtype := developed_type(series.layout, format)) is not None:
        from pksvd_cli.files.codecs.developing import developed

        series = developed(series, dtype)
    elif series.metadata.container and series.metadata.container.format == DNG != format:
        notes.append("the result holds the sensor's values, and is not developed")
    metadata = series.metadata.without_descriptions() if strip_metadata else series.metadata
    if not _stays_in(metadata, format):
        series = _reshaped(series, format)
        exif = _exif(series, metadata, format, strip_metadata)
        metadata = replace(metadata, exif=exif, spacing=series.metadata.spacing)
    notes += _notes_on(_left_out(series, metadata, format), format)
    if _moves_maker_note(metadata, format):
        notes.append("the camera's maker note had to move within EXIF, and some programs may now misread it")
    if not holds_profile(series.layout, format):
        metadata = replace(metadata, icc=None)
    if format in CAPACITIES:
        series = _for_display(series, format)
    return replace(series, metadata=metadata), notes


def as_shown(picture: Picture) -> Picture:
    """A camera's raw data developed, and anything else as it is."""
    if not picture.series[0].layout.raw:
        return picture
    from pksvd_cli.files.codecs.developing import developed

    return replace(picture, series=[developed(series, np.dtype(np.uint8)) for series in picture.series])


def described_for(series: Series, format: Format, *, strip_metadata: bool) -> tuple[Series, list[str]]:
    """As `fitted`, for a format whose writer takes the pixels as they are, and only its own metadata."""
    metadata = series.metadata.without_descriptions() if strip_metadata else series.metadata
    left_out = _left_out(series, metadata, format) + ["the orientation"] * (series.layout.orientation != 1)
    return replace(series, metadata=metadata), _notes_on(left_out, format)


def _notes_on(left_out: list[str], format: Format) -> list[str]:
    return [f"left out, as {format.name} has no place for it: {', '.join(left_out)}"] * bool(left_out)


def _stays_in(metadata: Metadata, format: Format) -> bool:
    """Whether the series is written with the structure that it came in."""
    return metadata.container.format == format if metadata.container else format == TIFF and metadata.tiff is not None


def _exif(series: Series, metadata: Metadata, format: Format, strip: bool) -> bytes | None:
    """The block as it was, wherever that is still true of the picture."""
    orientation = series.layout.orientation
    is_intact = metadata.tiff is None and not (strip or metadata.cropped or format == TIFF)
    if (is_intact and metadata.exif) or not (metadata.exif or metadata.tiff or orientation != 1):
        return metadata.exif
    from pksvd_cli.files.codecs import tiff_tags as tags

    directory: tags.Directory = {}
    if metadata.tiff is not None:
        # A stack's description is of no use elsewhere, and nor is a resolution that is not in inches.
        is_structural = metadata.tiff.kind in ("imagej", "ome", "shaped")
        directory = tags.without(metadata.tiff.pages[0], [tags.DESCRIPTION] * is_structural)
        if not (metadata.dpi and "exif" in METADATA_FIELDS[format]):
            directory = tags.without(directory, tags.RESOLUTION)
    elif metadata.exif:
        try:
            with reading("EXIF"):
                directory = tags.exif_directory(metadata.exif)
        except InputError:
            if not strip:
                raise InputError("its EXIF is damaged and cannot be rewritten: use --strip-metadata") from None
    if orientation != 1 or tags.ORIENTATION in directory:
        directory[tags.ORIENTATION] = tags.Tag(tags.SHORT, (orientation,))
    if metadata.cropped:
        directory = tags.for_crop(directory)
    return tags.exif_block(tags.for_display(directory) if strip else directory)


def _moves_maker_note(metadata: Metadata, format: Format) -> bool:
    """In TIFF the block cannot stay whole, and some makers count offsets from its start."""
    into_tiff = format == TIFF and metadata.exif is not None
    if "exif" not in METADATA_FIELDS[format] or not (into_tiff or metadata.tiff):
        return False
    from pksvd_cli.files.codecs import tiff_tags as tags

    directory = metadata.tiff.pages[0] if metadata.tiff else tags.exif_directory(metadata.exif or b"")
    return tags.EXIF in directory and tags.MAKER_NOTE in directory[tags.EXIF].value


def _reshaped(series: Series, format: Format) -> Series:
    """With the plane's axes last, and upright if the format has no orientation tag."""
    layout = series.layout
    container = series.metadata.container
    # The row order of a scientific format is no tag that its users' other programs would look for.
    keeps_tag = "exif" in METADATA_FIELDS[format] and not (container and container.format.measures)
    turn = layout.orientation != 1 and not keeps_tag
    if format == NPY and not (turn or series.metadata.tiff or series.metadata.container):
        return series
    if format.measures and format != NPY and not turn and layout.axes.endswith("YX"):
        return series
    leading = [axis for axis, letter in enumerate(layout.axes) if letter not in "YXS"]
    trailing = [layout.axes.index(letter) for letter in ("YXS" if layout.length("S") > 1 else "YX")]
    series = views.transposed(series, trailing if format in CAPACITIES else leading + trailing)
    return views.upright(series) if turn else series


def _for_display(series: Series, format: Format) -> Series:
    """The same look in a format that knows neither inverted grey, premultiplied alpha nor every depth."""
    layout, pixels = series.layout, series.pixels
    top = layout.maximum or np.iinfo(layout.dtype).max
    if layout.inverted or layout.premultiplied:
        pixels = pixels.copy()
        colours = np.atleast_3d(pixels)[..., : layout.samples]
        if layout.premultiplied:
            gain = np.float32(top) / np.maximum(pixels[..., -1:], 1, dtype=np.float32)
            colours[...] = np.minimum(np.rint(colours * gain), top)
        if layout.inverted:
            np.subtract(top, colours, out=colours)
    maximum = layout.maximum
    is_declared = format == PNM or (layout.axes == "YX" and maximum in CAPACITIES[format].low_depths)
    if maximum is not None and layout.dtype.itemsize == 1 and not is_declared:
        if not layout.indexed:
            pixels = np.rint(np.arange(256).clip(max=maximum) * 255 / maximum).astype(np.uint8)[pixels]
        maximum = None
    if stores_grey_as_rgb(layout, format) and layout.alpha is not None:
        return series.with_pixels(pixels[..., [0, 0, 0, 1]], colour="rgb", alpha=3, maximum=maximum)
    return series.with_pixels(pixels, maximum=maximum)


def _left_out(series: Series, metadata: Metadata, format: Format) -> list[str]:
    held = set(METADATA_FIELDS[format])
    if not holds_profile(series.layout, format):
        held.discard("icc")
    names = [name for field, name in _FIELD_NAMES.items() if getattr(metadata, field) and field not in held]
    if metadata.tiff is not None and format != TIFF and metadata.tiff.has_own_content:
        names.append("TIFF's stack description and private tags")
    if metadata.container is not None and metadata.container.format != format:
        names.append(metadata.container.content)
    if series.layout.indexed and format.measures and format != TIFF:
        names.append("the lookup table")
    if (series.layout.maximum or 0) > 255 and format != PNM and not (format == TIFF and metadata.tiff):
        names.append(f"the declared maximum of {series.layout.maximum} (the values are not rescaled)")
    return names
