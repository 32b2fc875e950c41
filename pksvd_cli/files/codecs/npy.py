"""NumPy's `.npy`."""

from typing import IO

import numpy as np


def read_array_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The declared shape and dtype."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype
