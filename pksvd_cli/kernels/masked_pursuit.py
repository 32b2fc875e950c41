"""POMP and OMP on the known entries of signals (Mairal, Elad and Sapiro, 2008).

Each signal masks the atoms in its own way, so no Gram matrix serves them all, and the residual is formed. The chosen
atoms are factored as QR by modified Gram–Schmidt, and the coefficients come from one back-substitution.
"""

import numpy as np

from pksvd_cli.kernels.atom_update import axpby, dot
from pksvd_cli.kernels.buffers import LANES
from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.pursuit import ATOM_LANES, MEAN, PENALTY, ROUNDING_FLOOR, SQUARED_ERROR, SUMMARY_COLUMNS
from pksvd_cli.kernels.simd import lane_numbers, largest, load, maximum, pointer, shift, splat, store, where_greater

# An atom is passed over if it has less than this share of the energy that the known entries hold of a typical one.
_MIN_KNOWN_ENERGY = 0.05
# An atom with less than this share of its known energy outside the chosen ones' span depends on them.
_MIN_INDEPENDENCE = 1e-3


@helper
def _best_atom(
    residual: Pointer,
    transposed: Pointer,
    inverse_energies: Pointer,
    penalties: Pointer,
    length: int,
    width: int,
    pitch: int,
) -> tuple[float, int]:
    """The highest score, which is correlation² / energy − penalty, and the atom that has it."""
    best = splat(0.0, ATOM_LANES)
    best_starts = splat(0, ATOM_LANES)
    for start in range(0, width, ATOM_LANES):
        correlations = splat(0.0, ATOM_LANES)
        for entry in range(length):
            correlations += load(transposed, entry * pitch + start, ATOM_LANES) * residual[entry]
        gains = correlations * correlations * load(inverse_energies, start, ATOM_LANES)
        scores = gains - load(penalties, start, ATOM_LANES)
        new_best = maximum(scores, best)
        best_starts = where_greater(scores, best, start, best_starts)
        best = new_best
    score = largest(best)
    atom = largest(where_greater(score, best, -1, best_starts + lane_numbers(ATOM_LANES)))
    return score, atom


@helper
def _inverse_energies(
    out: Pointer, known: Pointer, transposed: Pointer, length: int, width: int, pitch: int, mean_weight: float
) -> None:
    """One over each atom's energy in the known entries, or 0 where that is too little.

    `mean_weight` is one over the number of known entries to leave out the atom's mean there, and otherwise 0.
    """
    padded_length = (length + LANES - 1) // LANES * LANES
    least = np.float32(_MIN_KNOWN_ENERGY) * dot(known, known, padded_length) / length
    for start in range(0, width, ATOM_LANES):
        sums = splat(0.0, ATOM_LANES)
        squares = splat(0.0, ATOM_LANES)
        for entry in range(length):
            values = load(transposed, entry * pitch + start, ATOM_LANES) * known[entry]
            sums += values
            squares += values * values
        energies = squares - sums * sums * mean_weight
        store(out, start, where_greater(energies, least, 1.0 / maximum(energies, 1e-20), 0.0))


@kernel(
    floats(2),  # signals
    floats(2),  # masks
    floats(2),  # atoms
    floats(2),  # atoms_transposed
    floats(2),  # penalties
    INTEGER,  # width
    INTEGER,  # centre
    REAL,  # bound
    floats(1),  # inverse_energies
    floats(2),  # basis
    floats(2),  # triangle
    integers(2),  # indices
    floats(2),  # values
    integers(1),  # counts
    floats(2),  # summary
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
    inverse_energies: np.ndarray,
    basis: np.ndarray,
    triangle: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    summary: np.ndarray,
) -> None:
    """As `code_signals`, where `masks` is 1. `signals` is 0 elsewhere, and is left holding the residuals.

    The rows of signals, masks and atoms are padded to a multiple of LANES. `bound` is for a signal that is all known.
    The scratch is inverse_energies (pitch,), basis (T + 1, padded length) for Q, and triangle (T + 2, T + 1) for R with
    the coefficients as its last row. The first direction of Q is the mean's, and pursuit step t has direction t + 1.
    """
    length, pitch = atoms_transposed.shape
    padded = signals.shape[1]
    sparsity = len(penalties)
    one = np.float32(1)
    zero = np.float32(0)
    side = sparsity + 1
    upper = pointer(triangle)
    coefficients = shift(pointer(triangle), side * side)
    for signal in range(len(signals)):
        residual = shift(pointer(signals), signal * padded)
        known = shift(pointer(masks), signal * padded)
        known_count = dot(known, known, padded)
        if known_count == 0:
            continue
        mean_weight = np.float32(centre / known_count)
        _inverse_energies(
            pointer(inverse_energies), known, pointer(atoms_transposed), length, width, pitch, mean_weight
        )

        # Remove the mean. Without `centre`, its direction is zero.
        upper[0] = np.sqrt(known_count)
        axpby(pointer(basis), known, centre / upper[0], known, zero, padded)
        coefficients[0] = dot(residual, pointer(basis), padded)
        axpby(residual, residual, one, pointer(basis), -coefficients[0], padded)

        energy = dot(residual, residual, padded)
        penalty = zero
        step = 0
        floor = np.float32(ROUNDING_FLOOR) * (energy + coefficients[0] * coefficients[0])
        while step < sparsity and energy > bound * known_count / length:
            # Choose an atom.
            step_penalties = shift(pointer(penalties), step * pitch)
            score, atom = _best_atom(
                residual, pointer(atoms_transposed), pointer(inverse_energies), step_penalties, length, width, pitch
            )
            if score <= floor:
                break

            # Orthogonalise its known part against the earlier directions.
            direction = shift(pointer(basis), (step + 1) * padded)
            for start in range(0, padded, LANES):
                store(direction, start, load(pointer(atoms), atom * padded + start, LANES) * load(known, start, LANES))
            for earlier in range(step + 1):
                other = shift(pointer(basis), earlier * padded)
                projection = dot(direction, other, padded)
                upper[earlier * side + step + 1] = projection
                axpby(direction, direction, one, other, -projection, padded)
            orthogonal_energy = dot(direction, direction, padded)
            if orthogonal_energy * pointer(inverse_energies)[atom] < _MIN_INDEPENDENCE:
                break

            # Accept it, and remove its direction from the residual.
            penalty += step_penalties[atom]
            pointer(indices)[signal * sparsity + step] = atom
            step += 1
            upper[step * (side + 1)] = np.sqrt(orthogonal_energy)
            axpby(direction, direction, one / np.sqrt(orthogonal_energy), direction, zero, padded)
            coefficients[step] = dot(residual, direction, padded)
            axpby(residual, residual, one, direction, -coefficients[step], padded)
            energy = dot(residual, residual, padded)

        # Back-substitution takes the coefficients of the directions to those of the atoms.
        for row in range(step, -1, -1):
            for later in range(row + 1, step + 1):
                coefficients[row] -= upper[row * side + later] * coefficients[later]
            coefficients[row] /= upper[row * (side + 1)]
        for row in range(step):
            pointer(values)[signal * sparsity + row] = coefficients[row + 1]
        summary_row = shift(pointer(summary), SUMMARY_COLUMNS * signal)
        mean = coefficients[0]
        pointer(counts)[signal] = step
        summary_row[MEAN] = mean
        summary_row[SQUARED_ERROR] = energy
        summary_row[PENALTY] = penalty
