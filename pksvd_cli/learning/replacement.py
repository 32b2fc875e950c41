"""Clearing the dictionary: which atoms to replace, and with what."""

import numpy as np

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.sparse.norms import unit_rows
from pksvd_cli.threads import spans

# Comparing all pairs of residuals is O(N²), so only the largest take part.
_CANDIDATES = 400


def spent_atoms(atoms: np.ndarray, uses: np.ndarray, min_uses: int, duplicate_cosine: float) -> np.ndarray:
    """Indices of atoms that are seldom used, or that duplicate one in greater use."""
    rank = np.argsort(np.argsort(-uses, kind="stable"))
    spent = uses < min_uses
    for rows in spans(len(atoms), 1024):
        alike = np.abs(inner_products(atoms[rows], atoms)) > duplicate_cosine
        spent[rows] |= (alike & (rank < rank[rows, None])).any(axis=1)
    return np.flatnonzero(spent)


def worst_fitted(residual_norms: np.ndarray, count: int) -> np.ndarray:
    """The signals with the largest residuals, worst first. Those that are fitted exactly are left out."""
    count = min(count, len(residual_norms))
    worst = np.argpartition(-residual_norms, count - 1)[:count]
    worst = worst[np.lexsort((worst, -residual_norms[worst]))]
    return worst[residual_norms[worst] > 1e-4]


def crowded_directions(residuals: np.ndarray, residual_norms: np.ndarray, count: int, degrees: float) -> np.ndarray:
    """Up to `count` residuals with the most others within `degrees`, none within that angle of another.

    This is PK-SVD's replacement rule. Ties go to the largest residual, as in K-SVD.
    """
    directions = unit_rows(residuals[worst_fitted(residual_norms, _CANDIDATES)])
    near = np.abs(inner_products(directions, directions)) > np.cos(np.radians(degrees))
    free = np.ones(len(directions), bool)
    chosen: list[int] = []
    for candidate in np.argsort(-near.sum(axis=1), kind="stable"):
        if len(chosen) == count:
            break
        if free[candidate]:
            chosen.append(candidate)
            free &= ~near[candidate]
    return directions[chosen]
