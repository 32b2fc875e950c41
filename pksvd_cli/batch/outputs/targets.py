"""Checking, before any work, that every file of a run can be written and that none does harm."""

import os
import stat
import unicodedata
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from pksvd_cli.errors import UsageError
from pksvd_cli.files.atomic import remove_leftovers
from pksvd_cli.files.formats import ZARR, is_zarr


class Existing(Enum):
    """What to do about a target that is already there."""

    REFUSE = auto()
    OVERWRITE = auto()
    SKIP = auto()

    @classmethod
    def chosen(cls, *, overwrite: bool, skip: bool = False) -> "Existing":
        return cls.OVERWRITE if overwrite else cls.SKIP if skip else cls.REFUSE


class Target(NamedTuple):
    path: Path
    purpose: str


def claim_targets(
    targets: Sequence[Target], inputs: Iterable[Path | None], existing: Existing, advice: str = ""
) -> set[Path]:
    """Raise UsageError unless all targets can be written, and return those to leave alone.

    Inputs are known by device and inode, so no link or other spelling of a name gets past. What a killed
    run left half-written for these targets is deleted.
    """
    places = [Path(os.path.realpath(path)) for path in inputs if path is not None]
    protected = set(map(_identity, places)) - {None}
    # A Zarr is a folder: replacing one would take all that is in it, and writing into one would change it.
    holding = {parent for place in places for parent in place.parents}
    stores = {place for place in places if is_zarr(place)}
    purposes: dict[str, str] = {}
    ignores_case: dict[Path, bool] = {}
    kept = set()
    problems = []
    for path, purpose in targets:
        unwritable, place = _folder_obstacle(path, ignores_case), os.path.normcase(os.path.realpath(path))
        if ignores_case.get(_nearest_folder(path)):
            place = unicodedata.normalize("NFD", place).casefold()
        if place in purposes:
            problems.append(f"{path} would hold both {purposes[place]} and {purpose}")
        elif _identity(path) in protected:
            problems.append(f"{path} is an input, and inputs are never replaced: choose another output")
        elif is_zarr(path) and Path(os.path.realpath(path)) in holding:
            problems.append(f"{path} holds an input, and inputs are never replaced: choose another output")
        elif stores and stores.intersection(Path(os.path.realpath(path)).parents):
            problems.append(f"{path} lies inside an input, and inputs are never changed: choose another output")
        elif existing is Existing.SKIP and _identity(path) and (path.is_file() or is_zarr(path)):
            kept.add(path)
        elif problem := _obstacle(path, existing, advice) or unwritable:
            problems.append(problem)
        purposes[place] = purpose
    if problems:
        raise UsageError(problems[0] + (f" (and {len(problems) - 1:,} more)" if problems[1:] else ""))
    remove_leftovers([target.path for target in targets])
    return kept


def _identity(path: Path) -> tuple[int, int] | str | None:
    try:
        # Resolving first also sees through `missing/../input.png`, which works once `missing` is made.
        status = Path(place := os.path.realpath(path)).stat()
    except OSError:
        return None
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(place)


def _obstacle(path: Path, existing: Existing, advice: str) -> str | None:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return None
    except OSError as error:
        return f"cannot write {path}: {error.strerror}"
    is_image = path.suffix.lower() == ZARR.extension and is_zarr(path)
    if not is_image and (not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) or path.is_dir()):
        return f"cannot write {path}: it exists and is not a plain file"
    if existing is not Existing.OVERWRITE:
        return f"{path} exists: pass --overwrite to replace it{advice}"
    if not mode & stat.S_IWUSR:
        return f"cannot write {path}: it is write-protected"
    return None


def _folder_obstacle(path: Path, probed: dict[Path, bool]) -> str | None:
    """`probed` gains the nearest folder that exists, and whether it takes names that differ in case for the same."""
    if (folder := _nearest_folder(path)) not in probed:
        # Permission bits do not tell about read-only disks, shares and access lists. Trying does.
        probe = folder / f".pksvd-probe-{os.urandom(4).hex()}"
        try:
            probe.touch(exist_ok=False)
            probed[folder] = os.path.lexists(probe.with_name(probe.name.upper()))
            probe.unlink()
        except OSError as error:
            return f"cannot write {path}: {error.strerror}"
    return None


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.parents if os.path.lexists(parent))
