"""The K-SVD dictionary update: each atom in turn becomes the leading singular vector of its users' error."""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store, total


@helper
def _dot(left: Pointer, right: Pointer, length: int) -> float:
    sums = splat(0.0, 16)
    for start in range(0, length, 16):
        sums += load(left, start, 16) * load(right, start, 16)
    return total(sums)


@helper
def _combine(out: Pointer, first: Pointer, weight: float, second: Pointer, other: float, length: int) -> None:
    for start in range(0, length, 16):
        store(out, start, load(first, start, 16) * weight + load(second, start, 16) * other)


@kernel(integers(2), integers(1), integers(1), integers(1))
def list_users(indices: np.ndarray, counts: np.ndarray, ends: np.ndarray, users: np.ndarray) -> None:
    """Counting sort of the filled slots of `indices` by atom.

    `ends` (K + 1,) comes in as zeros, and atom k's slots go to users[ends[k - 1]:ends[k]].
    """
    sparsity = indices.shape[1]
    atoms, cursor = pointer(indices), pointer(ends)
    for signal in range(len(counts)):
        for slot in range(signal * sparsity, signal * sparsity + pointer(counts)[signal]):
            cursor[atoms[slot] + 1] += 1
    for atom in range(1, len(ends)):
        cursor[atom] += cursor[atom - 1]
    for signal in range(len(counts)):
        for slot in range(signal * sparsity, signal * sparsity + pointer(counts)[signal]):
            pointer(users)[cursor[atoms[slot]]] = slot
            cursor[atoms[slot]] += 1


@kernel(floats(2), floats(2), floats(2), integers(1), integers(1), INTEGER, floats(2))
def update_atoms(
    atoms: np.ndarray,
    residuals: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    users: np.ndarray,
    power_steps: int,
    scratch: np.ndarray,
) -> None:
    """Update atoms (K, n), residuals (N, n) and values (N, T) in place, with n a multiple of 16.

    The singular vector comes from power iteration, started at the old atom. A user's error without the atom
    is its residual plus its coefficient times the old atom, and is never stored. `scratch` is (2, n).
    """
    length, sparsity = atoms.shape[1], np.uint32(values.shape[1])
    old, pull = pointer(scratch), shift(pointer(scratch), length)
    coefficients, one, zero = pointer(values), np.float32(1), np.float32(0)
    last = 0
    for index in range(len(atoms)):
        first, last = last, pointer(ends)[index]
        atom = shift(pointer(atoms), index * length)
        _combine(old, atom, one, atom, zero, length)
        overlap = one
        for step in range(power_steps + 1):
            _combine(pull, old, zero, old, zero, length)
            along_old = zero
            for user in range(first, last):
                slot = pointer(users)[user]
                residual = shift(pointer(residuals), np.int64(np.uint32(slot) // sparsity) * length)
                before = after = coefficients[slot]
                if step > 0:
                    after = _dot(residual, atom, length) + before * overlap
                if step < power_steps:
                    _combine(pull, pull, one, residual, after, length)
                    along_old += after * before
                else:
                    coefficients[slot] = after
                    for start in range(0, length, 16):
                        change = load(old, start, 16) * before - load(atom, start, 16) * after
                        store(residual, start, load(residual, start, 16) + change)
            _combine(pull, pull, one, old, along_old, length)
            norm = np.sqrt(_dot(pull, pull, length))
            if norm > 1e-15:
                _combine(atom, pull, one / norm, pull, zero, length)
                overlap = _dot(atom, old, length)
