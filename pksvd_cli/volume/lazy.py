"""Volumes that stay on disk, and are read and written a region at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from pksvd_cli.threads import spans
from pksvd_cli.volume.arrays import check_image, leading_axes
from pksvd_cli.volume.volume import Geometry, Region, Volume, channels_back, channels_last, planes_in, shape_of

# A pass over a volume reads about this many values at a time.
_PASS_VALUES = 2**23


def _read_only(region: Region, values: np.ndarray) -> None:
    raise TypeError("this volume can only be read")


@dataclass(frozen=True)
class LazyVolume(Geometry):
    """`load` gives a region as a `Volume`, with its masks and facts. `store` takes values with all the channels.

    is_scratch: it is known to share no storage with any input, so results can be written as soon as they are made.
    """

    shape: tuple[int, ...]
    channels: int
    dtype: np.dtype
    axes: str
    load: Callable[[Region], Volume]
    store: Callable[[Region, np.ndarray], None] = _read_only
    is_scratch: bool = False

    def read(self, region: Region) -> Volume:
        return replace(self.load(region), corner=(region[-2].start, region[-1].start))

    def write(self, region: Region, values: np.ndarray) -> None:
        """Values of one channel go to every channel."""
        self.store(region, np.broadcast_to(values, (*shape_of(region), self.channels)))


AnyVolume = Volume | LazyVolume


def as_volume(image: Any, channel_axis: int | None) -> AnyVolume:
    """A caller's array. One that comes in chunks, as those of Zarr, HDF5 and Dask do, stays where it is."""
    if not is_chunked(image):
        return Volume.from_array(image, channel_axis)
    check_image(tuple(image.shape), np.dtype(image.dtype), channel_axis)
    return view_as_volume(image, channel_axis)


def is_chunked(image: Any) -> bool:
    return all(hasattr(image, name) for name in ("chunks", "shape", "dtype"))


def view_as_volume(image: Any, channel_axis: int | None) -> AnyVolume:
    """With no checks. What is written to the volume goes to the array."""
    shape = list(image.shape)
    dtype = np.dtype(image.dtype)
    axes = leading_axes(len(shape), channel_axis)
    if isinstance(image, np.ndarray):
        return Volume(channels_last(np.asarray(image), channel_axis), axes)
    channels = 1 if channel_axis is None else shape.pop(channel_axis)

    def index_of(region: Region) -> Region:
        if channel_axis is None:
            return region
        position = channel_axis % len(image.shape)
        return (*region[:position], slice(None), *region[position:])

    def load(region: Region) -> Volume:
        block = image[index_of(region)]
        if hasattr(block, "compute"):
            # Only this keeps the mask of a Dask array.
            block = block.compute()
        mask = np.ma.getmaskarray(block) if np.ma.isMaskedArray(block) else None
        return Volume(np.asarray(block), missing=mask).map(lambda array: channels_last(array, channel_axis), axes)

    def store(region: Region, values: np.ndarray) -> None:
        image[index_of(region)] = np.ascontiguousarray(channels_back(values, channel_axis))

    return LazyVolume(tuple(shape), channels, dtype, axes, load, store)


def transformed(volume: AnyVolume, function: Callable[[Volume, Region], Volume]) -> AnyVolume:
    """`function` of the volume and of where it lies. A lazy volume applies it to each region as that is read."""
    if isinstance(volume, Volume):
        return function(volume, volume.whole)
    return replace(volume, load=lambda region: function(volume.read(region), region))


def cropped(volume: AnyVolume, region: Region) -> LazyVolume:
    """A region as a volume of its own, of which nothing is read yet."""

    def load(part: Region) -> Volume:
        pairs = zip(region, part, strict=True)
        return volume.read(tuple(slice(outer.start + inner.start, outer.start + inner.stop) for outer, inner in pairs))

    return LazyVolume(shape_of(region), volume.channels, volume.dtype, volume.axes, load)


def reshaped(volume: AnyVolume, plane_shape: tuple[int, ...], axes: str) -> AnyVolume:
    """The same planes in the same order, counted along other axes."""
    if plane_shape == volume.shape[:-2]:
        return volume
    if isinstance(volume, Volume):
        return volume.map(lambda array: array.reshape(*plane_shape, *array.shape[-3:]), axes)

    def plane(index: tuple[int, ...], window: Region) -> Volume:
        number = np.ravel_multi_index(index, plane_shape) if index else 0
        spans = (slice(start, start + 1) for start in np.unravel_index(number, volume.shape[:-2]))
        return volume.read((*spans, *window))

    def load(region: Region) -> Volume:
        planes = stacked([plane(index, region[-2:]) for index in planes_in(region)], axes)
        return planes.map(lambda array: array.reshape(*shape_of(region), -1), axes)

    return LazyVolume((*plane_shape, volume.height, volume.width), volume.channels, volume.dtype, axes, load)


def stacked(volumes: Sequence[Volume], axes: str) -> Volume:
    """Along a new first axis, with the facts of the first."""
    masks: dict[str, Any] = {}
    for name in {name for volume in volumes for name in volume.masks()}:
        each = [np.broadcast_to(volume.masks().get(name, False), volume.values.shape) for volume in volumes]
        masks[name] = np.stack(each)
    return replace(volumes[0], values=np.stack([volume.values for volume in volumes]), axes=axes, **masks)


def empty_result(volume: AnyVolume, region: Region, dtype: np.dtype) -> Volume:
    return Volume(np.empty((*shape_of(region), volume.channels), dtype), volume.axes)


def is_all_holes(volume: AnyVolume) -> bool:
    return all(block.holes is not None and block.holes.all() for block in in_blocks(volume))


def pass_regions(volume: AnyVolume) -> Iterator[Region]:
    """Regions of bounded size that cover the volume: runs of whole planes, or of rows where a plane is too large."""
    sizes = (*volume.shape, volume.channels)
    lengths = [max(1, _PASS_VALUES // prod(sizes[axis + 1 :])) for axis in range(len(volume.shape))]
    return product(*map(spans, volume.shape, lengths, strict=True))


def in_blocks(volume: AnyVolume) -> Iterator[Volume]:
    """All of the volume, in bounded memory."""
    return map(volume.read, pass_regions(volume))
