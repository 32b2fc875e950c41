"""A bounded sample of a stack, cut into overlapping 8×8 blocks and taken to the DCT domain."""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.kernels.products import inner_products
from pksvd_cli.noise.frequencies import patch_dct
from pksvd_cli.sparse.patches import flat_corners, take_patches
from pksvd_cli.volume.masks import all_in_square, flat_areas

SIDE = 8
# Blocks are 4 pixels apart in a small image, and 6 from this many pixels on.
_LARGE = 160_000
# Noise never leaves a square this wide with a single value.
_FLAT_SIDE = 6
# Values this many times the picture's own spread away mark missing data.
_FAR = 1e4

DOWN, ACROSS = np.divmod(np.arange(SIDE * SIDE), SIDE)
FREQUENCY = np.hypot(DOWN, ACROSS)
WIDE, HIGH, TOP = FREQUENCY > 2.5, (FREQUENCY > 4.2) & (FREQUENCY < 6.5), FREQUENCY > 6.5
# Coefficients of unlike parity are independent in any stationary Gaussian noise. Blocks chosen for being quiet
# in one half can therefore be measured in the other, with no bias.
HALVES = np.array([(parity == (DOWN + ACROSS) % 2) & (FREQUENCY > 0) for parity in (0, 1)])


class Grid(NamedTuple):
    shape: tuple[int, ...]  # windows, rows, columns
    step: int  # in pixels


class Blocks:
    """One channel's blocks. Values are (pixel − origin) / unit.

    coefficients: (N, 64). means: (N,). usable: (N,), false near missing pixels, areas of one value and drawing.
    """

    def __init__(self, images: np.ndarray, gaps: np.ndarray | None, origin: float, unit: float) -> None:
        count, height, width = images.shape
        self.scale = origin, unit
        values = (images - np.float64(origin)) / unit
        missing = ~(np.abs(values) < _FAR) | (False if gaps is None else gaps)
        strip = Canvas.of(np.where(missing, 0, values)).buffer
        unusable = missing | flat_areas(images, _FLAT_SIDE)
        step = 4 if images.size < _LARGE else 6
        usable = all_in_square(~unusable, SIDE)[:, ::step, ::step]
        self.grid, self.usable = Grid(usable.shape, step), usable.ravel()
        rows = np.add.outer(np.arange(count) * height, np.arange(0, height - SIDE + 1, step)).ravel()
        corners = flat_corners(rows, np.arange(0, width - SIDE + 1, step), strip.shape[2])
        self.patches = take_patches(strip.reshape(count * height, -1), corners.astype(np.int32), SIDE)
        self.coefficients = np.ascontiguousarray(inner_products(self.patches, patch_dct(SIDE)))
        self.means = self.coefficients[:, 0] / np.float64(SIDE)
        drawn = _look_drawn(self.patches, self.means)
        self.usable &= ~drawn
        # What is left among text or line art is the drawing's densest parts, not noise.
        self.usable &= not self._is_drawing(int(drawn.sum()) / max(int(self.usable.sum()), 1))

    def _is_drawing(self, drawn: float) -> bool:
        """`drawn` is the count of drawn blocks against the others. The fewer, the more other proof it takes."""
        if not 1 / 6 < drawn < 1:
            return drawn >= 1
        # Ink on paper is skewed to the dark, and photons never are.
        skew = np.sum((self.patches[self.usable] - self.means[self.usable, None]) ** 3, axis=1)
        if np.mean(skew < 0) > 0.85:
            return True
        return drawn > 1 / 3 and not _some_look_white(self.coefficients[self.usable])


def _some_look_white(coefficients: np.ndarray) -> bool:
    """Whether a quarter of the blocks have a fairly level spectrum, as among sparse bright specimens."""
    energies = np.square(coefficients)
    low, top = (energies[:, band].mean(axis=1) for band in ((FREQUENCY > 0) & (FREQUENCY < 4.2), TOP))
    return bool(np.mean(low < 3.5 * top) > 0.25)


def _look_drawn(patches: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Blocks of strong strokes on an even ground. Sparse photon counts differ in that neighbours are unrelated."""
    deviations = patches - means[:, None].astype(np.float32)
    variances = np.einsum("ij,ij->i", deviations, deviations) / SIDE**2
    squares = np.square(patches[:, SIDE:] - patches[:, :-SIDE])
    typical = np.einsum("ij->i", squares) / squares.shape[1]
    # In Gaussian noise, 12 % of the steps between neighbours are this small.
    even = np.count_nonzero(squares <= typical[:, None] / 44, axis=1) > 0.35 * squares.shape[1]
    # Faint noise on whole numbers has many steps of 0 too, but its other steps are the smallest there are.
    smallest = np.min(squares, where=squares > 0, initial=0.1**2)
    return even & (typical < 1.5 * variances) & (typical > max(9 * smallest, 0.02**2))


def band_means(energies: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(B, N): the mean of each block's `energies` (N, 64) under each of the weightings `bands` (B, 64)."""
    return np.ascontiguousarray(inner_products(energies, bands / bands.sum(axis=1, keepdims=True)).T)


def half_band_means(energies: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(2, B, N): the same for each half of the coefficients."""
    return band_means(energies, (HALVES[:, None] * bands).reshape(-1, 64)).reshape(2, len(bands), -1)


def quietest(busy: np.ndarray, candidates: np.ndarray, share: float, least: int) -> np.ndarray:
    """(2, n): for each half, that share of the `candidates` which is least busy."""
    count = max(int(share * len(candidates)), min(least, (len(candidates) + 1) // 2))
    return candidates[np.sort(np.argpartition(busy[:, candidates], count - 1, axis=1)[:, :count], axis=1)]


def busyness(energies: np.ndarray, usable: np.ndarray, grid: Grid) -> np.ndarray:
    """(2, N): how busy each block is, by all but the half of its own `energies` (2, N) that is to be measured.

    The four blocks that touch it without overlap take part, which steadies the choice.
    """
    apart = ceil(SIDE / grid.step)

    def around(values: np.ndarray) -> np.ndarray:
        framed = np.pad(values.reshape(grid.shape), ((0, 0), (apart, apart), (apart, apart)))
        views = sliding_window_view(framed, grid.shape[1:], axis=(1, 2))
        return (views[:, 0, apart] + views[:, -1, apart] + views[:, apart, 0] + views[:, apart, -1]).ravel()

    weight = usable.astype(np.float32)
    return (energies[::-1] + around(energies.mean(axis=0) * weight)) / (1 + around(weight))
