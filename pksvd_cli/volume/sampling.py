"""Bounded samples of a volume: values, windows and patches."""

from math import ceil, prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.volume import Volume

_SAMPLE_PIXELS = 2**15
_GOLDEN_RATIO_FRACTION = 0.6180339887
# At least this share of the patches is kept, even if that takes some with gaps.
_LEAST_KEPT_SHARE = 0.25


class Patches(NamedTuple):
    """A sample of square patches.

    values: (C, N, depth × side²), in the volume's dtype.
    places: an array (N,) for each axis of the volume, which together index the middle of each patch's first plane.
    """

    values: np.ndarray
    places: tuple[np.ndarray, ...]
    side: int


def spread_over(shape: tuple[int, ...], count: int) -> tuple[np.ndarray, ...]:
    """The indices of up to `count` distinct cells of a grid: a stratified sample with one cell from each equal run."""
    total = prod(shape)
    count = min(count, total)
    bounds = np.arange(count + 1) * total // count
    # Multiples of the golden ratio fall in step with no row length.
    multiples = np.arange(count) * _GOLDEN_RATIO_FRACTION
    fractions = multiples - np.floor(multiples)
    within_runs = (fractions * np.diff(bounds)).astype(int)
    return np.unravel_index(bounds[:-1] + within_runs, shape)


def sorted_values(volume: Volume) -> list[np.ndarray]:
    """For each channel, a sorted float64 sample of the values that are not missing."""
    index = spread_over(volume.shape, _SAMPLE_PIXELS)
    sample = volume.map(lambda array: array[index][None], "")
    gaps = sample.gaps()
    channels = list(sample.values[0].T)
    if gaps is not None:
        channels = [values[~missing] for values, missing in zip(channels, gaps[0].T, strict=True)]
    return [np.sort(values.astype(np.float64)) for values in channels]


def windows(volume: Volume, pixels: int, side: int = 128) -> Volume:
    """A stack of the volume's planes if it has about this many pixels or fewer, or else of windows spread over it."""
    if volume.pixels <= 1.25 * pixels:
        return volume.map(lambda array: array.reshape(-1, *array.shape[-3:]), "Q")
    height = min(side, volume.height)
    width = min(side, volume.width)
    return spread_windows(volume, height, width, ceil(pixels / (height * width)))


def spread_windows(volume: Volume, height: int, width: int, count: int) -> Volume:
    """A stack of up to `count` windows spread over the volume. Each starts at a multiple of its size."""
    grid = (*volume.shape[:-2], volume.height // height, volume.width // width)
    regions = [
        (*plane, slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width))
        for *plane, row, column in zip(*spread_over(grid, count), strict=True)
    ]
    return volume.map(lambda array: np.stack([array[region] for region in regions]), "Q")


def at_least(volume: Volume, side: int) -> Volume:
    """The volume, mirrored out to the size of a patch if its planes are smaller."""
    if min(volume.height, volume.width) >= side:
        return volume
    extra = [0] * len(volume.axes) + [max(0, side - volume.height), max(0, side - volume.width), 0]
    return volume.map(lambda array: np.pad(array, [(0, each) for each in extra], "symmetric"), volume.axes)


def raw_patches(
    volume: Volume, side: int, count: int, rng: np.random.Generator, depth: int = 1, axis: int = 0
) -> tuple[Volume, tuple[np.ndarray, ...]]:
    """Draw up to `count` distinct patches that span `depth` planes along `axis`.

    Returns
    -------
    patches : Volume
        A stack (N, depth × side, side, C), with the volume's masks.
    corners : tuple of ndarray
        The index of each patch's first pixel.
    """
    volume = at_least(volume, side)
    window = [1] * len(volume.axes) + [side, side]
    window[axis] *= depth
    grid = tuple(size - length + 1 for size, length in zip(volume.shape, window, strict=True))
    chosen = rng.choice(prod(grid), min(prod(grid), count), replace=False)
    corners = np.unravel_index(np.sort(chosen), grid)

    def extract(array: np.ndarray) -> np.ndarray:
        patches = sliding_window_view(array, window, tuple(range(len(window))))[corners]
        return np.moveaxis(patches.reshape(*patches.shape[:2], -1, side), 1, -1)

    return volume.map(extract, "Q"), corners


def sample_patches(
    volume: Volume, side: int, count: int, rng: np.random.Generator, depth: int = 1, axis: int = 0
) -> Patches:
    """As `raw_patches`, but those with missing pixels are dropped, or filled in if too few others are found."""
    sample, corners = raw_patches(volume, side, count, rng, depth, axis)
    patches = sample.values
    missing = sample.gaps()
    if missing is not None:
        kept = _most_complete(missing)
        patches = patches[kept]
        corners = tuple(each[kept] for each in corners)
        _fill_patches(patches, missing[kept])
    *planes, tops, lefts = corners
    rows = (tops + side // 2).clip(max=volume.height - 1)
    columns = (lefts + side // 2).clip(max=volume.width - 1)
    values = np.moveaxis(patches, -1, 0).reshape(volume.channels, len(patches), -1)
    return Patches(values, (*planes, rows, columns), side)


def _most_complete(missing: np.ndarray) -> np.ndarray:
    """(N,): the patches with no gap, or those with the fewest. Wholly missing ones count only if there is no other."""
    shares = missing.mean(axis=(1, 2, 3))
    candidates = shares[shares < 1]
    if len(candidates) == 0:
        candidates = shares
    return shares <= np.quantile(candidates, _LEAST_KEPT_SHARE)


def _fill_patches(patches: np.ndarray, missing: np.ndarray) -> None:
    """Fill (N, rows, side, C) in place. The patches are laid below each other, so that one call does them all."""
    count, _, side, _ = patches.shape
    for channel in np.flatnonzero(missing.any(axis=(0, 1, 2))):
        strip = filled(patches[..., channel].reshape(-1, side), missing[..., channel].reshape(-1, side))
        patches[..., channel] = strip.reshape(count, -1, side)
