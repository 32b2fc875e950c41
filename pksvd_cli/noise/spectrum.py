"""The power spectrum of windows that hold nothing but noise: for a cell's DCT, and in full for a Fourier transform."""

from collections.abc import Iterable, Sequence

import numpy as np
lazy from scipy import fft, ndimage, special

from pksvd_cli.kernels.products import along_both_axes
from pksvd_cli.noise.features import RINGS, in_cells, transformed
from pksvd_cli.noise.frequencies import CELL, FREQUENCY
from pksvd_cli.volume.smoothing import hat_weights

# No frequency counts as weaker than this share of the strongest in a cell.
WEAKEST_SHARE = 1 / 400
# Noise is white if no band of frequencies differs from the rest by more than this log, beyond chance.
_WHITE_TOLERANCE = 0.2
_SIGNIFICANCE = 3.5
# A peak is compared with the frequencies in a square of this side around it.
_PEAK_SURROUNDINGS = 9
_PEAK_CHANCE = 1e-7
# The full spectrum is kept if that of a cell falls short of it by this Itakura–Saito divergence.
_LEAST_DIVERGENCE = 0.08
_SMALLEST_SIDE = 4 * CELL
# The rows and the columns of a cell's DCT, in pairs.
_DIRECTED_BANDS = np.concatenate([np.indices((CELL, CELL)).reshape(2, -1) // 2 == pair for pair in range(CELL // 2)])


def detrended(windows: np.ndarray) -> np.ndarray:
    """Windows (..., height, width), each less the quadratic surface that fits it best."""
    down, across = (_polynomials(size) for size in windows.shape[-2:])
    coefficients = np.einsum("uy,...yx,vx->...uv", down, windows, across, optimize=True)
    coefficients *= np.add.outer(range(3), range(3)) <= 2
    return windows - np.einsum("uy,...uv,vx->...yx", down, coefficients, across, optimize=True)


def _polynomials(size: int) -> np.ndarray:
    """(3, size): orthonormal ones, up to the second degree."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, size), 3, increasing=True)).Q.T


def cell_spectrum(windows: np.ndarray) -> np.ndarray:
    """(8, 8): the mean energy of each DCT coefficient, in `windows` (N, height, width) whose means are 0."""
    energies = np.zeros(CELL**2)
    # Where repeated pixels or JPEG's blocks line up with the cells, single frequencies of a cell are empty. Those of
    # the whole image are not, so cells that lie elsewhere count too.
    shifts = range(min(3, min(windows.shape[1:]) - CELL + 1))
    for shift in shifts:
        cells = np.concatenate([in_cells(window[shift:, shift:]) for window in windows])
        energies += np.square(transformed(cells.astype(np.float32))).mean(axis=(0, 1)) / len(shifts)
    return np.maximum(energies, WEAKEST_SHARE * energies[1:].max()).reshape(CELL, CELL)


def white_level(spectrum: np.ndarray, cells: float) -> float | None:
    """The variance, if a `spectrum` that is the mean of so many cells is that of white noise."""
    energies = spectrum.ravel()
    level = energies[FREQUENCY > 2.5].mean()
    for band in (*RINGS[1:], *_DIRECTED_BANDS):
        in_band = energies[band & (FREQUENCY > 1.2)]
        chance = _SIGNIFICANCE * np.sqrt(2 / (cells * len(in_band)))
        if abs(np.log(in_band.mean() / level)) > _WHITE_TOLERANCE + chance:
            return None
    # A picture shows first at the lowest frequencies, so white noise may have somewhat more there.
    return float(level) if energies.mean() < (1 + _WHITE_TOLERANCE) * level else None


def taper(shape: tuple[int, ...], power: float) -> np.ndarray:
    """A power-of-sine window (height, width) that keeps the variance of white noise."""
    down, across = (np.sin(np.pi * (np.arange(size) + 0.5) / size) ** power for size in shape)
    window = np.outer(down, across)
    return window / np.sqrt(np.mean(window**2))


def fourier_coefficients(windows: np.ndarray, taper_power: float) -> np.ndarray:
    """Of `windows` (N, height, width) less their means, under a taper."""
    centred = windows - windows.mean(axis=(1, 2), keepdims=True)
    return fft.fft2((centred * taper(windows.shape[1:], taper_power)).astype(np.float32), norm="ortho")


def periodogram(windows: np.ndarray, taper_power: float = 1) -> np.ndarray:
    """(height, width): the mean power of the windows at each frequency."""
    return np.square(np.abs(fourier_coefficients(windows, taper_power))).mean(axis=0, dtype=np.float64)


def smooth_spectrum(power: np.ndarray, count: int) -> np.ndarray:
    """The spectrum that the mean periodogram of `count` windows shows, by cepstrum thresholding.

    The log spectrum of a filter has few Fourier coefficients, whatever its direction and length. Those that chance
    explains are dropped (Stoica and Sandgren, 2006).
    """
    power = np.maximum(power, WEAKEST_SHARE * power.mean())
    # The windows' means were taken out.
    power[0, 0] = (power[0, 1] + power[1, 0]) / 2
    cepstrum = fft.ifft2(np.log(power)).real
    # A taper ties neighbouring frequencies together, which leaves more of their scatter at short lags.
    standard_error = np.sqrt(2 * special.polygamma(1, count) / power.size)
    smooth = np.exp(fft.fft2(cepstrum * (np.abs(cepstrum) > _SIGNIFICANCE * standard_error)).real)
    return smooth * np.mean(power / smooth)


def narrow_peaks(power: np.ndarray, count: int) -> np.ndarray:
    """The mask of the frequencies at which the mean periodogram of `count` windows stands out from those around."""
    chance = special.gammainccinv(count, _PEAK_CHANCE) / special.gammainccinv(count, 0.5)
    return power > 2 * chance * ndimage.median_filter(power, _PEAK_SURROUNDINGS, mode="wrap")


def on_fourier_grid(spectrum: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A cell's `spectrum`, interpolated for the Fourier transform of a window of this shape."""
    down, across = (hat_weights(2 * CELL * np.abs(fft.fftfreq(size)), CELL) for size in shape)
    return np.exp(along_both_axes(down, np.log(spectrum), across))


def all_in_full(fulls: Sequence[np.ndarray | None], spectra: Iterable[np.ndarray]) -> np.ndarray | None:
    """(C, height, width): if one channel has a full spectrum, all get one. Those without have only a cell's."""
    shape = next((full.shape for full in fulls if full is not None), None)
    if shape is None:
        return None
    pairs = zip(fulls, spectra, strict=True)
    return np.array([on_fourier_grid(own, shape) if full is None else resampled(full, shape) for full, own in pairs])


def resampled(full: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A Fourier spectrum, interpolated for a window of another shape."""
    weights = []
    for size, knots in zip(shape, full.shape, strict=True):
        # Frequencies wrap around, so the knot after the last is the first.
        hats = hat_weights(np.arange(size) * knots / size, knots + 1)
        hats[:, 0] += hats[:, -1]
        weights.append(hats[:, :-1])
    return np.exp(along_both_axes(weights[0], np.log(full), weights[1]))


def needs_full_spectrum(full: np.ndarray, spectrum: np.ndarray) -> bool:
    """Whether noise with the `full` spectrum would stay far from white, once whitened by the `spectrum` of a cell."""
    if min(full.shape) < _SMALLEST_SIDE:
        return False
    ratios = full / on_fourier_grid(spectrum, full.shape)
    # Frequencies that are weaker than the filter takes them to be do no harm.
    ratios = np.maximum(ratios, np.median(ratios))
    return bool(np.log(ratios.mean()) - np.log(ratios).mean() > _LEAST_DIVERGENCE)
