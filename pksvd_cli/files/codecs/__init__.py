"""One module for each format, which declares a `CODEC`. A line in `files.formats` names that module."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.series import Series

Writer = Callable[[list[Series], Any], list[str] | None]


class InputFile(NamedTuple):
    """What a codec reads.

    stream: the file's content, from its start. It can seek, and stays open while the picture is in use.
        A folder's is empty.
    path: where it lies, for formats that are folders or have sibling files. None for bytes, as from stdin.
    gzipped: the stream is unpacked as it is read, so that seeking backwards is slow.
    max_pixels: the user's limit on a plane, for a codec that cannot open a file without decoding it.
    """

    stream: BinaryIO
    path: Path | None
    gzipped: bool
    max_pixels: int


class Opened(NamedTuple):
    """A file whose header has been read.

    layouts: one for each series. Their sizes are checked before anything is decoded.
    load: decodes the series.
    notes: lines for the user on what is left out or assumed. `load` may add to them.
    stored: gives the series with their pixels left on disk, if the file allows that.
    shareable: those series can be pickled, and read in another process.
    """

    layouts: list[Layout]
    load: Callable[[], list[Series]]
    notes: Sequence[str] = ()
    stored: Callable[[], list[Series]] | None = None
    shareable: bool = False


@dataclass(frozen=True)
class Codec:
    """How a format is read and written, and what it can hold.

    Attributes
    ----------
    open
        Reads the header. Whatever it or `Opened.load` raises on a damaged file becomes a clear InputError.
    write
        Takes the series and a binary stream, or an empty folder if the format is one. It may return notes for the user.
        `files.conversion` has fitted the series to `capacity`, so the axes of another format end in YX or YXS
        unless that says otherwise.
    capacity
        What `write` can be given.
    writes_stored
        `write` takes pixels that are on disk, and reads them a region at a time. Otherwise they are loaded first.
    decodes_in_place
        `Opened.load` needs no memory beyond the arrays that it returns.
    guesses_alpha
        Some of its files do not say whether a last sample is alpha, so the user is told what was assumed.
    stand_in
        For a format that is only read: the one that its results get by default.
    stripped_copy
        For a lossy format: given a file and its series without descriptions, the same picture with no second loss.
    check_extension
        Raises InputError if this extension, such as ".pgm", promises less than the picture has.
    linked_places
        For a folder: the places beyond it that its links make part of it, which no output may replace.
    variants
        What replaces `write` for a name with this inner extension, as `a.ome.tif` has ".ome".
    """

    open: Callable[[InputFile], Opened]
    write: Writer | None = None
    capacity: Capacity = field(default_factory=Capacity)
    writes_stored: bool = False
    decodes_in_place: bool = False
    guesses_alpha: bool = False
    stand_in: Callable[[Header], Format] | None = None
    stripped_copy: Callable[[bytes, list[Series]], bytes] | None = None
    check_extension: Callable[[Header, str], None] | None = None
    linked_places: Callable[[Path], set[Path]] | None = None
    variants: Mapping[str, Writer] = field(default_factory=dict)


class OtherFormat(Exception):
    """Raised by `Codec.open` for a file that only starts as this format does."""

    def __init__(self, format: Format) -> None:
        self.format = format
