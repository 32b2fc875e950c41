"""Casting results back to an image's type."""

import numpy as np


def cast_like(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round and clip to what `dtype` holds, so that nothing wraps around or overflows."""
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "f":
        limit = np.finfo(dtype).max
        fits = dtype.itemsize >= values.itemsize
        return (values if fits else np.where(np.isinf(values), values, values.clip(-limit, limit))).astype(dtype)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up as floats.
    return np.rint(values.clip(limits.min, np.nextafter(float(limits.max), 0))).astype(dtype)
