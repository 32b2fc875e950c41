"""Work on whole images, in one sweep where NumPy would take several."""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, kernel
from pksvd_cli.kernels.simd import load, pointer, shift, splat, store


@kernel(floats(3), floats(3), *[INTEGER] * 4, floats(3), floats(4), INTEGER)
def mix_region(
    estimate: np.ndarray,
    noisy: np.ndarray,
    top: int,
    left: int,
    height: int,
    width: int,
    shares: np.ndarray,
    out: np.ndarray,
    plane: int,
) -> None:
    """Add shares[o, c, 0] × estimate[c] + shares[o, c, 1] × noisy[c] over a region to out[o, plane], for all c and o.

    Up to 15 columns past the region are read and written.
    """
    channels, full_height, pitch = estimate.shape
    for output in range(len(out)):
        for channel in range(channels):
            pair = shift(pointer(shares), 2 * (output * channels + channel))
            first, second = pair[0], pair[1]
            if first == 0 and second == 0:
                continue
            for row in range(height):
                source = (channel * full_height + top + row) * pitch + left
                target = shift(pointer(out), ((output * out.shape[1] + plane) * out.shape[2] + row) * out.shape[3])
                for start in range(0, width, 16):
                    mixed = load(target, start, 16) + load(pointer(estimate), source + start, 16) * first
                    store(target, start, mixed + load(pointer(noisy), source + start, 16) * second)


@kernel(floats(2), floats(1), floats(1), floats(2))
def blur_rows(framed: np.ndarray, taps: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    """out = `framed` convolved with `taps` along both axes. `framed` is larger by len(taps) − 1 each way.

    Both are canvases, and `line` is as long as a row of `framed` and of `out` together.
    """
    (height, pitch), wide, count = out.shape, framed.shape[1], len(taps)
    for row in range(height):
        for start in range(0, wide, 16):
            sums = splat(0.0, 16)
            for tap in range(count):
                sums += load(pointer(framed), (row + tap) * wide + start, 16) * pointer(taps)[tap]
            store(pointer(line), start, sums)
        for start in range(0, pitch, 16):
            sums = splat(0.0, 16)
            for tap in range(count):
                sums += load(pointer(line), start + tap, 16) * pointer(taps)[tap]
            store(pointer(out), row * pitch + start, sums)


@kernel(floats(2), floats(1))
def diffuse_rounding(fractions: np.ndarray, owed: np.ndarray) -> None:
    """Replace each of the `fractions`, from 0 to 1, by 0 or 1, so that their local means stay (Floyd and Steinberg).

    `owed` has width + 2 values. It brings what the rows above owe, and takes what the last row does.
    """
    height, width = fractions.shape
    for row in range(height):
        values, below = shift(pointer(fractions), row * width), pointer(owed)
        from_left = from_above_left = below[0] = np.float32(0)
        for column in range(width):
            debt = from_left + below[column + 1]
            # A value that is already whole stays so.
            rounded = np.float32(values[column] + min(max(debt, np.float32(-0.499)), np.float32(0.499)) > 0.5)
            debt += values[column] - rounded
            values[column], from_left = rounded, np.float32(7 / 16) * debt
            below[column] += np.float32(3 / 16) * debt
            below[column + 1], from_above_left = np.float32(5 / 16) * debt + from_above_left, np.float32(1 / 16) * debt
        # Nothing falls off the sides.
        below[1] += below[0]
        below[width] += from_left + from_above_left
