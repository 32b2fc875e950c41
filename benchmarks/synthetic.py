"""The synthetic test of Aharon, Elad and Bruckstein (2006): signals made from a known random dictionary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RECOVERED_COSINE = 0.99


class Problem(NamedTuple):
    atoms: np.ndarray  # (K, n), the unit rows to recover
    signals: np.ndarray  # (N, n), with the noise
    sigma: float  # of that noise


def make_problem(
    seed: int | Sequence[int] | np.random.Generator,
    snr: float | None = None,
    *,
    length: int = 20,
    size: int = 50,
    count: int = 1500,
    sparsity: int = 3,
    popularity: np.ndarray | None = None,
) -> Problem:
    """Signals of `sparsity` distinct atoms with Gaussian coefficients, and white noise at `snr` dB if given.

    Row t of `popularity` (T, K) holds each atom's chance of being a signal's t-th one, and its shape then
    replaces `sparsity` and `size`. Without it all atoms are equally likely.
    """
    rng = np.random.default_rng(seed)
    if popularity is None:
        popularity = np.ones((sparsity, size))
    atoms = rng.uniform(-1, 1, (popularity.shape[1], length))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    chosen = draw_supports(popularity, count, rng)
    clean = np.einsum("it,itn->in", rng.standard_normal(chosen.shape), atoms[chosen])
    sigma = 0.0 if snr is None else noise_at(clean, snr)
    return Problem(atoms, clean + sigma * rng.standard_normal(clean.shape), sigma)


def noise_at(signals: np.ndarray, snr: float) -> float:
    """The σ that is `snr` dB below the signals' RMS."""
    return float(np.sqrt(np.mean(signals**2)) * 10 ** (-snr / 20))


def draw_supports(popularity: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, T) atom indices, column t drawn from row t of `popularity` among the atoms not yet taken."""
    chosen = np.empty((count, len(popularity)), int)
    for step, chances in enumerate(popularity):
        # Of exponential clocks with these rates, each rings first in proportion to its rate.
        speeds = chances / rng.standard_exponential((count, len(chances)))
        np.put_along_axis(speeds, chosen[:, :step], -1, axis=1)
        chosen[:, step] = speeds.argmax(axis=1)
    return chosen


def recovered_share(true_atoms: np.ndarray, learned_atoms: np.ndarray) -> float:
    """The share of the true atoms that some learned atom matches, up to its sign."""
    best_cosines = np.abs(true_atoms @ learned_atoms.T).max(axis=1)
    return float(np.mean(best_cosines > RECOVERED_COSINE))
