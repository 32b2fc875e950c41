"""The two steps that every learner alternates: sparse coding, and the dictionary update."""

from dataclasses import dataclass
from functools import reduce
from math import ceil

import numpy as np

from pksvd_cli.kernels.atom_update import (
    accumulate_statistics,
    block_coordinate_descent,
    sort_slots_by_atom,
    update_atoms,
)
from pksvd_cli.kernels.buffers import LANES, aligned_zeros, padded, round_up
from pksvd_cli.kernels.pursuit import add_codes
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers, spans

# Each job of the parallel update fills a Gram matrix of its own, so it needs enough signals to be worth that.
_MIN_JOB_SIGNALS = 2048
_GRAM_ENTRIES_PER_SIGNAL = 32
_MAX_JOBS = 64
# A floor for what is divided by.
_TINY = 1e-30


@dataclass(frozen=True)
class Learned:
    """A learner's result, without the DC atom."""

    atoms: np.ndarray  # (K, n)
    counts: np.ndarray  # (T, K), as `selection_counts` gives them.
    history: list[Iteration]
    groups: np.ndarray | None = None  # (K,)


class Trainer:
    """float32 training `signals` (N, n), and their `residuals` (N, n) under the latest codes.

    `entries` is the number of values that the error is averaged over.
    """

    def __init__(self, signals: np.ndarray, workers: Workers) -> None:
        count, length = signals.shape
        self.signals = signals
        self.workers = workers
        self.entries = signals.size
        self._padded_residuals = aligned_zeros(count, round_up(length, LANES))
        self.residuals = self._padded_residuals[:, :length]

    def batch(self, rows: np.ndarray) -> Trainer:
        """A trainer for some of the signals."""
        return Trainer(self.signals[rows], self.workers)

    def code(self, pursuit: Pursuit) -> Codes:
        """The sparse coding step. Returns the codes, and keeps their residuals."""
        codes = Codes.zeros(len(self.signals), pursuit.sparsity)

        def code_rows(rows: slice) -> None:
            pursuit.fill(codes[rows], self.signals[rows])
            self.residuals[rows] = self.signals[rows]
            pursuit.add(self._padded_residuals[rows], codes[rows], -1.0)

        self.workers.run(code_rows, pursuit.jobs(len(self.signals)))
        return codes

    def update(self, atoms: np.ndarray, codes: Codes, power_steps: int) -> np.ndarray:
        """The dictionary update. Returns new atoms (K, n), and brings `codes.values` and the residuals in step.

        With `power_steps` it is K-SVD's. With none, the coefficients only follow their atoms' lengths, and all cores
        take part.
        """
        if power_steps == 0:
            return self._update_for_fixed_codes(atoms, codes)
        size, length = atoms.shape
        padded_length = self._padded_residuals.shape[1]
        ends, slots = slots_by_atom(codes, size)
        updated = padded(atoms, size, padded_length)
        scratch = aligned_zeros(2, padded_length)
        update_atoms(updated, self._padded_residuals, codes.values, ends, slots, power_steps, scratch)
        return updated[:, :length]

    def _update_for_fixed_codes(self, atoms: np.ndarray, codes: Codes) -> np.ndarray:
        """One sweep of block coordinate descent (Mairal, Bach, Ponce and Sapiro, 2010), and then normalisation."""
        size, length = atoms.shape
        count, padded_length = self._padded_residuals.shape
        job_signals = max(_MIN_JOB_SIGNALS, size * size // _GRAM_ENTRIES_PER_SIGNAL, ceil(count / _MAX_JOBS))
        jobs = spans(count, job_signals)

        gram, correlations = self._statistics(codes, size, jobs)
        updated = padded(atoms, size, padded_length)
        block_coordinate_descent(updated, gram, correlations, aligned_zeros(padded_length))
        changes = updated - padded(atoms, size, padded_length)
        norms = np.maximum(row_norms(updated), _TINY)

        def follow_atoms(rows: slice) -> None:
            part = codes[rows]
            add_codes(self._padded_residuals[rows], changes, part.indices, part.values, part.counts, -1.0)
            part.values[...] *= norms[part.indices]

        self.workers.run(follow_atoms, jobs)
        return updated[:, :length] / norms[:, None]

    def _statistics(self, codes: Codes, size: int, jobs: list[slice]) -> tuple[np.ndarray, np.ndarray]:
        """XᵀX (K, K) and XᵀR (K, padded n), for codes X and residuals R. They share a buffer, for one sum."""
        padded_length = self._padded_residuals.shape[1]

        def split(buffer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            correlations = buffer[: size * padded_length].reshape(size, padded_length)
            gram = buffer[size * padded_length :].reshape(size, size)
            return gram, correlations

        def accumulate(rows: slice) -> np.ndarray:
            part = codes[rows]
            buffer = aligned_zeros(size * (size + padded_length))
            gram, correlations = split(buffer)
            residuals = self._padded_residuals[rows]
            accumulate_statistics(part.indices, part.values, part.counts, residuals, gram, correlations)
            return buffer

        return split(reduce(np.add, self.workers.map(accumulate, jobs)))

    def residual_norms(self) -> np.ndarray:
        return row_norms(self._padded_residuals)

    def rmse(self, residual_norms: np.ndarray) -> float:
        """The root mean square of the entries of residuals that have these norms (N,)."""
        squared_error = np.square(residual_norms).sum(dtype=np.float64)
        return float(np.sqrt(squared_error / self.entries))


def slots_by_atom(codes: Codes, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`ends` and `slots`, where slots[ends[k - 1]:ends[k]] are the flat indices of atom k's coefficients."""
    ends = np.zeros(size + 1, np.int32)
    slots = np.empty(codes.counts.sum(), np.int32)
    sort_slots_by_atom(codes.indices, codes.counts, ends, slots)
    return ends, slots


def selection_counts(codes: Codes, size: int) -> np.ndarray:
    """N_ij of the PK-SVD paper's eq. 9, as (T, K): how often atom j was chosen at pursuit step i."""
    counts = np.zeros((codes.indices.shape[1], size), np.int64)
    active = np.arange(len(codes.counts))
    for step in range(codes.counts.max()):
        active = active[codes.counts[active] > step]
        counts[step] = np.bincount(codes.indices[active, step], minlength=size)
    return counts


def popularity_of(counts: np.ndarray, pseudo_count: float) -> np.ndarray:
    """Eq. 9 with additive smoothing. A pursuit step that no signal reached gives every atom the same probability."""
    smoothed = counts + max(pseudo_count, _TINY)
    return smoothed / smoothed.sum(axis=1, keepdims=True)


def uniform_popularity(size: int) -> np.ndarray:
    """The same probability for each of `size` atoms, as one row that serves every pursuit step."""
    return np.full((1, size), 1 / size)
