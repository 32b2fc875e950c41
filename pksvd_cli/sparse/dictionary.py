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


class Iteration(NamedTuple):
    """The state after one iteration of learning."""

    size: int
    rmse: float


@dataclass(frozen=True, eq=False)
class Dictionary:
    """K atoms of length n, checked on construction and read-only afterwards.

    atoms: (K, n). Rows are scaled to unit length.
    popularity: (T₀, K). Row t holds each atom's chance of being the t-th one chosen.
    fixed_dc: row 0 is the constant atom, always chosen first, free of penalty and never updated.
    patch_depth: the planes of a stack that an atom spans. Its values run through one plane after another.
    groups: (K,) the sub-clustering group of each atom.
    usage: (K,) how many training signals used each atom.
    The other fields record how it was learned. `sigma`, `target_rmse` and the history's RMSE are in the
    training signals' units.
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
            along_dc = self.atoms.sum(axis=1) * self.atoms.shape[1] ** -0.5
            if not np.allclose(along_dc, np.arange(self.size) == 0, atol=1e-3):
                raise InputError("with a fixed DC atom, row 0 must be constant and the others have zero mean")
        if self.popularity is not None:
            self._store("popularity", _checked_popularity(self.popularity, self.size))
        for name in ("groups", "usage"):
            if getattr(self, name) is not None:
                self._store(name, _counts_per_atom(getattr(self, name), name, self.size))

    def _store(self, name: str, array: np.ndarray) -> None:
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    @property
    def size(self) -> int:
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
    """Signals with 0 for each NaN or masked entry, and which entries are known, if any is not."""
    signals = real_matrix(values, "signals")
    missing = np.ma.getmask(values) | (signals.dtype.kind == "f" and np.isnan(signals))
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
    return with_dc(Dictionary(atoms)) if fixed_dc else Dictionary(atoms)


def with_dc(dictionary: Dictionary) -> Dictionary:
    """A dictionary of any square signals, made fit for patches: the DC atom first, and in no other atom."""
    if dictionary.fixed_dc:
        return dictionary
    centred = dictionary.atoms - dictionary.atoms.mean(axis=1, keepdims=True)
    varied = np.flatnonzero(np.ptp(centred, axis=1) > 1e-4)
    popularity = None if dictionary.popularity is None else np.pad(dictionary.popularity[:, varied], (1, 0))
    return Dictionary(
        np.vstack([np.ones_like(centred[0]), centred[varied]]),
        popularity,
        fixed_dc=True,
        patch_depth=dictionary.patch_depth,
    )


def middle_planes(dictionary: Dictionary) -> Dictionary:
    """Atoms that span planes, made fit for a plane that stands alone."""
    planes = dictionary.atoms.reshape(dictionary.size, dictionary.patch_depth, -1)[:, dictionary.patch_depth // 2]
    kept = np.flatnonzero(planes.any(axis=1))
    return with_dc(Dictionary(planes[kept], None if dictionary.popularity is None else dictionary.popularity[:, kept]))


def _unit_atoms(values: Any) -> np.ndarray:
    atoms = real_matrix(values, "atoms")
    if len(atoms) > MAX_ATOMS or atoms.shape[1] > MAX_SIGNAL_LENGTH:
        raise InputError(f"the limit is {MAX_ATOMS} atoms of length {MAX_SIGNAL_LENGTH}, not {atoms.shape}")
    lengths = np.linalg.norm(atoms.astype(np.float64), axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError("atoms must be finite, and none may be all zeros")
    # Rows that are already unit keep their bits, so that saving and loading changes nothing.
    lengths[np.abs(lengths - 1) < 1e-5] = 1
    return np.ascontiguousarray(atoms / lengths, np.float32)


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
