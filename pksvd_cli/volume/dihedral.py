"""The eight rotations and reflections of a square."""

import numpy as np


def dihedral(array: np.ndarray, index: int, axes: tuple[int, int] = (-2, -1)) -> np.ndarray:
    """A view, rotated by `index` quarter turns. From 4 to 7 it is first flipped upside down, and 8 is 0 again."""
    if index % 8 >= 4:
        array = np.flip(array, axes[0])
    return np.rot90(array, index, axes)
