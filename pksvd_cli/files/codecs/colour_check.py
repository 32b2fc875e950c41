"""Whether a DNG of ours looks like its original. Few cameras can be tried, so every file is checked.

Denoising changes the values, and with them the colours of shadows whose noise a developer clips at black. So the check
has two steps, each between files that hold the same values, and it can be strict:

1. On reading, the original is compared with a plain DNG of the values and tags that were taken from it.
2. On writing, the result is compared with a plain DNG of the new values and those same tags.
"""

from dataclasses import replace

import numpy as np
from PIL import Image

from pksvd_cli.files.codecs import libraw
from pksvd_cli.files.codecs.dng_encoding import plain_dng
from pksvd_cli.files.codecs.sensor import Match, Sensor

_CELLS = 16
_RELATIVE_TOLERANCE = 0.01
# Of 65,535. It covers rounding, which the white balance and the matrix amplify.
_ABSOLUTE_TOLERANCE = 4
# LibRaw may frame two files a pixel apart, which changes the cells beside a bright edge.
_DIFFERING_SHARE = 0.1


def resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """The mean of each colour in a grid of this size."""
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0))
    return np.dstack([np.asarray(plane.resize((width, height), Image.Resampling.BOX)) for plane in planes])


def colours(picture: np.ndarray) -> np.ndarray:
    """What is compared of a picture from `libraw.develop_small`."""
    return resized(picture, _CELLS, _CELLS)


def agree(expected: np.ndarray, found: np.ndarray) -> bool:
    if expected.shape != found.shape:
        return False
    tolerance = _RELATIVE_TOLERANCE * expected.max(axis=2) + _ABSOLUTE_TOLERANCE
    differs = np.abs(found - expected).max(axis=2) > tolerance
    return bool(differs.mean() <= _DIFFERING_SHARE)


def small_picture(sensor: Sensor) -> np.ndarray:
    with libraw.opened(plain_dng(sensor)) as raw:
        return libraw.develop_small(raw)


def checked(sensor: Sensor, original: np.ndarray | None) -> Sensor:
    """The first step. `original` is the file's `colours`, or None if LibRaw cannot develop it."""
    match = Match.UNKNOWN
    if original is not None:
        match = Match.SAME if agree(original, colours(small_picture(sensor))) else Match.DIFFERENT
    return replace(sensor, match=match, compared=dict(sensor.directory))


def is_faithful(content: bytes, sensor: Sensor, expected: np.ndarray) -> bool:
    """The second step: whether LibRaw finds the sensor's values in the DNG `content`, and the `expected` colours."""
    with libraw.opened(content) as raw:
        # LibRaw turns floats into integers, so only their colours can be compared.
        is_integer = sensor.values.dtype.kind == "u"
        if is_integer and not np.array_equal(libraw.stored_values(raw, sensor.values.shape), sensor.values):
            return False
        return agree(expected, colours(libraw.develop_small(raw)))
