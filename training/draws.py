"""The random draws that the simulators share."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def one_of[Choice](rng: Generator, chances: Mapping[Choice, float]) -> Choice:
    """A key of `chances`, drawn in proportion to its value."""
    weights = np.array(list(chances.values()), float)
    return list(chances)[rng.choice(len(weights), p=weights / weights.sum())]


def any_of[Choice](rng: Generator, *choices: Choice) -> Choice:
    """Each is as likely as the others."""
    return choices[rng.choice(len(choices))]


def zero_unless(rng: Generator, value: float, chance: float) -> float:
    """The value with this probability, and otherwise 0."""
    return value if rng.random() < chance else 0.0


def smooth_field(rng: Generator, side: int, width: float) -> np.ndarray:
    """A Gaussian random field (side, side) of unit variance, which varies over `width` pixels."""
    step = max(1, int(width / 2))
    coarse_side = side // step + 2
    coarse = ndimage.gaussian_filter(rng.standard_normal((coarse_side, coarse_side), np.float32), width / step)
    fine_side = coarse_side * step
    field = np.asarray(Image.fromarray(coarse).resize((fine_side, fine_side), Image.Resampling.BICUBIC))
    return (field[:side, :side] - coarse.mean()) / coarse.std()
