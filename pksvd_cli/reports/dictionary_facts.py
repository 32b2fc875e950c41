"""What `inspect` and `learn` tell about a dictionary."""

from typing import Any

import numpy as np

from pksvd_cli.reports.text import aligned, amount, counted
from pksvd_cli.sparse.dictionary import Dictionary

_GRAM_ROWS_AT_ONCE = 512


def dictionary_facts(dictionary: Dictionary) -> dict[str, Any]:
    """The fields that `--json` prints. `coherence` is the mutual coherence: the largest |cosine| of two atoms."""
    nearest = _cosines_to_nearest_atom(dictionary.atoms)
    rmse = dictionary.rmse
    target = dictionary.target_rmse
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
    """What `learn` prints. `facts` are those of `dictionary_facts`, with `output` and the number of `images`."""
    line = (
        f"{facts['output']}: {counted(facts['atoms'], 'atom')} from {counted(facts['images'], 'image')}, "
        f"training RMSE {amount(facts['rmse'])}"
    )
    if facts["target_reached"] is None:
        return line
    outcome = "which meets" if facts["target_reached"] else "the best reached, which misses"
    return f"{line}, {outcome} the target of {amount(facts['target_rmse'])}"


def dictionary_lines(facts: dict[str, Any]) -> list[str]:
    """What `inspect` prints of `dictionary_facts`: a table of those that are known, and one of the history."""
    rows = [("atoms", _atoms_in_words(facts)), *_learning_rows(facts), *_structure_rows(facts)]
    lines = aligned(rows, text_columns=2)
    if facts["history"]:
        lines.append("")
        lines += _history_lines(facts["history"])
    return lines


def _atoms_in_words(facts: dict[str, Any]) -> str:
    side = facts["patch_size"]
    shape = f"{side}×{side} pixels" if side else f"length {facts['atom_length']}"
    words = f"{facts['atoms']} of {shape}"
    if facts["patch_depth"] > 1:
        words += f" through {facts['patch_depth']} planes"
    if facts["fixed_dc"]:
        words += ", the first a fixed DC atom"
    return words


def _learning_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    for name in ("method", "seed"):
        if facts[name] is not None:
            rows.append((name, str(facts[name])))
    for label, name in (("sigma", "sigma"), ("target RMSE", "target_rmse"), ("training RMSE", "rmse")):
        if facts[name] is not None:
            rows.append((label, amount(facts[name])))
    return rows


def _structure_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [("coherence", f"{facts['coherence']:.3f} at most, {facts['mean_coherence']:.3f} on average")]
    if facts["popularity_rows"]:
        rows.append(("popularity", f"for the first {counted(facts['popularity_rows'], 'choice')}"))
    if facts["group_sizes"]:
        sizes = ", ".join(map(str, facts["group_sizes"]))
        rows.append(("groups", f"{len(facts['group_sizes'])}, of sizes {sizes}"))

    uses = facts["usage"] or []
    if facts["fixed_dc"]:
        uses = uses[1:]  # Every signal uses the DC atom.
    if uses:
        spread = f"{min(uses):,} to {max(uses):,} signals per atom, median {np.median(uses):,.0f}"
        rows.append(("use of atoms", f"{spread}; {uses.count(0)} unused"))
    return rows


def _history_lines(history: list[dict[str, Any]]) -> list[str]:
    rows = [("iteration", "atoms", "RMSE")]
    for iteration, step in enumerate(history, start=1):
        rows.append((str(iteration), str(step["atoms"]), amount(step["rmse"])))
    return aligned(rows, text_columns=0)


def _group_sizes(groups: np.ndarray) -> list[int]:
    _, sizes = np.unique(groups, return_counts=True)
    return sizes.tolist()


def _cosines_to_nearest_atom(atoms: np.ndarray) -> np.ndarray:
    """(K,): for each of the (K, n) unit atoms, its largest |cosine| with another. The Gram matrix is never whole."""
    nearest = []
    for start in range(0, len(atoms), _GRAM_ROWS_AT_ONCE):
        cosines = np.abs(atoms[start : start + _GRAM_ROWS_AT_ONCE] @ atoms.T)
        np.fill_diagonal(cosines[:, start:], 0)
        nearest.append(cosines.max(axis=1))
    return np.minimum(np.concatenate(nearest), 1)
