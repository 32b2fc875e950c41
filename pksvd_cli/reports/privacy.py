"""Reports get passed on, so they do not say where the files are kept."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pksvd_cli.reports.records import Record

# A path starts a text, or follows a space, a quote or an opening bracket.
_START_OF_PATH = r"(?<![^\s'\"(])"


class ShortPaths:
    """Cuts the folders above the user's absolute arguments out of any text. Relative paths stay as typed."""

    def __init__(self, arguments: Iterable[Path]) -> None:
        folders = _folders_to_hide({path for path in arguments if path.is_absolute()})
        # The outermost folder wins, so that paths keep their places relative to each other.
        prefixes = sorted({_with_separator(folder) for folder in folders}, key=len)
        any_prefix = "|".join(re.escape(prefix) for prefix in prefixes)
        self._prefix = re.compile(f"{_START_OF_PATH}(?:{any_prefix})")

    def in_text(self, text: str) -> str:
        """The text with every path in it shortened."""
        return self._prefix.sub("", text)

    def in_record(self, record: Record) -> Record:
        """The record with the paths shortened in each field that may hold one."""

        def shortened(text: str | None) -> str | None:
            return None if text is None else self.in_text(text)

        return replace(
            record,
            input=self.in_text(record.input),
            output=shortened(record.output),
            error=shortened(record.error),
            scores=replace(record.scores, reference=shortened(record.scores.reference)),
            notes=tuple(map(self.in_text, record.notes)),
        )


def _with_separator(folder: Path) -> str:
    """How the path of anything in the folder starts, on this system."""
    return str(folder / "_").removesuffix("_")


def _folders_to_hide(paths: set[Path]) -> set[Path]:
    """Each path's parent, or a higher folder where the rest would not tell two paths apart."""
    folders = {path: path.parent for path in paths}
    while True:
        short_names = {path: path.relative_to(folder) for path, folder in folders.items()}
        uses = Counter(short_names.values())
        ambiguous = [path for path, name in short_names.items() if uses[name] > 1 and not _is_root(folders[path])]
        if not ambiguous:
            break
        for path in ambiguous:
            folders[path] = folders[path].parent
    # Cutting off only the root would hide nothing, and would win over every other folder.
    return {folder for folder in folders.values() if not _is_root(folder)}


def _is_root(folder: Path) -> bool:
    return folder == folder.parent
