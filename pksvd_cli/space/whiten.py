"""Whitening: filters that make correlated noise white, for whole images and for single patches."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import fft, ndimage

from pksvd_cli.kernels.products import along_both_axes, inner_products
from pksvd_cli.noise.frequencies import CELL, patch_dct
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.noise.spectrum import resampled
from pksvd_cli.threads import Workers
from pksvd_cli.volume.smoothing import hat_weights

# About this share of white noise is left in an estimate.
_ERROR_SHARE = 0.1
# A peak is narrow against one of this many bands along each axis.
_BANDS = 10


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
            return self._filter_channel(planes[channel], channel, power)

        return np.stack(list(workers.map(filtered, range(len(planes)))))

    def _filter_channel(self, plane: np.ndarray, channel: int, power: int) -> np.ndarray:
        return filter_image(plane, amplitudes(self.spectra[channel] ** power, *plane.shape))


@dataclass(frozen=True)
class FourierWhitening(Whitening):
    """For noise with a slant or a ripple. A DCT cannot tell a slant from its mirror image, nor can a patch a ripple."""

    full_spectra: np.ndarray

    def _filter_channel(self, plane: np.ndarray, channel: int, power: int) -> np.ndarray:
        spectrum = resampled(self.full_spectra[channel], plane.shape)
        coefficients = fft.fft2(plane)
        gains = spectrum ** np.float32(power / 2)
        if power > 0:
            gains *= _trusted_shares(np.square(np.abs(coefficients)) / plane.size, spectrum)
        return fft.ifft2(coefficients * gains, overwrite_x=True).real


def _trusted_shares(power: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """Wiener factors for a whitened estimate of this `power`, against those of the frequencies around each.

    Where the noise's `spectrum` has a narrow peak, the estimate holds little but its own error, which the inverse
    filter would raise to a ripple again. The picture's power there is judged from the frequencies beside it.
    """

    def summed(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(values, [1 + size // _BANDS for size in values.shape], np.float64, "wrap")

    weights = summed(spectrum**-2)
    picture = summed(power / spectrum).clip(0) / weights
    usual_noise = summed(1 / spectrum) / weights
    return ((picture + _ERROR_SHARE * usual_noise) / (picture + _ERROR_SHARE * spectrum)).clip(0, 1).astype(np.float32)


def whitening_for(noise: NoiseModel) -> Whitening:
    """The filter for a model whose noise is not white."""
    assert noise.spectra is not None
    if noise.full_spectra is None:
        return Whitening(noise.spectra)
    return FourierWhitening(noise.spectra, noise.full_spectra)


def amplitudes(spectrum: np.ndarray, height: int, width: int) -> np.ndarray:
    """(height, width): the noise's σ in each DCT coefficient of an image, interpolated from its 8×8 `spectrum`."""
    down, across = (hat_weights(np.arange(size) * CELL / size, CELL) for size in (height, width))
    return np.exp(along_both_axes(down, np.log(spectrum) / 2, across))


def filter_image(image: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale the DCT coefficients of a 2-D image. That mirrors it at its borders, and can be undone exactly."""
    return fft.idctn(fft.dctn(image, norm="ortho") * gains, norm="ortho", overwrite_x=True)


def filter_patches(patches: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The same for flattened patches (N, depth × side²), with `gains` (side, side)."""
    basis = patch_dct(len(gains))
    operator = inner_products(basis.T * gains.ravel(), basis.T)
    return inner_products(patches.reshape(-1, gains.size), operator).reshape(patches.shape)
