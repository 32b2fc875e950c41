"""POMP (Fig. 1 of the PK-SVD paper), and OMP as its case without penalties.

As in Batch-OMP, the residual is never formed. Each chosen atom's row of the Gram matrix is orthogonalised against the
earlier ones, which updates every correlation in one sweep; the coefficients come from one back-substitution.
"""

from typing import Any

import numpy as np

from pksvd_cli.kernels.buffers import LANES, PANEL_ROWS
from pksvd_cli.kernels.compiling import INTEGER, REAL, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer, multiply_panel
from pksvd_cli.kernels.simd import (
    lane_numbers,
    largest,
    load,
    maximum,
    pointer,
    shift,
    splat,
    store,
    total,
    where_greater,
)

# The signals whose correlations with the atoms are computed in one matrix product.
BLOCK = 48
# The atoms that are scored at once.
ATOM_LANES = 2 * LANES
# Scores below this share of the signal's energy are float32 rounding.
ROUNDING_FLOOR = 1e-11
# An atom with less than this share of its energy outside the chosen ones' span depends on them.
_MIN_INDEPENDENCE = 1e-5

# The columns of a signal's summary.
MEAN = 0
SQUARED_ERROR = 1
PENALTY = 2
SUMMARY_COLUMNS = 3


@helper
def _keep_best(best: Any, best_starts: Any, correlations: Any, penalties: Pointer, start: int) -> tuple[Any, Any]:
    """Lane by lane, the highest score m(k) = correlation² − penalty so far, and the start of its vector of atoms."""
    scores = correlations * correlations - load(penalties, start, LANES)
    return maximum(scores, best), where_greater(scores, best, start, best_starts)


@helper
def _pursue(
    correlations: Pointer,
    energy: float,
    gram: Pointer,
    penalties: Pointer,
    width: int,
    pitch: int,
    sparsity: int,
    bound: float,
    basis: Pointer,
    indices: Pointer,
    values: Pointer,
) -> tuple[int, float, np.float32]:
    """Code one signal, from its energy and its correlations. Returns its number of atoms, squared error and penalty.

    Row t of `basis` gets every atom's component along the orthogonal direction of pursuit step t. Row `sparsity` gets
    one over the length of each chosen atom's part that was orthogonal to the earlier ones.
    """
    floor = np.float32(ROUNDING_FLOOR) * energy
    penalty = np.float32(0)
    count = 0
    best = splat(0.0, LANES)
    best_starts = splat(0, LANES)
    # With a sparsity of 0 there are no penalties to read.
    scored_atoms = width if sparsity else 0
    for start in range(0, scored_atoms, LANES):
        best, best_starts = _keep_best(best, best_starts, load(correlations, start, LANES), penalties, start)
    while energy > bound:
        # Choose an atom.
        score = largest(best)
        if score <= floor:
            break
        atom = largest(where_greater(score, best, -1, best_starts + lane_numbers(LANES)))
        orthogonal_energy = np.float32(1)
        for step in range(count):
            orthogonal_energy -= basis[step * pitch + atom] * basis[step * pitch + atom]
        if orthogonal_energy < _MIN_INDEPENDENCE:
            break

        # Accept it.
        coefficient = correlations[atom] / orthogonal_energy
        energy -= correlations[atom] * coefficient
        penalty += penalties[count * pitch + atom]
        inverse_length = np.float32(1) / np.sqrt(orthogonal_energy)
        basis[sparsity * pitch + count] = inverse_length
        projection = correlations[atom] * inverse_length
        indices[count] = atom
        values[count] = projection
        count += 1
        if count == sparsity:
            break

        # In one sweep, orthogonalise its row of the Gram matrix, update the correlations, and score the next step.
        best = splat(0.0, LANES)
        next_penalties = shift(penalties, count * pitch)
        newest = shift(basis, (count - 1) * pitch)
        gram_row = shift(gram, atom * pitch)
        for start in range(0, width, ATOM_LANES):
            low = load(gram_row, start, LANES)
            high = load(gram_row, start + LANES, LANES)
            for step in range(count - 1):
                earlier = shift(basis, step * pitch)
                low -= load(earlier, start, LANES) * earlier[atom]
                high -= load(earlier, start + LANES, LANES) * earlier[atom]
            store(newest, start, low * inverse_length)
            store(newest, start + LANES, high * inverse_length)
            low = load(correlations, start, LANES) - low * coefficient
            high = load(correlations, start + LANES, LANES) - high * coefficient
            store(correlations, start, low)
            store(correlations, start + LANES, high)
            best, best_starts = _keep_best(best, best_starts, low, next_penalties, start)
            best, best_starts = _keep_best(best, best_starts, high, next_penalties, start + LANES)

    # Back-substitution takes the coefficients of the directions to those of the atoms.
    for step in range(count - 1, -1, -1):
        value = values[step]
        for later in range(step + 1, count):
            value -= basis[step * pitch + indices[later]] * values[later]
        values[step] = value * basis[sparsity * pitch + step]
    return count, abs(energy), penalty


@helper
def _copy_signal(target: Pointer, source: Pointer, length: int, centre: int) -> tuple[float, float]:
    """Copy a signal, without its mean if `centre` is 1. Returns the mean removed and the energy left."""
    whole = length - length % LANES
    sums = splat(0.0, LANES)
    squares = splat(0.0, LANES)
    for start in range(0, whole, LANES):
        sums += load(source, start, LANES)
    mean = total(sums)
    for index in range(whole, length):
        mean += source[index]
    mean *= np.float32(centre / length)
    for start in range(0, whole, LANES):
        values = load(source, start, LANES) - mean
        store(target, start, values)
        squares += values * values
    energy = total(squares)
    for index in range(whole, length):
        target[index] = source[index] - mean
        energy += target[index] * target[index]
    return mean, energy


@kernel(
    floats(2),  # signals
    floats(2),  # atoms_transposed
    floats(2),  # gram
    floats(2),  # penalties
    INTEGER,  # width
    INTEGER,  # centre
    REAL,  # bound
    floats(2),  # block
    floats(2),  # scratch
    integers(2),  # indices
    floats(2),  # values
    integers(1),  # counts
    floats(2),  # summary
)
def code_signals(
    signals: np.ndarray,
    atoms_transposed: np.ndarray,
    gram: np.ndarray,
    penalties: np.ndarray,
    width: int,
    centre: int,
    bound: float,
    block: np.ndarray,
    scratch: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    summary: np.ndarray,
) -> None:
    """Code the rows of `signals` (N, n), without their means if `centre` is 1, stopping at a squared error of `bound`.

    atoms_transposed (n, pitch), gram (K, pitch) and penalties (T, pitch) are zero past the last atom; `width`
    is K rounded up to ATOM_LANES. block (BLOCK, n) and scratch (BLOCK + T + 1, pitch) are overwritten.
    Fills indices and values (N, T) up to counts (N,), and summary (N, 3) with the mean removed, the squared
    error and the sum of the chosen atoms' penalties.
    """
    size, length = signals.shape
    sparsity, pitch = penalties.shape
    correlations = pointer(scratch)
    summaries = pointer(summary)
    for first in range(0, size, BLOCK):
        last = min(first + BLOCK, size)
        for signal in range(first, last):
            target = shift(pointer(block), (signal - first) * length)
            source = shift(pointer(signals), signal * length)
            mean, energy = _copy_signal(target, source, length, centre)
            summaries[SUMMARY_COLUMNS * signal + MEAN] = mean
            summaries[SUMMARY_COLUMNS * signal + SQUARED_ERROR] = energy
        for start in range(0, width, LANES):
            panel = shift(pointer(atoms_transposed), start)
            rows = (last - first + PANEL_ROWS - 1) // PANEL_ROWS * PANEL_ROWS
            multiply_panel(shift(correlations, start), pointer(block), panel, rows, length, length, pitch)
        for signal in range(first, last):
            count, squared_error, penalty = _pursue(
                shift(correlations, (signal - first) * pitch),
                summaries[SUMMARY_COLUMNS * signal + SQUARED_ERROR],
                pointer(gram),
                pointer(penalties),
                width,
                pitch,
                sparsity,
                bound,
                shift(correlations, BLOCK * pitch),
                shift(pointer(indices), signal * sparsity),
                shift(pointer(values), signal * sparsity),
            )
            pointer(counts)[signal] = count
            summaries[SUMMARY_COLUMNS * signal + SQUARED_ERROR] = squared_error
            summaries[SUMMARY_COLUMNS * signal + PENALTY] = penalty


@kernel(floats(2), floats(2), integers(2), floats(2), integers(1), REAL)
def add_codes(
    signals: np.ndarray,
    atoms: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    sign: float,
) -> None:
    """signals += sign × codes @ atoms. Rows of signals and atoms are padded to a multiple of LANES."""
    length = signals.shape[1]
    sparsity = indices.shape[1]
    for signal in range(len(signals)):
        first = signal * sparsity
        for start in range(0, length, LANES):
            sums = splat(0.0, LANES)
            for slot in range(first, first + pointer(counts)[signal]):
                atom = load(pointer(atoms), pointer(indices)[slot] * length + start, LANES)
                sums += atom * pointer(values)[slot]
            offset = signal * length + start
            store(pointer(signals), offset, load(pointer(signals), offset, LANES) + sums * sign)
