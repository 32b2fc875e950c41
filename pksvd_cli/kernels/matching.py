"""Block matching: the k patches most like a reference patch, in a window around it."""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import (
    lane_numbers,
    lanes_below,
    leading_bits,
    load,
    lowest_bit,
    pointer,
    shift,
    splat,
    store,
    total,
    where_greater,
)

# A key is a distance with its place in the window in the low bits, so that no two are equal.
_PLACE_BITS = 12
_NEVER = 2**31 - 1
MAX_WINDOW = 64


@helper
def _rank_window(
    keys: Pointer,
    reference: Pointer,
    origin: Pointer,
    pitch: int,
    side: int,
    height: int,
    width: int,
    bias: Pointer,
) -> int:
    """Write a key for each candidate, in strips of 16 columns. Returns how many keys were written."""
    count = 0
    for left in range(0, width, 16):
        for top in range(0, height, 4):
            first = second = third = fourth = splat(1.0, 16)
            for row in range(side):
                wanted, found = shift(reference, row * pitch), shift(origin, (top + row) * pitch + left)
                for column in range(side):
                    value = wanted[column]
                    one, two = load(found, column, 16) - value, load(found, column + pitch, 16) - value
                    three = load(found, column + 2 * pitch, 16) - value
                    four = load(found, column + 3 * pitch, 16) - value
                    first, second = first + one * one, second + two * two
                    third, fourth = third + three * three, fourth + four * four
            row = top
            for distances in (first, second, third, fourth):
                biased = distances * load(bias, row * 2 * MAX_WINDOW + left, 16)
                key = leading_bits(biased, _PLACE_BITS) + (lane_numbers(16) + (row * MAX_WINDOW + left))
                inside = width - left if row < height else 0
                store(keys, count, where_greater(inside, lane_numbers(16), key, _NEVER))
                count += 16
                row += 1
    return count


@helper
def _bound_of_smallest(keys: Pointer, count: int, wanted: int, guess: int) -> int:
    """A bound with exactly `wanted` keys below it: gallop from `guess` until it is bracketed, then bisect."""
    low, high, stride = 0, _NEVER, 1 << 21
    while high - low > 1:
        tally = splat(0, 32)
        for start in range(0, count, 32):
            tally += where_greater(guess, load(keys, start, 32), splat(1, 32), 0)
        below = total(tally)
        if below == wanted:
            return guess
        if below < wanted:
            low, guess = guess, min(guess + stride, (guess + high) // 2)
        else:
            high, guess = guess, max(guess - stride, (low + guess) // 2)
        stride *= 2
    return high


@kernel(floats(2), integers(1), integers(1), *[INTEGER] * 4, floats(2), integers(1), integers(2))
def match_patches(
    guide: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    last_row: int,
    last_column: int,
    side: int,
    window: int,
    bias: np.ndarray,
    keys: np.ndarray,
    matches: np.ndarray,
) -> None:
    """Fill matches (len(rows) × len(columns), k) with flat indices of corners. A group holds its reference.

    Corners go up to `last_row` and `last_column`, and the window slides inwards at those borders. It must hold
    k corners. `guide` is read up to 3 rows and 15 columns past the last patch. `bias` multiplies distances by
    displacement, with its centre at (MAX_WINDOW, MAX_WINDOW), where it is 0.
    """
    pitch, wanted = guide.shape[1], matches.shape[1]
    height, width = min(window, last_row + 1), min(window, last_column + 1)
    out, bound = pointer(matches), 1 << 30
    for row_index in range(len(rows)):
        row = pointer(rows)[row_index]
        top = max(0, min(row - window // 2, last_row + 1 - height))
        for column_index in range(len(columns)):
            column = pointer(columns)[column_index]
            left = max(0, min(column - window // 2, last_column + 1 - width))
            origin = top * pitch + left
            count = _rank_window(
                pointer(keys),
                shift(pointer(guide), row * pitch + column),
                shift(pointer(guide), origin),
                pitch,
                side,
                height,
                width,
                shift(pointer(bias), (MAX_WINDOW + top - row) * 2 * MAX_WINDOW + MAX_WINDOW + left - column),
            )
            bound = _bound_of_smallest(pointer(keys), count, wanted, bound)
            for start in range(0, count, 64):
                chosen = lanes_below(load(pointer(keys), start, 64), bound)
                while chosen:
                    place = pointer(keys)[start + lowest_bit(chosen)] % (1 << _PLACE_BITS)
                    out[0] = origin + place // MAX_WINDOW * pitch + place % MAX_WINDOW
                    out = shift(out, 1)
                    chosen &= chosen - 1
