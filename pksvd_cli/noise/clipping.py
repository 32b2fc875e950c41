"""Clipping, found from the values alone, and what it does to Gaussian noise."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.volume.volume import Volume

# Values of the standard normal distribution and their chances, for expected values.
_NODES = np.linspace(-4.5, 4.5, 61)
_CHANCES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def with_clipping(noise: ChannelNoise, values: np.ndarray, channel: Volume) -> ChannelNoise:
    """`noise` with the limits at which `values`, a sorted sample of the channel, pile up. No pixel may pass a limit."""
    limits = [_pile(values, noise.sigma), _pile(values[::-1], noise.sigma)]
    if limits != [None, None]:
        limits = [limit if limit == end else None for limit, end in zip(limits, channel.extent(), strict=True)]
    return replace(noise, clipped_below=limits[0], clipped_above=limits[1])


def _pile(values: np.ndarray, sigma: float) -> float | None:
    extreme = np.count_nonzero(values == values[:1])
    # Photon counts pile up at zero by themselves. Unlike clipped noise, they come in steps that are coarse against σ.
    if extreme == len(values) or abs(values[extreme] - values[0]) > sigma / 2:
        return None
    following = np.count_nonzero(values == values[extreme])
    # A tail thins out towards its end. A clipped one ends with more than it had, beyond chance.
    return float(values[0]) if extreme > following + 3 * np.sqrt(extreme + following) else None


def clip_as(values: np.ndarray, noise: ChannelNoise) -> np.ndarray:
    low = -np.inf if noise.clipped_below is None else noise.clipped_below
    return values.clip(low, np.inf if noise.clipped_above is None else noise.clipped_above)


def unclipped(means: np.ndarray, noise: ChannelNoise) -> np.ndarray:
    """The values x at which E[clip(x + noise)] has these `means`, for Gaussian noise of one strength."""
    limits = [limit for limit in (noise.clipped_below, noise.clipped_above) if limit is not None]
    if not limits:
        return means
    values = np.unique(clip_as(np.add.outer(limits, noise.sigma * _NODES), noise))
    expected = (clip_as(values[:, None] + noise.sigma * _NODES, noise) * _CHANCES).sum(axis=1)
    return clip_as(means + np.interp(means, expected, values - expected), noise)


def mean_square_beyond(distances: np.ndarray) -> np.ndarray:
    """E[n² | n > distance] for standard normal n."""
    from scipy.special import erfcx

    return 1 + distances * np.sqrt(2 / np.pi) / erfcx(distances / np.sqrt(2))
