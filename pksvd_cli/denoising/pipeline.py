"""The whole run: the noise model, the fitted stages, then every tile."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.denoising.runner import run_tiles
from pksvd_cli.denoising.stopwatch import Stopwatch
from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.given import carried_over, detector_noise, known_noise, mapped_noise
from pksvd_cli.noise.model import Detector, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers, no_progress
from pksvd_cli.volume.casting import check_fits, converted, plus_base
from pksvd_cli.volume.volume import Volume

Box = tuple[int, int, int, int]

_SHARE_BEFORE_TILES = 0.05


@dataclass(frozen=True)
class Denoised:
    volume: Volume
    noise: NoiseModel
    dictionary: Dictionary | None  # None when there was nothing to remove.
    timings: dict[str, float]
    removed_rms: float = 0.0
    outliers: int = 0


def denoise(
    image: Any,
    sigma: float | None = None,
    *,
    preset: str = DEFAULT_PRESET,
    method: str = "pksvd",
    dictionary: Dictionary | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    strength: float = 1.0,
    detector: Detector | None = None,
    noise: Any = None,
    dtype: Any = None,
    trained: bool = True,
    remove_outliers: bool = False,
) -> np.ndarray:
    """Denoise an image or a stack. The result has its shape, dtype and scale; floats are not clipped.

    image: (..., height, width), plus a channel axis if `channel_axis` names one. Leading axes are planes,
        which share a noise model and a dictionary. NaN, infinite and masked pixels stay as they are.
    sigma: the strength of white Gaussian noise, in the image's values. Without it the noise is measured.
    preset: "fast", "balanced", "best", or "paper" for the published pipeline alone.
    method: "pksvd", "subksvd" or "ksvd".
    dictionary: use this one, and learn none.
    strength: below 1 removes that share of what it would; above 1 takes the noise as that much stronger.
    detector: the gain, read noise and offset, if they are known.
    noise: a model from `estimate_noise`, or an array of σ for each pixel.
    dtype: the result's type, if it is to differ. Only uint8 to uint16 changes the scale, by 257.
    trained: False leaves out the network, so that nothing trained touches the pixels.
    remove_outliers: replace isolated hot and dead pixels, which are otherwise kept.
    """
    options = DenoiseOptions(
        sigma, detector, preset, method, dictionary, strength, threads, seed, trained, remove_outliers
    )
    volume = Volume.from_array(image, channel_axis)
    if noise is not None:
        if sigma is not None or detector is not None:
            raise UsageError("give only one of sigma, detector and noise")
        if not isinstance(noise, NoiseModel):
            sigmas = _sigmas_like(image, noise, channel_axis)
            volume = replace(volume, kept=sigmas == 0)
            noise = mapped_noise(sigmas[..., : volume.distinct_channels().channels])
        noise = carried_over(noise, volume.distinct_channels())
        noise = noise.white_part() if PRESETS[preset].published_only else noise
    out = Volume(np.empty(volume.values.shape, _result_type(dtype, volume)), volume.axes)
    result = denoise_volume(volume, options, noise=noise, out=out).volume.to_array(channel_axis)
    return (
        np.ma.array(
            result, mask=image.mask.copy(), fill_value=image.fill_value if result.dtype == image.dtype else None
        )
        if np.ma.isMaskedArray(image)
        else result
    )


def _sigmas_like(image: Any, noise: Any, channel_axis: int | None) -> np.ndarray:
    """With the volume's shape. An array without the channel axis serves every channel."""
    try:
        sigmas = np.asarray(noise, np.float64)
        if channel_axis is not None and sigmas.ndim == np.ndim(image) - 1:
            sigmas = np.expand_dims(sigmas, channel_axis)
        sigmas = np.broadcast_to(sigmas, np.shape(image))
    except (TypeError, ValueError):
        raise UsageError("noise must be a model from estimate_noise, or an array of σ with the image's shape") from None
    if not (np.isfinite(sigmas) & (sigmas >= 0)).all():
        raise UsageError("each σ in noise must be a finite number, 0 or more")
    return Volume.from_array(sigmas, channel_axis).values


def _result_type(dtype: Any, volume: Volume) -> np.dtype:
    if dtype is None or dtype == "same":
        return volume.values.dtype
    if not any(
        dtype == name or dtype is np.dtype(name).type
        for name in ("float32", "float64", "uint16", volume.values.dtype.name)
    ):
        raise UsageError(f"dtype must be float32, float64, uint16 or the image's own, not {dtype!r}")
    check_fits(volume, np.dtype(dtype))
    return np.dtype(dtype)


def denoise_volume(
    volume: Volume,
    options: DenoiseOptions,
    *,
    crop: Box | None = None,
    noise: NoiseModel | None = None,
    out: Volume | None = None,
    progress: Progress = no_progress,
) -> Denoised:
    """`crop` (x, y, width, height) learns from the whole volume but returns that region. `out` may be `volume`.

    `noise` is the volume's model, if that is at hand.
    """
    x, y, wide, tall = crop or (0, 0, volume.width, volume.height)
    if not (0 <= x < x + wide <= volume.width and 0 <= y < y + tall <= volume.height):
        raise InputError(f"the crop {x},{y},{wide},{tall} does not lie within the {volume.width}×{volume.height} image")
    region = (*volume.whole[:-2], slice(y, y + tall), slice(x, x + wide))
    out = out or Volume(np.empty((*volume.shape[:-2], tall, wide, volume.channels), volume.values.dtype), volume.axes)
    shifted, base = volume.near_zero()
    if base:
        denoised = denoise_volume(
            shifted, options, crop=crop, noise=noise or noise_model(volume, options), progress=progress
        )
        out.write(out.whole, plus_base(denoised.volume.values, base, volume.values.dtype))
        return replace(denoised, volume=out)
    volume, stopwatch = volume.distinct_channels(), Stopwatch(progress)

    def report(stage: str, done: float) -> None:
        stopwatch.start(stage, _SHARE_BEFORE_TILES + (1 - _SHARE_BEFORE_TILES) * done)

    with Workers(options.threads, stopwatch.report) as workers:
        noise = noise or noise_model(volume, options, workers)
        if noise.sigma == 0 or options.strength == 0:
            out.write(out.whole, converted(volume.read(region), out.values.dtype))
            return Denoised(out, noise, options.dictionary, stopwatch.finish())
        stopwatch.start("learning", 0.01)
        denoiser = Denoiser.fit(volume, noise, PRESETS[options.preset], options, workers)
        removed, outliers = run_tiles(denoiser, volume, region, out, workers, report)
    removed_rms = (removed / (out.pixels * volume.channels)) ** 0.5
    return Denoised(out, noise, denoiser.dictionary, stopwatch.finish(), removed_rms, outliers)


def noise_model(volume: Volume, options: DenoiseOptions, workers: Workers | None = None) -> NoiseModel:
    """As it is given or else as it is measured, for the volume's distinct channels."""
    volume, base = volume.distinct_channels().near_zero()
    if options.sigma is not None:
        noise = known_noise(volume, float(options.sigma))
    elif options.detector:
        noise = detector_noise(volume, replace(options.detector, offset=options.detector.offset - base))
    else:
        noise = measure_noise(volume, workers)
    return noise.white_part() if PRESETS[options.preset].published_only else noise
