"""Casting results back to an image's type."""

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.volume.lazy import AnyVolume, in_blocks
from pksvd_cli.volume.volume import Volume

# Floats that span fewer whole numbers than this would lose their detail to rounding.
_FEWEST_STEPS = 100


def cast_like(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round and clip to what `dtype` holds, so that nothing wraps around or overflows."""
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "f":
        if dtype.itemsize < values.itemsize:
            limit = np.finfo(dtype).max
            values = np.where(np.isinf(values), values, values.clip(-limit, limit))
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up as floats.
    highest = np.nextafter(float(limits.max), 0)
    return np.rint(values.clip(limits.min, highest)).astype(dtype)


def steer_clear(result: np.ndarray, original: np.ndarray, reserved: float) -> None:
    """Move the values of `result` that have become `reserved` one step back towards the `original` ones."""
    collides = (result == reserved) & (original != reserved)
    if result.dtype.kind == "f":
        result[collides] = np.nextafter(result[collides], original[collides].astype(result.dtype))
    else:
        result[collides] = np.where(original[collides] > reserved, reserved + 1, reserved - 1)


def scale_to(dtype: np.dtype, source: np.dtype) -> int:
    """The factor on values that change type. 8 bits are stretched over 16, and any other change keeps the values."""
    return 257 if (source, dtype) == (np.uint8, np.uint16) else 1


def converted(volume: Volume, dtype: np.dtype) -> np.ndarray:
    """The values in `dtype`. The one that marks no data stays what the file declares it to be."""
    source = volume.values.dtype
    if dtype == source:
        return volume.values
    values = cast_like(volume.values * np.float64(scale_to(dtype, source)), dtype)
    if volume.no_data is None:
        return values
    return np.where(volume.values == volume.no_data, volume.values, values).astype(dtype)


def check_fits(volume: AnyVolume, dtype: np.dtype) -> None:
    """Refuse a change to whole numbers that would clip the values, round them coarsely, or lose which are missing."""
    if dtype.kind == "f" or dtype == volume.dtype:
        return
    ends = [(float(block.values.min()), float(block.values.max())) for block in in_blocks(volume)]
    low = float(np.min(ends))
    high = float(np.max(ends))
    limits = np.iinfo(dtype)
    is_in_range = limits.min <= low <= high <= limits.max
    is_too_coarse = volume.dtype.kind == "f" and high - low < _FEWEST_STEPS
    if is_too_coarse or not is_in_range:
        raise InputError(f"{dtype} cannot hold values from {low:.4g} to {high:.4g} without loss: use float32")
