"""PK-SVD (Fig. 2 of its paper), and K-SVD as the same loop without popularity."""

import numpy as np

from pksvd_cli.learning.replacement import atoms_to_replace, densest_directions, worst_fitted
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.trainer import Learned, Trainer, popularity_of, selection_counts, uniform_popularity
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import unit_rows
from pksvd_cli.sparse.pursuit import Pursuit, error_bound, popularity_penalties
from pksvd_cli.threads import Progress

# A mini-batch of the warm-up has this many signals for each atom.
BATCH_PER_ATOM = 16
_DEFAULT_ITERATIONS = 10
# Atoms this alike are duplicates. K-SVD's authors use 0.99 throughout. PK-SVD needs less to recover a dictionary,
# except on patches of images, which are more alike than other signals.
_DUPLICATE_COSINE = 0.99
_PKSVD_DUPLICATE_COSINE = 0.85


def annealed_sigmas(signals: np.ndarray, sigma: float, iterations: int) -> np.ndarray:
    """Each iteration's σ: σ² falls in equal steps from max(‖Y‖² / 6nN, σ²) to the true value, as in Fig. 2."""
    energy = float(np.einsum("ij,ij->", signals, signals))
    first_variance = max(energy / (6 * signals.size), sigma**2)
    variances = np.linspace(sigma**2, first_variance, iterations)[::-1]
    return np.sqrt(variances)


def fit_fixed_size(
    trainer: Trainer,
    atoms: np.ndarray,
    popularity: np.ndarray | None,
    sparsity: int,
    settings: LearningSettings,
    progress: Progress,
) -> Learned:
    """Improve `atoms` (K, n) by alternating sparse coding, the dictionary update, and replacing useless atoms.

    The annealing of σ serves random starts alone, so a `popularity` (steps, K) or a warm-up turns it off.
    PK-SVD returns the iterate with the lowest objective, and K-SVD its last one.
    """
    is_pksvd = settings.method == "pksvd"
    iterations = settings.iterations or _DEFAULT_ITERATIONS
    size, length = atoms.shape
    annealed = popularity is None and not settings.warm_up
    sigmas = annealed_sigmas(trainer.signals, settings.sigma, iterations) if annealed else [settings.sigma] * iterations
    if popularity is None:
        popularity = uniform_popularity(size)

    history: list[Iteration] = []
    best = None
    best_objective = np.inf
    for iteration, sigma in enumerate(sigmas, 1):
        if is_pksvd:
            codes = trainer.code(Pursuit(atoms, sparsity, penalties=popularity_penalties(popularity, sigma)))
        else:
            codes = trainer.code(Pursuit(atoms, sparsity, bound=error_bound(length, settings.sigma)))
        atoms = trainer.update(atoms, codes, settings.power_steps)
        counts = selection_counts(codes, size)
        popularity = popularity_of(counts, settings.pseudo_count)
        residual_norms = trainer.residual_norms()
        rmse = trainer.rmse(residual_norms)
        history.append(Iteration(size, rmse))

        # Eq. 7, always at the true σ so that iterates can be compared.
        penalty = (counts * popularity_penalties(popularity, settings.sigma)).sum()
        objective = rmse**2 * trainer.entries + penalty
        if not is_pksvd or objective <= best_objective:
            best_objective = objective
            best = Learned(atoms.copy(), counts, history.copy())
        progress("learning", iteration / iterations)

        if iteration < iterations:
            replaced = _replace_atoms(trainer, atoms, counts.sum(axis=0), residual_norms, settings)
            popularity[:, replaced] = 1 / size

    assert best is not None
    # A history ends with the dictionary that was kept.
    if len(best.history) < iterations:
        history.append(best.history[-1])
    return Learned(best.atoms, best.counts, history)


def warm_up(trainer: Trainer, atoms: np.ndarray, sparsity: int, settings: LearningSettings) -> np.ndarray:
    """K-SVD iterations on random mini-batches. Many rough steps get further than a few exact ones in the same time."""
    size, length = atoms.shape
    rng = np.random.default_rng(settings.seed)
    bound = error_bound(length, settings.sigma)
    power_steps = min(settings.power_steps, 1)
    for _ in range(settings.warm_up or 0):
        rows = rng.integers(len(trainer.signals), size=BATCH_PER_ATOM * size)
        batch = trainer.batch(rows)
        codes = batch.code(Pursuit(atoms, sparsity, bound=bound))
        atoms = batch.update(atoms, codes, power_steps)
    return atoms


def _replace_atoms(
    trainer: Trainer, atoms: np.ndarray, uses: np.ndarray, residual_norms: np.ndarray, settings: LearningSettings
) -> np.ndarray:
    """Replace seldom used and duplicate atoms in place, and return the indices of those that were."""
    unwanted = atoms_to_replace(atoms, uses, settings.min_uses, _duplicate_cosine(settings))
    if len(unwanted) == 0:
        return unwanted
    if settings.method == "pksvd":
        new_atoms = densest_directions(trainer.residuals, residual_norms, len(unwanted), settings.replacement_angle)
    else:
        new_atoms = unit_rows(trainer.signals[worst_fitted(residual_norms, len(unwanted))])
    replaced = unwanted[: len(new_atoms)]
    atoms[replaced] = new_atoms
    return replaced


def _duplicate_cosine(settings: LearningSettings) -> float:
    if settings.duplicate_cosine:
        return settings.duplicate_cosine
    if settings.method == "pksvd" and not settings.fixed_dc:
        return _PKSVD_DUPLICATE_COSINE
    return _DUPLICATE_COSINE
