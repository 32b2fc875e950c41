"""The two steps that every learner alternates: code the signals, then update the atoms."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.kernels.atom_update import list_users, update_atoms
from pksvd_cli.kernels.buffers import aligned_zeros, padded, round_up
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers


@dataclass(frozen=True)
class Learned:
    """A learner's result, without the DC atom. `counts` (T, K) is N_ij of eq. 9."""

    atoms: np.ndarray
    counts: np.ndarray
    history: list[Iteration]
    groups: np.ndarray | None = None


class Trainer:
    """Training signals (N, n), and their residuals under the latest codes."""

    def __init__(self, signals: np.ndarray, workers: Workers) -> None:
        self.signals, self.workers = signals, workers
        self._residuals = aligned_zeros(len(signals), round_up(signals.shape[1], 16))
        self.residuals = self._residuals[:, : signals.shape[1]]

    def code(self, pursuit: Pursuit) -> Codes:
        codes = Codes.zeros(len(self.signals), pursuit.sparsity)

        def code_rows(rows: slice) -> None:
            pursuit.fill(codes[rows], self.signals[rows])
            self.residuals[rows] = self.signals[rows]
            pursuit.add(self._residuals[rows], codes[rows], -1.0)

        self.workers.run(code_rows, pursuit.jobs(len(self.signals)))
        return codes

    def update(self, atoms: np.ndarray, codes: Codes, power_steps: int) -> np.ndarray:
        """The K-SVD update. Returns new atoms, and brings `codes.values` and the residuals in step."""
        ends, users = np.zeros(len(atoms) + 1, np.int32), np.empty(codes.counts.sum(), np.int32)
        list_users(codes.indices, codes.counts, ends, users)
        length = self._residuals.shape[1]
        updated = padded(atoms, len(atoms), length)
        update_atoms(updated, self._residuals, codes.values, ends, users, power_steps, aligned_zeros(2, length))
        return updated[:, : atoms.shape[1]]

    def residual_norms(self) -> np.ndarray:
        return row_norms(self._residuals)

    def rmse(self, residual_norms: np.ndarray) -> float:
        return float(np.sqrt(np.square(residual_norms).sum(dtype=np.float64) / self.signals.size))


def selection_counts(codes: Codes, size: int) -> np.ndarray:
    """N_ij of eq. 9: how often atom j was the i-th one chosen."""
    counts = np.zeros((codes.indices.shape[1], size), np.int64)
    signals = np.arange(len(codes.counts))
    for turn in range(codes.counts.max()):
        signals = signals[codes.counts[signals] > turn]
        counts[turn] = np.bincount(codes.indices[signals, turn], minlength=size)
    return counts


def popularity_of(counts: np.ndarray, pseudo_count: float) -> np.ndarray:
    """Eq. 9. A turn that no signal reached gives every atom the same chance."""
    smoothed = counts + max(pseudo_count, 1e-30)
    return smoothed / smoothed.sum(axis=1, keepdims=True)
