"""What an outlier test compares a pixel with: its neighbours, and under a CFA those of its own colour too."""

from collections.abc import Callable
from math import isqrt

import numpy as np

from pksvd_cli.volume.cfa import CFAPattern, Sites


def square_offsets(radius: int) -> np.ndarray:
    """((2 × radius + 1)², 2): the row and the column of each pixel of a square from its centre, in reading order."""
    side = 2 * radius + 1
    return np.indices((side, side)).reshape(2, -1).T - radius


def detrended(squares: np.ndarray) -> np.ndarray:
    """Flattened squares (N, side²) less the level and the slope of their outer rings."""
    side = isqrt(squares.shape[1])
    offsets = square_offsets(side // 2)
    grids = squares.reshape(-1, side, side)
    rises_down = grids[:, -1] - grids[:, 0]
    rises_across = grids[:, :, -1] - grids[:, :, 0]
    slopes = np.median([rises_down, rises_across], axis=2) / (side - 1)
    squares = squares - np.einsum("an,sa->ns", slopes, offsets)
    outer_ring = np.abs(offsets).max(axis=1) == side // 2
    return np.asarray(squares - np.median(squares[:, outer_ring], axis=1, keepdims=True))


class Neighbourhoods:
    """The pixels at `offsets` (K, 2) from any pixel of `images` (..., height, width). The borders are reflected."""

    def __init__(self, images: np.ndarray, offsets: np.ndarray) -> None:
        radius = int(np.abs(offsets).max())
        self.padded = np.pad(images, [(0, 0)] * (images.ndim - 2) + [(radius, radius)] * 2, "reflect")
        self._offsets = offsets + radius

    def at(self, *index: np.ndarray) -> np.ndarray:
        """(N, K), for N pixels given by an array of indices for each axis of the images."""
        *leading, rows, columns = (each[:, None] for each in index)
        return self.padded[*leading, rows + self._offsets[:, 0], columns + self._offsets[:, 1]]


def confirm_within_colour(found: np.ndarray, cfa: CFAPattern, detect: Callable[[Sites], np.ndarray]) -> None:
    """Clear those pixels of `found` (..., height, width) that do not also stand out among their own colour.

    Under a CFA, a saturated colour makes every pixel differ from its nearest neighbours. `detect` gives the outliers
    of the image that one set of sites forms.
    """
    for sites in cfa.sites:
        found[..., *sites] &= detect(sites)
