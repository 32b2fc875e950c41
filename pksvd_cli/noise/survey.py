"""A bounded sample of a stack, cut into overlapping 8×8 blocks and taken to the DCT domain."""

from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.kernels.matrices import multiply
from pksvd_cli.noise.masks import all_in_square, flat_areas, missing_pixels
from pksvd_cli.noise.whiten import patch_dct
from pksvd_cli.sparse.arrays import aligned_zeros, padded, round_up
from pksvd_cli.sparse.patches import canvas, take_patches

SIDE, _STEP = 8, 4
_SURVEY_PIXELS = 2**19
# Noise never leaves a square this wide with a single value.
_FLAT_SIDE = 6

DOWN, ACROSS = np.divmod(np.arange(SIDE * SIDE), SIDE)
FREQUENCY = np.hypot(DOWN, ACROSS)
# Coefficients of unlike parity are independent in any stationary Gaussian noise. Blocks chosen for being quiet
# in one half can therefore be measured in the other, with no bias.
HALVES = np.array([((DOWN + ACROSS) % 2 == parity) & (FREQUENCY > 0) for parity in (0, 1)])


def windows(stack: np.ndarray, pixels: int = _SURVEY_PIXELS, side: int = 128) -> np.ndarray:
    """`stack` (planes, H, W, ...) itself if it has about this many pixels or fewer, or windows spread over it."""
    planes, height, width = stack.shape[:3]
    if planes * height * width <= 1.25 * pixels:
        return stack
    tall, wide = min(side, height), min(side, width)
    rows, columns = height // tall, width // wide
    total, count = planes * rows * columns, ceil(pixels / (tall * wide))
    # One window from each run of the grid, at a place in the run that falls in step with no row length.
    order = np.arange(count)
    places = np.unique(((order + order * 0.6180339887 % 1) * total / count).astype(int))
    corners = zip(*np.unravel_index(places, (planes, rows, columns)), strict=True)
    return np.stack([stack[z, y * tall : (y + 1) * tall, x * wide : (x + 1) * wide] for z, y, x in corners])


class Blocks:
    """One channel's blocks, on a grid of shape `grid`. Values are (pixel − origin) / unit.

    coefficients: (N, 64). means: (N,). usable: (N,), false near missing pixels and areas of one value.
    """

    def __init__(self, images: np.ndarray, hidden: np.ndarray | None, origin: float, unit: float) -> None:
        count, height, width = images.shape
        missing = missing_pixels(images[..., None], hidden)
        unusable = flat_areas(images, _FLAT_SIDE)
        strip = canvas(count, height, width)
        strip[..., :width] = ((images - np.float64(origin)) / unit).clip(-1e8, 1e8)
        if missing is not None:
            unusable |= missing[..., 0]
            strip[..., :width][missing[..., 0]] = 0
        usable = all_in_square(~unusable, SIDE)[:, ::_STEP, ::_STEP]
        self.grid, self.usable = usable.shape, usable.ravel()
        corners = np.arange(strip.size, dtype=np.int32).reshape(strip.shape)
        corners = corners[:, : height - SIDE + 1 : _STEP, : width - SIDE + 1 : _STEP].ravel()
        corners = np.resize(corners, round_up(len(corners), 4))
        patches = take_patches(strip.reshape(count * height, -1), corners, SIDE)
        coefficients = aligned_zeros(*patches.shape)
        multiply(coefficients, patches, padded(patch_dct(SIDE).T, 64, 64))
        self.patches, self.coefficients = patches[: usable.size], coefficients[: usable.size]
        self.means = self.coefficients[:, 0] / np.float64(SIDE)


def band_means(energies: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(B, N): the mean of each block's `energies` (N, 64) under each of the weightings `bands` (B, 64)."""
    weights = padded((bands / bands.sum(axis=1, keepdims=True)).T, SIDE * SIDE, 16)
    means = aligned_zeros(round_up(len(energies), 4), 16)
    multiply(means, energies if len(energies) == len(means) else padded(energies, len(means), 64), weights)
    return np.ascontiguousarray(means[: len(energies), : len(bands)].T)


def half_band_means(energies: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(2, B, N): the same for each half of the coefficients."""
    return band_means(energies, (HALVES[:, None] * bands).reshape(-1, 64)).reshape(2, len(bands), -1)


def quietest(busy: np.ndarray, candidates: np.ndarray, share: float, least: int) -> np.ndarray:
    """(2, n): for each half, that share of the `candidates` which is least busy."""
    count = max(int(share * len(candidates)), min(least, (len(candidates) + 1) // 2))
    return candidates[np.sort(np.argpartition(busy[:, candidates], count - 1, axis=1)[:, :count], axis=1)]


def busyness(energies: np.ndarray, usable: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """(2, N): how busy each block is, by all but the half of its own `energies` (2, N) that is to be measured.

    The four blocks that touch it without overlap take part, which steadies the choice.
    """
    apart = SIDE // _STEP

    def around(values: np.ndarray) -> np.ndarray:
        framed = np.pad(values.reshape(grid), ((0, 0), (apart, apart), (apart, apart)))
        views = sliding_window_view(framed, grid[1:], axis=(1, 2))
        return sum(views[:, apart * y, apart * x] for y, x in ((0, 1), (1, 0), (1, 2), (2, 1))).ravel()

    weight = usable.astype(np.float32)
    return (energies[::-1] + around(energies.mean(axis=0) * weight)) / (1 + around(weight))
