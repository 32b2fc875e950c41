"""K-SVD on signals with missing entries."""

import numpy as np

from pksvd_cli.learning.trainer import Trainer, users_by_atom
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers

# An entry that few users know stays near its old value.
_INERTIA = 1e-3


class MaskedTrainer(Trainer):
    """`signals` are 0 where they are not `known`, and so are the residuals. `centred` keeps each atom's mean at 0."""

    def __init__(self, signals: np.ndarray, known: np.ndarray, centred: bool, workers: Workers) -> None:
        super().__init__(signals, workers)
        self.known, self._centred, self.entries = known, centred, int(np.count_nonzero(known))

    def batch(self, rows: np.ndarray) -> "MaskedTrainer":
        return MaskedTrainer(self.signals[rows], self.known[rows], self._centred, self.workers)

    def code(self, pursuit: Pursuit) -> Codes:
        codes = Codes.zeros(len(self.signals), pursuit.sparsity)

        def code_rows(rows: slice) -> None:
            own = codes[rows]
            self.residuals[rows] = pursuit.fill_known(own, self.signals[rows], self.known[rows], centre=self._centred)

        self.workers.run(code_rows, pursuit.jobs(len(self.signals)))
        return codes

    def update(self, atoms: np.ndarray, codes: Codes, power_steps: int) -> np.ndarray:
        """Each atom and its coefficients become the rank-one fit of the known errors, by alternating least squares."""
        atoms, values, (ends, slots) = atoms.copy(), codes.values.reshape(-1), users_by_atom(codes, len(atoms))
        for atom, own in zip(atoms, np.split(slots, ends[:-2]), strict=True):
            if not len(own):
                continue
            rows, amounts = own // codes.values.shape[1], values[own]
            known = self.known[rows].astype(np.float32)
            errors = self.residuals[rows] + known * np.outer(amounts, atom)
            for _ in range(max(power_steps, 1)):
                inertia = _INERTIA * (amounts @ amounts) + 1e-30
                atom[:] = (amounts @ errors + inertia * atom) / (np.square(amounts) @ known + inertia)
                amounts = errors @ atom / (known @ np.square(atom) + 1e-6)
            self.residuals[rows] = errors - known * np.outer(amounts, atom)
            atom -= self._centred * atom.mean()
            length = np.linalg.norm(atom) or 1
            atom /= length
            values[own] = amounts * length
        return atoms
