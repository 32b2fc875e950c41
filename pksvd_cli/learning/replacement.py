"""Atom replacement, which K-SVD's authors call clearing the dictionary: which atoms to replace, and with what."""

import numpy as np

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.sparse.norms import unit_rows
from pksvd_cli.threads import spans

# Comparing all pairs of residuals is O(N²), so only the largest take part.
_CANDIDATES = 400
# This many atoms are compared with all the others at once, which bounds the memory.
_BLOCK_ATOMS = 1024
# The signals have a peak near 1, so one with a shorter residual is fitted exactly.
_MIN_RESIDUAL_NORM = 1e-4


def atoms_to_replace(atoms: np.ndarray, uses: np.ndarray, min_uses: int, duplicate_cosine: float) -> np.ndarray:
    """Indices of the `atoms` (K, n) that have too few `uses` (K,), or that duplicate one in greater use."""
    most_used_first = np.argsort(-uses, kind="stable")
    rank = np.argsort(most_used_first)
    unwanted = uses < min_uses
    for rows in spans(len(atoms), _BLOCK_ATOMS):
        alike = np.abs(inner_products(atoms[rows], atoms)) > duplicate_cosine
        more_used = rank < rank[rows, None]
        unwanted[rows] |= (alike & more_used).any(axis=1)
    return np.flatnonzero(unwanted)


def worst_fitted(residual_norms: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` signals with the largest residuals, worst first. Those that are fitted exactly are left out."""
    count = min(count, len(residual_norms))
    worst = np.argpartition(-residual_norms, count - 1)[:count]
    # Ties go to the first signal.
    worst = worst[np.lexsort((worst, -residual_norms[worst]))]
    return worst[residual_norms[worst] > _MIN_RESIDUAL_NORM]


def densest_directions(residuals: np.ndarray, residual_norms: np.ndarray, count: int, degrees: float) -> np.ndarray:
    """Up to `count` unit residuals with the most others within `degrees`, none within that angle of another.

    This is PK-SVD's replacement rule. Ties go to the largest residual, as in K-SVD.
    """
    directions = unit_rows(residuals[worst_fitted(residual_norms, _CANDIDATES)])
    neighbours = np.abs(inner_products(directions, directions)) > np.cos(np.radians(degrees))
    densest_first = np.argsort(-neighbours.sum(axis=1), kind="stable")
    available = np.ones(len(directions), bool)
    chosen: list[int] = []
    for candidate in densest_first:
        if len(chosen) == count:
            break
        if available[candidate]:
            chosen.append(candidate)
            available &= ~neighbours[candidate]
    return directions[chosen]
