"""Taking what a caller passes as an array."""

from numbers import Integral
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError

_MOST_COLOUR_CHANNELS = 4


def as_array(values: Any, name: str) -> np.ndarray:
    """`numpy.asarray`, with an error in which the argument is called `name`."""
    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from None


def check_image(shape: tuple[int, ...], dtype: np.dtype, channel_axis: int | None) -> None:
    """Refuse an array that cannot be an image, or that looks like one in colour but has no `channel_axis`."""
    if dtype.kind not in "buif":
        raise InputError(f"an image must hold real numbers, not {dtype}")
    if len(shape) < _axes_of_one_plane(channel_axis) or 0 in shape:
        raise InputError(f"an image needs a height and a width beside any channels, but its shape is {shape}")
    if channel_axis is None:
        if len(shape) > 2 and shape[-1] <= _MOST_COLOUR_CHANNELS:
            raise UsageError(f"the shape {shape} looks like a colour image: pass channel_axis=-1")
    elif not isinstance(channel_axis, Integral) or not -len(shape) <= channel_axis < len(shape):
        raise UsageError(f"an image of shape {shape} has no axis {channel_axis}")


def leading_axes(dimensions: int, channel_axis: int | None) -> str:
    """The letters for the axes that count planes, whose meaning an array does not tell."""
    return "Q" * (dimensions - _axes_of_one_plane(channel_axis))


def _axes_of_one_plane(channel_axis: int | None) -> int:
    return 2 if channel_axis is None else 3
