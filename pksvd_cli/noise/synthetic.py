"""Adding white Gaussian noise."""

import numpy as np

from pksvd_cli.errors import check_count, check_number
from pksvd_cli.threads import spans
from pksvd_cli.volume.casting import cast_like

_VALUES_AT_ONCE = 2**20


def add_noise(image: np.ndarray, sigma: float, seed: int = 0) -> np.ndarray:
    """Add white Gaussian noise to an image.

    Parameters
    ----------
    image : ndarray
        Of any shape.
    sigma : float
        The standard deviation of the noise, in the image's values.
    seed : int
        The same seed gives the same noise.

    Returns
    -------
    ndarray
        image + sigma × default_rng(seed).standard_normal(shape), rounded and clipped to the image's dtype.
    """
    check_number("sigma", sigma)
    check_count("seed", seed, 0)
    noisy = np.array(image, order="C")
    if not sigma:
        return noisy
    rng = np.random.default_rng(seed)
    flat = noisy.reshape(-1)
    for part in spans(flat.size, _VALUES_AT_ONCE):
        noise = sigma * rng.standard_normal(part.stop - part.start)
        flat[part] = cast_like(flat[part] + noise, noisy.dtype)
    return noisy
