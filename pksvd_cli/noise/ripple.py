"""Ripple: waves that a detector lays over each plane, with a phase of their own in each.

A wave is only two pictures, a sine and a cosine, so principal components take it for scene.
"""

import numpy as np
lazy from scipy import fft, ndimage

from pksvd_cli.noise.spectrum import fourier_coefficients, narrow_peaks, periodogram

# In cycles for each pixel. Slower waves cannot be told from the scene's own changes.
_SLOWEST = 0.04
# A grating that is part of the scene moves in even steps, or stays.
_MOST_PHASE_COHERENCE = 0.75
# A wave that does not fit the window spreads over the frequencies around its own, as far as they are this much raised.
_SPREAD = 1.3
_SMALLEST_SIDE = 32


def ripple_power(windows: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(height, width): the power that ripple adds at each frequency.

    Parameters
    ----------
    windows : ndarray
        (N, planes, height, width).
    noise : ndarray
        (height, width), the spectrum of all other noise.
    """
    count, planes, height, width = windows.shape
    if min(height, width) < _SMALLEST_SIDE:
        return np.zeros_like(noise)
    changes = _less_the_scene(windows).reshape(-1, height, width)
    coefficients = fourier_coefficients(changes, 2).reshape(windows.shape)
    powers = np.square(np.abs(coefficients)).mean(axis=1)
    advances = np.abs((coefficients[:, 1:] * coefficients[:, :-1].conj()).mean(axis=1))
    power = powers.mean(axis=0)

    is_fast = np.hypot(fft.fftfreq(height)[:, None], fft.fftfreq(width)) > _SLOWEST
    is_irregular = advances.mean(axis=0) < _MOST_PHASE_COHERENCE * power
    peaks = narrow_peaks(power / noise, count * (planes - 1)) & is_fast & is_irregular
    if not peaks.any():
        return np.zeros_like(noise)
    untapered = periodogram(changes, 0)
    is_raised = is_fast & (ndimage.uniform_filter(untapered / noise, 3, mode="wrap") > _SPREAD)
    spread = fft.ifftshift(ndimage.binary_propagation(fft.fftshift(peaks), mask=fft.fftshift(is_raised | peaks)))
    return np.where(spread, np.maximum(untapered, power) - noise, 0).clip(0)


def _less_the_scene(windows: np.ndarray) -> np.ndarray:
    """Each plane less its own multiple of the mean of all, with the variance that independent noise had."""
    planes = windows.shape[1]
    centred = windows - windows.mean(axis=(2, 3), keepdims=True)
    scene = centred.mean(axis=1, keepdims=True)
    gains = (centred * scene).sum(axis=(2, 3), keepdims=True) / (
        np.square(scene).sum(axis=(2, 3), keepdims=True) + 1e-9
    )
    return (centred - gains * scene) * np.sqrt(planes / (planes - 1))
