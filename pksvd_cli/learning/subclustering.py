"""Sub-clustering K-SVD (Feng, Song, Yang and Zhang): K-SVD that chooses the dictionary's size.

The target is the paper's E, and the level is its E^J: the RMS error at which OMP stops in iteration J.
docs/subclustering.md gives the reason for each departure from the paper.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from pksvd_cli.learning.elimination import backward_elimination, min_saving
from pksvd_cli.learning.grouped_atoms import GroupedAtoms
from pksvd_cli.learning.initialisation import random_signals
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.trainer import Learned, Trainer, popularity_of, selection_counts, uniform_popularity
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import ERROR_GAIN, Codes, Pursuit, popularity_penalties
from pksvd_cli.threads import Progress

# Iter_max. Against noise, iterations past the twelfth are worth under 0.1 dB.
_CLEAN_ITERATIONS = 20
_NOISY_ITERATIONS = 12
_MAX_GROWING_ITERATIONS = 300
_DEFAULT_MAX_SIZE = 4_096
# The signals' peak is at most 1, so any larger error means the same.
_MAX_RMSE = 1
# In pure noise every signal is a centre.
_FIRST_GROUP_LIMIT = 256
# A later group has at most this share of the dictionary's size, or this many atoms if that is more.
_GROUP_SHARE = 0.5
_MIN_GROUP_LIMIT = 64
# Growth has stalled when this many groups in a row lower the RMSE by less than this share.
_PATIENCE = 5
_MIN_GAIN = 0.005
# A trial group arrives in the first iteration of a round, and elimination follows the last but one.
_ROUND = 4
_POPULARITY_ITERATIONS = 2
# The share of the progress bar that stands for reaching the target.
_GROWING_WORK = 0.5


def fit_variable_size(
    trainer: Trainer,
    start: np.ndarray | None,
    groups: np.ndarray | None,
    sparsity: int,
    settings: LearningSettings,
    progress: Progress,
) -> Learned:
    """Learn atoms that code the signals within the target RMSE, or else the best ones found.

    `start` (K, n) and its `groups` (K,) are the atoms to continue from, if any.
    """
    dictionary = _initial_dictionary(trainer, start, groups, settings)
    run = _Run(trainer, dictionary, sparsity, settings, progress)
    run.reach_target(warm_start=start is not None)
    default_iterations = _CLEAN_ITERATIONS if settings.target_rmse else _NOISY_ITERATIONS
    run.refine(settings.iterations or default_iterations)

    best = run.best
    counts = _pomp_counts(trainer, best.atoms, sparsity, settings)
    # A history ends with the dictionary that was kept.
    if run.history[-1] is not best.iteration:
        run.history.append(best.iteration)
    _, consecutive_groups = np.unique(best.groups, return_inverse=True)
    progress("learning", 1.0)
    return Learned(best.atoms, counts, run.history, consecutive_groups)


def _initial_dictionary(
    trainer: Trainer, start: np.ndarray | None, groups: np.ndarray | None, settings: LearningSettings
) -> GroupedAtoms:
    """The given atoms, or G⁰: the cluster centres of the signals themselves."""
    count, length = trainer.signals.shape
    default_max_size = min(max(count // 2, length + 1), _DEFAULT_MAX_SIZE)
    max_size = (settings.atoms or default_max_size) - settings.dc_atoms
    atoms = trainer.signals[:0] if start is None else start
    if groups is None:
        groups = np.zeros(len(atoms), np.int64)
    dictionary = GroupedAtoms(trainer, atoms, groups, max_size, settings)
    if len(dictionary) == 0:
        dictionary.grow(pursuit_steps=0, limit=_FIRST_GROUP_LIMIT)
    if len(dictionary) > 0:
        return dictionary
    # Every signal is flat, and any one atom will do.
    atoms = random_signals(trainer.signals, 1, settings.fixed_dc, np.random.default_rng(settings.seed))
    return GroupedAtoms(trainer, atoms, np.zeros(1, np.int64), max_size, settings)


class _Snapshot(NamedTuple):
    atoms: np.ndarray
    groups: np.ndarray
    iteration: Iteration


class _Run:
    """The two stages of learning. `best` is the latest dictionary within the target, or else the closest."""

    best: _Snapshot

    def __init__(
        self,
        trainer: Trainer,
        dictionary: GroupedAtoms,
        sparsity: int,
        settings: LearningSettings,
        progress: Progress,
    ) -> None:
        self._trainer = trainer
        self._dictionary = dictionary
        self._sparsity = sparsity
        self._settings = settings
        self._progress = progress
        self._target = min(settings.target_rmse or ERROR_GAIN * settings.sigma, _MAX_RMSE)
        self._level = self._target
        self._done = 0.0
        self.history: list[Iteration] = []

    def reach_target(self, warm_start: bool) -> None:
        """The paper's loop, up to the point where only its countdown is left."""
        dictionary = self._dictionary
        self._level = self._initial_level(warm_start)
        newest_group_start = len(dictionary) if warm_start else 0
        rmse_at_last_gain = np.inf
        groups_without_gain = 0
        for _ in range(_MAX_GROWING_ITERATIONS):
            codes, rmse = self._code_and_record()
            self._report(_GROWING_WORK * self._target / max(rmse, self._target))
            level_fell = self._lower_level(codes)
            if not level_fell:
                if rmse <= self._target:
                    return
                if rmse < (1 - _MIN_GAIN) * rmse_at_last_gain:
                    rmse_at_last_gain = rmse
                    groups_without_gain = 0
                else:
                    groups_without_gain += 1
                if groups_without_gain == _PATIENCE:
                    break
                newest_group_start = len(dictionary)
                added = self._grow(self._sparsity // 2)
                if added == 0:
                    break
                codes = self._code()
            dictionary.update(codes)
            dictionary.prune_from(newest_group_start, codes)
        # The size has given all it can. What is left is to spend all T₀ atoms on every signal.
        self._level = 0.0

    def refine(self, iterations: int) -> None:
        """The last Iter_max iterations. Groups join on trial, and atoms that do not pay their way leave.

        If the target was out of reach there is no error bound, and these are plain K-SVD iterations.
        """
        done_before = self._done
        codes = self._code()
        for iteration in range(iterations):
            phase = iteration % _ROUND
            last_round = iterations - iteration <= _ROUND
            if self._bound and phase == 0 and not last_round and self._new_atoms_could_pay(codes):
                mean_sparsity = codes.counts[codes.counts > 0].mean()
                self._grow(round(mean_sparsity / 2))
                codes = self._code()
            self._dictionary.update(codes)
            if self._bound and phase == _ROUND - 2:
                self._eliminate()
            codes, _ = self._code_and_record()
            self._lower_level(codes)
            self._report(done_before + (1 - done_before) * (iteration + 1) / (iterations + 1))

    @property
    def _bound(self) -> float:
        """The level as one signal's squared error."""
        return self._trainer.signals.shape[1] * self._level**2

    def _initial_level(self, warm_start: bool) -> float:
        """E⁰: the one that was given, or the target for a warm start, or else the signals' RMS."""
        if self._settings.initial_rmse:
            level = self._settings.initial_rmse
        elif warm_start:
            level = self._target
        else:
            level = self._trainer.rmse(row_norms(self._trainer.signals))
        return max(min(level, _MAX_RMSE), self._target)

    def _lower_level(self, codes: Codes) -> bool:
        """E^(J+1) = max(δE^J, E), if few signals need more than T₀ atoms. Says whether it fell."""
        unfitted = np.mean(codes.squared_errors > self._bound)
        if self._level <= self._target or unfitted > self._settings.unfitted_share:
            return False
        self._level = max(self._settings.rmse_decay * self._level, self._target)
        return True

    def _new_atoms_could_pay(self, codes: Codes) -> bool:
        """Whether the average atom is used enough to pay for itself. If not, new ones will not be either."""
        price = min_saving(codes, self._trainer.signals.shape[1], self._settings)
        return bool(codes.counts.sum() > len(self._dictionary) * price)

    def _grow(self, pursuit_steps: int) -> int:
        limit = max(_MIN_GROUP_LIMIT, ceil(_GROUP_SHARE * len(self._dictionary)))
        return self._dictionary.grow(pursuit_steps, limit)

    def _eliminate(self) -> None:
        codes = self._code()
        kept = backward_elimination(
            self._trainer.signals, self._dictionary.atoms, codes, self._bound, self._target, self._settings
        )
        self._dictionary.keep(kept)

    def _code(self) -> Codes:
        return self._trainer.code(Pursuit(self._dictionary.atoms, self._sparsity, bound=self._bound))

    def _code_and_record(self) -> tuple[Codes, float]:
        """Code the signals afresh and record E^real, so that the history holds what a user would measure."""
        codes = self._code()
        rmse = self._trainer.rmse(self._trainer.residual_norms())
        iteration = Iteration(len(self._dictionary), rmse)
        if not self.history or rmse <= max(self._target, self.best.iteration.rmse):
            self.best = _Snapshot(self._dictionary.atoms, self._dictionary.groups, iteration)
        self.history.append(iteration)
        return codes, rmse

    def _report(self, done: float) -> None:
        """Progress never goes back."""
        self._done = max(self._done, done)
        self._progress("learning", self._done)


def _pomp_counts(trainer: Trainer, atoms: np.ndarray, sparsity: int, settings: LearningSettings) -> np.ndarray:
    """N_ij of the PK-SVD paper's eq. 9, for atoms that were learned without popularity.

    Clean signals pay no penalty and so take all T₀ pursuit steps, which leaves no row of the matrix to chance.
    """
    popularity = uniform_popularity(len(atoms))
    iterations = _POPULARITY_ITERATIONS if settings.sigma else 1
    for _ in range(iterations):
        pursuit = Pursuit(atoms, sparsity, penalties=popularity_penalties(popularity, settings.sigma))
        codes = pursuit.code(trainer.signals, trainer.workers)
        counts = selection_counts(codes, len(atoms))
        popularity = popularity_of(counts, settings.pseudo_count)
    return counts
