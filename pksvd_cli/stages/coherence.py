"""Inter-frame coherence: how much two planes have in common, among the detail that stands out from their noise.

It is a generalised cross-correlation with maximum-likelihood weights (Knapp and Carter), pooled over some blocks. Plain
phase correlation weighs the frequencies that hold only noise like all others, and loses the drift in noisy planes.
"""

from typing import NamedTuple

import numpy as np

from pksvd_cli.noise.spectrum import taper
from pksvd_cli.stages.stage import Plane
from pksvd_cli.volume.sampling import spread_over

# Below this, planes have too little in common to gain from each other.
MIN_COHERENCE = 0.45
# Repeated and interpolated planes have correlated noise too, which would pass for picture.
_MOST_NOISE_CORRELATION = 0.35
_BLOCK_SIDE = 64
_TAPER_POWER = 0.7
_MOST_BLOCKS = 16
_MOST_SHIFT = 24
# By chance alone, the smoothed power of pure noise reaches this.
_CHANCE_POWER = 1.3
# By chance alone, the best of many shifts stands this many standard errors high.
_CHANCE_PEAK = 3.2
# Added to both sides of the ratio, so that planes of nothing but noise are coherent.
_PRIOR = 10


class Coherence(NamedTuple):
    """What two planes have in common.

    coherence: from 0 for unrelated pictures to 1 for the same one. Planes of nothing but noise count as the same.
    drift: how many pixels the second plane's scene lies below and to the right of the first's.
    """

    coherence: float
    drift: tuple[int, int]


class BlockSpectra:
    """The spectra of some blocks of a plane whose noise is white. `variance` maps that where it is not 1.

    variances: (blocks,), that of the noise in each. The blocks are scaled so that it is 1.
    power: (blocks, height, width), the smoothed periodogram.
    signal_share: the share of that power which is picture, as a Wiener filter has it.
    whitened: the Fourier coefficients over the square root of the power.
    """

    def __init__(self, plane: np.ndarray, variance: np.ndarray | None = None) -> None:
        from scipy import fft

        windows = _block_windows(*plane.shape)
        self.variances = np.array([1.0 if variance is None else variance[window].mean() for window in windows])
        blocks = np.array([plane[window] for window in windows]) / np.sqrt(self.variances)[:, None, None]
        self.shape = blocks.shape[1:]
        # Without a taper all blocks would have the same edges, which would look like coherence.
        blocks = (blocks - blocks.mean(axis=(1, 2), keepdims=True)) * taper(self.shape, _TAPER_POWER)
        spectra = fft.fft2(blocks.astype(np.float32), norm="ortho")
        periodogram = np.square(np.abs(spectra))
        self.power = fft.ifft2(fft.fft2(periodogram) * _lag_window(*self.shape)).real.clip(1e-9)
        self.signal_share = (1 - _CHANCE_POWER / self.power).clip(0)
        self.whitened = spectra / np.sqrt(self.power)

    @classmethod
    def of(cls, plane: Plane, guide_weights: np.ndarray) -> BlockSpectra:
        """Of the noisy channels, mixed by `guide_weights`."""
        variance = None if plane.variance is None else np.einsum("c,cyx->yx", guide_weights**2, plane.variance)
        return cls(np.einsum("c,cyx->yx", guide_weights, plane.noisy.pixels), variance)


def _block_windows(height: int, width: int) -> list[tuple[slice, slice]]:
    """Blocks of one size, spread over a plane."""

    def spans_along(size: int) -> list[slice]:
        side = min(_BLOCK_SIDE, size)
        count = max(round(size / _BLOCK_SIDE + 0.25), 1)
        return [slice(start, start + side) for start in np.linspace(0, size - side, count, dtype=int)]

    down = spans_along(height)
    across = spans_along(width)
    rows, columns = spread_over((len(down), len(across)), _MOST_BLOCKS)
    return [(down[row], across[column]) for row, column in zip(rows, columns, strict=True)]


def _lag_window(height: int, width: int) -> np.ndarray:
    """The transform of a Gaussian mean over some 60 neighbouring frequencies."""
    squared_lags = np.fft.fftfreq(height)[:, None] ** 2 + np.fft.fftfreq(width) ** 2
    return np.exp(-2 * (np.pi * 2.2) ** 2 * squared_lags)


def measure_coherence(first: BlockSpectra, second: BlockSpectra) -> Coherence:
    """Find the shift at which two planes agree best, and how well they agree there.

    Parameters
    ----------
    first, second : BlockSpectra
        Of two planes of one size.

    Returns
    -------
    Coherence
        The height of the correlation's peak, over what it would be for two copies of one picture. The drift is 0 unless
        a shift is significantly better than none.
    """
    cross_spectra = second.whitened * first.whitened.conj()
    if _have_correlated_noise(first, second, cross_spectra):
        return Coherence(0.0, (0, 0))
    weights = np.sqrt(first.signal_share * second.signal_share)
    correlations = _cross_correlations(weights * cross_spectra)
    errors = np.sqrt(np.square(weights).sum(axis=(1, 2)) * 1.5)

    # The scene may move as a whole, or each block in its own way.
    rigid_peak, drift = _common_peak(correlations.sum(axis=0), float(np.linalg.norm(errors)), first.shape)
    separate_peaks = (correlations.max(axis=(1, 2)) - _CHANCE_PEAK * errors).sum()
    # The detail of both planes is the measure, so that a blank plane is not coherent with a busy one.
    perfect_peaks = (np.square(first.signal_share) + np.square(second.signal_share)).sum(axis=(1, 2)) / 2
    coherence = min((max(rigid_peak, separate_peaks) + _PRIOR) / (perfect_peaks.sum() + _PRIOR), 1)

    # A group of patches has one noise level, so planes of unlike levels harm each other.
    log_variance_ratio = np.log(first.variances / second.variances).mean()
    coherence *= np.exp(-4 * log_variance_ratio**2)
    return Coherence(float(max(coherence, 0)), drift)


def _have_correlated_noise(first: BlockSpectra, second: BlockSpectra, cross_spectra: np.ndarray) -> bool:
    """Whether they also agree at the frequencies where neither has any picture."""
    only_noise = first.signal_share + second.signal_share == 0
    if not only_noise.any():
        return False
    covariances = cross_spectra.real * np.sqrt(first.power * second.power)
    return bool(covariances[only_noise].mean() > _MOST_NOISE_CORRELATION)


def _shifts(size: int) -> np.ndarray:
    """Those that are tried along an axis of a block, in the FFT's order: 0, 1, 2, …, −2, −1."""
    forwards = min(_MOST_SHIFT, size // 2)
    backwards = min(_MOST_SHIFT, (size - 1) // 2)
    return np.r_[: forwards + 1, -backwards:0]


def _cross_correlations(cross_spectra: np.ndarray) -> np.ndarray:
    """(blocks, shifts down, shifts across)"""
    from scipy import fft

    _, height, width = cross_spectra.shape
    correlations = fft.ifft2(cross_spectra, norm="forward").real
    return correlations[:, _shifts(height)[:, None], _shifts(width)]


def _common_peak(correlation: np.ndarray, error: float, block_shape: tuple[int, ...]) -> tuple[float, tuple[int, int]]:
    """The height and the shift of the peak of the blocks' summed `correlation`, whose standard error is given."""
    row, column = np.unravel_index(np.argmax(correlation), correlation.shape)
    peak = correlation[row, column]
    unshifted = correlation[0, 0]
    if peak > max(_CHANCE_PEAK * error * 1.5, unshifted + error):
        height, width = block_shape
        return peak, (int(_shifts(height)[row]), int(_shifts(width)[column]))
    # No search has picked this value, so it gets the benefit of the doubt.
    return unshifted + 2 * error, (0, 0)
