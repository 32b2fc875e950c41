"""Knowing which files are being written, so that the process can end at any moment and leave no litter."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pksvd_cli.files.atomic import discard_partial_files, write_bytes
from pksvd_cli.files.permissions import made_from

_GRACE_SECONDS = 0.3

_changed = threading.Condition()
_abandoned = threading.Event()
_under_way: list[Path] = []


@contextmanager
def writing(path: Path, sources: Iterable[Path | None]) -> Iterator[None]:
    """Wrap each write in this, with the files that it is made from.

    After `abandon_writes` it blocks, since the process is about to end.
    """
    with _changed:
        _changed.wait_for(lambda: not _abandoned.is_set())
        _under_way.append(path)
    try:
        with made_from(filter(None, sources)):
            yield
    finally:
        with _changed:
            _under_way.remove(path)
            _changed.notify_all()
            _changed.wait_for(lambda: not _abandoned.is_set())


def write_content(path: Path, content: bytes, sources: Iterable[Path | None], *, overwrite: bool) -> None:
    with writing(path, sources):
        write_bytes(path, content, overwrite=overwrite)


def abandon_writes() -> None:
    """Start no more writes, let short ones finish, and delete the temporary files of the others."""
    with _changed:
        _abandoned.set()
        _changed.wait_for(lambda: not _under_way, _GRACE_SECONDS)
        discard_partial_files()
