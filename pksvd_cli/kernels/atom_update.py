"""The K-SVD dictionary update: each atom in turn becomes the leading singular vector of its users' error.

That goes one atom at a time. `add_moments` and `follow_pulls` leave the coefficients as they are, so that all the work
on the signals can be shared out (Mairal, Bach, Ponce and Sapiro, 2010).
"""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store, total


@helper
def dot(left: Pointer, right: Pointer, length: int) -> float:
    sums = splat(0.0, 16)
    for start in range(0, length, 16):
        sums += load(left, start, 16) * load(right, start, 16)
    return total(sums)


@helper
def combine(out: Pointer, first: Pointer, weight: float, second: Pointer, other: float, length: int) -> None:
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
        combine(old, atom, one, atom, zero, length)
        overlap = one
        for step in range(power_steps + 1):
            combine(pull, old, zero, old, zero, length)
            along_old = zero
            for user in range(first, last):
                slot = pointer(users)[user]
                residual = shift(pointer(residuals), np.int64(np.uint32(slot) // sparsity) * length)
                before = after = coefficients[slot]
                if step > 0:
                    after = dot(residual, atom, length) + before * overlap
                if step < power_steps:
                    combine(pull, pull, one, residual, after, length)
                    along_old += after * before
                else:
                    coefficients[slot] = after
                    for start in range(0, length, 16):
                        change = load(old, start, 16) * before - load(atom, start, 16) * after
                        store(residual, start, load(residual, start, 16) + change)
            combine(pull, pull, one, old, along_old, length)
            norm = np.sqrt(dot(pull, pull, length))
            if norm > 1e-15:
                combine(atom, pull, one / norm, pull, zero, length)
                overlap = dot(atom, old, length)


@kernel(integers(2), floats(2), integers(1), floats(2), floats(2), floats(2))
def add_moments(
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    residuals: np.ndarray,
    gram: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """With X the codes, add XᵀX to gram (K, pitch) and Xᵀ residuals to pulls (K, n). n is a multiple of 16."""
    sparsity, length, pitch = indices.shape[1], residuals.shape[1], gram.shape[1]
    for signal in range(len(counts)):
        atoms, amounts = shift(pointer(indices), signal * sparsity), shift(pointer(values), signal * sparsity)
        for first in range(pointer(counts)[signal]):
            pull = shift(pointer(pulls), atoms[first] * length)
            combine(pull, pull, np.float32(1), shift(pointer(residuals), signal * length), amounts[first], length)
            for second in range(pointer(counts)[signal]):
                pointer(gram)[atoms[first] * pitch + atoms[second]] += amounts[first] * amounts[second]


@kernel(floats(2), floats(2), floats(2), floats(1))
def follow_pulls(atoms: np.ndarray, gram: np.ndarray, pulls: np.ndarray, step: np.ndarray) -> None:
    """Move each atom in turn to where the error is least for the coefficients as they are. Its length may change."""
    length, one = atoms.shape[1], np.float32(1)
    for index in range(len(atoms)):
        shared, atom = shift(pointer(gram), index * gram.shape[1]), shift(pointer(atoms), index * length)
        if shared[index] > 1e-30:
            pull = shift(pointer(pulls), index * length)
            combine(pointer(step), pull, one / shared[index], pull, np.float32(0), length)
            combine(atom, atom, one, pointer(step), one, length)
            for later in range(index + 1, len(atoms)):
                if shared[later] != 0:
                    other = shift(pointer(pulls), later * length)
                    combine(other, other, one, pointer(step), -shared[later], length)
