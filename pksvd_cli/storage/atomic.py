"""Writes that leave either the whole file or nothing."""

import errno
import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from pksvd_cli.errors import PksvdError
from pksvd_cli.storage.permissions import allowed_mode, folder_mode

if sys.platform != "win32":
    import fcntl

_TEMPORARY_SUFFIX = ".pksvd-partial"
# This process's unfinished files and folders, with the open file of each that is no folder.
_partial: dict[Path, io.FileIO | None] = {}


class OutputError(PksvdError, OSError):
    """A file that could not be written."""


class _CheckedWriter(io.BufferedRandom):
    """Hides its descriptor. Given one, libraries write from C, and can miss that the disk is full."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """Yield a seekable binary stream that becomes `path` once the block ends and the bytes are on disk.

    Missing folders are made. An existing file is replaced only with `overwrite`. Every OSError becomes an
    OutputError. Only `kill -9` or a power cut leaves the hidden temporary file: see `remove_leftovers`.
    """
    target = Path(path)
    temporary = _temporary_for(target)
    with failing_as_output(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with _partial_file(temporary, target) as file:
            with _CheckedWriter(file) as stream:
                yield stream
                stream.flush()
                os.fsync(file.fileno())
            if overwrite:
                temporary.replace(target)
            else:
                _publish_new(temporary, target)


@contextmanager
def atomic_folder(target: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """The same for a folder. What is replaced goes only once the new one has its name."""
    temporary = _temporary_for(target)
    replaced = _temporary_for(target)
    with failing_as_output(target), ExitStack() as stack:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.mkdir(folder_mode(allowed_mode(target)))
        _partial[temporary] = None
        stack.callback(_discard, temporary)
        if sys.platform != "win32":
            _hold_lock(os.open(temporary, os.O_RDONLY), stack)
        yield temporary
        _flush_files_in(temporary)
        if os.path.lexists(target):
            if not overwrite:
                raise OutputError(f"{target} already exists")
            target.rename(replaced)
        temporary.rename(target)
        _discard(replaced)


def _flush_files_in(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


@contextmanager
def failing_as_output(target: Path) -> Iterator[None]:
    """Turn any OSError into an OutputError that names `target`."""
    try:
        yield
    except PksvdError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror or error}") from error


def _temporary_for(target: Path) -> Path:
    return target.with_name(f"{_temporary_prefix(target)}{os.urandom(4).hex()}{_TEMPORARY_SUFFIX}")


def _hold_lock(descriptor: int, stack: ExitStack) -> None:
    """Mark a partial file as in use, until `stack` closes this descriptor."""
    stack.callback(os.close, descriptor)
    if sys.platform != "win32":
        with suppress(OSError):  # Some shares have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _partial_file(path: Path, target: Path) -> Iterator[io.FileIO]:
    """A new file that no other run takes for a leftover, and that is gone afterwards."""
    with ExitStack() as stack:
        # The mode is right from the start, so that nobody else can open the file and read on later.
        mode = allowed_mode(target)
        file = io.FileIO(path, "x+", opener=lambda name, flags: os.open(name, flags, mode))
        _partial[path] = file
        stack.callback(_discard, path)
        if sys.platform != "win32":
            # The lock outlasts the file's closing. Windows needs none, since it cannot delete an open file.
            _hold_lock(os.dup(file.fileno()), stack)
        yield file


def _discard(path: Path) -> None:
    file = _partial.pop(path, None)
    if file is not None:
        with suppress(OSError):
            file.close()
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def discard_partial_files() -> None:
    """Give up this process's writes, as it is about to end."""
    for path in list(_partial):
        _discard(path)


def write_bytes(path: str | os.PathLike[str], content: bytes, *, overwrite: bool = False) -> None:
    """Write `content` through `atomic_write`."""
    with atomic_write(path, overwrite=overwrite) as stream:
        stream.write(content)


def remove_leftovers(targets: list[Path]) -> None:
    """Delete the temporary files that a killed run left for these targets, listing each folder once."""
    prefixes: dict[Path, set[str]] = {}
    for target in targets:
        prefixes.setdefault(target.parent, set()).add(_temporary_prefix(target))
    for folder, wanted in prefixes.items():
        with suppress(OSError):
            for leftover in folder.glob(f".*{_TEMPORARY_SUFFIX}"):
                if leftover.name.partition("-")[0] + "-" in wanted:
                    _remove_if_abandoned(leftover)


def _remove_if_abandoned(path: Path) -> None:
    """A run that is still writing holds a lock, so taking one fails with an OSError."""
    with suppress(OSError):
        if sys.platform != "win32":
            descriptor = os.open(path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            finally:
                os.close(descriptor)
        _discard(path)


def _temporary_prefix(target: Path) -> str:
    # A checksum stands for the name, which may already be as long as the file system allows.
    return f".{crc32(os.fsencode(target.name)):08x}-"


def _publish_new(temporary: Path, target: Path) -> None:
    """Give the file its name, unless another process has taken that name meanwhile."""
    try:
        os.link(temporary, target)
    except OSError as error:
        if error.errno == errno.EEXIST or os.path.lexists(target):
            raise OutputError(f"{target} already exists") from None
        # Memory cards (FAT, exFAT) and some network shares have no hard links.
        temporary.rename(target)
