"""Reading and writing images. Errors about a file that is read do not repeat its name: callers add it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files.arranging import has_large_part
from pksvd_cli.files.conversion import fitted
from pksvd_cli.files.formats import COMMON_FORMATS, LAST_RESORT, MAX_PIXELS, Format, format_for_extension
from pksvd_cli.files.layout import Header
from pksvd_cli.files.opening import Source, open_file
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.series import Series
from pksvd_cli.storage.atomic import atomic_folder, atomic_write

LARGEST_LOADED_BYTES = 64 << 20
"""`opened` leaves more pixels than this on disk, if their format allows that."""


def probe(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Header:
    """What a file says about its pixels, without decoding them. The parameters and errors are those of `read`."""
    with open_file(source, axes, max_pixels) as file:
        return file.header


def read(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode an image into memory.

    Parameters
    ----------
    source
        A path, or a file's bytes.
    axes
        Letters such as "TYX", which replace those that the file states or that are guessed.
    max_pixels
        The most pixels that a plane may have.

    Raises
    ------
    InputError
        If the file is missing, damaged, unsupported or too large.
    """
    with open_file(source, axes, max_pixels) as file:
        return file.loaded()


@contextmanager
def opened(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Iterator[Picture]:
    """As `read`, but the pixels of a large file whose header `streams` stay on disk, as `Stored` arrays."""
    with open_file(source, axes, max_pixels) as file:
        # A part that is denoised whole has to be loaded anyway, and leaving it on disk only saves room for the others.
        limit = LARGEST_LOADED_BYTES if has_large_part(file.header) else 4 * LARGEST_LOADED_BYTES
        if file.header.streams and file.header.nbytes > limit:
            yield file.on_disk()
        else:
            yield file.loaded()


def default_format(header: Header) -> Format:
    """The file's own format or what stands in for it, if that can hold the result, or else a common one."""
    stand_in = header.format.codec.stand_in
    own = header.format if stand_in is None else stand_in(header)
    for format in (own, *COMMON_FORMATS):
        if format.capacity.obstacle(header) is None:
            return format
    return LAST_RESORT


def check_writable(header: Header, extension: str) -> Format:
    """The format for `extension` ("png", ".pgm"). Raises InputError if it is not installed or cannot hold the data."""
    format = format_for_extension(extension)
    if problem := format.capacity.obstacle(header):
        others = [each.name for each in COMMON_FORMATS if each.capacity.obstacle(header) is None]
        advice = " or ".join(others) or LAST_RESORT.name
        raise InputError(f"{format.name} cannot hold {problem}: write {advice} instead")
    if check_extension := format.codec.check_extension:
        check_extension(header, "." + extension.lower().removeprefix("."))
    return format


def write(
    picture: Picture, path: str | os.PathLike[str], *, overwrite: bool = False, strip_metadata: bool = False
) -> list[str]:
    """Write a picture atomically, after applying `Picture.clip` to it in place.

    Parameters
    ----------
    picture
        Its pixels may be on disk. They are then loaded only if the format cannot be written a region at a time.
    path
        Its extension chooses the format, and one before it may choose a variant, as in `.ome.tif`.
    overwrite
        Replace an existing file.
    strip_metadata
        Keep only what the picture needs to look and measure the same.

    Returns
    -------
    Notes for the user on what the format left out.
    """
    path = Path(path)
    format = check_writable(picture.header, path.suffix)
    variant = Path(path.stem).suffix.lower()
    if format.is_folder:
        with atomic_folder(path, overwrite=overwrite) as folder:
            return _write_to(folder, picture, format, strip_metadata, variant)
    with atomic_write(path, overwrite=overwrite) as stream:
        return _write_to(stream, picture, format, strip_metadata, variant)


def encode(picture: Picture, extension: str, *, strip_metadata: bool = False) -> tuple[bytes, list[str]]:
    """The bytes that `write` would put in a file, and its notes."""
    format = check_writable(picture.header, extension)
    if format.is_folder:
        raise UsageError(f"{format.name} is a folder, and cannot go to stdout: pass --output, or --format tif")
    stream = io.BytesIO()
    notes = _write_to(stream, picture, format, strip_metadata)
    return stream.getvalue(), notes


def unchanged(picture: Picture, original: bytes, *, strip_metadata: bool) -> bytes | None:
    """A file for a picture that was decoded from `original`, with no second loss. None if none can be made."""
    if not strip_metadata:
        return original
    stripped_copy = picture.format.codec.stripped_copy
    if stripped_copy is None:
        return None
    series, _ = _prepared(picture, picture.format, strip_metadata=True)
    return stripped_copy(original, series)


def _write_to(
    target: BinaryIO | Path, picture: Picture, format: Format, strip_metadata: bool, variant: str = ""
) -> list[str]:
    write_series = format.codec.variants.get(variant, format.codec.write)
    assert write_series is not None
    series, notes = _prepared(picture, format, strip_metadata=strip_metadata)
    notes += write_series(series, target) or []
    return list(dict.fromkeys(notes))


def _prepared(picture: Picture, format: Format, *, strip_metadata: bool) -> tuple[list[Series], list[str]]:
    """The series as the format's writer takes them, and notes on whatever had no place there."""
    if not format.codec.writes_stored:
        picture = picture.loaded()
    picture.clip()
    all_series = []
    all_notes = []
    for each in picture.series:
        series, notes = fitted(each, format, strip_metadata=strip_metadata)
        all_series.append(series)
        all_notes += notes
    return all_series, all_notes
