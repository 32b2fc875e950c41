"""Initial dictionaries."""

from math import ceil, isqrt, sqrt

import numpy as np

from pksvd_cli.sparse.norms import row_norms, unit_rows

# A signal with less than this share of the largest norm is flat.
_MIN_NORM_SHARE = 1e-5


def random_signals(signals: np.ndarray, size: int, centred: bool, rng: np.random.Generator) -> np.ndarray:
    """`size` unit atoms: distinct signals that are not flat, and random directions where there are too few."""
    norms = row_norms(signals)
    usable = np.flatnonzero(norms > _MIN_NORM_SHARE * norms.max())
    chosen = signals[rng.choice(usable, min(size, len(usable)), replace=False)]
    directions = rng.standard_normal((size - len(chosen), signals.shape[1]), np.float32)
    atoms = np.vstack([chosen, directions])
    if centred:
        atoms -= atoms.mean(axis=1, keepdims=True)
    return unit_rows(atoms)


def overcomplete_dct(length: int, size: int, depth: int = 1) -> np.ndarray:
    """(size, length): the lowest frequencies of a separable overcomplete DCT, without its DC atom.

    The patches are square, and span `depth` planes. Through the planes the DCT is an ordinary one.
    """
    side = isqrt(length // depth)
    frequencies = ceil(sqrt((size + 1) / depth))
    in_plane = np.cos(np.outer(np.arange(frequencies), np.arange(side)) * np.pi / frequencies)
    in_plane[1:] -= in_plane[1:].mean(axis=1, keepdims=True)
    through_planes = np.cos(np.outer(np.arange(depth), np.arange(depth) + 0.5) * np.pi / depth)
    atoms = np.einsum("cz,ay,bx->cabzyx", through_planes, in_plane, in_plane).reshape(-1, length)
    total_frequency = np.indices((depth, frequencies, frequencies)).sum(axis=0)
    lowest_first = np.argsort(total_frequency, axis=None, kind="stable")
    return unit_rows(atoms[lowest_first[1 : size + 1]].astype(np.float32))
