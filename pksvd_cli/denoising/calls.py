"""The Python calls on arrays: `denoise`, `inpaint` and `estimate_noise`."""

from typing import Any

import numpy as np

from pksvd_cli.denoising.arguments import NoiseArgument, input_volume, noise_region, result_type, with_holes
from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.series_noise import SeriesImage, measure_series
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.errors import UsageError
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
    remove_stripes: bool = False,
    cfa: str | None = None,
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
    noise : {"auto", "white", "photon", "correlated", "photo"}, NoiseModel or array, optional
        The kind of noise to measure, a model from `estimate_noise` or `load_noise`, or σ for each pixel.
    dtype : dtype, optional
        The result's type, if it is to differ. Only uint8 to uint16 changes the scale, by 257.
    trained : bool
        False leaves out the network, so that nothing trained touches the pixels.
    remove_outliers : bool
        Find hot, dead and impulse pixels, which are otherwise kept, and fill them.
    plane_by_plane : bool
        No plane borrows from its neighbours.
    remove_stripes : bool
        Offsets of whole rows and columns are noise, however strong they are.
    cfa : str, optional
        The colour filter pattern from the array's first pixel, such as "RGGB", or "none". By default it is detected.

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
        remove_stripes=remove_stripes,
        cfa=cfa,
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
    noise: str | NoiseModel | None = None,
    remove_stripes: bool = False,
    cfa: str | None = None,
) -> np.ndarray:
    """Fill the pixels where `mask` is not 0, and those that are NaN, infinite or masked.

    Parameters
    ----------
    image : array
        As for `denoise`.
    mask : array, optional
        With the image's shape. One without the channel axis, or of one plane, serves for all.
    sigma : float, optional
        Also remove white noise of this strength. Without it or `noise`, the known pixels stay as they are.
    noise : str or NoiseModel, optional
        Also remove noise of this kind, or of this model.
    preset, method, dictionary, channel_axis, threads, seed, dtype, trained, remove_outliers, plane_by_plane,
    remove_stripes, cfa
        As for `denoise`.

    Returns
    -------
    array
        It has the image's shape, dtype and scale.
    """
    given = NoiseArgument.of(noise)
    if given.sigmas is not None:
        raise UsageError("for inpaint, noise must be a kind or a model")
    if sigma is None and noise is None:
        sigma = 0
    options = DenoiseOptions(
        sigma=sigma,
        noise=given.model,
        noise_kind=given.kind,
        remove_stripes=remove_stripes,
        cfa=cfa,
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


def estimate_noise(
    image: Any,
    *,
    channel_axis: int | None = None,
    noise: str = "auto",
    region: Any = None,
    remove_stripes: bool = False,
    cfa: str | None = None,
) -> NoiseModel:
    """Measure the noise of an image or a stack.

    Parameters
    ----------
    image, channel_axis, remove_stripes, cfa
        As for `denoise`. A stack of dark or flat frames also gives the sensor's fixed pattern.
    noise : {"auto", "white", "photon", "correlated", "photo"}
        The kind of noise to measure.
    region : tuple of slices, or (x, y, width, height), optional
        A part that holds nothing but noise on a smooth background, as in `image[region]`.

    Returns
    -------
    NoiseModel
        `describe()` gives it in words, `save(path)` writes it to a file, and `denoise` takes it as `noise`.
    """
    if not isinstance(noise, str):
        raise UsageError('for estimate_noise, noise must be a kind, such as "white"')
    options = DenoiseOptions(noise_kind=noise, remove_stripes=remove_stripes, cfa=cfa)
    volume = input_volume(image, channel_axis)
    spans = None if region is None else noise_region(region, volume, channel_axis)
    with Workers() as workers:
        return measure_series([SeriesImage.of(volume, spans)], options, workers)
