"""Reports get passed on, so they do not say where the files are kept."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pksvd_cli.reports.records import Record


class ShortPaths:
    """Cuts the folders above the user's absolute arguments out of any text. Relative paths stay as typed."""

    def __init__(self, arguments: Iterable[Path]) -> None:
        folders = _folders_to_hide({path for path in arguments if path.is_absolute()})
        # The outermost folder wins, so that paths keep their places relative to each other.
        prefixes = sorted({str(folder / "_")[:-1] for folder in folders}, key=len)
        self._prefix = re.compile(rf"(?<![^\s'\"(])(?:{'|'.join(map(re.escape, prefixes))})")

    def in_text(self, text: str) -> str:
        return self._prefix.sub("", text)

    def in_record(self, record: Record) -> Record:
        def shortened(text: str | None) -> str | None:
            return text and self.in_text(text)

        return replace(
            record,
            input=self.in_text(record.input),
            output=shortened(record.output),
            error=shortened(record.error),
            scores=replace(record.scores, reference=shortened(record.scores.reference)),
            notes=tuple(map(self.in_text, record.notes)),
        )


def _folders_to_hide(paths: set[Path]) -> set[Path]:
    """Each path's parent, or a higher folder where the rest would not tell two paths apart."""
    folders = {path: path.parent for path in paths}
    while True:
        uses = Counter(path.relative_to(folder) for path, folder in folders.items())
        higher = {
            path: folder.parent if uses[path.relative_to(folder)] > 1 else folder for path, folder in folders.items()
        }
        if higher == folders:
            # Cutting off only the root would hide nothing, and would win over every other folder.
            return {folder for folder in folders.values() if folder != folder.parent}
        folders = higher
