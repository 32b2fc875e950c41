"""A dictionary of atoms, with the popularity matrix that POMP uses."""

import os
from dataclasses import KW_ONLY, dataclass
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from pksvd_cli.errors import InputError, UsageError, check_count
from pksvd_cli.volume.arrays import as_array

# The pursuit holds a K×K Gram matrix: 1 GiB at this size.
MAX_ATOMS = 16_384
MAX_SIGNAL_LENGTH = 4_096
# How far a unit atom's length may be from 1, and its component along the DC atom from 0 or 1.
_LENGTH_TOLERANCE = 1e-5
_DC_TOLERANCE = 1e-3
# An atom whose values differ by less than this is constant.
_MIN_RANGE = 1e-4


class Iteration(NamedTuple):
    """The state after one iteration of learning."""

    size: int
    rmse: float


@dataclass(frozen=True, eq=False)
class Dictionary:
    """K atoms of length n, checked on construction and read-only afterwards.

    Parameters
    ----------
    atoms : array_like, shape (K, n)
        The atoms as rows, which are scaled to unit length. There may be 16,384 of them, of up to 4,096 values.
    popularity : array_like, shape (T₀, K), optional
        Row t holds each atom's probability of being chosen at pursuit step t. POMP needs it.
    fixed_dc : bool, default False
        Row 0 is the constant atom, always chosen first, free of penalty and never updated. The other atoms must
        have zero mean.
    patch_depth : int, default 1
        The planes of a stack that an atom spans. Its values run through one plane after another.
    method : str, optional
        The method that learned it.
    sigma, target_rmse : float, optional
        The noise and the target error that it was learned with, in the training signals' units.
    seed : int, optional
        The seed that it was learned with.
    groups : array_like of int, shape (K,), optional
        The group in which sub-clustering K-SVD added each atom.
    usage : array_like of int, shape (K,), optional
        How many training signals used each atom.
    history : tuple of Iteration, optional
        The `size` and the training `rmse` after each iteration of learning.

    Raises
    ------
    PksvdError
        If an atom is all zeros or not finite, or the arrays do not fit each other.

    See Also
    --------
    learn_dictionary, sparse_code, load_dictionary, save_dictionary
    """

    atoms: np.ndarray
    popularity: np.ndarray | None = None
    _: KW_ONLY
    fixed_dc: bool = False
    patch_depth: int = 1
    method: str | None = None
    sigma: float | None = None
    target_rmse: float | None = None
    seed: int | None = None
    groups: np.ndarray | None = None
    usage: np.ndarray | None = None
    history: tuple[Iteration, ...] = ()

    def __post_init__(self) -> None:
        self._store("atoms", _unit_atoms(self.atoms))
        check_count("patch_depth", self.patch_depth, 1)
        if self.patch_depth > 1 and self.patch_size is None:
            raise InputError(f"atoms of {self.atoms.shape[1]} values are not {self.patch_depth} square patches")
        if self.fixed_dc:
            _check_dc_atom(self.atoms)
        if self.popularity is not None:
            self._store("popularity", _checked_popularity(self.popularity, self.size))
        for name in ("groups", "usage"):
            values = getattr(self, name)
            if values is not None:
                self._store(name, _counts_per_atom(values, name, self.size))

    def _store(self, name: str, array: np.ndarray) -> None:
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    @property
    def size(self) -> int:
        """K, the number of atoms, with the DC atom if there is one."""
        return len(self.atoms)

    @property
    def patch_size(self) -> int | None:
        """The side of the square patches that the atoms are, if their length allows it."""
        side = isqrt(self.atoms.shape[1] // self.patch_depth)
        return side if self.patch_depth * side * side == self.atoms.shape[1] else None

    @property
    def rmse(self) -> float | None:
        """The training error of these atoms, which is the last one in the history."""
        return self.history[-1].rmse if self.history else None


def real_matrix(values: Any, name: str) -> np.ndarray:
    """`values` as a non-empty 2-D array of real numbers."""
    matrix = as_array(values, name)
    if matrix.ndim != 2 or matrix.size == 0 or matrix.dtype.kind not in "buif":
        raise InputError(f"{name} must be a non-empty 2-D array of numbers, not {matrix.dtype} {matrix.shape}")
    return matrix


def known_signals(values: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Signals (N, n) with 0 for each NaN or masked entry, and the mask of the known entries, or None if all are."""
    signals = real_matrix(values, "signals")
    missing = np.ma.getmask(values)
    if signals.dtype.kind == "f":
        missing = missing | np.isnan(signals)
    if not missing.any():
        return signals, None
    if missing.all():
        raise InputError("every entry of the signals is missing")
    return np.where(missing, 0, signals), ~missing


def as_dictionary(atoms: Any, *, fixed_dc: bool = False) -> Dictionary:
    """A dictionary as it is, or one of the rows of an array. `fixed_dc` gives those a DC atom."""
    if isinstance(atoms, Dictionary):
        return atoms
    if isinstance(atoms, str | os.PathLike):
        raise UsageError(f"a dictionary must be a Dictionary or an array: load_dictionary reads {atoms}")
    dictionary = Dictionary(atoms)
    return with_dc(dictionary) if fixed_dc else dictionary


def with_dc(dictionary: Dictionary) -> Dictionary:
    """A dictionary of any square signals, made fit for patches: the DC atom first, and in no other atom."""
    if dictionary.fixed_dc:
        return dictionary
    centred = dictionary.atoms - dictionary.atoms.mean(axis=1, keepdims=True)
    varied = np.flatnonzero(np.ptp(centred, axis=1) > _MIN_RANGE)
    atoms = np.vstack([np.ones_like(centred[0]), centred[varied]])
    popularity = None
    if dictionary.popularity is not None:
        # The DC atom takes the first column, and the first pursuit step.
        popularity = np.pad(dictionary.popularity[:, varied], (1, 0))
    return Dictionary(atoms, popularity, fixed_dc=True, patch_depth=dictionary.patch_depth)


def middle_planes(dictionary: Dictionary) -> Dictionary:
    """A dictionary of 2-D patches, from the middle plane of each of these 3-D atoms."""
    depth = dictionary.patch_depth
    planes = dictionary.atoms.reshape(dictionary.size, depth, -1)[:, depth // 2]
    nonzero = np.flatnonzero(planes.any(axis=1))
    popularity = None if dictionary.popularity is None else dictionary.popularity[:, nonzero]
    return with_dc(Dictionary(planes[nonzero], popularity))


def _unit_atoms(values: Any) -> np.ndarray:
    atoms = real_matrix(values, "atoms")
    if len(atoms) > MAX_ATOMS or atoms.shape[1] > MAX_SIGNAL_LENGTH:
        raise InputError(f"the limit is {MAX_ATOMS} atoms of length {MAX_SIGNAL_LENGTH}, not {atoms.shape}")
    lengths = np.linalg.norm(atoms.astype(np.float64), axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError("atoms must be finite, and none may be all zeros")
    # Rows that are already unit keep their bits, so that saving and loading changes nothing.
    lengths[np.abs(lengths - 1) < _LENGTH_TOLERANCE] = 1
    return np.ascontiguousarray(atoms / lengths, np.float32)


def _check_dc_atom(atoms: np.ndarray) -> None:
    size, length = atoms.shape
    along_dc = atoms.sum(axis=1) * length**-0.5
    expected = np.zeros(size)
    expected[0] = 1
    if not np.allclose(along_dc, expected, atol=_DC_TOLERANCE):
        raise InputError("with a fixed DC atom, row 0 must be constant and the others have zero mean")


def _checked_popularity(values: Any, size: int) -> np.ndarray:
    popularity = real_matrix(values, "popularity")
    if popularity.shape[1] != size:
        raise InputError(f"popularity has {popularity.shape[1]} columns for {size} atoms")
    if not ((popularity >= 0) & (popularity <= 1)).all():
        raise InputError("popularity must hold probabilities between 0 and 1")
    return np.array(popularity, np.float32, order="C")


def _counts_per_atom(values: Any, name: str, size: int) -> np.ndarray:
    counts = as_array(values, name)
    if counts.shape != (size,) or counts.dtype.kind not in "ui" or (counts.astype(np.int64) < 0).any():
        raise InputError(f"{name} must hold one whole number, 0 or more, for each of the {size} atoms")
    return counts.astype(np.int64)
