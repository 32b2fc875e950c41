"""Pairing noisy images with their clean references by name."""

import filecmp
import re
from collections import defaultdict
from pathlib import Path

from pksvd_cli.batch.inputs.sources import Source, split_name

_CLEAN_WORDS = {"clean", "gt", "mean", "orig", "original", "ref", "reference", "target", "truth"}
_NOISY_WORDS = {"noisy", "noise", "real", "raw", "low", "input"}
# A suffix starts with a letter, since `frame_2` is another picture than `frame_1`.
_SUFFIX = re.compile(r"(.+)[_-]([A-Za-z][A-Za-z0-9]*)")


def is_named_as_clean(path: Path) -> bool:
    return _base_and_suffix(path)[1] in _CLEAN_WORDS


def pair_references(sources: list[Source], references: list[Source]) -> dict[Path, Path]:
    """Each source's reference, where exactly one fits best.

    In the same subfolder, the same name fits best, then the same stem, and then a stem that differs by a
    suffix: `a_real` and `a_mean`, `a_noisy` and `a`, or `a` and `a_clean`. A name that says noisy goes first with one
    that says clean, and no file goes with a copy of itself.
    """
    source_stems = {(source.relative.parent, split_name(source.path)[0]) for source in sources}
    by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    by_base: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for reference in references:
        key = (reference.relative.parent, split_name(reference.path)[0])
        by_stem[key].append(reference.path)
        if key not in source_stems:
            by_base[reference.relative.parent, _base_and_suffix(reference.path)[0]].append(reference.path)

    pairs = {}
    for source in sources:
        place, stem = source.relative.parent, split_name(source.path)[0]
        related = {*by_base[place, stem], *by_base[place, _base_and_suffix(source.path)[0]]}
        named_clean = [path for path in related if is_named_as_clean(path)]
        tiers = (
            named_clean if _base_and_suffix(source.path)[1] in _NOISY_WORDS else [],
            [path for path in by_stem[place, stem] if path.name == source.path.name],
            by_stem[place, stem],
            named_clean,
            related,
        )
        for tier in tiers:
            others = [path for path in tier if not _is_copy(path, source.path)]
            if len(others) == 1:
                pairs[source.path] = others[0]
                break
    return pairs


def _is_copy(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other) or filecmp.cmp(path, other, shallow=False)
    except OSError:
        return False


def _base_and_suffix(path: Path) -> tuple[str, str]:
    stem = split_name(path)[0]
    found = _SUFFIX.fullmatch(stem)
    return (found[1], found[2].lower()) if found else (stem, "")
