"""The Python calls on arrays: `denoise` and `inpaint`."""

from dataclasses import replace
from typing import Any

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import denoise_volume
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.noise.given import carried_over, mapped_noise
from pksvd_cli.noise.model import Detector, NoiseModel
from pksvd_cli.volume.casting import check_fits
from pksvd_cli.volume.volume import Volume


def denoise(
    image: Any,
    sigma: float | None = None,
    *,
    preset: str = DEFAULT_PRESET,
    method: str = "pksvd",
    dictionary: Any = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    strength: float = 1.0,
    colour_strength: float | None = None,
    detector: Detector | None = None,
    noise: Any = None,
    dtype: Any = None,
    trained: bool = True,
    remove_outliers: bool = False,
    plane_by_plane: bool = False,
) -> np.ndarray:
    """Denoise an image or a stack. The result has its shape, dtype and scale; floats are not clipped.

    image: (..., height, width), plus a channel axis if `channel_axis` names one. Leading axes are planes,
        which share a noise model and a dictionary, and borrow from each other where they are alike.
        NaN, infinite and masked pixels stay as they are.
    sigma: the strength of white Gaussian noise, in the image's values. Without it the noise is measured.
    preset: "fast", "balanced", "best", or "paper" for the published pipeline alone.
    method: "pksvd", "subksvd" or "ksvd".
    dictionary: use this one, or this array of atoms, and learn none.
    strength: below 1 removes that share of what it would; above 1 takes the noise as that much stronger.
    colour_strength: the same for the differences between the channels alone. By default it is `strength`.
    detector: the gain, read noise and offset, if they are known.
    noise: a model from `estimate_noise`, or an array of σ for each pixel.
    dtype: the result's type, if it is to differ. Only uint8 to uint16 changes the scale, by 257.
    trained: False leaves out the network, so that nothing trained touches the pixels.
    remove_outliers: find hot, dead and impulse pixels, which are otherwise kept, and fill them.
    plane_by_plane: no plane borrows from its neighbours.
    """
    options = DenoiseOptions(
        sigma,
        detector,
        preset,
        method,
        dictionary,
        strength,
        threads,
        seed,
        trained,
        remove_outliers,
        colour_strength,
        plane_by_plane,
    )
    volume = Volume.from_array(image, channel_axis)
    if noise is not None:
        if sigma is not None or detector is not None:
            raise UsageError("give only one of sigma, detector and noise")
        if not isinstance(noise, NoiseModel):
            complaint = "noise must be a model from estimate_noise, or an array of σ with the image's shape"
            sigmas = _per_value(noise, volume, channel_axis, complaint)
            if not (np.isfinite(sigmas) & (sigmas >= 0)).all():
                raise UsageError("each σ in noise must be a finite number, 0 or more")
            volume = replace(volume, kept=sigmas == 0)
            noise = mapped_noise(sigmas[..., : volume.distinct_channels().channels])
        noise = carried_over(noise, volume.distinct_channels())
        noise = noise.white_part() if PRESETS[preset].published_only else noise
    out = _empty_result(dtype, volume)
    result = denoise_volume(volume, options, noise=noise, out=out).volume.to_array(channel_axis)
    return (
        np.ma.array(
            result, mask=image.mask.copy(), fill_value=image.fill_value if result.dtype == image.dtype else None
        )
        if np.ma.isMaskedArray(image)
        else result
    )


def inpaint(
    image: Any,
    mask: Any = None,
    sigma: float | None = None,
    *,
    preset: str = DEFAULT_PRESET,
    method: str = "pksvd",
    dictionary: Any = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    dtype: Any = None,
    trained: bool = True,
    remove_outliers: bool = False,
    plane_by_plane: bool = False,
) -> np.ndarray:
    """Fill the pixels where `mask` is not 0, and those that are NaN, infinite or masked.

    mask: with the image's shape. One without the channel axis, or of one plane, serves for all.
    sigma: also remove white noise of this strength. Without it, the known pixels stay as they are.
    The other arguments are those of `denoise`.
    """
    options = DenoiseOptions(
        0 if sigma is None else sigma,
        None,
        preset,
        method,
        dictionary,
        1,
        threads,
        seed,
        trained,
        remove_outliers,
        None,
        plane_by_plane,
    )
    volume = Volume.from_array(image, channel_axis)
    holes = volume.gaps()
    if mask is not None:
        complaint = f"the mask must be an array with the image's shape, {np.shape(image)}, or that of one plane"
        marks = _per_value(mask, volume, channel_axis, complaint) != 0
        if np.size(mask) < volume.height * volume.width:
            raise UsageError(complaint)
        holes = marks if holes is None else holes | marks
    if holes is not None and holes.all():
        raise InputError("every pixel is to be filled, so there is nothing to fill from")
    out = _empty_result(dtype, volume)
    return denoise_volume(replace(volume, holes=holes), options, out=out).volume.to_array(channel_axis)


def _per_value(array: Any, volume: Volume, channel_axis: int | None, complaint: str) -> np.ndarray:
    """With the volume's shape."""
    try:
        values, whole = np.asarray(array), volume.to_array(channel_axis).shape
        if values.dtype.kind not in "buif":
            raise TypeError
        if channel_axis is not None and values.ndim == len(whole):
            return np.moveaxis(np.broadcast_to(values, whole), channel_axis, -1)
        return np.broadcast_to(values[..., None], volume.values.shape)
    except (TypeError, ValueError):
        raise UsageError(complaint) from None


def _empty_result(dtype: Any, volume: Volume) -> Volume:
    return Volume(np.empty(volume.values.shape, _result_type(dtype, volume)), volume.axes)


def _result_type(dtype: Any, volume: Volume) -> np.dtype:
    if dtype is None or (isinstance(dtype, str) and dtype == "same"):
        return volume.values.dtype
    if not isinstance(dtype, str | type | np.dtype) or not any(
        dtype == name or dtype is np.dtype(name).type
        for name in ("float32", "float64", "uint16", volume.values.dtype.name)
    ):
        raise UsageError(f"dtype must be float32, float64, uint16 or the image's own, not {dtype!r}")
    check_fits(volume, np.dtype(dtype))
    return np.dtype(dtype)
