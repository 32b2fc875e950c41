"""Asking the file system what it does with a path: which file that is, and whether one can be made there."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

# A file's device and inode, or else its real path.
FileIdentity = tuple[int, int] | str


class FolderProbe(NamedTuple):
    """What making a file in a folder showed: the system's `error` if that failed, and how it compares names."""

    error: OSError | None = None
    ignores_case: bool = False

    def canonical_name(self, real_path: Path) -> str:
        """A text that is equal for two paths in this folder if they would be the same file."""
        name = os.path.normcase(real_path)
        if self.ignores_case:
            return unicodedata.normalize("NFD", name).casefold()
        return name


def probe_folder(folder: Path) -> FolderProbe:
    """Make a file and delete it. Permission bits do not tell about read-only disks, shares and access lists."""
    probe = folder / f".pksvd-probe-{os.urandom(4).hex()}"
    try:
        probe.touch(exist_ok=False)
        ignores_case = os.path.lexists(probe.with_name(probe.name.upper()))
        probe.unlink()
    except OSError as error:
        return FolderProbe(error)
    return FolderProbe(ignores_case=ignores_case)


def nearest_folder(path: Path) -> Path:
    """The innermost of the folders above `path` that exists."""
    return next(parent for parent in path.parents if os.path.lexists(parent))


def resolved(path: Path) -> Path:
    """The path without links. It also sees through `missing/../input.png`, which works once `missing` is made."""
    return Path(os.path.realpath(path))


def file_identity(real_path: Path) -> FileIdentity | None:
    """What all the names of one file have in common, or None if there is no such file. The path is `resolved`."""
    try:
        status = real_path.stat()
    except OSError:
        return None
    if status.st_ino == 0:  # Some network drives give every file this number.
        return os.path.normcase(real_path)
    return status.st_dev, status.st_ino
