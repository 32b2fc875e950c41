"""Adding white Gaussian noise."""

import numpy as np

from pksvd_cli.errors import check_count, check_number
from pksvd_cli.threads import spans
from pksvd_cli.volume.casting import cast_like


def add_noise(image: np.ndarray, sigma: float, seed: int = 0) -> np.ndarray:
    """image + sigma × default_rng(seed).standard_normal(shape), in the image's dtype."""
    check_number("sigma", sigma)
    check_count("seed", seed, 0)
    rng, noisy = np.random.default_rng(seed), np.array(image, order="C")
    flat = noisy.reshape(-1)
    for part in spans(flat.size if sigma else 0, 2**20):
        flat[part] = cast_like(flat[part] + sigma * rng.standard_normal(len(flat[part])), noisy.dtype)
    return noisy
