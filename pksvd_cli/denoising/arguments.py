"""What the Python calls make of their array arguments, and what they give back."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np

from pksvd_cli.denoising.volumes import region_of
from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.noise.region import SMALLEST_REGION
from pksvd_cli.volume.blocks import loaded_unless_large
from pksvd_cli.volume.casting import check_fits
from pksvd_cli.volume.lazy import (
    AnyVolume,
    as_volume,
    is_all_holes,
    is_chunked,
    pass_regions,
    transformed,
    view_as_volume,
)
from pksvd_cli.volume.volume import Region, Volume, shape_of


class NoiseArgument(NamedTuple):
    """What `noise=` may be: a kind, a model, or an array of σ for each value."""

    kind: str = "auto"
    model: NoiseModel | None = None
    sigmas: Any = None

    @classmethod
    def of(cls, noise: Any) -> Self:
        if isinstance(noise, str | PathLike):
            return cls(kind=str(noise))
        if isinstance(noise, NoiseModel):
            return cls(model=noise)
        return cls(sigmas=noise)


def input_volume(image: Any, channel_axis: int | None, sigmas: Any = None) -> AnyVolume:
    """Only a large array stays on disk. `sigmas` is an array of σ for each value, if the caller gave one."""
    volume = loaded_unless_large(as_volume(image, channel_axis))
    if sigmas is None:
        return volume
    complaint = "noise must be a kind, a model from estimate_noise, or an array of σ with the image's shape"
    per_value = _per_value(sigmas, volume, channel_axis, complaint)
    if not all((np.isfinite(block) & (block >= 0)).all() for block in map(per_value, pass_regions(volume))):
        raise UsageError("each σ in noise must be a finite number, 0 or more")

    def with_sigmas(part: Volume, region: Region) -> Volume:
        own = per_value(region)
        return replace(part, sigmas=own, protected=own == 0)

    return transformed(volume, with_sigmas)


def with_holes(volume: AnyVolume, mask: Any, channel_axis: int | None) -> AnyVolume:
    """Its gaps, and the pixels where `mask` is not 0."""
    marks = None
    if mask is not None:
        shape = _array_shape(volume, channel_axis)
        complaint = f"the mask must be an array with the image's shape, {shape}, or that of one plane"
        marks = _per_value(mask, volume, channel_axis, complaint)
        if prod(np.shape(mask)) < volume.height * volume.width:
            raise UsageError(complaint)

    def marked(part: Volume, region: Region) -> Volume:
        holes = part.gaps()
        if marks is not None:
            marked_here = marks(region) != 0
            holes = marked_here if holes is None else holes | marked_here
        return replace(part, holes=holes)

    volume = transformed(volume, marked)
    if is_all_holes(volume):
        raise InputError("every pixel is to be filled, so there is nothing to fill from")
    return volume


def result_type(dtype: Any, volume: AnyVolume) -> np.dtype:
    if dtype is None or (isinstance(dtype, str) and dtype == "same"):
        return volume.dtype
    names = ("float32", "float64", "uint16", volume.dtype.name)
    is_type = isinstance(dtype, str | type | np.dtype)
    if not is_type or not any(dtype == name or dtype is np.dtype(name).type for name in names):
        raise UsageError(f"dtype must be float32, float64, uint16 or the image's own, not {dtype!r}")
    check_fits(volume, np.dtype(dtype))
    return np.dtype(dtype)


def full_index(region: Any, shape: tuple[int, ...]) -> Region:
    """A slice with a start and a stop for each axis, from slices as NumPy takes them."""
    spans = [] if region is None else list(region) if isinstance(region, tuple) else [region]
    ellipses = [place for place, span in enumerate(spans) if span is Ellipsis]
    place = ellipses[0] if ellipses else len(spans)
    spans[place : place + 1] = [slice(None)] * (len(shape) - len(spans) + len(ellipses[:1]))
    if len(spans) != len(shape) or not all(isinstance(span, slice) for span in spans):
        raise UsageError(f"a region must be a tuple of up to {len(shape)} slices, not {region!r}")
    try:
        ranges = [range(size)[span] for span, size in zip(spans, shape, strict=True)]
    except (TypeError, ValueError) as error:
        raise UsageError(f"{region!r} is not a region: {error}") from None
    if any(each.step != 1 for each in ranges):
        raise UsageError("the slices of a region must have a step of 1")
    if not all(ranges):
        raise UsageError(f"the region {region!r} holds no pixel of an image of shape {shape}")
    return tuple(slice(each.start, each.stop) for each in ranges)


def without_channels(index: Region, channel_axis: int | None) -> Region:
    """The region of a volume, from that of a caller's array."""
    if channel_axis is None:
        return index
    axis = channel_axis % len(index)
    return index[:axis] + index[axis + 1 :]


def noise_region(region: Any, volume: AnyVolume, channel_axis: int | None = None) -> Region:
    """A region to measure the noise in, from slices of the caller's array or from x, y, width and height."""
    if isinstance(region, tuple | list) and len(region) == 4 and all(isinstance(each, Integral) for each in region):
        x, y, width, height = map(int, region)
        if min(x, y) < 0 or x + width > volume.width or y + height > volume.height:
            size = f"{volume.width}×{volume.height}"
            raise UsageError(f"the region {x},{y},{width},{height} does not lie inside the {size} image")
        spans = region_of(volume, (x, y, width, height))
    else:
        spans = without_channels(full_index(region, _array_shape(volume, channel_axis)), channel_axis)
    height, width = shape_of(spans[-2:])
    if min(height, width) < SMALLEST_REGION:
        least = f"{SMALLEST_REGION}×{SMALLEST_REGION}"
        raise UsageError(f"a region of {width}×{height} pixels is too small to measure noise in: it takes {least}")
    return spans


def masked_like(result: np.ndarray, image: Any) -> np.ndarray:
    """A masked array keeps its mask."""
    if not np.ma.isMaskedArray(image):
        return result
    fill_value = image.fill_value if result.dtype == image.dtype else None
    return np.ma.array(result, mask=image.mask.copy(), fill_value=fill_value)


def _array_shape(volume: AnyVolume, channel_axis: int | None) -> tuple[int, ...]:
    shape = list(volume.shape)
    if channel_axis is not None:
        shape.insert(channel_axis % (len(shape) + 1), volume.channels)
    return tuple(shape)


def _per_value(
    array: Any, volume: AnyVolume, channel_axis: int | None, complaint: str
) -> Callable[[Region], np.ndarray]:
    """Reads a region of `array`, in the shape of the volume's values there. One as large as the image stays on disk."""
    shape = _array_shape(volume, channel_axis)
    if is_chunked(array) and tuple(array.shape) in (shape, volume.shape) and np.dtype(array.dtype).kind in "buif":
        stored = view_as_volume(array, channel_axis if len(array.shape) == len(shape) else None)
        return lambda region: np.broadcast_to(stored.read(region).values, (*shape_of(region), volume.channels))
    try:
        values = np.asarray(array)
        if values.dtype.kind not in "buif":
            raise TypeError
        if channel_axis is not None and values.ndim == len(shape):
            values = np.moveaxis(np.broadcast_to(values, shape), channel_axis, -1)
        else:
            values = np.broadcast_to(values[..., None], (*volume.shape, volume.channels))
    except TypeError, ValueError:
        raise UsageError(complaint) from None
    return values.__getitem__
