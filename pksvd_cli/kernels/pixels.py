"""Work on whole images, in one sweep where NumPy would take several."""

import numpy as np

from pksvd_cli.kernels.buffers import LANES
from pksvd_cli.kernels.compiling import INTEGER, floats, kernel
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store

# The diffused error counts for less than a half, so that a value that is already whole stays so.
_MAX_ERROR = 0.499


@kernel(floats(3), floats(3), INTEGER, INTEGER, INTEGER, INTEGER, floats(3), floats(4), INTEGER)
def mix_region(
    estimate: np.ndarray,
    noisy: np.ndarray,
    top: int,
    left: int,
    height: int,
    width: int,
    weights: np.ndarray,
    out: np.ndarray,
    plane: int,
) -> None:
    """Add weights[o, c, 0] × estimate[c] + weights[o, c, 1] × noisy[c] over a region to out[o, plane], for all c and o.

    `estimate` and `noisy` are (C, rows, pitch), and the region goes to the top left of the plane of `out`.
    Up to 15 columns past the region are read and written.
    """
    channels, full_height, pitch = estimate.shape
    for output in range(len(out)):
        for channel in range(channels):
            pair = shift(pointer(weights), 2 * (output * channels + channel))
            estimate_weight = pair[0]
            noisy_weight = pair[1]
            if estimate_weight == 0 and noisy_weight == 0:
                continue
            for row in range(height):
                source = (channel * full_height + top + row) * pitch + left
                target = shift(pointer(out), ((output * out.shape[1] + plane) * out.shape[2] + row) * out.shape[3])
                for start in range(0, width, LANES):
                    mixed = load(target, start, LANES)
                    mixed += load(pointer(estimate), source + start, LANES) * estimate_weight
                    mixed += load(pointer(noisy), source + start, LANES) * noisy_weight
                    store(target, start, mixed)


@kernel(floats(2), floats(1), floats(1), floats(2))
def blur_rows(padded: np.ndarray, taps: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    """out = `padded` convolved with `taps` along both axes. `padded` is larger by len(taps) − 1 each way.

    Both are canvases' buffers, and the scratch `line` is as long as a row of `padded` and of `out` together.
    """
    height, pitch = out.shape
    padded_pitch = padded.shape[1]
    tap_count = len(taps)
    for row in range(height):
        for start in range(0, padded_pitch, LANES):
            sums = splat(0.0, LANES)
            for tap in range(tap_count):
                sums += load(pointer(padded), (row + tap) * padded_pitch + start, LANES) * pointer(taps)[tap]
            store(pointer(line), start, sums)
        for start in range(0, pitch, LANES):
            sums = splat(0.0, LANES)
            for tap in range(tap_count):
                sums += load(pointer(line), start + tap, LANES) * pointer(taps)[tap]
            store(pointer(out), row * pitch + start, sums)


@kernel(floats(2), floats(1))
def diffuse_rounding(fractions: np.ndarray, errors: np.ndarray) -> None:
    """Floyd–Steinberg error diffusion: replace each of the `fractions`, from 0 to 1, by 0 or 1, keeping local means.

    `errors` has width + 2 values, with column c at c + 1. It brings the error from the rows above, and takes away that
    of the last row.
    """
    height, width = fractions.shape
    for row in range(height):
        values = shift(pointer(fractions), row * width)
        below = pointer(errors)
        from_left = np.float32(0)
        from_above_left = np.float32(0)
        below[0] = np.float32(0)
        for column in range(width):
            error = from_left + below[column + 1]
            value = values[column]
            limited_error = min(max(error, np.float32(-_MAX_ERROR)), np.float32(_MAX_ERROR))
            rounded = np.float32(value + limited_error > 0.5)
            error += values[column] - rounded
            from_left = np.float32(7 / 16) * error
            values[column] = rounded
            below[column] += np.float32(3 / 16) * error
            below[column + 1] = np.float32(5 / 16) * error + from_above_left
            from_above_left = np.float32(1 / 16) * error
        # Nothing falls off the sides.
        below[1] += below[0]
        below[width] += from_left + from_above_left
