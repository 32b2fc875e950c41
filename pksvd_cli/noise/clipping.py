"""Clipping, found from the values alone, and what it does to Gaussian noise."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.volume.volume import Volume

# A quadrature rule for expected values under the standard normal distribution.
_NODES = np.linspace(-4.5, 4.5, 61)
_DENSITIES = np.exp(-(_NODES**2) / 2)
_PROBABILITIES = _DENSITIES / _DENSITIES.sum()


def with_clipping(noise: ChannelNoise, values: np.ndarray, channel: Volume) -> ChannelNoise:
    """`noise` with the limits at which `values`, a sorted sample of the channel, pile up. No pixel may pass a limit."""
    below = _clipping_limit(values, noise.sigma)
    above = _clipping_limit(values[::-1], noise.sigma)
    if below is not None or above is not None:
        least, greatest = channel.extent()
        below = below if below == least else None
        above = above if above == greatest else None
    return replace(noise, clipped_below=below, clipped_above=above)


def _clipping_limit(values: np.ndarray, sigma: float) -> float | None:
    """The first of these sorted values, if they pile up there as clipped noise does."""
    at_end = np.count_nonzero(values == values[:1])
    if at_end == len(values):
        return None
    next_value = values[at_end]
    # Photon counts pile up at zero by themselves. Unlike clipped noise, they come in steps that are coarse against σ.
    if abs(next_value - values[0]) > sigma / 2:
        return None
    at_next = np.count_nonzero(values == next_value)
    # A tail thins out towards its end. A clipped one ends with more than it had, beyond chance.
    return float(values[0]) if at_end > at_next + 3 * np.sqrt(at_end + at_next) else None


def clip_as(values: np.ndarray, noise: ChannelNoise) -> np.ndarray:
    """`values` clipped at the limits of `noise`."""
    low = -np.inf if noise.clipped_below is None else noise.clipped_below
    high = np.inf if noise.clipped_above is None else noise.clipped_above
    return values.clip(low, high)


def unclipped(means: np.ndarray, noise: ChannelNoise) -> np.ndarray:
    """Declipping: the values x at which E[clip(x + noise)] has these `means`, for Gaussian noise of one strength."""
    if not noise.clipping_limits:
        return means
    values = np.unique(clip_as(np.add.outer(noise.clipping_limits, noise.sigma * _NODES), noise))
    expected = (clip_as(values[:, None] + noise.sigma * _NODES, noise) * _PROBABILITIES).sum(axis=1)
    corrections = np.interp(means, expected, values - expected)
    return clip_as(means + corrections, noise)


def mean_square_beyond(distances: np.ndarray) -> np.ndarray:
    """E[n² | n > distance] for standard normal n."""
    from scipy.special import erfcx

    return 1 + distances * np.sqrt(2 / np.pi) / erfcx(distances / np.sqrt(2))
