"""Adding white Gaussian noise, and casting results back to an image's type."""

import numpy as np

from pksvd_cli.errors import check_count, check_number
from pksvd_cli.sparse.arrays import spans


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


def add_noise(image: np.ndarray, sigma: float, seed: int = 0) -> np.ndarray:
    """image + sigma × default_rng(seed).standard_normal(shape), in the image's dtype."""
    check_number("sigma", sigma)
    check_count("seed", seed, 0)
    rng, noisy = np.random.default_rng(seed), np.array(image, order="C")
    flat = noisy.reshape(-1)
    for part in spans(flat.size if sigma else 0, 2**20):
        flat[part] = cast_like(flat[part] + sigma * rng.standard_normal(len(flat[part])), noisy.dtype)
    return noisy
