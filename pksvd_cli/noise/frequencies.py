"""The cosine transform, in which spectra are measured."""

import numpy as np

_FINE = 0.55  # of the Nyquist frequency


def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal DCT, a row per frequency. Across R, G and B it is the usual opponent colour space."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def patch_dct(side: int) -> np.ndarray:
    """The 2-D DCT of a flattened patch, a row per coefficient."""
    return np.kron(cosine_basis(side), cosine_basis(side))


def fine_band(height: int, width: int) -> np.ndarray:
    """Which DCT coefficients of an image of this size are so fine that a camera's lens passes little there."""
    down, across = (np.square(np.arange(size, dtype=np.float32) / size) for size in (height, width))
    return np.add.outer(down, across) > _FINE**2
