"""What `inspect` tells about a dictionary."""

from typing import Any

import numpy as np

from pksvd_cli.reports.text import aligned, amount, counted
from pksvd_cli.sparse.dictionary import Dictionary

_GRAM_ROWS_AT_ONCE = 512


def dictionary_facts(dictionary: Dictionary) -> dict[str, Any]:
    nearest = _cosines_to_nearest_atom(dictionary.atoms)
    rmse, target = dictionary.rmse, dictionary.target_rmse
    return {
        "atoms": dictionary.size,
        "atom_length": dictionary.atoms.shape[1],
        "patch_size": dictionary.patch_size,
        "patch_depth": dictionary.patch_depth,
        "fixed_dc": dictionary.fixed_dc,
        "method": dictionary.method,
        "sigma": dictionary.sigma,
        "seed": dictionary.seed,
        "rmse": rmse,
        "target_rmse": target,
        "target_reached": None if target is None or rmse is None else bool(rmse <= target),
        "popularity_rows": None if dictionary.popularity is None else len(dictionary.popularity),
        "coherence": float(nearest.max()),
        "mean_coherence": float(nearest.mean()),
        "group_sizes": None if dictionary.groups is None else _group_sizes(dictionary.groups),
        "usage": None if dictionary.usage is None else dictionary.usage.tolist(),
        "history": [{"atoms": int(step.size), "rmse": float(step.rmse)} for step in dictionary.history],
    }


def learned_line(facts: dict[str, Any]) -> str:
    line = (
        f"{facts['output']}: {counted(facts['atoms'], 'atom')} from {counted(facts['images'], 'image')}, "
        f"training RMSE {amount(facts['rmse'])}"
    )
    if facts["target_reached"] is None:
        return line
    verdict = "which meets" if facts["target_reached"] else "the best reached, which misses"
    return f"{line}, {verdict} the target of {amount(facts['target_rmse'])}"


def dictionary_lines(facts: dict[str, Any]) -> list[str]:
    side = facts["patch_size"]
    shape = f"{side}×{side} pixels" if side else f"length {facts['atom_length']}"
    shape += f" through {facts['patch_depth']} planes" * (facts["patch_depth"] > 1)
    rows = [
        (
            "atoms",
            f"{facts['atoms']} of {shape}" + (", the first a fixed DC atom" if facts["fixed_dc"] else ""),
        )
    ]
    rows += [(name, str(facts[name])) for name in ("method", "seed") if facts[name] is not None]
    errors = {"sigma": "sigma", "target RMSE": "target_rmse", "training RMSE": "rmse"}
    rows += [(label, amount(facts[name])) for label, name in errors.items() if facts[name] is not None]
    rows.append(("coherence", f"{facts['coherence']:.3f} at most, {facts['mean_coherence']:.3f} on average"))
    if facts["popularity_rows"]:
        rows.append(("popularity", f"for the first {counted(facts['popularity_rows'], 'choice')}"))
    if facts["group_sizes"]:
        rows.append(("groups", f"{len(facts['group_sizes'])}, of sizes {', '.join(map(str, facts['group_sizes']))}"))
    if uses := (facts["usage"] or [])[facts["fixed_dc"] :]:
        spread = f"{min(uses):,} to {max(uses):,} signals per atom, median {np.median(uses):,.0f}"
        rows.append(("use of atoms", f"{spread}; {uses.count(0)} unused"))
    lines = aligned(rows, text_columns=2)
    if facts["history"]:
        steps = [(str(i), str(step["atoms"]), amount(step["rmse"])) for i, step in enumerate(facts["history"], 1)]
        lines += ["", *aligned([("iteration", "atoms", "RMSE"), *steps], text_columns=0)]
    return lines


def _group_sizes(groups: np.ndarray) -> list[int]:
    return np.unique(groups, return_counts=True)[1].tolist()


def _cosines_to_nearest_atom(atoms: np.ndarray) -> np.ndarray:
    nearest = []
    for start in range(0, len(atoms), _GRAM_ROWS_AT_ONCE):
        cosines = np.abs(atoms[start : start + _GRAM_ROWS_AT_ONCE] @ atoms.T)
        np.fill_diagonal(cosines[:, start:], 0)
        nearest.append(cosines.max(axis=1))
    return np.minimum(np.concatenate(nearest), 1)
