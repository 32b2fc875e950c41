"""Atoms to start from."""

from math import ceil, isqrt, sqrt

import numpy as np

from pksvd_cli.sparse.norms import row_norms, unit_rows


def random_signals(signals: np.ndarray, size: int, centred: bool, rng: np.random.Generator) -> np.ndarray:
    """Distinct signals that are not flat, and random directions where there are too few."""
    norms = row_norms(signals)
    usable = np.flatnonzero(norms > 1e-5 * norms.max())
    chosen = signals[rng.choice(usable, min(size, len(usable)), replace=False)]
    atoms = np.vstack([chosen, rng.standard_normal((size - len(chosen), signals.shape[1]), np.float32)])
    return unit_rows(atoms - centred * atoms.mean(axis=1, keepdims=True))


def overcomplete_dct(length: int, size: int, depth: int = 1) -> np.ndarray:
    """The `size` lowest frequencies of a separable overcomplete DCT of square patches, without its DC."""
    side, frequencies = isqrt(length // depth), ceil(sqrt((size + 1) / depth))
    waves = np.cos(np.outer(np.arange(frequencies), np.arange(side)) * np.pi / frequencies)
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    through = np.cos(np.outer(np.arange(depth), np.arange(depth) + 0.5) * np.pi / depth)
    atoms = np.einsum("cz,ay,bx->cabzyx", through, waves, waves).reshape(-1, length)
    order = np.argsort(np.indices((depth, frequencies, frequencies)).sum(axis=0), axis=None, kind="stable")
    return unit_rows(atoms[order[1 : size + 1]].astype(np.float32))
