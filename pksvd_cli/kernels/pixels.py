"""Pointwise work on images, in one sweep where NumPy would take several."""

import numpy as np

from pksvd_cli.kernels.compiling import INTEGER, floats, kernel
from pksvd_cli.kernels.simd import load, pointer, shift, store


@kernel(floats(3), floats(3), *[INTEGER] * 4, floats(3), floats(3))
def mix_region(
    estimate: np.ndarray,
    noisy: np.ndarray,
    top: int,
    left: int,
    height: int,
    width: int,
    shares: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add shares[o, c, 0] × estimate[c] + shares[o, c, 1] × noisy[c] over a region to out[o], for all c and o.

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
                target = shift(pointer(out), (output * out.shape[1] + row) * out.shape[2])
                for start in range(0, width, 16):
                    mixed = load(target, start, 16) + load(pointer(estimate), source + start, 16) * first
                    store(target, start, mixed + load(pointer(noisy), source + start, 16) * second)
