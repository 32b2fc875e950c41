"""Whitening: filters that make correlated noise white, for whole images and for single patches."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.kernels.products import along_both_axes, inner_products
from pksvd_cli.noise.frequencies import CELL, patch_dct
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.threads import Workers
from pksvd_cli.volume.smoothing import hat_weights


@dataclass(frozen=True)
class Whitening:
    """Divides each channel's frequencies by its noise. `spectra` (C, 8, 8) holds the variances of DCT coefficients."""

    spectra: np.ndarray

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return self._filter(planes, -1, workers)

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return self._filter(planes, 1, workers)

    def forward_patches(self, patches: np.ndarray, side: int) -> np.ndarray:
        """For patches (C, N, depth × side²)."""
        whitened = [
            filter_patches(channel, 1 / amplitudes(spectrum, side, side))
            for channel, spectrum in zip(patches, self.spectra, strict=True)
        ]
        return np.stack(whitened)

    def _filter(self, planes: np.ndarray, power: int, workers: Workers) -> np.ndarray:
        def filtered(channel: int) -> np.ndarray:
            gains = amplitudes(self.spectra[channel] ** power, *planes.shape[1:])
            return filter_image(planes[channel], gains)

        return np.stack(list(workers.map(filtered, range(len(planes)))))


def whitening_for(noise: NoiseModel) -> Whitening:
    """The filter for a model whose noise is not white."""
    assert noise.spectra is not None
    return Whitening(noise.spectra)


def amplitudes(spectrum: np.ndarray, height: int, width: int) -> np.ndarray:
    """(height, width): the noise's σ in each DCT coefficient of an image, interpolated from its 8×8 `spectrum`."""
    down, across = (hat_weights(np.arange(size) * CELL / size, CELL) for size in (height, width))
    return np.exp(along_both_axes(down, np.log(spectrum) / 2, across))


def filter_image(image: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale the DCT coefficients of a 2-D image. That mirrors it at its borders, and can be undone exactly."""
    from scipy import fft

    return fft.idctn(fft.dctn(image, norm="ortho") * gains, norm="ortho", overwrite_x=True)


def filter_patches(patches: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The same for flattened patches (N, depth × side²), with `gains` (side, side)."""
    basis = patch_dct(len(gains))
    operator = inner_products(basis.T * gains.ravel(), basis.T)
    return inner_products(patches.reshape(-1, gains.size), operator).reshape(patches.shape)
