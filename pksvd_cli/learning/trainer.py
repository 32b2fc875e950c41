"""The two steps that every learner alternates: code the signals, then update the atoms."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from pksvd_cli.kernels.atom_update import add_moments, follow_pulls, list_users, update_atoms
from pksvd_cli.kernels.buffers import aligned_zeros, padded, round_up
from pksvd_cli.kernels.pursuit import add_codes
from pksvd_cli.sparse.dictionary import Iteration
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers, spans

_LEAST_SHARE, _MOST_SHARES = 2048, 64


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
        self.signals, self.workers, self.entries = signals, workers, signals.size
        self._residuals = aligned_zeros(len(signals), round_up(signals.shape[1], 16))
        self.residuals = self._residuals[:, : signals.shape[1]]

    def batch(self, rows: np.ndarray) -> "Trainer":
        return Trainer(self.signals[rows], self.workers)

    def code(self, pursuit: Pursuit) -> Codes:
        codes = Codes.zeros(len(self.signals), pursuit.sparsity)

        def code_rows(rows: slice) -> None:
            pursuit.fill(codes[rows], self.signals[rows])
            self.residuals[rows] = self.signals[rows]
            pursuit.add(self._residuals[rows], codes[rows], -1.0)

        self.workers.run(code_rows, pursuit.jobs(len(self.signals)))
        return codes

    def update(self, atoms: np.ndarray, codes: Codes, power_steps: int) -> np.ndarray:
        """The K-SVD update. Returns new atoms, and brings `codes.values` and the residuals in step.

        With no `power_steps` the coefficients only follow their atoms' lengths, and all cores take part.
        """
        if power_steps == 0:
            return self._update_together(atoms, codes)
        (ends, users), length = users_by_atom(codes, len(atoms)), self._residuals.shape[1]
        updated = padded(atoms, len(atoms), length)
        update_atoms(updated, self._residuals, codes.values, ends, users, power_steps, aligned_zeros(2, length))
        return updated[:, : atoms.shape[1]]

    def _update_together(self, atoms: np.ndarray, codes: Codes) -> np.ndarray:
        (size, wanted), length = atoms.shape, self._residuals.shape[1]
        # Each share has a Gram matrix of its own to fill.
        shares = spans(len(self.signals), max(_LEAST_SHARE, size * size // 32, -(-len(self.signals) // _MOST_SHARES)))

        def moments(rows: slice) -> np.ndarray:
            own, sums = codes[rows], aligned_zeros(size * (size + length))
            gram, pulls = sums[size * length :].reshape(size, size), sums[: size * length].reshape(size, length)
            add_moments(own.indices, own.values, own.counts, self._residuals[rows], gram, pulls)
            return sums

        sums, moved = reduce(np.add, self.workers.map(moments, shares)), padded(atoms, size, length)
        follow_pulls(
            moved,
            sums[size * length :].reshape(size, size),
            sums[: size * length].reshape(size, length),
            aligned_zeros(length),
        )
        steps, lengths = moved - padded(atoms, size, length), np.maximum(row_norms(moved), 1e-30)

        def keep_in_step(rows: slice) -> None:
            own = codes[rows]
            add_codes(self._residuals[rows], steps, own.indices, own.values, own.counts, -1.0)
            own.values[...] *= lengths[own.indices]

        self.workers.run(keep_in_step, shares)
        return moved[:, :wanted] / lengths[:, None]

    def residual_norms(self) -> np.ndarray:
        return row_norms(self._residuals)

    def rmse(self, residual_norms: np.ndarray) -> float:
        return float(np.sqrt(np.square(residual_norms).sum(dtype=np.float64) / self.entries))


def users_by_atom(codes: Codes, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the filled slots, atom by atom, and before them where each atom's end."""
    ends, users = np.zeros(size + 1, np.int32), np.empty(codes.counts.sum(), np.int32)
    list_users(codes.indices, codes.counts, ends, users)
    return ends, users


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
