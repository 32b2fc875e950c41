"""The sample that stands for a volume: all of it, or blocks from all over one that is large."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil, gcd, prod

import numpy as np

from pksvd_cli.volume.lazy import AnyVolume, stacked
from pksvd_cli.volume.volume import BATCH_AXIS, Region, Volume

# A volume is large from this many values on, unless it is one plane of up to this many pixels.
MAX_WHOLE_VALUES = 2**25
MAX_WHOLE_PLANE = 2**27
SAMPLE_VALUES = 12_000_000
_MAX_BLOCKS = 64
_BLOCK_SIDE = 288
# Blocks start at multiples of this, so that a CFA pattern and JPEG's blocks lie alike in each.
_ALIGNMENT = 48
_BLOCK_PLANES = 6
_HYPERSTACK_PLANES = 4
_CELL = 32
_CONSTANT_SHARE = 1e-12
_GOLDEN_SECTION = 0.6180339887


def is_large(volume: AnyVolume) -> bool:
    """It goes by the shape alone, so that neither the type nor where the data lie can change a result."""
    return is_large_shape(volume.shape, volume.channels)


def is_large_shape(shape: tuple[int, ...], channels: int) -> bool:
    pixels = prod(shape)
    if pixels == prod(shape[-2:]) and pixels <= MAX_WHOLE_PLANE:
        return False
    return pixels * channels > MAX_WHOLE_VALUES


def loaded_unless_large(volume: AnyVolume) -> AnyVolume:
    return volume if is_large(volume) else volume.read(volume.whole)


def sample_regions(volume: AnyVolume) -> list[Region]:
    """Regions of one shape. Blank areas do not count, so that data are found wherever they lie."""
    if not is_large(volume):
        return [volume.whole]
    size = _block_size(volume)
    wanted = ceil(SAMPLE_VALUES / (prod(size) * volume.channels))
    seen: list[tuple[float, Region]] = []
    total = 0.0
    for region in _spread_regions(volume.shape, size):
        share = _share_with_data(volume.read(region))
        if share or not seen:
            seen.append((share, region))
        total += share
        if total >= wanted:
            break
    seen.sort(key=lambda pair: pair[0], reverse=True)
    best = [region for share, region in seen[:wanted] if share > _CONSTANT_SHARE] or [seen[0][1]]
    return sorted(best, key=lambda region: [span.start for span in region])


def _share_with_data(block: Volume) -> float:
    """The share of its cells in which the known values vary. Known values that never vary count for a little."""
    values = block.values
    gaps = block.gaps()
    differs = values[..., 1:, :, :] != values[..., :-1, :, :]
    if gaps is not None:
        differs &= ~(gaps[..., 1:, :, :] | gaps[..., :-1, :, :])
    if not differs.any():
        return _CONSTANT_SHARE if any(block.extent()) else 0.0
    for axis in (-3, -2):
        differs = np.logical_or.reduceat(differs, np.arange(0, differs.shape[axis], _CELL), axis)
    return float(differs.any(axis=-1).mean())


def read_regions(volume: AnyVolume, regions: Sequence[Region]) -> Volume:
    """The whole volume as it is, or else its blocks along a new first axis."""
    if regions[0] == volume.whole:
        return volume.read(volume.whole)
    return replace(stacked([volume.read(region) for region in regions], BATCH_AXIS + volume.axes), corner=(0, 0))


def sample_of(volume: AnyVolume) -> Volume:
    return read_regions(volume, sample_regions(volume))


def _block_size(volume: AnyVolume) -> tuple[int, ...]:
    is_hyperstack = sum(size > 1 for size in volume.shape[:-2]) > 1
    planes = _HYPERSTACK_PLANES if is_hyperstack else _BLOCK_PLANES
    size = [min(length, planes) for length in volume.shape[:-2]]
    side = _BLOCK_SIDE
    # With many channels, a few small blocks say more about the whole than one large block.
    while side > 2 * _ALIGNMENT and prod(size) * side**2 * volume.channels > SAMPLE_VALUES / 8:
        side -= _ALIGNMENT
    # The last block along an axis is aligned too, and yet reaches the edge.
    size += [min(extent, side + (extent - side) % _ALIGNMENT) for extent in volume.shape[-2:]]
    if (axis := volume.longest_axis) is not None:
        # Small planes make deep blocks, rather than thousands of shallow ones.
        depth = size[axis] * SAMPLE_VALUES // (_MAX_BLOCKS * prod(size) * volume.channels)
        size[axis] = min(volume.shape[axis], max(size[axis], depth))
    return tuple(size)


def _spread_regions(shape: tuple[int, ...], size: tuple[int, ...]) -> Iterator[Region]:
    """Every block of a grid, in an order of which any first part is spread evenly over it."""
    last_starts = [extent - length for extent, length in zip(shape, size, strict=True)]
    steps = [*size[:-2], *(max(length - length % _ALIGNMENT, 1) for length in size[-2:])]
    grid = [ceil(last / step) + 1 for last, step in zip(last_starts, steps, strict=True)]
    count = prod(grid)
    stride = max(1, round(count * _GOLDEN_SECTION))
    while gcd(stride, count) > 1:
        stride += 1
    for number in range(count):
        cell = np.unravel_index((count // 2 + number * stride) % count, grid)
        starts = np.minimum(np.multiply(cell, steps), last_starts).tolist()
        yield tuple(slice(start, start + length) for start, length in zip(starts, size, strict=True))
