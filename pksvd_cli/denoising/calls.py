"""The Python calls on arrays: `denoise`, `inpaint` and `estimate_noise`."""

from typing import Any

import numpy as np

from pksvd_cli.denoising.arguments import input_volume, result_type, with_holes
from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.model import sample_noise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.noise.model import Detector, NoiseModel
from pksvd_cli.threads import Workers
from pksvd_cli.volume.lazy import empty_result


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
    """Denoise an image or a stack.

    Parameters
    ----------
    image : array
        (..., height, width), plus a channel axis if `channel_axis` names one. Leading axes are planes, which share a
        noise model and a dictionary, and borrow from each other where they are alike. NaN, infinite and masked pixels
        stay as they are.
    sigma : float, optional
        The strength of white Gaussian noise, in the image's values. Without it the noise is measured.
    preset : {"fast", "balanced", "best", "paper"}
        "paper" is the published pipeline alone.
    method : {"pksvd", "subksvd", "ksvd"}
        How the dictionary is learned.
    dictionary : Dictionary or array of atoms, optional
        Use this one, and learn none.
    channel_axis : int, optional
        The axis of the channels. Colour images need it.
    threads : int, optional
        By default, all cores are used. The result does not depend on it.
    seed : int
        It chooses the patches that are learned from.
    strength : float
        Below 1 removes that share of what it would. Above 1 takes the noise as that much stronger.
    colour_strength : float, optional
        The same for the differences between the channels alone. By default it is `strength`.
    detector : Detector, optional
        The gain, read noise and offset, if they are known.
    noise : NoiseModel or array, optional
        A model from `estimate_noise`, or σ for each pixel.
    dtype : dtype, optional
        The result's type, if it is to differ. Only uint8 to uint16 changes the scale, by 257.
    trained : bool
        False leaves out the network, so that nothing trained touches the pixels.
    remove_outliers : bool
        Find hot, dead and impulse pixels, which are otherwise kept, and fill them.
    plane_by_plane : bool
        No plane borrows from its neighbours.

    Returns
    -------
    array
        It has the image's shape, dtype and scale. Floats are not clipped.
    """
    denoiser = Denoiser(
        sigma,
        preset=preset,
        method=method,
        dictionary=dictionary,
        channel_axis=channel_axis,
        threads=threads,
        seed=seed,
        strength=strength,
        colour_strength=colour_strength,
        detector=detector,
        noise=noise,
        dtype=dtype,
        trained=trained,
        remove_outliers=remove_outliers,
        plane_by_plane=plane_by_plane,
    )
    return denoiser(image)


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

    Parameters
    ----------
    image : array
        As for `denoise`.
    mask : array, optional
        With the image's shape. One without the channel axis, or of one plane, serves for all.
    sigma : float, optional
        Also remove white noise of this strength. Without it, the known pixels stay as they are.
    preset, method, dictionary, channel_axis, threads, seed, dtype, trained, remove_outliers, plane_by_plane
        As for `denoise`.

    Returns
    -------
    array
        It has the image's shape, dtype and scale.
    """
    options = DenoiseOptions(
        sigma=0 if sigma is None else sigma,
        preset=preset,
        method=method,
        dictionary=dictionary,
        threads=threads,
        seed=seed,
        trained=trained,
        remove_outliers=remove_outliers,
        plane_by_plane=plane_by_plane,
        fills=True,
    )
    volume = with_holes(input_volume(image, channel_axis), mask, channel_axis)
    out = empty_result(volume, volume.whole, result_type(dtype, volume))
    denoise_volume(volume, options, out=out)
    return out.to_array(channel_axis)


def estimate_noise(image: Any, *, channel_axis: int | None = None) -> NoiseModel:
    """Measure the noise of an image or a stack.

    Parameters
    ----------
    image, channel_axis
        As for `denoise`.

    Returns
    -------
    NoiseModel
        `describe()` gives it in words, and `denoise` takes it as `noise`.
    """
    with Workers() as workers:
        return sample_noise(input_volume(image, channel_axis), DenoiseOptions(), workers).noise.model
