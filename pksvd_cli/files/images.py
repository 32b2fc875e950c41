"""Reading and writing images. Errors about a file that is read do not repeat its name: callers add it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats
from pksvd_cli.files.atomic import atomic_write
from pksvd_cli.files.capacity import obstacle
from pksvd_cli.files.codecs import Opened
from pksvd_cli.files.conversion import fitted
from pksvd_cli.files.failures import reading
from pksvd_cli.files.formats import MAX_PIXELS, NPY, PNG, TIFF, Format
from pksvd_cli.files.layout import Header, Layout, checked_axes
from pksvd_cli.files.limits import check_size
from pksvd_cli.files.picture import Picture, Series

Source = str | os.PathLike[str] | bytes


def probe(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Header:
    """The header of a path, or of a file's bytes, without decoding pixels. Raises as `read` does."""
    with _opened(source, axes, max_pixels) as (header, _):
        return header


def read(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a path, or a file's bytes. Raises InputError if it is missing, damaged, unsupported or huge."""
    with _opened(source, axes, max_pixels) as (header, opened):
        series = [_checked(each, layout) for each, layout in zip(opened.load(), header.layouts, strict=True)]
    notes = [*opened.notes, *(note for layout in header.layouts for note in _remarks(layout, header, axes))]
    return Picture(header.format, series, list(dict.fromkeys(notes)))


def default_format(header: Header) -> Format:
    """The file's own format if that can hold the result, else PNG, else TIFF."""
    return next(format for format in (header.format, PNG, TIFF) if obstacle(header, format) is None)


def check_writable(header: Header, extension: str) -> Format:
    """The format for `extension` ("png", ".pgm"). Raises InputError if it cannot hold the data."""
    format = formats.format_for_extension(extension)
    if problem := obstacle(header, format):
        advice = "TIFF" if obstacle(header, PNG) else "PNG or TIFF"
        raise InputError(f"{format.name} cannot hold {problem}: write {advice} instead")
    if extension.lower().endswith("pgm") and header.layouts[0].colour != "grey":
        raise InputError("PGM cannot hold colour: write PPM, PNG or TIFF instead")
    return format


def write(
    picture: Picture, path: str | os.PathLike[str], *, overwrite: bool = False, strip_metadata: bool = False
) -> list[str]:
    """Write atomically, in the format of the path's extension. Returns notes on what that format left out.

    Like `encode`, it first applies `Picture.clip` in place.
    """
    format = check_writable(picture.header, Path(path).suffix)
    with atomic_write(path, overwrite=overwrite) as stream:
        return _write_to(stream, picture, format, strip_metadata)


def encode(picture: Picture, extension: str, *, strip_metadata: bool = False) -> tuple[bytes, list[str]]:
    """The bytes that `write` would put in a file, and its notes."""
    stream = io.BytesIO()
    notes = _write_to(stream, picture, check_writable(picture.header, extension), strip_metadata)
    return stream.getvalue(), notes


def unchanged(picture: Picture, original: bytes, *, strip_metadata: bool) -> bytes:
    """A JPEG or WebP file for a picture that was decoded from `original`, with no second loss."""
    if not strip_metadata:
        return original
    if picture.format == formats.JPEG:
        from pksvd_cli.files.codecs.jpeg_stream import with_picture_of

        return with_picture_of(original, encode(picture, "jpg", strip_metadata=True)[0])
    lossless = [replace(each, metadata=replace(each.metadata, quality=None)) for each in picture.series]
    return encode(replace(picture, series=lossless), "webp", strip_metadata=True)[0]


def _write_to(stream: BinaryIO, picture: Picture, format: Format, strip_metadata: bool) -> list[str]:
    picture.clip()
    results = [fitted(series, format, strip_metadata=strip_metadata) for series in picture.series]
    _codec(format).write_image([series for series, _ in results], stream)
    return list(dict.fromkeys(note for _, notes in results for note in notes))


def _codec(format: Format) -> ModuleType:
    return import_module(f"pksvd_cli.files.codecs.{format.codec}")


@contextmanager
def _opened(source: Source, axes: str | None, max_pixels: int) -> Iterator[tuple[Header, Opened]]:
    with (
        reading("image"),
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream,
    ):
        name = "" if isinstance(source, bytes) else os.fspath(source)
        format = formats.identify(stream.read(formats.SIGNATURE_LENGTH), name)
        stream.seek(0)
        with reading(format.name):
            opened = _codec(format).open_image(stream)
            header = Header(format, _with_axes(opened.layouts, axes, format))
            check_size(header, max_pixels)
            yield header, opened


def _with_axes(layouts: list[Layout], axes: str | None, format: Format) -> tuple[Layout, ...]:
    """The user's letters go to every series that has as many axes."""
    if axes is None:
        return tuple(layouts)
    letters = checked_axes(axes)
    fits = [len(layout.axes) == len(letters) for layout in layouts]
    if not any(fits) or (format not in (TIFF, NPY) and not letters.startswith("YX")):
        shape = "×".join(map(str, layouts[0].shape))
        raise InputError(f"--axes {letters} does not fit this image, which is {shape} ({layouts[0].axes})")
    return tuple(layout.with_axes(letters) if fit else layout for layout, fit in zip(layouts, fits, strict=True))


def _checked(series: Series, layout: Layout) -> Series:
    if series.pixels.shape != layout.shape:
        raise ValueError("its pixels do not match its header")
    if layout.maximum is not None and series.pixels.max() > layout.maximum:
        # The declared depth is wrong, and clipping to it would destroy measurements.
        layout = replace(layout, maximum=None)
    return replace(series, layout=layout)


def _remarks(layout: Layout, header: Header, axes: str | None) -> Iterator[str]:
    has_odd_samples = header.format == NPY and layout.length("S") in (2, 4)
    has_unnamed_axes = layout.axes.count("Q") > 1 or ("Q" in layout.axes and layout.width < 8)
    if axes is None and (has_odd_samples or has_unnamed_axes):
        alpha = ", the last sample as alpha" * (layout.alpha is not None)
        shape = "×".join(map(str, layout.shape))
        guess = layout.axes.replace("Q", "T", layout.axes.count("Q") > 1).replace("Q", "Z")
        yield f"its axes ({shape}) are taken as {guess}{alpha}: use --axes if that is wrong"
    if others := layout.extras - (layout.alpha is not None):
        yield f"{others} extra channel(s) or mask(s) are copied without denoising"
