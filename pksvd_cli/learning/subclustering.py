"""Sub-clustering K-SVD (Feng, Song, Yang and Zhang): K-SVD that chooses the dictionary's size.

docs/subclustering.md gives the reason for each departure from the paper.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from pksvd_cli.learning.elimination import least_saving, worthy_atoms
from pksvd_cli.learning.grouped_atoms import GroupedAtoms
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.starts import random_signals
from pksvd_cli.learning.trainer import Learned, Trainer, popularity_of, selection_counts
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import ERROR_GAIN, Codes, Pursuit, popularity_penalties
from pksvd_cli.threads import Progress

# Iter_max. Against noise, iterations past the twelfth are worth under 0.1 dB.
_CLEAN_ITERATIONS, _NOISY_ITERATIONS = 20, 12
_MAX_GROWING_ITERATIONS = 300
_DEFAULT_CAP = 4_096
# In pure noise every signal is a centre.
_FIRST_GROUP = 256
# A later group has at most this share of the dictionary's size, or this many atoms if that is more.
_GROUP_SHARE, _LEAST_GROUP = 0.5, 64
# Growth has stalled when this many groups in a row lower the RMSE by less than this share.
_PATIENCE, _LEAST_GAIN = 5, 0.005
# A trial group arrives in the first iteration of a round, and elimination follows the last but one.
_ROUND = 4
_POPULARITY_ROUNDS = 2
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
    """Learn atoms that code the signals within the target RMSE, or else the best ones found."""
    dictionary = _first_atoms(trainer, start, groups, settings)
    run = _Run(trainer, dictionary, sparsity, settings, progress)
    run.reach_target(continues=start is not None)
    run.settle(settings.iterations or (_CLEAN_ITERATIONS if settings.target_rmse else _NOISY_ITERATIONS))
    kept = run.best
    counts = _pomp_counts(trainer, kept.atoms, sparsity, settings)
    ending = [] if run.history[-1] is kept.iteration else [kept.iteration]
    progress("learning", 1.0)
    return Learned(kept.atoms, counts, run.history + ending, np.unique(kept.groups, return_inverse=True)[1])


def _first_atoms(
    trainer: Trainer, start: np.ndarray | None, groups: np.ndarray | None, settings: LearningSettings
) -> GroupedAtoms:
    """The given atoms, or G⁰: the centres of the signals themselves."""
    count, length = trainer.signals.shape
    atoms = trainer.signals[:0] if start is None else start
    groups = np.zeros(len(atoms), np.int64) if groups is None else groups
    cap = (settings.atoms or min(max(count // 2, length + 1), _DEFAULT_CAP)) - settings.fixed_dc
    dictionary = GroupedAtoms(trainer, atoms, groups, cap, settings)
    if len(dictionary) or dictionary.grow(0, _FIRST_GROUP):
        return dictionary
    # Every signal is flat, and any one atom will do.
    atoms = random_signals(trainer.signals, 1, settings.fixed_dc, np.random.default_rng(settings.seed))
    return GroupedAtoms(trainer, atoms, np.zeros(1, np.int64), cap, settings)


class _State(NamedTuple):
    atoms: np.ndarray
    groups: np.ndarray
    iteration: Iteration


class _Run:
    """The two stages of learning. `best` is the latest dictionary within the target, or else the closest."""

    best: _State

    def __init__(
        self,
        trainer: Trainer,
        dictionary: GroupedAtoms,
        sparsity: int,
        settings: LearningSettings,
        progress: Progress,
    ) -> None:
        self._trainer, self._dictionary, self._sparsity = trainer, dictionary, sparsity
        self._settings, self._progress = settings, progress
        # The signals' peak is at most 1, so any larger error means the same.
        self._target = min(settings.target_rmse or ERROR_GAIN * settings.sigma, 1)
        self._level = self._target  # E^J, the RMS error at which OMP stops
        self._done = 0.0
        self.history: list[Iteration] = []

    def reach_target(self, continues: bool) -> None:
        """The paper's loop, up to the point where only its countdown is left."""
        dictionary, target = self._dictionary, self._target
        rms = self._trainer.rmse(row_norms(self._trainer.signals))
        self._level = max(min(self._settings.initial_rmse or (0 if continues else rms), 1), target)
        newest = len(dictionary) if continues else 0
        mark, idle_groups = np.inf, 0
        for _ in range(_MAX_GROWING_ITERATIONS):
            codes, rmse = self._measure()
            self._report(_GROWING_WORK * target / max(rmse, target))
            if not self._lower_level(codes):
                if rmse <= target:
                    return
                mark, idle_groups = (rmse, 0) if rmse < (1 - _LEAST_GAIN) * mark else (mark, idle_groups + 1)
                newest = len(dictionary)
                if idle_groups == _PATIENCE or not self._grow(self._sparsity // 2):
                    break
                codes = self._code()
            dictionary.update(codes)
            dictionary.prune_from(newest, codes)
        # The size has given all it can. What is left is to spend all T₀ atoms on every signal.
        self._level = 0.0

    def settle(self, iterations: int) -> None:
        """The last Iter_max iterations. Groups join on trial, and atoms that do not pay their way leave."""
        dictionary, signals, begun = self._dictionary, self._trainer.signals, self._done
        codes = self._code()
        for iteration in range(iterations):
            phase, left = iteration % _ROUND, iterations - iteration
            if self._bound and phase == 0 and left > _ROUND and self._could_pay(codes):
                self._grow(round(codes.counts[codes.counts > 0].mean() / 2))
                codes = self._code()
            dictionary.update(codes)
            if self._bound and phase == _ROUND - 2:
                codes = self._code()
                dictionary.keep(
                    worthy_atoms(signals, dictionary.atoms, codes, self._bound, self._target, self._settings)
                )
            codes, _ = self._measure()
            self._lower_level(codes)
            self._report(begun + (1 - begun) * (iteration + 1) / (iterations + 1))

    @property
    def _bound(self) -> float:
        return self._trainer.signals.shape[1] * self._level**2

    def _lower_level(self, codes: Codes) -> bool:
        """E^(J+1) = max(δE^J, E), if few signals need more than T₀ atoms. Says whether it fell."""
        unfitted = np.mean(codes.squared_errors > self._bound)
        if self._level <= self._target or unfitted > self._settings.unfitted_share:
            return False
        self._level = max(self._settings.rmse_decay * self._level, self._target)
        return True

    def _could_pay(self, codes: Codes) -> bool:
        """Whether the average atom is used enough to pay for itself. If not, new ones will not be either."""
        price = least_saving(codes, self._trainer.signals.shape[1], self._settings)
        return bool(codes.counts.sum() > len(self._dictionary) * price)

    def _grow(self, turns: int) -> int:
        return self._dictionary.grow(turns, max(_LEAST_GROUP, ceil(_GROUP_SHARE * len(self._dictionary))))

    def _code(self) -> Codes:
        return self._trainer.code(Pursuit(self._dictionary.atoms, self._sparsity, bound=self._bound))

    def _measure(self) -> tuple[Codes, float]:
        """Code the signals afresh and record E^real, so that the history holds what a user would measure."""
        codes, rmse = self._code(), self._trainer.rmse(self._trainer.residual_norms())
        self.history.append(Iteration(len(self._dictionary), rmse))
        if len(self.history) == 1 or rmse <= max(self._target, self.best.iteration.rmse):
            self.best = _State(self._dictionary.atoms, self._dictionary.groups, self.history[-1])
        return codes, rmse

    def _report(self, done: float) -> None:
        self._done = max(self._done, done)
        self._progress("learning", self._done)


def _pomp_counts(trainer: Trainer, atoms: np.ndarray, sparsity: int, settings: LearningSettings) -> np.ndarray:
    """N_ij of the PK-SVD paper's eq. 9, for atoms that were learned without popularity.

    Clean signals pay no penalty and so use all T₀ turns, which leaves no row of the matrix to chance.
    """
    popularity = np.full((1, len(atoms)), 1 / len(atoms))
    for _ in range(_POPULARITY_ROUNDS if settings.sigma else 1):
        pursuit = Pursuit(atoms, sparsity, penalties=popularity_penalties(popularity, settings.sigma))
        counts = selection_counts(pursuit.code(trainer.signals, trainer.workers), len(atoms))
        popularity = popularity_of(counts, settings.pseudo_count)
    return counts
