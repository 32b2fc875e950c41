"""The cosine transform, in which spectra are measured."""

import numpy as np

# Noise is estimated in square cells of this side, and its spectrum is that of their DCT.
CELL = 8
# For each coefficient of a flattened cell: its vertical, its horizontal and its radial frequency.
DOWN, ACROSS = np.divmod(np.arange(CELL * CELL), CELL)
FREQUENCY = np.hypot(DOWN, ACROSS)


def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal DCT, a row per frequency. Across R, G and B it is the usual opponent colour space."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def patch_dct(side: int) -> np.ndarray:
    """The 2-D DCT of a flattened patch, a row per coefficient."""
    return np.kron(cosine_basis(side), cosine_basis(side))


def neighbour_correlation(spectrum: np.ndarray) -> tuple[float, float]:
    """Between pixels side by side and one above the other, for noise with this `spectrum` (8, 8)."""
    # By the Wiener–Khinchin theorem, it is the cosine transform of the power spectrum at a lag of one pixel.
    power = spectrum / spectrum.sum()
    cosines = np.cos(np.pi * (np.arange(CELL) + 0.5) / CELL)
    return float(power.sum(axis=0) @ cosines), float(power.sum(axis=1) @ cosines)
