"""POMP (Fig. 1 of the PK-SVD paper), and OMP as its case without penalties.

The residual is never formed. Each chosen atom's row of the Gram matrix is orthogonalised against the earlier
ones, which updates every correlation in one sweep; the coefficients come from one back-substitution.
"""

from typing import Any

import numpy as np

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

BLOCK = 48
ATOM_LANES = 32
# An atom with less than this share of its energy outside the chosen ones' span depends on them.
_DEPENDENT = 1e-5
# Gains below this share of the signal's energy are float32 rounding.
_ROUNDING = 1e-11


@helper
def _keep_best(best: Any, places: Any, correlations: Any, penalties: Pointer, start: int) -> tuple[Any, Any]:
    """Lane by lane, the largest m(k) so far and the start of its run of atoms."""
    scores = correlations * correlations - load(penalties, start, 16)
    return maximum(scores, best), where_greater(scores, best, start, places)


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
    """Code one signal. Row t of `basis` gets every atom's component along the t-th orthogonal direction."""
    floor = np.float32(_ROUNDING) * energy
    penalty = np.float32(0)
    count = 0
    best, places = splat(0.0, 16), splat(0, 16)
    for start in range(0, width if sparsity else 0, 16):
        best, places = _keep_best(best, places, load(correlations, start, 16), penalties, start)
    while energy > bound:
        score = largest(best)
        if score <= floor:
            break
        atom = largest(where_greater(score, best, -1, places + lane_numbers(16)))
        outside = np.float32(1)
        for turn in range(count):
            outside -= basis[turn * pitch + atom] * basis[turn * pitch + atom]
        if outside < _DEPENDENT:
            break
        coefficient = correlations[atom] / outside
        energy -= correlations[atom] * coefficient
        penalty += penalties[count * pitch + atom]
        inverse_length = basis[sparsity * pitch + count] = np.float32(1) / np.sqrt(outside)
        indices[count], values[count] = atom, correlations[atom] * inverse_length
        count += 1
        if count == sparsity:
            break
        best, next_penalties = splat(0.0, 16), shift(penalties, count * pitch)
        newest, gram_row = shift(basis, (count - 1) * pitch), shift(gram, atom * pitch)
        for start in range(0, width, ATOM_LANES):
            low, high = load(gram_row, start, 16), load(gram_row, start + 16, 16)
            for turn in range(count - 1):
                earlier = shift(basis, turn * pitch)
                low -= load(earlier, start, 16) * earlier[atom]
                high -= load(earlier, start + 16, 16) * earlier[atom]
            store(newest, start, low * inverse_length)
            store(newest, start + 16, high * inverse_length)
            low = load(correlations, start, 16) - low * coefficient
            high = load(correlations, start + 16, 16) - high * coefficient
            store(correlations, start, low)
            store(correlations, start + 16, high)
            best, places = _keep_best(best, places, low, next_penalties, start)
            best, places = _keep_best(best, places, high, next_penalties, start + 16)
    for turn in range(count - 1, -1, -1):
        value = values[turn]
        for later in range(turn + 1, count):
            value -= basis[turn * pitch + indices[later]] * values[later]
        values[turn] = value * basis[sparsity * pitch + turn]
    return count, abs(energy), penalty


@helper
def _stage_signal(target: Pointer, source: Pointer, length: int, centre: int) -> tuple[float, float]:
    """Copy a signal, without its mean if `centre`. Returns the mean removed and the energy left."""
    whole = length - length % 16
    sums = squares = splat(0.0, 16)
    for start in range(0, whole, 16):
        sums += load(source, start, 16)
    mean = total(sums)
    for index in range(whole, length):
        mean += source[index]
    mean *= np.float32(centre / length)
    for start in range(0, whole, 16):
        values = load(source, start, 16) - mean
        store(target, start, values)
        squares += values * values
    energy = total(squares)
    for index in range(whole, length):
        target[index] = source[index] - mean
        energy += target[index] * target[index]
    return mean, energy


@kernel(*[floats(2)] * 4, *[INTEGER] * 2, REAL, *[floats(2)] * 2, integers(2), floats(2), integers(1), floats(2))
def code_signals(
    signals: np.ndarray,
    atoms_transposed: np.ndarray,
    gram: np.ndarray,
    penalties: np.ndarray,
    width: int,
    centre: int,
    bound: float,
    staged: np.ndarray,
    scratch: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    summary: np.ndarray,
) -> None:
    """Code the rows of `signals` (N, n), stopping at a squared error of `bound`.

    atoms_transposed (n, pitch), gram (K, pitch) and penalties (T, pitch) are zero past the last atom; `width`
    is K rounded up to ATOM_LANES. staged (BLOCK, n) and scratch (BLOCK + T + 1, pitch) are working space.
    Fills indices and values (N, T) up to counts (N,), and summary (N, 3) with the mean removed, the squared
    error and the penalty paid.
    """
    size, length = signals.shape
    sparsity, pitch = penalties.shape
    correlations, facts = pointer(scratch), pointer(summary)
    for first in range(0, size, BLOCK):
        last = min(first + BLOCK, size)
        for signal in range(first, last):
            facts[3 * signal], facts[3 * signal + 1] = _stage_signal(
                shift(pointer(staged), (signal - first) * length),
                shift(pointer(signals), signal * length),
                length,
                centre,
            )
        for start in range(0, width, 16):
            panel = shift(pointer(atoms_transposed), start)
            rows = (last - first + 3) // 4 * 4
            multiply_panel(shift(correlations, start), pointer(staged), panel, rows, length, length, pitch)
        for signal in range(first, last):
            pointer(counts)[signal], facts[3 * signal + 1], facts[3 * signal + 2] = _pursue(
                shift(correlations, (signal - first) * pitch),
                facts[3 * signal + 1],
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


@kernel(floats(2), floats(2), integers(2), floats(2), integers(1), REAL)
def add_codes(
    signals: np.ndarray,
    atoms: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    sign: float,
) -> None:
    """signals += sign × codes @ atoms. Rows of signals and atoms are padded to a multiple of 16."""
    length, sparsity = signals.shape[1], indices.shape[1]
    for signal in range(len(signals)):
        first = signal * sparsity
        for start in range(0, length, 16):
            sums = splat(0.0, 16)
            for slot in range(first, first + pointer(counts)[signal]):
                atom = load(pointer(atoms), pointer(indices)[slot] * length + start, 16)
                sums += atom * pointer(values)[slot]
            place = signal * length + start
            store(pointer(signals), place, load(pointer(signals), place, 16) + sums * sign)
