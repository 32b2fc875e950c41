"""The black and white levels of the makers' formats, where those that LibRaw states are not the true ones."""

from typing import Any

import numpy as np
import rawpy

from pksvd_cli.files.codecs import libraw

# Cameras that saturate far below LibRaw's level and do not say so, with the levels that darktable uses.
_KNOWN_WHITE = {b"Canon EOS 30D": 3398}
# A level below this share of LibRaw's is no saturation, or is on another scale.
_LEAST_WHITE = 0.7
_LEAST_CLIPPED_PIXELS = 100
_PEDESTAL = 1024
_TOP = 65535


def white_level(raw: Any, visible: np.ndarray, camera: bytes) -> int:
    """Where the sensor saturates. With a higher level, the picture is too dark and its highlights turn pink."""
    white: int = raw.white_level
    least = _LEAST_WHITE * white
    stated = min(raw.camera_white_level_per_channel or [0])
    # What LibRaw gives as a Nikon's own level is only a fixed share of its other one.
    if camera.upper().startswith(b"NIKON"):
        stated = 0
    for level in (_KNOWN_WHITE.get(camera, 0), stated):
        if least < level <= white:
            return level
    return min(white, _clipping_level(visible[visible > least]) or white)


def _clipping_level(bright: np.ndarray) -> int | None:
    """The value of a clipped area: many pixels have it, and only a few hot ones are brighter."""
    counts = np.bincount(bright, minlength=1)
    level = int(counts.argmax())
    is_clipped = counts[level] >= max(_LEAST_CLIPPED_PIXELS, 20 * counts[level + 1 :].sum())
    return level if is_clipped else None


def corrected_by_libraw(raw: Any, area: tuple[slice, slice], sites: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The values, black levels and white level of a Phase One file.

    Its black level varies by row and column, and it holds a flat field and a list of defects. LibRaw applies them only
    when it develops, and then cuts off the noise below black. So a second pass, on raised values, gets that noise back.
    """
    stored = raw.raw_image.copy()
    corrected = _undeveloped(raw, area, sites)
    raw.raw_image[...] = np.minimum(stored, _TOP - _PEDESTAL) + _PEDESTAL
    below_black = np.minimum(_undeveloped(raw, area, sites), _PEDESTAL)
    raw.raw_image[...] = stored
    stored[area] = np.where(corrected > 0, np.minimum(corrected, _TOP - _PEDESTAL) + _PEDESTAL, below_black)
    white = raw.white_level - min(raw.black_level_per_channel) + _PEDESTAL
    return stored, np.full(sites.shape, _PEDESTAL), min(white, _TOP)


def _undeveloped(raw: Any, area: tuple[slice, slice], sites: np.ndarray) -> np.ndarray:
    """The active area of a Bayer mosaic after LibRaw's corrections, and before any scaling or mixing of colours."""
    planes = libraw.develop_small(raw, four_color_rgb=True, no_auto_scale=True, output_color=rawpy.ColorSpace.raw)
    mosaic = np.empty(raw.raw_image[area].shape, np.uint16)
    for (row, column), colour in np.ndenumerate(sites):
        own = mosaic[row::2, column::2]
        own[...] = planes[: own.shape[0], : own.shape[1], colour]
    return mosaic
