"""Measuring the noise of an image from the image alone."""

from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.noise.clipping import sorted_values, with_clipping
from pksvd_cli.noise.model import ChannelNoise, Detector, NoiseModel


def as_stack(image: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """An array as the Python calls take it, as (planes, H, W, C)."""
    if image.dtype.kind not in "buif":
        raise InputError(f"an image must hold real numbers, not {image.dtype}")
    if image.ndim < 2 + (channel_axis is not None) or image.size == 0:
        raise InputError(
            f"an image needs a height and a width beside any channels, but its shape is {image.shape}"
        )
    if channel_axis is None and image.ndim > 2 and image.shape[-1] <= 4:
        raise UsageError(f"the shape {image.shape} looks like a colour image: pass channel_axis=-1")
    if channel_axis is not None and not -image.ndim <= channel_axis < image.ndim:
        raise UsageError(f"an image of shape {image.shape} has no axis {channel_axis}")
    channels_last = image[..., None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)
    return channels_last.reshape(-1, *channels_last.shape[-3:])


def estimate_noise(image: Any, *, channel_axis: int | None = None) -> NoiseModel:
    """Measure the noise of an image or a stack, laid out as for `denoise`."""
    return measure_noise(as_stack(np.asarray(image), channel_axis))


def known_noise(stack: np.ndarray, hidden: np.ndarray | None, sigma: float) -> NoiseModel:
    """White noise of this σ, clipped wherever the stack's values show it."""
    return NoiseModel(
        tuple(with_clipping(ChannelNoise(sigma), each) for each in sorted_values(stack, hidden))
    )


def white_level(stack, hidden):
    d = np.diff(np.diff(stack[0].astype(float), axis=0), axis=1)
    d = d[np.isfinite(d)]
    return float(np.median(abs(d)) / 1.349) if d.size else 0.0


def measure_noise(
    stack: np.ndarray, hidden: np.ndarray | None = None, *, detector: Detector | None = None
) -> NoiseModel:
    return known_noise(stack, hidden, white_level(stack, hidden))
