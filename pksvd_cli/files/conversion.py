"""Fitting a series to the format that it is written in, whose `Capacity` has already said that it can be."""

from dataclasses import replace

import numpy as np

from pksvd_cli.files import views
from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.exif_conversion import converted_exif, exif_name, moves_maker_note
from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.series import Series

# What a note calls each field of `Metadata` that a format has no place for.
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
_MOVED_MAKER_NOTE = "the camera's maker note had to move within EXIF, and some programs may now misread it"


def fitted(series: Series, format: Format, *, strip_metadata: bool) -> tuple[Series, list[str]]:
    """The series as the format's writer takes it, and notes on whatever had no place there."""
    capacity = format.capacity
    developed_type = capacity.developed_type(series.layout)
    if developed_type is not None:
        series = _developed(series, developed_type)
    if strip_metadata:
        series = replace(series, metadata=series.metadata.without_descriptions())
    if not (capacity.keeps_stored_order or _keeps_structure(series.metadata, format)):
        series = _reshaped(series, capacity)
        exif = converted_exif(series, capacity, strip_metadata=strip_metadata)
        series = replace(series, metadata=replace(series.metadata, exif=exif))
    notes = _notes_on_losses(series, format)
    if not capacity.holds_profile(series.layout):
        series = replace(series, metadata=replace(series.metadata, icc=None))
    if capacity.is_for_display:
        series = _for_display(series, capacity)
    return series, notes


def as_shown(picture: Picture) -> Picture:
    """A camera's raw data developed to 8 bits, and anything else as it is."""
    if not picture.series[0].layout.raw:
        return picture
    return replace(picture, series=[_developed(series, np.dtype(np.uint8)) for series in picture.series])


def _developed(series: Series, dtype: np.dtype) -> Series:
    # This needs the extra for raw files.
    from pksvd_cli.files.codecs.developing import developed

    return developed(series, dtype)


def _keeps_structure(metadata: Metadata, format: Format) -> bool:
    """Whether the series is written with the headers that it came with, and so with its axes as they were."""
    if metadata.container is not None:
        return metadata.container.format == format
    return metadata.tiff is not None and "tiff" in format.capacity.metadata


def _reshaped(series: Series, capacity: Capacity) -> Series:
    """With axes that end in YX or YXS, and upright if the format has no orientation tag."""
    layout = series.layout
    container = series.metadata.container
    # The row order of a scientific format is no tag that its users' other programs would look for.
    keeps_tag = "exif" in capacity.metadata and not (container and container.format.measures)
    must_turn = layout.orientation != 1 and not keeps_tag
    had_named_axes = series.metadata.tiff is not None or container is not None
    if not (capacity.names_axes or had_named_axes or must_turn):
        # Whoever reads the result expects the order of the input, since neither file states it.
        return series
    plane = "YXS" if layout.length("S") > 1 else "YX"
    order = [layout.axes.index(letter) for letter in plane]
    if not capacity.is_for_display:
        order = [axis for axis, letter in enumerate(layout.axes) if letter not in "YXS"] + order
    series = views.transposed(series, order)
    return views.upright(series) if must_turn else series


def _for_display(series: Series, capacity: Capacity) -> Series:
    """The same look in a format that knows neither inverted grey, premultiplied alpha nor every depth."""
    layout = series.layout
    pixels = series.pixels
    if layout.inverted or layout.premultiplied:
        pixels = _plain_colours(pixels, layout)
    maximum = layout.maximum
    is_declared = capacity.any_maximum or (layout.axes == "YX" and maximum in capacity.low_depths)
    if maximum is not None and layout.dtype.itemsize == 1 and not is_declared:
        if not layout.indexed:
            stretched = np.rint(np.arange(256).clip(max=maximum) * 255 / maximum).astype(np.uint8)
            pixels = stretched[pixels]
        maximum = None
    if capacity.stores_as_rgb(layout) and layout.alpha is not None:
        return series.with_pixels(pixels[..., [0, 0, 0, 1]], colour="rgb", alpha=3, maximum=maximum)
    return series.with_pixels(pixels, maximum=maximum)


def _plain_colours(pixels: np.ndarray, layout: Layout) -> np.ndarray:
    """A copy of (H, W) or (H, W, samples) with straight alpha, in which zero is black."""
    white = layout.maximum or np.iinfo(layout.dtype).max
    pixels = pixels.copy()
    colours = np.atleast_3d(pixels)[..., : layout.samples]
    if layout.premultiplied:
        gain = np.float32(white) / np.maximum(pixels[..., -1:], 1, dtype=np.float32)
        colours[...] = np.minimum(np.rint(colours * gain), white)
    if layout.inverted:
        np.subtract(white, colours, out=colours)
    return pixels


def _notes_on_losses(series: Series, format: Format) -> list[str]:
    notes = []
    container = series.metadata.container
    if container is not None and container.format != format and container.warning:
        notes.append(container.warning)
    if left_out := _left_out(series, format):
        notes.append(f"left out, as {format.name} has no place for it: {', '.join(left_out)}")
    if moves_maker_note(series.metadata, format.capacity):
        notes.append(_MOVED_MAKER_NOTE)
    return notes


def _left_out(series: Series, format: Format) -> list[str]:
    layout = series.layout
    metadata = series.metadata
    capacity = format.capacity
    held = set(capacity.metadata)
    if not capacity.holds_profile(layout):
        held.discard("icc")
    lost = {field: name for field, name in _FIELD_NAMES.items() if getattr(metadata, field) and field not in held}
    if "exif" in lost:
        lost["exif"] = exif_name(metadata)
    names = [name for name in lost.values() if name]
    if metadata.tiff is not None and "tiff" not in held and metadata.tiff.has_own_content:
        names.append("TIFF's stack description and private tags")
    if metadata.container is not None and metadata.container.format != format:
        names.append(metadata.container.content)
    if layout.indexed and not capacity.lookup_table:
        names.append("the lookup table")
    keeps_maximum = capacity.any_maximum or (metadata.tiff is not None and "tiff" in held)
    if (layout.maximum or 0) > 255 and not keeps_maximum:
        names.append(f"the declared maximum of {layout.maximum} (the values are not rescaled)")
    if layout.orientation != 1 and capacity.keeps_stored_order:
        names.append("the orientation")
    return names
