"""Bounded samples of a volume: values, windows and patches."""

from math import ceil, prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.volume import Volume

_SAMPLE_PIXELS = 2**15


class Patches(NamedTuple):
    """`values` is (C, N, depth × side²) in the volume's dtype. `places` indexes the middle of each first plane."""

    values: np.ndarray
    places: tuple[np.ndarray, ...]
    side: int


def spread_over(shape: tuple[int, ...], count: int) -> tuple[np.ndarray, ...]:
    """The indices of up to `count` distinct cells, spread evenly over a grid."""
    total = prod(shape)
    ends = np.arange(min(count, total) + 1) * total // min(count, total)
    # One cell from each run. Multiples of the golden ratio fall in step with no row length.
    turns = np.arange(len(ends) - 1) * 0.6180339887
    return np.unravel_index(ends[:-1] + ((turns - np.floor(turns)) * np.diff(ends)).astype(int), shape)


def sorted_values(volume: Volume) -> list[np.ndarray]:
    """For each channel, a sorted sample of the values that are not missing."""
    index = spread_over(volume.shape, _SAMPLE_PIXELS)
    sample = volume.map(lambda array: array[index][None], "")
    values, gaps = sample.values[0].T, sample.gaps()
    known = values if gaps is None else [each[~gap] for each, gap in zip(values, gaps[0].T, strict=True)]
    return [np.sort(each.astype(np.float64)) for each in known]


def windows(volume: Volume, pixels: int, side: int = 128) -> Volume:
    """A stack of the volume's planes if it has about this many pixels or fewer, or else of windows spread over it."""
    if volume.pixels <= 1.25 * pixels:
        return volume.map(lambda array: array.reshape(-1, *array.shape[-3:]), "Q")
    tall, wide = min(side, volume.height), min(side, volume.width)
    grid = (*volume.shape[:-2], volume.height // tall, volume.width // wide)
    places = [
        (*plane, slice(row * tall, (row + 1) * tall), slice(column * wide, (column + 1) * wide))
        for *plane, row, column in zip(*spread_over(grid, ceil(pixels / (tall * wide))), strict=True)
    ]
    return volume.map(lambda array: np.stack([array[place] for place in places]), "Q")


def at_least(volume: Volume, side: int) -> Volume:
    """The volume, mirrored out to the size of a patch if its planes are smaller."""
    if min(volume.height, volume.width) >= side:
        return volume
    extra = [0] * len(volume.axes) + [max(0, side - volume.height), max(0, side - volume.width), 0]
    return volume.map(lambda array: np.pad(array, [(0, each) for each in extra], "symmetric"), volume.axes)


def raw_patches(
    volume: Volume, side: int, count: int, rng: np.random.Generator, depth: int = 1, axis: int = 0
) -> tuple[Volume, tuple[np.ndarray, ...]]:
    """Up to `count` distinct patches that span `depth` planes along `axis`, as a stack, and their corners."""
    volume = at_least(volume, side)
    window = [1] * len(volume.axes) + [side, side]
    window[axis] *= depth
    corners = tuple(size - length + 1 for size, length in zip(volume.shape, window, strict=True))
    index = np.unravel_index(np.sort(rng.choice(prod(corners), min(prod(corners), count), replace=False)), corners)

    def taken(array: np.ndarray) -> np.ndarray:
        patches = sliding_window_view(array, window, tuple(range(len(window))))[index]
        return np.moveaxis(patches.reshape(*patches.shape[:2], -1, side), 1, -1)

    return volume.map(taken, "Q"), index


def sample_patches(
    volume: Volume, side: int, count: int, rng: np.random.Generator, depth: int = 1, axis: int = 0
) -> Patches:
    """As `raw_patches`, but those with missing pixels are dropped, or filled in if too few others are found."""
    shape, (sample, index) = volume.shape, raw_patches(volume, side, count, rng, depth, axis)
    patches, missing = sample.values, sample.gaps()
    if missing is not None:
        gaps = missing.mean(axis=(1, 2, 3))
        kept = gaps <= np.quantile(gaps[gaps < 1] if (gaps < 1).any() else gaps, 0.25)
        patches, missing, index = patches[kept], missing[kept], tuple(each[kept] for each in index)
        for channel in np.flatnonzero(missing.any(axis=(0, 1, 2))):
            strip = filled(patches[..., channel].reshape(-1, side), missing[..., channel].reshape(-1, side))
            patches[..., channel] = strip.reshape(len(patches), -1, side)
    middles = ((corner + side // 2).clip(max=size - 1) for corner, size in zip(index[-2:], shape[-2:], strict=True))
    return Patches(
        np.moveaxis(patches, -1, 0).reshape(volume.channels, len(patches), -1), (*index[:-2], *middles), side
    )
