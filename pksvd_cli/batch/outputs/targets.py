"""Checking, before any work, that every file of a run can be written and that none does harm."""

import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pksvd_cli.batch.inputs.sources import has_folder_extension, is_folder_image
from pksvd_cli.batch.outputs.probing import file_identity, nearest_folder, probe_folder, resolved
from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files.formats import folder_format
from pksvd_cli.storage.atomic import remove_leftovers


class Existing(Enum):
    """What to do about a target that is already there."""

    REFUSE = auto()
    OVERWRITE = auto()
    SKIP = auto()

    @classmethod
    def chosen(cls, *, overwrite: bool, skip: bool = False) -> Existing:
        """The meaning of `--overwrite` and `--skip-existing`."""
        if overwrite:
            return cls.OVERWRITE
        if skip:
            return cls.SKIP
        return cls.REFUSE


class Target(NamedTuple):
    """A file that the run will write, and what an error message calls its content, such as "the report"."""

    path: Path
    purpose: str


def claim_targets(
    targets: Sequence[Target], inputs: Iterable[Path | None], existing: Existing, advice: str = ""
) -> set[Path]:
    """Make sure that all targets can be written, and delete what a killed run left half-written for them.

    Parameters
    ----------
    targets : sequence of Target
        Every file that the run will write.
    inputs : iterable of Path or None
        Every file that it reads. No target may replace or change one, under any name.
    existing : Existing
        What to do about a target that is already there.
    advice : str
        Ends the message that refuses such a target.

    Returns
    -------
    set of Path
        The targets that exist and are to be left alone.

    Raises
    ------
    UsageError
        With the first problem, and the number of the others.
    """
    protected = _ProtectedInputs(inputs)
    probe_once = cache(probe_folder)
    purposes: dict[str, str] = {}
    kept = set()
    problems = []
    for path, purpose in targets:
        real_path = resolved(path)
        folder = probe_once(nearest_folder(path))
        name = folder.canonical_name(real_path)
        harm = protected.harm_of_writing(path, real_path)
        if name in purposes:
            problems.append(f"{path} would hold both {purposes[name]} and {purpose}")
        elif harm:
            problems.append(f"{path} {harm}: choose another output")
        elif existing is Existing.SKIP and _is_finished(path, real_path):
            kept.add(path)
        else:
            obstacle = _obstacle(path, existing, advice)
            if obstacle:
                problems.append(obstacle)
            elif folder.error:
                problems.append(f"cannot write {path}: {folder.error.strerror}")
        purposes[name] = purpose

    if problems:
        raise UsageError(_first_of(problems))
    remove_leftovers([target.path for target in targets])
    return kept


class _ProtectedInputs:
    """The files that a run reads. They are known by device and inode, so no link or other spelling gets past."""

    def __init__(self, inputs: Iterable[Path | None]) -> None:
        real_paths = [resolved(path) for path in inputs if path is not None]
        real_paths += [place for path in real_paths for place in _linked_places(path)]
        self._identities = {file_identity(path) for path in real_paths} - {None}
        # Some images are folders: replacing one would take all that is in it, and writing into one would change it.
        self._folders_above = {parent for path in real_paths for parent in path.parents}
        self._folder_images = {path for path in real_paths if is_folder_image(path)}

    def harm_of_writing(self, path: Path, real_path: Path) -> str | None:
        """What writing `path` would do to an input, as the rest of a sentence that starts with the path."""
        if file_identity(real_path) in self._identities:
            return "is an input, and inputs are never replaced"
        if is_folder_image(path) and real_path in self._folders_above:
            return "holds an input, and inputs are never replaced"
        if self._folder_images and self._folder_images.intersection(real_path.parents):
            return "lies inside an input, and inputs are never changed"
        return None


def _linked_places(path: Path) -> set[Path]:
    """What an image that is a folder reaches through links, and so is an input too."""
    format = folder_format(path)
    # Without its extra the image is not read at all.
    with suppress(InputError):
        if format and format.codec.linked_places:
            return format.codec.linked_places(path)
    return set()


def _is_finished(path: Path, real_path: Path) -> bool:
    """Whether an earlier run's result is there. Writes are atomic, so any that exists is whole."""
    if file_identity(real_path) is None:
        return False
    return path.is_file() or is_folder_image(path)


def _obstacle(path: Path, existing: Existing, advice: str) -> str | None:
    """Why what is at `path` cannot be replaced, or None if it can be, or if nothing is there."""
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return None
    except OSError as error:
        return f"cannot write {path}: {error.strerror}"
    is_plain_file = (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and not path.is_dir()
    is_named_folder_image = has_folder_extension(path) and is_folder_image(path)
    if not (is_plain_file or is_named_folder_image):
        return f"cannot write {path}: it exists and is not a plain file"
    if existing is not Existing.OVERWRITE:
        return f"{path} exists: pass --overwrite to replace it{advice}"
    if not mode & stat.S_IWUSR:
        return f"cannot write {path}: it is write-protected"
    return None


def _first_of(problems: list[str]) -> str:
    first, *others = problems
    if others:
        return f"{first} (and {len(others):,} more)"
    return first
