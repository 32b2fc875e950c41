"""One module for each format, with `open_image(stream) -> Opened` and `write_image(series, stream)`.

Writers take series that `files.conversion` has already fitted to their format. They may return notes for the user.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.picture import Series


class Opened(NamedTuple):
    """A file whose header has been read. `load` decodes it, while the stream is still open.

    stored: gives the series with their pixels left on disk, if the file allows that.
    shareable: those series can be pickled, and read in another process.
    """

    layouts: list[Layout]
    load: Callable[[], list[Series]]
    notes: Sequence[str] = ()
    stored: Callable[[], list[Series]] | None = None
    shareable: bool = False


class OtherFormat(Exception):
    """Raised by `open_image` for a file that only starts as this format does."""

    def __init__(self, format: Format) -> None:
        self.format = format
