"""Arrays whose values follow one another in a file, uncompressed and in C order."""

from collections.abc import Iterator
from math import prod

import numpy as np

from pksvd_cli.files.stored import Stored

_SLAB_BYTES = 16 << 20


def slabs(pixels: Stored) -> Iterator[np.ndarray]:
    """Pieces of bounded size that follow one another in C order."""
    shape = pixels.shape
    axis = 0
    while prod(shape[axis + 1 :]) * pixels.dtype.itemsize > _SLAB_BYTES:
        axis += 1
    step = _SLAB_BYTES // (prod(shape[axis + 1 :]) * pixels.dtype.itemsize)
    trailing = [slice(0, size) for size in shape[axis + 1 :]]
    for index in np.ndindex(shape[:axis]):
        leading = [slice(at, at + 1) for at in index]
        for start in range(0, shape[axis], step):
            yield pixels.read((*leading, slice(start, min(start + step, shape[axis])), *trailing))
