"""Reading and writing images. Errors about a file that is read do not repeat its name: callers add it."""

import gzip
import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.extras import missing_extra
from pksvd_cli.files import formats
from pksvd_cli.files.atomic import atomic_folder, atomic_write
from pksvd_cli.files.capacity import obstacle
from pksvd_cli.files.codecs import Opened, OtherFormat
from pksvd_cli.files.conversion import described_for, fitted
from pksvd_cli.files.failures import reading
from pksvd_cli.files.formats import DNG, HEIC, JPEG, MAX_PIXELS, MRC, NPY, PNG, RAW, TIFF, ZARR, Format
from pksvd_cli.files.layout import Header, Layout, checked_axes
from pksvd_cli.files.limits import check_memory, check_size
from pksvd_cli.files.picture import Picture, Series

Source = str | os.PathLike[str] | bytes

LARGEST_LOADED_BYTES = 64 << 20
"""`opened` leaves more pixels than this on disk, if their format allows that."""


def probe(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Header:
    """The header of a path, or of a file's bytes, without decoding pixels. Raises as `read` does."""
    with _opened(source, axes, max_pixels) as (header, _):
        return header


def read(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a path, or a file's bytes. Raises InputError if it is missing, damaged, unsupported or huge."""
    with _opened(source, axes, max_pixels) as (header, file):
        check_memory(header)
        return _picture(file.load, header, file, axes)


@contextmanager
def opened(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Iterator[Picture]:
    """As `read`, but the pixels of a large file whose header `streams` stay on disk, as `Stored` arrays."""
    with _opened(source, axes, max_pixels) as (header, file):
        if file.stored is not None and header.nbytes > LARGEST_LOADED_BYTES:
            yield _picture(file.stored, header, file, axes)
        else:
            check_memory(header)
            yield _picture(file.load, header, file, axes)


def _picture(get_series: Callable[[], list[Series]], header: Header, opened: Opened, axes: str | None) -> Picture:
    with reading(header.format.name):
        series = [_checked(each, layout) for each, layout in zip(get_series(), header.layouts, strict=True)]
    notes = [*opened.notes, *(note for layout in header.layouts for note in _remarks(layout, header, axes))]
    return Picture(header.format, series, list(dict.fromkeys(notes)))


def default_format(header: Header) -> Format:
    """The file's own format or what stands in for it, if that can hold the result, else PNG, else TIFF."""
    own = {RAW: DNG, HEIC: JPEG}.get(header.format, header.format)
    if header.layouts[0].developed:
        own = TIFF
    return next(format for format in (own, PNG, TIFF, NPY) if obstacle(header, format) is None)


def check_writable(header: Header, extension: str) -> Format:
    """The format for `extension` ("png", ".pgm"). Raises InputError if it cannot hold the data."""
    format = formats.format_for_extension(extension)
    if problem := obstacle(header, format):
        advice = " or ".join(each.name for each in (PNG, TIFF) if not obstacle(header, each)) or NPY.name
        raise InputError(f"{format.name} cannot hold {problem}: write {advice} instead")
    if extension.lower().endswith("pgm") and (header.layouts[0].colour != "grey" or header.layouts[0].raw):
        raise InputError("PGM cannot hold colour: write PPM, PNG or TIFF instead")
    _check_installed(format)
    return format


def write(
    picture: Picture, path: str | os.PathLike[str], *, overwrite: bool = False, strip_metadata: bool = False
) -> list[str]:
    """Write atomically, in the format of the path's extension. Returns notes on what that format left out.

    Like `encode`, it first applies `Picture.clip` in place.
    """
    format = check_writable(picture.header, Path(path).suffix)
    if format.is_folder:
        described = [described_for(each, format, strip_metadata=strip_metadata) for each in _clipped(picture, format)]
        with atomic_folder(Path(path), overwrite=overwrite) as folder:
            writer_notes = _codec(format).write_image([series for series, _ in described], folder)
        return list(dict.fromkeys(writer_notes + [note for _, notes in described for note in notes]))
    with atomic_write(path, overwrite=overwrite) as stream:
        return _write_to(stream, picture, format, strip_metadata)


def encode(picture: Picture, extension: str, *, strip_metadata: bool = False) -> tuple[bytes, list[str]]:
    """The bytes that `write` would put in a file, and its notes."""
    stream, format = io.BytesIO(), check_writable(picture.header, extension)
    if format == ZARR:
        raise UsageError("OME-Zarr is a folder, and cannot go to stdout: pass --output, or --format tif")
    notes = _write_to(stream, picture, format, strip_metadata)
    return stream.getvalue(), notes


def unchanged(picture: Picture, original: bytes, *, strip_metadata: bool) -> bytes | None:
    """A file for a picture that was decoded from `original`, with no second loss. None if none can be made."""
    if not strip_metadata:
        return original
    if picture.format == formats.JPEG:
        from pksvd_cli.files.codecs.jpeg_stream import with_picture_of

        return with_picture_of(original, encode(picture, "jpg", strip_metadata=True)[0])
    if picture.format != formats.WEBP:
        return None
    lossless = [replace(each, metadata=replace(each.metadata, quality=None)) for each in picture.series]
    return encode(replace(picture, series=lossless), "webp", strip_metadata=True)[0]


def _write_to(stream: BinaryIO, picture: Picture, format: Format, strip_metadata: bool) -> list[str]:
    results = [fitted(series, format, strip_metadata=strip_metadata) for series in _clipped(picture, format)]
    writer_notes = _codec(format).write_image([series for series, _ in results], stream) or []
    fitting_notes = [note for _, notes in results for note in notes]
    return list(dict.fromkeys(fitting_notes + writer_notes))


def _clipped(picture: Picture, format: Format) -> list[Series]:
    """Each series within its declared limits, and in memory unless the format is written a region at a time."""
    picture.clip()
    return picture.series if format in (TIFF, ZARR, NPY, MRC) else picture.loaded().series


def _check_installed(format: Format) -> None:
    if format.extra and (problem := missing_extra(format.extra, format.name)):
        raise InputError(problem)


def _codec(format: Format) -> ModuleType:
    _check_installed(format)
    return import_module(f"pksvd_cli.files.codecs.{format.codec}")


@contextmanager
def _opened(source: Source, axes: str | None, max_pixels: int) -> Iterator[tuple[Header, Opened]]:
    with ExitStack() as files:
        with reading("image"):
            if not isinstance(source, bytes) and formats.is_zarr(Path(source)):
                format, opened = _open_as(ZARR, Path(source), max_pixels)
            else:
                file = files.enter_context(_stream_of(source))
                stream = gzip.GzipFile(fileobj=file) if _start_of(file).startswith(formats.GZIP_SIGNATURE) else file
                name = "" if isinstance(source, bytes) else os.fspath(source)
                format, opened = _open_as(formats.identify(_start_of(stream), name), stream, max_pixels)
        header = Header(format, _with_axes(opened.layouts, axes, format), opened.stored is not None, opened.shareable)
        check_size(header, max_pixels)
        if not header.streams:
            check_memory(header)
        yield header, opened


def _stream_of(source: Source) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")


def _start_of(stream: Any) -> bytes:
    start: bytes = stream.read(formats.SIGNATURE_LENGTH)
    stream.seek(0)
    return start


def _open_as(format: Format, stream: Any, max_pixels: int) -> tuple[Format, Opened]:
    with reading(format.name):
        if format == RAW:
            # Opening such a file decodes it.
            check_size(Header(RAW, (_codec(RAW).declared_layout(stream),)), max_pixels)
        try:
            return format, _codec(format).open_image(stream)
        except OtherFormat as found:
            stream.seek(0)
            return _open_as(found.format, stream, max_pixels)


def _with_axes(layouts: list[Layout], axes: str | None, format: Format) -> tuple[Layout, ...]:
    """The user's letters go to every series that has as many axes."""
    if axes is None:
        return tuple(layouts)
    letters = checked_axes(axes)
    fits = [len(layout.axes) == len(letters) for layout in layouts]
    if not any(fits) or (not format.measures and not letters.startswith("YX")):
        shape = "×".join(map(str, layouts[0].shape))
        raise InputError(f"--axes {letters} does not fit this image, which is {shape} ({layouts[0].axes})")
    return tuple(layout.with_axes(letters) if fit else layout for layout, fit in zip(layouts, fits, strict=True))


def _checked(series: Series, layout: Layout) -> Series:
    if series.pixels.shape != layout.shape:
        raise ValueError("its pixels do not match its header")
    if layout.maximum is not None and any(block.pixels.max() > layout.maximum for block in series.blocks()):
        # The declared depth is wrong, and clipping to it would destroy measurements.
        layout = replace(layout, maximum=None)
    if layout.axes == series.layout.axes:
        return replace(series, layout=layout)
    # The step along an axis means nothing once the user has called that axis something else.
    renamed = {old for old, new in zip(series.layout.axes, layout.axes, strict=True) if old != new}
    spacing = {letter: step for letter, step in series.metadata.spacing.items() if letter not in renamed}
    return replace(series, layout=layout, metadata=replace(series.metadata, spacing=spacing))


def _remarks(layout: Layout, header: Header, axes: str | None) -> Iterator[str]:
    has_odd_samples = header.format in (NPY, ZARR) and layout.length("S") in (2, 4)
    has_unnamed_axes = layout.axes.count("Q") > 1 or ("Q" in layout.axes and layout.width < 8)
    if axes is None and (has_odd_samples or has_unnamed_axes):
        alpha = ", the last sample as alpha" * (layout.alpha is not None)
        shape = "×".join(map(str, layout.shape))
        guess = layout.axes.replace("Q", "T", layout.axes.count("Q") > 1).replace("Q", "Z")
        yield f"its axes ({shape}) are taken as {guess}{alpha}: use --axes if that is wrong"
    if others := layout.extras - (layout.alpha is not None):
        yield f"{others} extra channel(s) or mask(s) are copied without denoising"
