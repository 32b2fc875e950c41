"""Dictionary updates, for signals Y ≈ X D with sparse codes X and atoms D as rows.

`update_atoms` is K-SVD's (Aharon, Elad and Bruckstein, 2006): each atom in turn becomes the leading singular vector of
the error of the signals that use it. That cannot run in parallel. `accumulate_statistics` and
`block_coordinate_descent` hold the codes fixed (Mairal, Bach, Ponce and Sapiro, 2010), so that all the work on the
signals can be shared between threads.

Codes have T slots for each signal: slot `signal * T + step` holds the atom and the coefficient of that pursuit step.
"""

import numpy as np

from pksvd_cli.kernels.buffers import LANES
from pksvd_cli.kernels.compiling import INTEGER, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store, total

# An atom stays as it is if its new direction is shorter than this, or its coefficients have less energy than this.
_MIN_NORM = 1e-15
_MIN_ENERGY = 1e-30


@helper
def dot(left: Pointer, right: Pointer, length: int) -> float:
    """The inner product. `length` is a multiple of LANES."""
    sums = splat(0.0, LANES)
    for start in range(0, length, LANES):
        sums += load(left, start, LANES) * load(right, start, LANES)
    return total(sums)


@helper
def axpby(out: Pointer, x: Pointer, a: float, y: Pointer, b: float, length: int) -> None:
    """out = a x + b y, as in BLAS. `out` may be x or y, and `length` is a multiple of LANES."""
    for start in range(0, length, LANES):
        store(out, start, load(x, start, LANES) * a + load(y, start, LANES) * b)


@kernel(integers(2), integers(1), integers(1), integers(1))
def sort_slots_by_atom(indices: np.ndarray, counts: np.ndarray, ends: np.ndarray, slots: np.ndarray) -> None:
    """Counting sort of the filled slots of `indices` (N, T) by atom.

    `ends` (K + 1,) comes in as zeros, and atom k's slots go to slots[ends[k - 1]:ends[k]].
    """
    sparsity = indices.shape[1]
    atoms = pointer(indices)
    cursor = pointer(ends)
    for signal in range(len(counts)):
        for slot in range(signal * sparsity, signal * sparsity + pointer(counts)[signal]):
            cursor[atoms[slot] + 1] += 1
    for atom in range(1, len(ends)):
        cursor[atom] += cursor[atom - 1]
    for signal in range(len(counts)):
        for slot in range(signal * sparsity, signal * sparsity + pointer(counts)[signal]):
            pointer(slots)[cursor[atoms[slot]]] = slot
            cursor[atoms[slot]] += 1


@kernel(floats(2), floats(2), floats(2), integers(1), integers(1), INTEGER, floats(2))
def update_atoms(
    atoms: np.ndarray,
    residuals: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    power_steps: int,
    scratch: np.ndarray,
) -> None:
    """The K-SVD update of atoms (K, n), residuals (N, n) and values (N, T), in place. n is a multiple of LANES.

    The singular vector comes from power iteration, started at the old atom. A signal's error without the atom is its
    residual plus its coefficient times the old atom, and is never stored.
    `ends` and `slots` come from `sort_slots_by_atom`, and `scratch` is (2, n).
    """
    length = atoms.shape[1]
    sparsity = np.uint32(values.shape[1])
    old_atom = pointer(scratch)
    direction = shift(pointer(scratch), length)
    coefficients = pointer(values)
    one = np.float32(1)
    zero = np.float32(0)
    last = 0
    for index in range(len(atoms)):
        first = last
        last = pointer(ends)[index]
        atom = shift(pointer(atoms), index * length)
        axpby(old_atom, atom, one, atom, zero, length)
        cosine_to_old = one
        # One more sweep than there are power iterations writes the coefficients and the residuals.
        for step in range(power_steps + 1):
            axpby(direction, old_atom, zero, old_atom, zero, length)
            along_old = zero
            for position in range(first, last):
                slot = pointer(slots)[position]
                signal = np.int64(np.uint32(slot) // sparsity)
                residual = shift(pointer(residuals), signal * length)
                old_value = coefficients[slot]
                new_value = old_value
                if step > 0:
                    new_value = dot(residual, atom, length) + old_value * cosine_to_old
                if step < power_steps:
                    axpby(direction, direction, one, residual, new_value, length)
                    along_old += new_value * old_value
                else:
                    coefficients[slot] = new_value
                    for start in range(0, length, LANES):
                        change = load(old_atom, start, LANES) * old_value - load(atom, start, LANES) * new_value
                        store(residual, start, load(residual, start, LANES) + change)
            axpby(direction, direction, one, old_atom, along_old, length)
            norm = np.sqrt(dot(direction, direction, length))
            if norm > _MIN_NORM:
                axpby(atom, direction, one / norm, direction, zero, length)
                cosine_to_old = dot(atom, old_atom, length)


@kernel(integers(2), floats(2), integers(1), floats(2), floats(2), floats(2))
def accumulate_statistics(
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    residuals: np.ndarray,
    gram: np.ndarray,
    correlations: np.ndarray,
) -> None:
    """With codes X and residuals R, add XᵀX to gram (K, pitch) and XᵀR to correlations (K, n).

    n is a multiple of LANES.
    """
    sparsity = indices.shape[1]
    length = residuals.shape[1]
    pitch = gram.shape[1]
    for signal in range(len(counts)):
        atoms = shift(pointer(indices), signal * sparsity)
        coefficients = shift(pointer(values), signal * sparsity)
        for first in range(pointer(counts)[signal]):
            correlation = shift(pointer(correlations), atoms[first] * length)
            residual = shift(pointer(residuals), signal * length)
            axpby(correlation, correlation, np.float32(1), residual, coefficients[first], length)
            for second in range(pointer(counts)[signal]):
                pointer(gram)[atoms[first] * pitch + atoms[second]] += coefficients[first] * coefficients[second]


@kernel(floats(2), floats(2), floats(2), floats(1))
def block_coordinate_descent(atoms: np.ndarray, gram: np.ndarray, correlations: np.ndarray, step: np.ndarray) -> None:
    """Move each atom (K, n) in turn to where the error is least for fixed codes: dₖ += (XᵀR)ₖ / (XᵀX)ₖₖ.

    The atoms are not normalised afterwards. `correlations` is overwritten, and `step` (n,) is scratch.
    """
    length = atoms.shape[1]
    one = np.float32(1)
    for index in range(len(atoms)):
        gram_row = shift(pointer(gram), index * gram.shape[1])
        atom = shift(pointer(atoms), index * length)
        if gram_row[index] > _MIN_ENERGY:
            correlation = shift(pointer(correlations), index * length)
            axpby(pointer(step), correlation, one / gram_row[index], correlation, np.float32(0), length)
            axpby(atom, atom, one, pointer(step), one, length)
            # The step changes the residuals, and so their correlations with the codes of the atoms to come.
            for later in range(index + 1, len(atoms)):
                if gram_row[later] != 0:
                    other = shift(pointer(correlations), later * length)
                    axpby(other, other, one, pointer(step), -gram_row[later], length)
