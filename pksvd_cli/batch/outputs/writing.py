"""Knowing which files are being written, so that the process can end at any moment and leave no litter."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pksvd_cli.storage.atomic import discard_partial_files, write_bytes
from pksvd_cli.storage.permissions import made_from

# How long the writes that are under way get to finish, once the process has been told to stop.
_GRACE_SECONDS = 0.3

# It guards the other two, and is notified whenever a write ends.
_state_changed = threading.Condition()
_abandoned = threading.Event()
_under_way: list[Path] = []


@contextmanager
def writing(path: Path, sources: Iterable[Path | None]) -> Iterator[None]:
    """The context in which every file is written.

    After `abandon_writes` it blocks, since the process is about to end.

    Parameters
    ----------
    path : Path
        The file that is written.
    sources : iterable of Path or None
        The files that it is made from. It will be no more readable than they are.
    """
    with _state_changed:
        _block_if_abandoned()
        _under_way.append(path)
    try:
        with made_from(source for source in sources if source is not None):
            yield
    finally:
        with _state_changed:
            _under_way.remove(path)
            _state_changed.notify_all()
            _block_if_abandoned()


def write_content(path: Path, content: bytes, sources: Iterable[Path | None], *, overwrite: bool) -> None:
    """Write bytes that are ready, within `writing(path, sources)`."""
    with writing(path, sources):
        write_bytes(path, content, overwrite=overwrite)


def abandon_writes() -> None:
    """Start no more writes, let short ones finish, and delete the temporary files of the others."""
    with _state_changed:
        _abandoned.set()
        _state_changed.wait_for(lambda: not _under_way, _GRACE_SECONDS)
        discard_partial_files()


def _block_if_abandoned() -> None:
    """The caller holds `_state_changed`, which waiting releases."""
    _state_changed.wait_for(lambda: not _abandoned.is_set())
