"""Clipping, found from the values alone, and what it does to Gaussian noise."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise.model import ChannelNoise

# Quantiles of the standard normal distribution as (nodes, weights), for expected values.
NORMAL_NODES = np.linspace(-4.5, 4.5, 61)
NORMAL_WEIGHTS = np.exp(-(NORMAL_NODES**2) / 2) / np.exp(-(NORMAL_NODES**2) / 2).sum()


def with_clipping(noise: ChannelNoise, values: np.ndarray) -> ChannelNoise:
    """`noise` with the extremes at which the sorted `values` pile up."""
    return replace(noise, clipped_below=_pile(values), clipped_above=_pile(values[::-1]))


def _pile(values: np.ndarray) -> float | None:
    if len(values) == 0 or values[0] == values[-1]:
        return None
    extreme = np.count_nonzero(values == values[0])
    following = np.count_nonzero(values == values[extreme])
    # A tail thins out towards its end. A clipped one ends with more than it had, beyond chance.
    return float(values[0]) if extreme > following + 3 * np.sqrt(extreme + following) else None


def clip_as(values: np.ndarray, noise: ChannelNoise) -> np.ndarray:
    low = -np.inf if noise.clipped_below is None else noise.clipped_below
    return values.clip(low, np.inf if noise.clipped_above is None else noise.clipped_above)


def before_clipping(means: np.ndarray, variances: np.ndarray, limits: ChannelNoise) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of the Gaussians that show these moments once clipped."""
    true_means, true_variances = means, variances
    for _ in range(12 if (limits.clipped_below, limits.clipped_above) != (None, None) else 0):
        seen = clip_as(true_means[:, None] + np.sqrt(true_variances)[:, None] * NORMAL_NODES, limits)
        seen_means = (seen * NORMAL_WEIGHTS).sum(axis=1)
        seen_variances = ((seen - seen_means[:, None]) ** 2 * NORMAL_WEIGHTS).sum(axis=1)
        kept = seen_variances / np.maximum(true_variances, np.finfo(float).tiny)
        true_means, true_variances = true_means + means - seen_means, variances / np.maximum(kept, 0.25)
    return true_means, true_variances


def mean_square_beyond(distances: np.ndarray) -> np.ndarray:
    """E[n² | n > distance] for standard normal n."""
    from scipy.special import erfcx

    return 1 + distances * np.sqrt(2 / np.pi) / erfcx(distances / np.sqrt(2))
