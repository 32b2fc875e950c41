"""K-SVD on signals with missing entries: the weighted K-SVD of Mairal, Elad and Sapiro (2008)."""

import numpy as np

from pksvd_cli.learning.trainer import Trainer, slots_by_atom
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers

# A proximal term of this relative weight keeps an atom's entry near its old value where few signals know it.
_DAMPING = 1e-3
# These keep an atom with no coefficients, and a signal that knows none of an atom, from dividing by zero.
_MIN_DAMPING = 1e-30
_MIN_KNOWN_ENERGY = 1e-6


class MaskedTrainer(Trainer):
    """`signals` are 0 where they are not `known`, and so are the residuals. `centred` keeps each atom's mean at 0."""

    def __init__(self, signals: np.ndarray, known: np.ndarray, centred: bool, workers: Workers) -> None:
        super().__init__(signals, workers)
        self.known = known
        self.entries = int(np.count_nonzero(known))
        self._centred = centred

    def batch(self, rows: np.ndarray) -> MaskedTrainer:
        return MaskedTrainer(self.signals[rows], self.known[rows], self._centred, self.workers)

    def code(self, pursuit: Pursuit) -> Codes:
        codes = Codes.zeros(len(self.signals), pursuit.sparsity)

        def code_rows(rows: slice) -> None:
            residuals = pursuit.fill_known(codes[rows], self.signals[rows], self.known[rows], centre=self._centred)
            self.residuals[rows] = residuals

        self.workers.run(code_rows, pursuit.jobs(len(self.signals)))
        return codes

    def update(self, atoms: np.ndarray, codes: Codes, power_steps: int) -> np.ndarray:
        """Each atom and its coefficients become the rank-one fit of the known errors of the signals that use it."""
        atoms = atoms.copy()
        sparsity = codes.values.shape[1]
        values = codes.values.reshape(-1)
        ends, all_slots = slots_by_atom(codes, len(atoms))
        for atom, slots in zip(atoms, np.split(all_slots, ends[: len(atoms) - 1]), strict=True):
            if len(slots):
                values[slots] = self._update_atom(atom, slots // sparsity, values[slots], max(power_steps, 1))
        return atoms

    def _update_atom(self, atom: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, iterations: int) -> np.ndarray:
        """Alternating least squares. Updates `atom` and the residuals of `rows`, and returns the new coefficients."""
        known = self.known[rows].astype(np.float32)
        errors = self.residuals[rows] + known * np.outer(coefficients, atom)
        for _ in range(iterations):
            damping = _DAMPING * (coefficients @ coefficients) + _MIN_DAMPING
            atom[:] = (coefficients @ errors + damping * atom) / (np.square(coefficients) @ known + damping)
            coefficients = errors @ atom / (known @ np.square(atom) + _MIN_KNOWN_ENERGY)
        self.residuals[rows] = errors - known * np.outer(coefficients, atom)
        if self._centred:
            atom -= atom.mean()
        norm = np.linalg.norm(atom) or 1
        atom /= norm
        return coefficients * norm
