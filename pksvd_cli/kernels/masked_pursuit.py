"""POMP and OMP on the known entries of signals (Mairal, Elad and Sapiro, 2008).

Each signal sees other atoms, so no Gram matrix serves them all, and the residual is formed.
"""

import numpy as np

from pksvd_cli.kernels.atom_update import combine, dot
from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import lane_numbers, largest, load, maximum, pointer, shift, splat, store, where_greater

# An atom is passed over if it has less than this share of the energy that the known entries hold of a typical one.
_SEEN = 0.05
_DEPENDENT, _ROUNDING = 1e-3, 1e-11


@helper
def _best_atom(
    residual: Pointer, transposed: Pointer, gains: Pointer, penalties: Pointer, length: int, width: int, pitch: int
) -> tuple[float, int]:
    best, places = splat(0.0, 32), splat(0, 32)
    for start in range(0, width, 32):
        sums = splat(0.0, 32)
        for entry in range(length):
            sums += load(transposed, entry * pitch + start, 32) * residual[entry]
        scores = sums * sums * load(gains, start, 32) - load(penalties, start, 32)
        best, places = maximum(scores, best), where_greater(scores, best, start, places)
    score = largest(best)
    return score, largest(where_greater(score, best, -1, places + lane_numbers(32)))


@helper
def _gains(
    gains: Pointer, known: Pointer, transposed: Pointer, length: int, width: int, pitch: int, centre: float
) -> None:
    """One over each atom's energy in the known entries, without its mean there if `centre` is one over their number."""
    least = np.float32(_SEEN) * dot(known, known, (length + 15) // 16 * 16) / length
    for start in range(0, width, 32):
        sums = squares = splat(0.0, 32)
        for entry in range(length):
            values = load(transposed, entry * pitch + start, 32) * known[entry]
            sums, squares = sums + values, squares + values * values
        energies = squares - sums * sums * centre
        store(gains, start, where_greater(energies, least, 1.0 / maximum(energies, 1e-20), 0.0))


@kernel(
    *[floats(2)] * 5, *[INTEGER] * 2, REAL, floats(1), *[floats(2)] * 2, integers(2), floats(2), integers(1), floats(2)
)
def code_masked(
    signals: np.ndarray,
    masks: np.ndarray,
    atoms: np.ndarray,
    atoms_transposed: np.ndarray,
    penalties: np.ndarray,
    width: int,
    centre: int,
    bound: float,
    gains: np.ndarray,
    basis: np.ndarray,
    triangle: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    summary: np.ndarray,
) -> None:
    """As `code_signals`, where `masks` is 1. `signals` is 0 elsewhere, and is left holding the residuals.

    The rows of signals, masks and atoms are padded to a multiple of 16. `bound` is for a signal that is all known.
    gains (pitch,), basis (T + 1, padded) and triangle (T + 2, T + 1) are working space, in which turn 0 is the mean's.
    """
    (length, pitch), padded, sparsity = atoms_transposed.shape, signals.shape[1], len(penalties)
    one, zero, side = np.float32(1), np.float32(0), sparsity + 1
    lengths, amounts = pointer(triangle), shift(pointer(triangle), side * side)
    for signal in range(len(signals)):
        residual, known = shift(pointer(signals), signal * padded), shift(pointer(masks), signal * padded)
        count = dot(known, known, padded)
        if count == 0:
            continue
        _gains(pointer(gains), known, pointer(atoms_transposed), length, width, pitch, np.float32(centre / count))
        lengths[0] = np.sqrt(count)
        combine(pointer(basis), known, centre / lengths[0], known, zero, padded)
        amounts[0] = dot(residual, pointer(basis), padded)
        combine(residual, residual, one, pointer(basis), -amounts[0], padded)
        energy, paid, turn = dot(residual, residual, padded), zero, 0
        floor = np.float32(_ROUNDING) * (energy + amounts[0] * amounts[0])
        while turn < sparsity and energy > bound * count / length:
            own = shift(pointer(penalties), turn * pitch)
            score, atom = _best_atom(residual, pointer(atoms_transposed), pointer(gains), own, length, width, pitch)
            if score <= floor:
                break
            direction = shift(pointer(basis), (turn + 1) * padded)
            for start in range(0, padded, 16):
                store(direction, start, load(pointer(atoms), atom * padded + start, 16) * load(known, start, 16))
            for earlier in range(turn + 1):
                other = shift(pointer(basis), earlier * padded)
                along = lengths[earlier * side + turn + 1] = dot(direction, other, padded)
                combine(direction, direction, one, other, -along, padded)
            outside = dot(direction, direction, padded)
            if outside * pointer(gains)[atom] < _DEPENDENT:
                break
            pointer(indices)[signal * sparsity + turn], paid, turn = atom, paid + own[atom], turn + 1
            lengths[turn * (side + 1)] = np.sqrt(outside)
            combine(direction, direction, one / np.sqrt(outside), direction, zero, padded)
            amounts[turn] = dot(residual, direction, padded)
            combine(residual, residual, one, direction, -amounts[turn], padded)
            energy = dot(residual, residual, padded)
        for row in range(turn, -1, -1):
            for later in range(row + 1, turn + 1):
                amounts[row] -= lengths[row * side + later] * amounts[later]
            amounts[row] /= lengths[row * (side + 1)]
        for row in range(turn):
            pointer(values)[signal * sparsity + row] = amounts[row + 1]
        facts = shift(pointer(summary), 3 * signal)
        pointer(counts)[signal], facts[0], facts[1], facts[2] = turn, amounts[0], energy, paid
