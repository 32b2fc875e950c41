"""Splitting a tile by the σ that the user gave, so that no value is estimated from far noisier ones.

The stages take σ as about even over a patch, a group and the network's field. Where it is not, a small share of the
loudest noise would swamp the quiet pixels.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise.given import WIDEST_SIGMA_RATIO, given_map
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.volume.volume import Volume

# A layer gives the values within this factor of its least σ. Louder ones are context, up to `WIDEST_SIGMA_RATIO`.
_OWN_SIGMA_RATIO = WIDEST_SIGMA_RATIO / 2


class Layer(NamedTuple):
    """The tile as one pass sees it, with its noise. The pass gives the values that are its `own`."""

    volume: Volume
    noise: NoiseModel
    maps: ImageMaps
    own: np.ndarray


def needs_layers(tile: Volume, noise: NoiseModel) -> bool:
    """Whether the tile has a given σ, and that lies too far from itself or from the model's level for one pass."""
    if tile.sigmas is None:
        return False
    ratios = tile.sigmas / _levels(noise)
    noisy = ratios[ratios > 0]
    return bool(noisy.max(initial=1) > WIDEST_SIGMA_RATIO * noisy.min(initial=1))


def layers_of(tile: Volume, noise: NoiseModel) -> Iterator[Layer]:
    """From the quietest to the loudest. Each value that has noise is the own of one."""
    assert tile.sigmas is not None
    levels = _levels(noise)
    ratios = tile.sigmas / levels
    remaining = ratios > 0
    while remaining.any():
        least = float(ratios[remaining].min())
        hidden = ratios > WIDEST_SIGMA_RATIO * least
        own = remaining & (ratios <= _OWN_SIGMA_RATIO * least) if hidden.any() else remaining
        remaining = remaining & ~own

        typical = float(np.median(ratios[own]))
        # Hidden values are filled from those beside them, and quieter ones must not lower the mean of a cell.
        sigmas = np.where(hidden, typical, ratios.clip(least)) * np.nan_to_num(levels, posinf=0)
        missing = hidden if tile.missing is None else hidden | tile.missing
        protected = ~own if tile.protected is None else ~own | tile.protected
        volume = replace(tile, sigmas=sigmas, missing=missing, protected=protected)
        model = _scaled(noise, typical)
        yield Layer(volume, model, ImageMaps(given_map(volume, model)), own)


def _levels(noise: NoiseModel) -> np.ndarray:
    """(C,): the σ that each channel's map is relative to. It is infinite for a channel with no noise."""
    return np.array([channel.variance[0] ** 0.5 if channel.sigma else np.inf for channel in noise.channels])


def _scaled(noise: NoiseModel, factor: float) -> NoiseModel:
    channels = tuple(replace(channel, variance=(factor**2 * channel.variance[0],)) for channel in noise.channels)
    return replace(noise, channels=channels)
