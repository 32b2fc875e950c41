"""Symbolic links in a Zarr store. DataLad keeps every file as one, and a stranger's store may aim one anywhere."""

import os
from collections.abc import Collection
from pathlib import Path

from pksvd_cli.errors import InputError


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this never raises."""
    return Path(os.path.realpath(path))


def outside_target(root: Path, path: Path) -> Path | None:
    """Where `path` really is, if that is not in the store whose real place is `root`."""
    target = real(path)
    return None if target.is_relative_to(root) else target


def is_annexed(target: Path) -> bool:
    """git-annex names a file by its content's hash, so only someone who has the content can link to it."""
    return "/.git/annex/objects/" in target.as_posix()


def is_loop(path: Path) -> bool:
    """Whether `path` is a link to one of the folders that hold it."""
    return path.is_symlink() and any(real(parent).is_relative_to(real(path)) for parent in path.parents)


def is_dangling(path: Path) -> bool:
    """Whether `path` is there, but gives neither a file nor a folder. Reading a device or a pipe might never end."""
    return os.path.lexists(path) and not (path.is_file() or path.is_dir())


def missing_data(root: Path, path: Path) -> InputError:
    return InputError(
        f"{path.relative_to(root).as_posix()} does not lead to a file, so data is missing: "
        "fetch it first (datalad get, git annex get)"
    )


def common_folder(targets: Collection[Path]) -> str:
    """For a note. On Windows each drive has its own."""
    drives = sorted({target.anchor for target in targets})
    return ", ".join(os.path.commonpath([each.parent for each in targets if each.anchor == drive]) for drive in drives)
