"""Whitening: filters that make correlated noise white, for whole images and for single patches."""

import numpy as np

from pksvd_cli.noise.model import cosine_basis
from pksvd_cli.sparse.arrays import hat_weights, inner_products, sandwich

_FINE = 0.55  # of the Nyquist frequency


def amplitudes(spectrum: np.ndarray, height: int, width: int) -> np.ndarray:
    """The noise's deviation in each DCT coefficient of an image of this size, from its 8×8 `spectrum`."""
    down, across = (hat_weights(np.arange(size) * 8 / size, 8) for size in (height, width))
    return np.exp(sandwich(down, np.log(spectrum) / 2, across))


def fine_band(height: int, width: int) -> np.ndarray:
    """Which DCT coefficients of an image of this size are so fine that a camera's lens passes little there."""
    down, across = (np.square(np.arange(size, dtype=np.float32) / size) for size in (height, width))
    return np.add.outer(down, across) > _FINE**2


def filter_image(image: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale the DCT coefficients of a 2-D image. That mirrors it at its borders, and can be undone exactly."""
    from scipy import fft

    return fft.idctn(fft.dctn(image, norm="ortho") * gains, norm="ortho", overwrite_x=True)


def patch_dct(side: int) -> np.ndarray:
    """The 2-D DCT of a flattened patch, a row per coefficient."""
    return np.kron(cosine_basis(side), cosine_basis(side))


def filter_patches(patches: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The same for flattened patches (N, side²), with `gains` (side, side)."""
    basis = patch_dct(len(gains))
    return inner_products(patches, inner_products(basis.T * gains.ravel(), basis.T))
