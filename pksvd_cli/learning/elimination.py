"""Backward elimination: dropping the atoms that cost more to store than they save."""

from typing import NamedTuple

import numpy as np

from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import spans

# An atom must save this share of all coefficients, or the size would grow with the number of signals.
_LEAST_SHARE = 1e-3
# The typical saving is the median over this many atoms of middling weight.
_TYPICAL_ATOMS = 5
# An atom's users are coded again in runs of this many, until it has earned its place.
_RUN = 96


def atom_weights(codes: Codes, size: int) -> np.ndarray:
    """‖xⁱ‖₁ for each atom i."""
    return np.bincount(codes.indices.ravel(), np.abs(codes.values).ravel(), size)


def least_saving(codes: Codes, length: int, settings: LearningSettings) -> float:
    """The coefficients that any atom must save to pay for itself."""
    return max(settings.atom_price * length, _LEAST_SHARE * int(codes.counts.sum()))


def worthy_atoms(
    signals: np.ndarray,
    atoms: np.ndarray,
    codes: Codes,
    bound: float,
    target: float,
    settings: LearningSettings,
) -> np.ndarray:
    """The indices of the atoms to keep, given the `codes` that OMP finds within the squared error `bound`.

    From the lightest up, each atom is withdrawn and its users are coded again. It stays out if the RMSE stays
    within `target` and it saved less than its price, or far less than a typical atom.
    """
    coding = _Coding(signals, atoms, codes, bound)
    order = np.argsort(atom_weights(codes, len(atoms)), kind="stable")
    middling = order[max(len(order) - _TYPICAL_ATOMS, 0) // 2 :][:_TYPICAL_ATOMS]
    typical = float(np.median([coding.without(atom, np.inf).saving for atom in middling]))
    price = max(least_saving(codes, atoms.shape[1], settings), settings.saving_ratio * typical)
    slack = signals.size * target**2 - codes.squared_errors.sum(dtype=np.float64)
    kept = np.ones(len(atoms), bool)
    for atom in order[:-1]:
        change = coding.without(atom, price)
        if change.saving < price and change.added_error <= max(slack, 0):
            coding.withdraw(atom, change)
            slack -= change.added_error
            kept[atom] = False
    return np.flatnonzero(kept)


class _Change(NamedTuple):
    """What an atom's `users` would get without it, and the coefficients and squared error that this adds."""

    users: np.ndarray
    codes: Codes
    saving: float
    added_error: float


class _Coding(Pursuit):
    """The OMP codes of signals as atoms are withdrawn. An infinite penalty spares a new Gram matrix."""

    def __init__(self, signals: np.ndarray, atoms: np.ndarray, codes: Codes, bound: float) -> None:
        super().__init__(atoms, codes.indices.shape[1], bound=bound)
        # Signals that need no atom cannot be affected, and in a noisy image they are the most.
        coded = np.flatnonzero(codes.counts)
        self._signals, self._supports = signals[coded], _supports(codes)[coded]
        self._costs, self._errors = self._cost(codes)[coded], codes.squared_errors[coded]

    def without(self, atom: int, enough: float) -> _Change:
        """The change is complete only if its saving is below `enough`."""
        users = np.flatnonzero(self._supports == int(atom)) // self.sparsity
        codes, saving = Codes.zeros(len(users), self.sparsity), 0.0
        self._penalties[:, atom] = np.inf
        for run in spans(len(users), _RUN):
            self.fill(codes[run], self._signals[users[run]])
            saving += float((self._cost(codes[run]) - self._costs[users[run]]).sum())
            if saving >= enough:
                break
        self._penalties[:, atom] = 0
        return _Change(users, codes, saving, (codes.squared_errors - self._errors[users]).sum(dtype=np.float64))

    def withdraw(self, atom: int, change: _Change) -> None:
        self._penalties[:, atom] = np.inf
        self._costs[change.users] = self._cost(change.codes)
        self._errors[change.users] = change.codes.squared_errors
        self._supports[change.users] = _supports(change.codes)

    def _cost(self, codes: Codes) -> np.ndarray:
        """The coefficients that each signal needs to get within the bound.

        Past T₀ this is an estimate: the best of dozens of atoms takes about 8 / n of a shapeless residual.
        """
        excess = np.maximum(codes.squared_errors / np.float64(self._bound), 1)
        return codes.counts + self.length / 8 * np.log(excess)


def _supports(codes: Codes) -> np.ndarray:
    """The atoms of each signal, then −1. Two bytes each, as they are searched once for every atom."""
    return np.where(codes.values != 0, codes.indices, -1).astype(np.int16)
