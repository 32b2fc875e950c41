"""The noise floor: how strong white noise can be, and how strong it surely is.

White noise has the same variance in every direction of the space of patches, and a picture only adds to that. So the
emptiest directions bound it from above (Pyatykh, Hesser and Zheng, 2013). They are that noise alone only if the next
emptiest hold no more, which makes a plateau.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.noise.frequencies import CELL, FREQUENCY, patch_dct
from pksvd_cli.volume.sampling import spread_over

# Among the principal directions, emptiest first.
_SETS = slice(0, 8), slice(8, 16), slice(16, 48)
# The relative error of one cell's plateau, which is twice the mean of 8 squared normal values less that of 8 more.
_CELL_ERROR = 1.25**0.5
_LEAST_FLATNESS = 0.4
# That of the Marchenko–Pastur law for a square matrix. Uneven noise has a lower one, so the bound counts only far off.
_MEDIAN_EIGENVALUE = 0.653
_RANK_SLACK = 3
_PATCHES = 1024
# The directions are learned as if this many further patches had shown a picture that is smooth.
_PRIOR_PATCHES = 4
_DCT = patch_dct(CELL)[1:]
_SMOOTH = np.diag(FREQUENCY[1:] ** -2 / np.sum(FREQUENCY[1:] ** -2))
# An energy that stands for none, in units of the picture's spread.
LEAST_VARIANCE = 1e-14


class Energies(NamedTuple):
    """The mean energy of each cell (N, rows, columns) in three sets of principal directions."""

    emptiest: np.ndarray
    next_emptiest: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, windows: np.ndarray, is_whole: np.ndarray | bool = False) -> Self:
        """For `windows` (N, height, width) of whole cells. Those that `is_whole` marks have noise in every pixel.

        The directions for the upper halves are learned on the lower ones, and the reverse. Directions that were chosen
        on the very cells that they measure would read low.
        """
        middle = windows.shape[1] // (2 * CELL) * CELL
        halves = windows[:, :middle], windows[:, middle:]
        energies = []
        for half, other in zip(halves, reversed(halves), strict=True):
            if half.size:
                cells = sliding_window_view(half, (CELL, CELL), (1, 2))[:, ::CELL, ::CELL]
                along_directions = inner_products(_without_means(cells), _principal_directions(other))
                energies.append(np.square(along_directions).reshape(*cells.shape[:3], -1))
        joined = np.concatenate(energies, axis=1)
        emptiest, next_emptiest, others = (joined[..., each].mean(axis=-1) for each in _SETS)
        # A matrix of low rank fills every direction of a patch, but not those of a whole window.
        bounds = _singular_bounds(windows)
        quietest = np.quantile(emptiest, 0.25, axis=(1, 2))
        is_low_rank = is_whole & (_RANK_SLACK * bounds < quietest)
        emptiest[is_low_rank] = next_emptiest[is_low_rank] = bounds[is_low_rank, None, None]
        return cls(emptiest, next_emptiest, others)


class Floor(NamedTuple):
    """Variances of white noise: the `most` that there can be, and the `plateau` that shows.

    error: the plateau's standard error, as a share of `most`.
    """

    most: float
    plateau: float
    error: float

    @property
    def sure(self) -> float:
        """The variance that there surely is. A plateau that is far below the bound may be none at all."""
        return self.plateau if self.plateau > (_LEAST_FLATNESS + self.error) * self.most else 0.0

    @classmethod
    def of(cls, energies: Energies, measured: np.ndarray, variances: np.ndarray | float = 1.0) -> Self:
        """In the `measured` cells, as multiples of their `variances`. The quieter a cell is, the more it counts."""
        if not measured.any():
            return cls(0.0, 0.0, 1.0)
        emptiest, next_emptiest, others = ((each / variances)[measured].astype(np.float64) for each in energies)
        # White noise is independent from one direction to another, so these weights do not bias it.
        weights = 1 / (others + np.median(others) / 4 + LEAST_VARIANCE)
        weights *= others > LEAST_VARIANCE
        if not weights.any():
            return cls(0.0, 0.0, 1.0)
        most = float(np.average(emptiest, weights=weights))
        rise = float(np.average(next_emptiest, weights=weights)) - most
        cells = weights.sum() ** 2 / np.square(weights).sum()
        # A picture's energy may go on falling below the emptiest directions as it fell towards them.
        return cls(most, float(np.clip(most - rise, 0, most)), float(_CELL_ERROR / np.sqrt(cells)))


def _singular_bounds(windows: np.ndarray) -> np.ndarray:
    """(N,): the variance of the white noise that has each window's median singular value (Gavish and Donoho, 2014)."""
    side = min(windows.shape[1:])
    medians = np.median(np.linalg.svdvals(windows[:, :side, :side]), axis=1)
    return np.square(medians) / (side * _MEDIAN_EIGENVALUE)


def _without_means(patches: np.ndarray) -> np.ndarray:
    """(count, 64), from (..., 8, 8). A flat patch gives exact zeros."""
    flat = patches.reshape(-1, CELL**2)
    return flat - flat[:, :1]


def _principal_directions(windows: np.ndarray) -> np.ndarray:
    """(63, 64), emptiest first. Each patch counts alike, so that neither a bright star nor a defect decides them."""
    covariance = _PRIOR_PATCHES * _SMOOTH
    if windows.size:
        patches = sliding_window_view(windows, (CELL, CELL), (1, 2))
        chosen = patches[spread_over(patches.shape[:3], _PATCHES)]
        coefficients = inner_products(_without_means(chosen), _DCT)
        coefficients /= np.sqrt(np.square(coefficients).sum(axis=1, keepdims=True) + LEAST_VARIANCE)
        covariance = covariance + inner_products(coefficients.T, coefficients.T)
    return inner_products(np.linalg.eigh(covariance).eigenvectors.T, _DCT.T)
