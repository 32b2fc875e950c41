"""Pairing noisy images with their clean references by name."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pksvd_cli.batch.inputs.sources import Source, stem_of

_CLEAN_SUFFIXES = {"clean", "gt", "mean", "orig", "original", "ref", "reference", "target", "truth"}
_NOISY_SUFFIXES = {"noisy", "noise", "real", "raw", "low", "input"}
# A suffix starts with a letter, since `frame_2` is another picture than `frame_1`.
_SUFFIXED_STEM = re.compile(r"(?P<base>.+)[_-](?P<suffix>[A-Za-z][A-Za-z0-9]*)")


class _Name(NamedTuple):
    """The parts of a file's name. `a_GT.png` has the stem `a_GT`, the base `a` and the suffix `gt`."""

    stem: str
    base: str
    suffix: str

    @classmethod
    def of(cls, path: Path) -> _Name:
        stem = stem_of(path)
        match = _SUFFIXED_STEM.fullmatch(stem)
        if match is None:
            return cls(stem, base=stem, suffix="")
        return cls(stem, base=match["base"], suffix=match["suffix"].lower())


def is_named_as_clean(path: Path) -> bool:
    """Whether the name ends in a word such as `_clean` or `_gt`."""
    return _Name.of(path).suffix in _CLEAN_SUFFIXES


def pair_references(sources: list[Source], references: list[Source]) -> dict[Path, Path]:
    """Find each noisy image's reference, where exactly one fits best.

    In the same subfolder, the same name fits best, then the same stem, and then a stem that differs by a
    suffix: `a_real` and `a_mean`, `a_noisy` and `a`, or `a` and `a_clean`. A name that says noisy goes first with one
    that says clean, and no file goes with a copy of itself.

    Parameters
    ----------
    sources, references : list of Source
        The noisy images, and the clean ones to choose from.

    Returns
    -------
    dict of Path to Path
        The path of the reference, for the path of each source that has one.
    """
    index = _ReferenceIndex(references, sources)
    pairs = {}
    for source in sources:
        for candidates in index.ranked_candidates(source):
            others = [path for path in candidates if not _is_copy(path, source.path)]
            if len(others) == 1:
                pairs[source.path] = others[0]
                break
    return pairs


class _ReferenceIndex:
    """The references, by their subfolder and a part of their name."""

    def __init__(self, references: list[Source], sources: list[Source]) -> None:
        self._by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        self._by_base: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        source_stems = {(source.relative.parent, stem_of(source.path)) for source in sources}
        for reference in references:
            subfolder = reference.relative.parent
            name = _Name.of(reference.path)
            self._by_stem[subfolder, name.stem].append(reference.path)
            # One that has a source's own stem is not offered to other sources.
            if (subfolder, name.stem) not in source_stems:
                self._by_base[subfolder, name.base].append(reference.path)

    def ranked_candidates(self, source: Source) -> list[Collection[Path]]:
        """Sets of references whose names fit that of `source`, the best fit first."""
        subfolder = source.relative.parent
        name = _Name.of(source.path)
        same_stem = self._by_stem[subfolder, name.stem]
        same_name = [path for path in same_stem if path.name == source.path.name]
        other_suffix = {*self._by_base[subfolder, name.stem], *self._by_base[subfolder, name.base]}
        named_clean = [path for path in other_suffix if is_named_as_clean(path)]
        if name.suffix in _NOISY_SUFFIXES:
            return [named_clean, same_name, same_stem, other_suffix]
        return [same_name, same_stem, named_clean, other_suffix]


def _is_copy(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other) or filecmp.cmp(path, other, shallow=False)
    except OSError:
        return False
