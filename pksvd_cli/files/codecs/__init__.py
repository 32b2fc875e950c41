"""One module for each format, with `open_image(stream) -> Opened` and `write_image(series, stream)`.

Writers take series that `files.conversion` has already fitted to their format.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pksvd_cli.files.layout import Layout
from pksvd_cli.files.picture import Series


class Opened(NamedTuple):
    """A file whose header has been read. `load` decodes it, while the stream is still open."""

    layouts: list[Layout]
    load: Callable[[], list[Series]]
    notes: Sequence[str] = ()
