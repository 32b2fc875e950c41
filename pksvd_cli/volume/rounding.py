"""Rounding a plane to whole numbers by error diffusion, so that its local means stay."""

import numpy as np

from pksvd_cli.kernels.pixels import diffuse_rounding
from pksvd_cli.volume.casting import cast_like

_WARM_UP_ROWS = 24


def cast_keeping_means(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`cast_like` for a plane. Rounding an even area of 10.3 gives a mix of 10 and 11, and not 10 all over."""
    if dtype.kind not in "iu":
        return cast_like(image, dtype)
    whole = np.floor(image)
    fractions = np.subtract(image, whole, out=np.empty(image.shape, np.float32), casting="same_kind")
    # A run up the first rows hands the first as much error as any other gets. That offsets what the last row loses.
    carried_error = np.zeros(image.shape[1] + 2, np.float32)
    diffuse_rounding(fractions[_WARM_UP_ROWS::-1].copy(), carried_error)
    diffuse_rounding(fractions, carried_error)
    whole += fractions
    return cast_like(whole, dtype)
