"""Batches of crops for the refinement networks, and a network's errors on them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pksvd_cli.training.examples import Example, random_dihedral
from pksvd_cli.training.network import TrainableNetwork

CROP = 96
BATCH = 10
# A crop that is drawn up to this far outside is moved inside, so that borders are seen often enough.
_OVERHANG = 8


class Batch(NamedTuple):
    """`values` is (N, height, width, C, F + 1), and `loss_constants` is float32 (N,). See `Example`."""

    values: np.ndarray
    loss_constants: np.ndarray


class ExamplePool:
    """A moving window of `size` examples on an endless row of them.

    `make` is given a generator that depends on `seed` and the example's number alone, so a resumed run sees the same.
    """

    def __init__(self, make: Callable[[np.random.Generator], Example], seed: Sequence[int], size: int) -> None:
        self._make = make
        self._seed = seed
        self._size = size
        self._examples: dict[int, Example] = {}

    def batch(self, rng: np.random.Generator, first: int) -> Batch:
        """Random crops of the examples from number `first` on."""
        self._examples = {number: example for number, example in self._examples.items() if number >= first}
        numbers = first + rng.integers(self._size, size=BATCH)
        examples = [self._example(number) for number in numbers.tolist()]
        crops = [_random_crop(rng, example.values) for example in examples]
        constants = [example.loss_constant for example in examples]
        return Batch(np.array(crops, order="C"), np.array(constants, np.float32))

    def _example(self, number: int) -> Example:
        if number not in self._examples:
            self._examples[number] = self._make(np.random.default_rng([*self._seed, number]))
        return self._examples[number]


def _random_crop(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Of a square example, or of one of its planes."""
    if values.ndim == 5:
        values = values[rng.integers(len(values))]
    last = len(values) - CROP
    top, left = rng.integers(-_OVERHANG, last + _OVERHANG + 1, size=2).clip(0, last)
    return random_dihedral(rng, values[top : top + CROP, left : left + CROP])


def squared_errors(network: TrainableNetwork, values: np.ndarray) -> tuple[Tensor, Tensor]:
    """The mean squared error of each example in `values` (N, height, width, C, F + 1), before and after the network."""
    count, height, width, channels, _ = values.shape
    # Space to depth: the network takes each square of 2×2 pixels as one.
    squares = network.tensor(values).view(count, height // 2, 2, width // 2, 2, channels, -1)
    folded = squares.permute(0, 1, 3, 5, 6, 2, 4)
    inputs = folded[..., :-1, :, :].float().flatten(3).contiguous()
    targets = folded[..., -1, :, :].float().flatten(3).contiguous()
    errors = network.apply(inputs)[..., : 4 * channels] - targets
    return targets.square().mean(dim=(1, 2, 3)), errors.square().mean(dim=(1, 2, 3))


def mean_gain(network: TrainableNetwork, values: np.ndarray) -> float:
    """What the network adds to the PSNR of these examples, in dB."""
    before, after = squared_errors(network, values)
    return 10 * (before / after).log10().mean().item()
