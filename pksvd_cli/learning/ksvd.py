"""PK-SVD (Fig. 2 of its paper), and K-SVD as the same loop without popularity."""

import numpy as np

from pksvd_cli.learning.replacement import crowded_directions, spent_atoms, worst_fitted
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.trainer import Learned, Trainer, popularity_of, selection_counts
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import unit_rows
from pksvd_cli.sparse.pursuit import ERROR_GAIN, Pursuit, popularity_penalties
from pksvd_cli.threads import Progress

BATCH_PER_ATOM = 16


def annealed_sigmas(signals: np.ndarray, sigma: float, iterations: int) -> np.ndarray:
    """σ² falls in equal steps from max(‖Y‖² / 6nN, σ²) to the true value."""
    start = max(float(np.einsum("ij,ij->", signals, signals)) / (6 * signals.size), sigma**2)
    return np.sqrt(np.linspace(sigma**2, start, iterations)[::-1])


def fit_fixed_size(
    trainer: Trainer,
    atoms: np.ndarray,
    popularity: np.ndarray | None,
    sparsity: int,
    settings: LearningSettings,
    progress: Progress,
) -> Learned:
    """Improve `atoms`. The annealing serves random starts alone, so a `popularity` or a warm-up turns it off."""
    popular, sigma, iterations = settings.method == "pksvd", settings.sigma, settings.iterations or 10
    size, length = atoms.shape
    sigmas = (
        annealed_sigmas(trainer.signals, sigma, iterations)
        if popularity is None and not settings.warm_up
        else [sigma] * iterations
    )
    if popularity is None:
        popularity = np.full((1, size), 1 / size)
    bound = 0 if popular else length * (ERROR_GAIN * sigma) ** 2
    history: list[Iteration] = []
    least, best = np.inf, None
    for iteration, level in enumerate(sigmas, 1):
        penalties = popularity_penalties(popularity, level) if popular else None
        codes = trainer.code(Pursuit(atoms, sparsity, penalties=penalties, bound=bound))
        atoms = trainer.update(atoms, codes, settings.power_steps)
        counts, norms = selection_counts(codes, size), trainer.residual_norms()
        popularity = popularity_of(counts, settings.pseudo_count)
        history.append(Iteration(size, trainer.rmse(norms)))

        # Eq. 7, always at the true σ so that iterates can be compared. K-SVD keeps its last one.
        objective = history[-1].rmse ** 2 * trainer.entries
        objective += (counts * popularity_penalties(popularity, sigma)).sum()
        if not popular or objective <= least:
            least, best = objective, Learned(atoms.copy(), counts, history.copy())
        progress("learning", iteration / iterations)
        if iteration < iterations:
            replaced = _clear(trainer, atoms, counts.sum(axis=0), norms, settings)
            popularity[:, replaced] = 1 / size
    assert best is not None
    # A history ends with the dictionary that was kept.
    ending = [] if len(best.history) == iterations else best.history[-1:]
    return Learned(best.atoms, best.counts, history + ending)


def warm_up(trainer: Trainer, atoms: np.ndarray, sparsity: int, settings: LearningSettings) -> np.ndarray:
    """K-SVD iterations on random batches. Many rough steps get further than a few exact ones in the same time."""
    rng, signals = np.random.default_rng(settings.seed), trainer.signals
    bound = atoms.shape[1] * (ERROR_GAIN * settings.sigma) ** 2
    for _ in range(settings.warm_up or 0):
        batch = trainer.batch(rng.integers(len(signals), size=BATCH_PER_ATOM * len(atoms)))
        atoms = batch.update(atoms, batch.code(Pursuit(atoms, sparsity, bound=bound)), min(settings.power_steps, 1))
    return atoms


def _clear(
    trainer: Trainer, atoms: np.ndarray, uses: np.ndarray, norms: np.ndarray, settings: LearningSettings
) -> np.ndarray:
    """Replace spent atoms in place, and return their indices."""
    popular = settings.method == "pksvd"
    # Patches of images are more alike than other signals. K-SVD's authors use 0.99 throughout.
    default_cosine = 0.85 if popular and not settings.fixed_dc else 0.99
    spent = spent_atoms(atoms, uses, settings.min_uses, settings.duplicate_cosine or default_cosine)
    if len(spent) == 0:
        return spent
    if popular:
        fresh = crowded_directions(trainer.residuals, norms, len(spent), settings.replacement_angle)
    else:
        fresh = unit_rows(trainer.signals[worst_fitted(norms, len(spent))])
    atoms[spent[: len(fresh)]] = fresh
    return spent[: len(fresh)]
