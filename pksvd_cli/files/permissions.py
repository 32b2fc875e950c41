"""Who may read what we write: nobody who could not read what it was made from, or the file that it replaces."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_sources: ContextVar[tuple[Path, ...]] = ContextVar("sources", default=())


@contextmanager
def made_from(sources: Iterable[Path]) -> Iterator[None]:
    """Files that this thread writes meanwhile hold something of these."""
    token = _sources.set(tuple(sources))
    try:
        yield
    finally:
        _sources.reset(token)


def _group_of_new_files(folder: Path) -> int:
    status = folder.stat()
    return os.getegid() if sys.platform == "linux" and not status.st_mode & stat.S_ISGID else status.st_gid


def allowed_mode(target: Path) -> int:
    """The most that a new file at `target` may allow. Its owner may always read and write it."""
    group = _group_of_new_files(target.parent)
    mode, around = 0o666, set(Path(os.path.realpath(target.parent), target.name).parents)
    for source in {Path(os.path.realpath(path)) for path in (*_sources.get(), target)}:
        # A folder that hides the source, and does not hide the target too, counts as the source's own mode does.
        for path in (source, *(folder for folder in source.parents if folder not in around)):
            with suppress(OSError):
                status = path.stat()
                bits = status.st_mode if path == source else (status.st_mode & 0o011) * 6
                if group != status.st_gid:  # The new file's group were mere others to the source.
                    bits &= 0o707 | (bits & 0o007) << 3
                mode &= bits | 0o600
    return mode
