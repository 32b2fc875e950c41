"""Rounding a plane to whole numbers so that its local means stay."""

import numpy as np

from pksvd_cli.kernels.pixels import diffuse_rounding
from pksvd_cli.volume.casting import cast_like

_WARM_UP_ROWS = 24


def cast_keeping_means(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`cast_like` for a plane. Rounding an even area of 10.3 gives a mix of 10 and 11, and not 10 all over."""
    if dtype.kind in "iu":
        whole = np.floor(image)
        fractions = np.subtract(image, whole, out=np.empty(image.shape, np.float32), casting="same_kind")
        # The first row starts out owing as much as any other, or the picture would lose what its last row owes.
        owed = np.zeros(image.shape[1] + 2, np.float32)
        diffuse_rounding(fractions[_WARM_UP_ROWS::-1].copy(), owed)
        diffuse_rounding(fractions, owed)
        image = np.add(whole, fractions, out=whole)
    return cast_like(image, dtype)
