"""Block matching: the k patches most like a reference patch, in windows around it and in other planes.

Each candidate gets an integer key: the leading bits of its distance, then its index among the candidates. So no two
keys are equal, and the k nearest are those below some bound. Candidates are taken in blocks of 4 rows by LANES columns.
"""

import numpy as np

from pksvd_cli.kernels.buffers import LANES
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

MAX_WINDOW = 64
# The low bits of a key, which number MAX_WINDOW² candidates.
_INDEX_BITS = 12
# The key of a lane that lies outside the window.
_MAX_KEY = 2**31 - 1
_BLOCK_ROWS = 4
_BLOCK = _BLOCK_ROWS * LANES
_COUNTING_LANES = 2 * LANES
# The search for a bound starts at the bits of the distance 2.0, in steps of about a quarter of an octave.
_FIRST_BOUND = 1 << 30
_FIRST_STRIDE = 1 << 21
# The keys, and then the blocks' corners, the windows' best matches and the geometry.
SCRATCH_SIZE = MAX_WINDOW**2 + 3 * _BLOCK


@helper
def _add_window_keys(
    keys: Pointer,
    count: int,
    corners: Pointer,
    guide: Pointer,
    reference: int,
    origin: int,
    geometry: Pointer,
    height: int,
    width: int,
    bias: Pointer,
    factor: float,
) -> int:
    """Append to `count` keys one for each candidate of a window, and return their new number.

    `reference` and `origin` are the flat indices of the reference patch and of the window's first candidate.
    `corners` gets the flat index at which each block starts.
    """
    side = geometry[0]
    depth = geometry[1]
    pitch = geometry[2]
    plane_pitch = geometry[3]
    for left in range(0, width, LANES):
        for top in range(0, height, _BLOCK_ROWS):
            # Squared distances start at 1, so that the bias also ranks patches that are equal.
            distances0 = distances1 = distances2 = distances3 = splat(1.0, LANES)
            corner = origin + top * pitch + left
            corners[count // _BLOCK] = corner
            for plane in range(depth):
                for row in range(side):
                    offset = plane * plane_pitch + row * pitch
                    reference_row = shift(guide, reference + offset)
                    candidates = shift(guide, corner + offset)
                    for column in range(side):
                        value = reference_row[column]
                        difference0 = load(candidates, column, LANES) - value
                        difference1 = load(candidates, column + pitch, LANES) - value
                        difference2 = load(candidates, column + 2 * pitch, LANES) - value
                        difference3 = load(candidates, column + 3 * pitch, LANES) - value
                        distances0 += difference0 * difference0
                        distances1 += difference1 * difference1
                        distances2 += difference2 * difference2
                        distances3 += difference3 * difference3
            row = top
            for distances in (distances0, distances1, distances2, distances3):
                biased = distances * factor * load(bias, row * 2 * MAX_WINDOW + left, LANES)
                key = leading_bits(biased, _INDEX_BITS) + (lane_numbers(LANES) + count)
                lanes_inside = width - left if row < height else 0
                store(keys, count, where_greater(lanes_inside, lane_numbers(LANES), key, _MAX_KEY))
                count += LANES
                row += 1
    return count


@helper
def _corner_of(key: int, corners: Pointer, pitch: int) -> int:
    """The flat index of the candidate that has this key."""
    index = key % (1 << _INDEX_BITS)
    return corners[index // _BLOCK] + index % _BLOCK // LANES * pitch + index % LANES


@helper
def _smallest_key(keys: Pointer, start: int, stop: int) -> int:
    negated = splat(-_MAX_KEY, LANES)
    for offset in range(start, stop, LANES):
        negated = maximum(negated, 0 - load(keys, offset, LANES))
    return -largest(negated)


@helper
def _bound_of_smallest(keys: Pointer, count: int, wanted: int, guess: int) -> int:
    """A bound with exactly `wanted` keys below it: gallop from `guess` until it is bracketed, then bisect."""
    low = 0
    high = _MAX_KEY
    stride = _FIRST_STRIDE
    while high - low > 1:
        tally = splat(0, _COUNTING_LANES)
        for start in range(0, count, _COUNTING_LANES):
            tally += where_greater(guess, load(keys, start, _COUNTING_LANES), splat(1, _COUNTING_LANES), 0)
        below = total(tally)
        if below == wanted:
            return guess
        if below < wanted:
            low = guess
            guess = min(guess + stride, (guess + high) // 2)
        else:
            high = guess
            guess = max(guess - stride, (low + guess) // 2)
        stride *= 2
    return high


@kernel(
    floats(3),  # guide
    integers(1),  # rows
    integers(1),  # columns
    INTEGER,  # last_row
    INTEGER,  # last_column
    INTEGER,  # side
    INTEGER,  # depth
    INTEGER,  # window
    INTEGER,  # far_rows
    integers(2),  # search_path
    floats(1),  # factors
    floats(2),  # bias
    integers(1),  # scratch
    integers(2),  # matches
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
    search_path: np.ndarray,
    factors: np.ndarray,
    bias: np.ndarray,
    scratch: np.ndarray,
    matches: np.ndarray,
) -> None:
    """Fill matches (len(rows) × len(columns), k) with flat indices of corners. A group holds its reference.

    guide: (planes, height, pitch). A patch spans `depth` planes. Corners go up to `last_row` and `last_column`, and a
        window slides inwards at those borders. It is read up to 3 rows and 15 columns past the last patch.
    rows, columns: the grid of the reference patches' corners.
    search_path: (windows, 4), for a predictive search as in V-BM3D. Each row is a plane, an earlier window, and a
        displacement down and across. The first window has `window` corners each way, around the reference. Each other
        has `far_rows` by 16 corners, around the earlier one's best match plus the displacement.
    factors, bias: these multiply the distances of each window, and of each displacement from (MAX_WINDOW, MAX_WINDOW).
    The windows must hold at least k corners, and at most MAX_WINDOW². `scratch` has SCRATCH_SIZE values.
    """
    _, plane_height, pitch = guide.shape
    keys = pointer(scratch)
    group_size = matches.shape[1]
    out = pointer(matches)
    bound = _FIRST_BOUND
    corners = shift(keys, MAX_WINDOW**2)
    best_matches = shift(corners, _BLOCK)  # As flat indices within a plane.
    geometry = shift(corners, 2 * _BLOCK)
    geometry[0] = side
    geometry[1] = depth
    geometry[2] = pitch
    geometry[3] = plane_height * pitch
    for row_index in range(len(rows)):
        for column_index in range(len(columns)):
            best_matches[0] = pointer(rows)[row_index] * pitch + pointer(columns)[column_index]
            reference = pointer(search_path)[0] * geometry[3] + best_matches[0]
            count = 0
            for index in range(len(search_path)):
                # Place the window: its centre, its size, and then its first corner.
                entry = shift(pointer(search_path), 4 * index)
                predicted = best_matches[entry[1]]
                row = max(0, min(predicted // pitch + entry[2], last_row))
                column = max(0, min(predicted % pitch + entry[3], last_column))
                height = min(far_rows if index else window, last_row + 1)
                width = min(LANES if index else window, last_column + 1)
                top = max(0, min(row - height // 2, last_row + 1 - height))
                left = max(0, min(column - width // 2, last_column + 1 - width))

                bias_offset = (MAX_WINDOW + top - row) * 2 * MAX_WINDOW + MAX_WINDOW + left - column
                window_bias = shift(pointer(bias), bias_offset)
                origin = entry[0] * geometry[3] + top * pitch + left
                first_key = count
                count = _add_window_keys(
                    keys,
                    count,
                    corners,
                    pointer(guide),
                    reference,
                    origin,
                    geometry,
                    height,
                    width,
                    window_bias,
                    pointer(factors)[index],
                )
                if index:
                    best_key = _smallest_key(keys, first_key, count)
                    best_matches[index] = _corner_of(best_key, corners, pitch) % geometry[3]

            # Select the nearest. The last reference's bound is a good first guess for this one's.
            bound = _bound_of_smallest(keys, count, group_size, bound)
            for start in range(0, count, _BLOCK):
                chosen = lanes_below(load(keys, start, _BLOCK), bound)
                while chosen:
                    out[0] = _corner_of(keys[start + lowest_bit(chosen)], corners, pitch)
                    out = shift(out, 1)
                    chosen &= chosen - 1  # Clears the lowest bit.
