"""Random patches of a stack, to learn from."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.noise.masks import filled, missing_pixels


def at_least(planes: np.ndarray, side: int) -> np.ndarray:
    """`planes` (any, height, width, ...), mirrored out to the size of a patch if they are smaller."""
    margins = [(0, max(0, side - size) if axis in (1, 2) else 0) for axis, size in enumerate(planes.shape)]
    return np.pad(planes, margins, "symmetric") if min(planes.shape[1:3]) < side else planes


def sample_patches(
    stack: np.ndarray, hidden: np.ndarray | None, side: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` distinct patches as (C, N, side²), in the stack's dtype. N is at least 1.

    Patches with missing pixels are dropped, or filled in if too few others are found.
    """
    windows = sliding_window_view(at_least(stack, side), (side, side), axis=(1, 2))
    total, channels = int(np.prod(windows.shape[:3])), stack.shape[3]
    index = np.unravel_index(np.sort(rng.choice(total, min(total, count), replace=False)), windows.shape[:3])
    patches = np.moveaxis(windows[index], 1, -1)
    masks = None if hidden is None else sliding_window_view(at_least(hidden, side), (side, side), axis=(1, 2))
    missing = missing_pixels(patches, None if masks is None else masks[index])
    if missing is not None:
        gaps = missing.mean(axis=(1, 2, 3))
        kept = gaps <= np.quantile(gaps[gaps < 1] if (gaps < 1).any() else gaps, 0.25)
        patches, missing = patches[kept], missing[kept]
        for channel in np.flatnonzero(missing.any(axis=(0, 1, 2))):
            strip = filled(patches[..., channel].reshape(-1, side), missing[..., channel].reshape(-1, side))
            patches[..., channel] = strip.reshape(-1, side, side)
    return np.moveaxis(patches, -1, 0).reshape(channels, -1, side * side)
