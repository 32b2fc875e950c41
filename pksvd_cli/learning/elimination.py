"""Backward elimination: dropping the atoms that cost more to store than they save.

An atom's saving is the number of coefficients that the signals which use it would need in addition without it.
"""

from typing import NamedTuple

import numpy as np

from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import spans

# An atom must save this share of all coefficients, or the size would grow with the number of signals.
_MIN_SAVING_SHARE = 1e-3
# The typical saving is the median over this many atoms of middling weight.
_TYPICAL_ATOMS = 5
# An atom's signals are coded again in batches of this many, until it has saved enough to stay.
_BATCH = 96
# The best of dozens of atoms takes about this much, over n, of the energy of a residual with no structure.
_GAIN_ON_NOISE = 8


def atom_weights(codes: Codes, size: int) -> np.ndarray:
    """‖xⁱ‖₁, the ℓ₁ norm of its coefficients, for each atom i of `size`."""
    return np.bincount(codes.indices.ravel(), np.abs(codes.values).ravel(), size)


def min_saving(codes: Codes, length: int, settings: LearningSettings) -> float:
    """The coefficients that any atom of this length must save to pay for itself."""
    return max(settings.atom_price * length, _MIN_SAVING_SHARE * int(codes.counts.sum()))


def backward_elimination(
    signals: np.ndarray,
    atoms: np.ndarray,
    codes: Codes,
    bound: float,
    target: float,
    settings: LearningSettings,
) -> np.ndarray:
    """The indices of the atoms to keep, given the `codes` that OMP finds within the squared error `bound`.

    From the lightest up, each atom is removed and the signals that used it are coded again. It stays out if the RMSE
    stays within `target` and it saved less than its price, or far less than a typical atom. The heaviest always stays.
    """
    coding = _Coding(signals, atoms, codes, bound)
    lightest_first = np.argsort(atom_weights(codes, len(atoms)), kind="stable")
    typical_saving = _typical_saving(coding, lightest_first)
    price = max(min_saving(codes, atoms.shape[1], settings), settings.saving_ratio * typical_saving)
    error_budget = signals.size * target**2 - codes.squared_errors.sum(dtype=np.float64)
    kept = np.ones(len(atoms), bool)
    for atom in lightest_first[:-1]:
        removal = coding.try_without(atom, price)
        if removal.saving < price and removal.added_error <= max(error_budget, 0):
            coding.remove(atom, removal)
            error_budget -= removal.added_error
            kept[atom] = False
    return np.flatnonzero(kept)


def _typical_saving(coding: _Coding, lightest_first: np.ndarray) -> float:
    first = max(len(lightest_first) - _TYPICAL_ATOMS, 0) // 2
    middling = lightest_first[first : first + _TYPICAL_ATOMS]
    savings = [coding.try_without(atom, np.inf).saving for atom in middling]
    return float(np.median(savings))


class _Removal(NamedTuple):
    """What removing one atom would do."""

    rows: np.ndarray  # The signals that use it.
    codes: Codes  # Their codes without it.
    saving: float  # The coefficients that this adds.
    added_error: float  # The squared error that this adds.


class _Coding(Pursuit):
    """The OMP codes of signals as atoms are removed. An infinite penalty spares a new Gram matrix."""

    def __init__(self, signals: np.ndarray, atoms: np.ndarray, codes: Codes, bound: float) -> None:
        super().__init__(atoms, codes.indices.shape[1], bound=bound)
        # Signals that need no atom cannot be affected, and in a noisy image they are the most.
        coded = np.flatnonzero(codes.counts)
        self._signals = signals[coded]
        self._supports = _supports(codes)[coded]
        self._costs = self._cost(codes)[coded]
        self._errors = codes.squared_errors[coded]

    def try_without(self, atom: int, enough: float) -> _Removal:
        """What removing `atom` would do. It stops at a saving of `enough`, and is then incomplete."""
        rows = np.flatnonzero(self._supports == int(atom)) // self.sparsity
        codes = Codes.zeros(len(rows), self.sparsity)
        saving = 0.0
        self._penalties[:, atom] = np.inf
        for batch in spans(len(rows), _BATCH):
            self.fill(codes[batch], self._signals[rows[batch]])
            added_costs = self._cost(codes[batch]) - self._costs[rows[batch]]
            saving += float(added_costs.sum())
            if saving >= enough:
                break
        self._penalties[:, atom] = 0
        added_error = (codes.squared_errors - self._errors[rows]).sum(dtype=np.float64)
        return _Removal(rows, codes, saving, added_error)

    def remove(self, atom: int, removal: _Removal) -> None:
        self._penalties[:, atom] = np.inf
        self._costs[removal.rows] = self._cost(removal.codes)
        self._errors[removal.rows] = removal.codes.squared_errors
        self._supports[removal.rows] = _supports(removal.codes)

    def _cost(self, codes: Codes) -> np.ndarray:
        """The coefficients that each signal needs to get within the bound. Past T₀ this is an estimate."""
        excess = np.maximum(codes.squared_errors / np.float64(self._bound), 1)
        return codes.counts + self.length / _GAIN_ON_NOISE * np.log(excess)


def _supports(codes: Codes) -> np.ndarray:
    """(N, T): the atoms of each signal, then −1. Two bytes each, as they are searched once for every atom."""
    return np.where(codes.values != 0, codes.indices, -1).astype(np.int16)
