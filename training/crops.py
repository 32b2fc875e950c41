"""Batches of crops for the networks that give pixels. An example is (H, W, C, F + 1): inputs, then the answer.

That of a stack has one such array for each plane.
"""

import numpy as np
import torch
from scenes import turned

CROP, BATCH = 96, 10


class Pool:
    """A moving window on an endless row of examples. Each depends on the seed and its number alone.

    So a resumed run is the same run. `make` takes a generator, and gives an example and a number that goes with it.
    """

    def __init__(self, make, seed, size):
        self._make, self._seed, self._size, self._known = make, seed, size, {}

    def batch(self, rng, first):
        """Crops of the examples from number `first` on, and their numbers."""
        for index in [index for index in self._known if index < first]:
            del self._known[index]
        crops, numbers = [], []
        for index in (first + rng.integers(self._size, size=BATCH)).tolist():
            if index not in self._known:
                self._known[index] = self._make(np.random.default_rng([*self._seed, index]))
            values, number = self._known[index]
            values = values[rng.integers(len(values))] if values.ndim == 5 else values
            last = len(values) - CROP
            top, left = rng.integers(-8, last + 9, size=2).clip(0, last)
            crops.append(turned(rng, values[top : top + CROP, left : left + CROP]))
            numbers.append(number)
        return np.array(crops, order="C"), torch.tensor(numbers)


def squared_errors(shape, layers, batch):
    """Of each example in `batch`, before and after the network."""
    count, height, width, channels, _ = batch.shape
    squares = torch.from_numpy(batch).view(count, height // 2, 2, width // 2, 2, channels, -1)
    folded = squares.permute(0, 1, 3, 5, 6, 2, 4)
    inputs, wanted = (part.float().flatten(3).contiguous() for part in (folded[..., :-1, :, :], folded[..., -1, :, :]))
    errors = shape.apply(layers, inputs)[..., : 4 * channels] - wanted
    return wanted.square().mean(dim=(1, 2, 3)), errors.square().mean(dim=(1, 2, 3))
