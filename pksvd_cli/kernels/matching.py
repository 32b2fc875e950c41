"""Block matching: the k patches most like a reference patch, in windows around it and in other planes."""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, helper, integers, kernel
from pksvd_cli.kernels.matrices import Pointer
from pksvd_cli.kernels.simd import (
    lane_numbers,
    lanes_below,
    largest,
    leading_bits,
    load,
    lowest_bit,
    maximum,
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
MAX_WINDOW = _RUN = 64
SCRATCH_SIZE = MAX_WINDOW**2 + 3 * _RUN


@helper
def _rank_window(
    keys: Pointer,
    count: int,
    corners: Pointer,
    guide: Pointer,
    reference: int,
    origin: int,
    shape: Pointer,
    height: int,
    width: int,
    bias: Pointer,
    factor: float,
) -> int:
    """Add a key for each candidate after the first `count`, and return their number then.

    They come in runs of 4 rows and 16 columns, and `corners` gets the flat index at which each run starts.
    """
    side, depth, pitch, plane_pitch = shape[0], shape[1], shape[2], shape[3]
    for left in range(0, width, 16):
        for top in range(0, height, 4):
            first = second = third = fourth = splat(1.0, 16)
            corners[count // _RUN] = corner = origin + top * pitch + left
            for plane in range(depth):
                for row in range(side):
                    offset = plane * plane_pitch + row * pitch
                    wanted, found = shift(guide, reference + offset), shift(guide, corner + offset)
                    for column in range(side):
                        value = wanted[column]
                        one, two = load(found, column, 16) - value, load(found, column + pitch, 16) - value
                        three = load(found, column + 2 * pitch, 16) - value
                        four = load(found, column + 3 * pitch, 16) - value
                        first, second = first + one * one, second + two * two
                        third, fourth = third + three * three, fourth + four * four
            row = top
            for distances in (first, second, third, fourth):
                biased = distances * factor * load(bias, row * 2 * MAX_WINDOW + left, 16)
                key = leading_bits(biased, _PLACE_BITS) + (lane_numbers(16) + count)
                inside = width - left if row < height else 0
                store(keys, count, where_greater(inside, lane_numbers(16), key, _NEVER))
                count += 16
                row += 1
    return count


@helper
def _corner_of(key: int, corners: Pointer, pitch: int) -> int:
    place = key % (1 << _PLACE_BITS)
    return corners[place // _RUN] + place % _RUN // 16 * pitch + place % 16


@helper
def _least(keys: Pointer, start: int, stop: int) -> int:
    negated = splat(-_NEVER, 16)
    for place in range(start, stop, 16):
        negated = maximum(negated, 0 - load(keys, place, 16))
    return -largest(negated)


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


@kernel(
    floats(3), integers(1), integers(1), *[INTEGER] * 6, integers(2), floats(1), floats(2), integers(1), integers(2)
)
def match_patches(
    guide: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    last_row: int,
    last_column: int,
    side: int,
    depth: int,
    window: int,
    far_rows: int,
    route: np.ndarray,
    factors: np.ndarray,
    bias: np.ndarray,
    scratch: np.ndarray,
    matches: np.ndarray,
) -> None:
    """Fill matches (len(rows) × len(columns), k) with flat indices of corners. A group holds its reference.

    guide: (planes, height, pitch). A patch spans `depth` planes. Corners go up to `last_row` and `last_column`, and a
        window slides inwards at those borders. It is read up to 3 rows and 15 columns past the last patch.
    route: the windows, each as a plane, an earlier window, and a step down and across. The first lies around the
        reference. Each other has `far_rows` by 16 corners, and lies that step from the earlier one's best match.
    factors, bias: these multiply the distances of each window, and of each displacement from (MAX_WINDOW, MAX_WINDOW).
    The windows must hold at least k corners, and at most MAX_WINDOW². `scratch` has SCRATCH_SIZE values.
    """
    _, plane_height, pitch = guide.shape
    keys, wanted, out, bound = pointer(scratch), matches.shape[1], pointer(matches), 1 << 30
    corners = shift(keys, MAX_WINDOW**2)
    best, shape = shift(corners, _RUN), shift(corners, 2 * _RUN)
    shape[0], shape[1], shape[2], shape[3] = side, depth, pitch, plane_height * pitch
    for row_index in range(len(rows)):
        for column_index in range(len(columns)):
            best[0] = pointer(rows)[row_index] * pitch + pointer(columns)[column_index]
            reference, count = pointer(route)[0] * shape[3] + best[0], 0
            for stop in range(len(route)):
                leg = shift(pointer(route), 4 * stop)
                row = max(0, min(best[leg[1]] // pitch + leg[2], last_row))
                column = max(0, min(best[leg[1]] % pitch + leg[3], last_column))
                height = min(far_rows if stop else window, last_row + 1)
                width = min(16 if stop else window, last_column + 1)
                top = max(0, min(row - height // 2, last_row + 1 - height))
                left = max(0, min(column - width // 2, last_column + 1 - width))
                around = shift(pointer(bias), (MAX_WINDOW + top - row) * 2 * MAX_WINDOW + MAX_WINDOW + left - column)
                origin, start = leg[0] * shape[3] + top * pitch + left, count
                count = _rank_window(
                    keys,
                    count,
                    corners,
                    pointer(guide),
                    reference,
                    origin,
                    shape,
                    height,
                    width,
                    around,
                    pointer(factors)[stop],
                )
                if stop:
                    best[stop] = _corner_of(_least(keys, start, count), corners, pitch) % shape[3]
            bound = _bound_of_smallest(keys, count, wanted, bound)
            for start in range(0, count, _RUN):
                chosen = lanes_below(load(keys, start, 64), bound)
                while chosen:
                    out[0] = _corner_of(keys[start + lowest_bit(chosen)], corners, pitch)
                    out = shift(out, 1)
                    chosen &= chosen - 1
