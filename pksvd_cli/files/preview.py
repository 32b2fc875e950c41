"""Small 8-bit renderings for reports and plots."""

import numpy as np

from pksvd_cli.files.picture import Picture


def preview(picture: Picture, *, longest_side: int | None = None, like: Picture | None = None) -> np.ndarray:
    """The middle plane of the first series as upright (H, W, 3) uint8 sRGB, shrunk to fit `longest_side`.

    Deep and float data are stretched to be visible: by the values of `like`, if given, so that two match.
    """
    raise NotImplementedError


def preview_bytes(pixels: np.ndarray, extension: str = "png") -> bytes:
    """(H, W) or (H, W, 3) uint8 as the bytes of a PNG or JPEG file."""
    raise NotImplementedError
