"""Dense and regular scenes, which look like noise. Their density, width and contrast each span decades."""

import numpy as np
from scipy import ndimage

SIDE = 128


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_field(rng, shape, width):
    """Smooth random values with a deviation of 1."""
    values = ndimage.gaussian_filter(rng.standard_normal(shape), width, mode="wrap")
    return values / values.std()


def sources(rng):
    counts = rng.poisson(log_uniform(rng, 0.003, 3), (SIDE, SIDE))
    heights = counts * rng.lognormal(0, rng.uniform(0, 1.2), counts.shape)
    return ndimage.gaussian_filter(heights, log_uniform(rng, 0.6, 4))


def pores(rng):
    return -sources(rng)


def foam(rng):
    return np.tanh(random_field(rng, (SIDE, SIDE), log_uniform(rng, 0.8, 5)) * log_uniform(rng, 0.1, 5))


def fibres(rng):
    rods = [ndimage.gaussian_filter1d(sources(rng), log_uniform(rng, 3, 30), axis) for axis in (0, 1)]
    return ndimage.rotate(rods[0] + rng.integers(2) * rods[1], rng.uniform(0, 90), reshape=False, mode="reflect")


def fringes(rng):
    rows, columns = np.indices((SIDE, SIDE)) + log_uniform(rng, 0.1, 10) * random_field(
        rng, (2, SIDE, SIDE), (0, 20, 20)
    )
    angle = rng.uniform(0, np.pi)
    return np.sin(log_uniform(rng, 0.3, 2.8) * (columns * np.cos(angle) + rows * np.sin(angle)))


def traces(rng):
    """Each line has its own level, as in a kymograph."""
    lines = rng.standard_normal((SIDE, 1)) + 0.2 * random_field(rng, (SIDE, SIDE), (0, log_uniform(rng, 2, 40)))
    return lines.T if rng.integers(2) else lines


KINDS = sources, pores, foam, fibres, fringes, traces


def dense_pair(kind, rng):
    """A noisy image and its truth, whose contrast is from 1 to 300 times the noise. A third have photon noise."""
    scene = kind(rng)
    clean = (scene - scene.min()) / scene.std() * log_uniform(rng, 5, 1500) + log_uniform(rng, 5, 200)
    if rng.random() < 1 / 3:
        gain = 25 / clean.mean()
        return gain * rng.poisson(clean / gain), clean
    return rng.normal(clean, 5), clean
