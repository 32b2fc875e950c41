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
    """Regions of one shape. Blank ones are passed over, so that data are found wherever they lie."""
    if not is_large(volume):
        return [volume.whole]
    size = _block_size(volume)
    wanted = ceil(SAMPLE_VALUES / (prod(size) * volume.channels))
    found = []
    # If nothing varies, a block with known values is still better than one with none.
    fallback = None
    for region in _spread_regions(volume.shape, size):
        block = volume.read(region)
        low, high = block.extent()
        if low < high:
            found.append(region)
        elif fallback is None or low:
            fallback = region
        if len(found) == wanted:
            break
    assert found or fallback
    return sorted(found, key=lambda region: [span.start for span in region]) or [fallback or volume.whole]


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
    size += [min(volume.height, side), min(volume.width, side)]
    if (axis := volume.longest_axis) is not None:
        # Small planes make deep blocks, rather than thousands of shallow ones.
        depth = size[axis] * SAMPLE_VALUES // (_MAX_BLOCKS * prod(size) * volume.channels)
        size[axis] = min(volume.shape[axis], max(size[axis], depth))
    return tuple(size)


def _spread_regions(shape: tuple[int, ...], size: tuple[int, ...]) -> Iterator[Region]:
    """Every block of a grid, in an order of which any first part is spread evenly over it."""
    grid = [ceil(extent / length) for extent, length in zip(shape, size, strict=True)]
    last_starts = [extent - length for extent, length in zip(shape, size, strict=True)]
    last_starts[-2:] = [start - start % _ALIGNMENT for start in last_starts[-2:]]
    count = prod(grid)
    stride = max(1, round(count * _GOLDEN_SECTION))
    while gcd(stride, count) > 1:
        stride += 1
    for number in range(count):
        cell = np.unravel_index((count // 2 + number * stride) % count, grid)
        starts = np.minimum(np.multiply(cell, size), last_starts).tolist()
        yield tuple(slice(start, start + length) for start, length in zip(starts, size, strict=True))
