"""Who may read what we write: nobody who could not read what it was made from, or the file that it replaces."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_READ_WRITE_ALL = 0o666
_READ_WRITE_OWNER = 0o600
_READ_ALL = 0o444

_sources: ContextVar[tuple[Path, ...]] = ContextVar("sources", default=())


@contextmanager
def made_from(sources: Iterable[Path]) -> Iterator[None]:
    """Files that this thread writes meanwhile hold something of these."""
    token = _sources.set(tuple(sources))
    try:
        yield
    finally:
        _sources.reset(token)


def allowed_mode(target: Path) -> int:
    """The most that a new file at `target` may allow. Its owner may always read and write it."""
    group = _group_of_new_files(target.parent)
    above_target = set(Path(os.path.realpath(target.parent), target.name).parents)
    sources = {Path(os.path.realpath(path)) for path in (*_sources.get(), target)}
    mode = _READ_WRITE_ALL
    for source in sources:
        # A folder that hides the source, and does not hide the target too, counts as the source's own mode does.
        folders = [folder for folder in source.parents if folder not in above_target]
        for path in (source, *folders):
            with suppress(OSError):
                mode &= _access(path.stat(), group, is_above_source=path != source) | _READ_WRITE_OWNER
    return mode


def folder_mode(file_mode: int) -> int:
    """The mode of a folder that can be entered by whoever may read a file of this mode."""
    return file_mode | (file_mode & _READ_ALL) >> 2


def _group_of_new_files(folder: Path) -> int:
    status = folder.stat()
    if sys.platform == "linux" and not status.st_mode & stat.S_ISGID:
        return os.getegid()
    return status.st_gid


def _access(status: os.stat_result, group: int, *, is_above_source: bool) -> int:
    """The permission bits that a source, or a folder above it, leaves to a new file of this `group`."""
    bits = status.st_mode
    if is_above_source:
        # Whoever may enter the folder may read and write, as far as the folder is concerned.
        may_enter = bits & (stat.S_IXGRP | stat.S_IXOTH)
        bits = may_enter << 2 | may_enter << 1
    if group != status.st_gid:
        # The members of the new file's group were mere others to the source.
        as_others = (bits & stat.S_IRWXO) << 3
        bits &= stat.S_IRWXU | as_others | stat.S_IRWXO
    return bits
