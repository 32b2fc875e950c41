"""The whole run: the noise model, the fitted stages, then every tile."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.denoising.runner import run_tiles
from pksvd_cli.denoising.stopwatch import Stopwatch
from pksvd_cli.errors import InputError
from pksvd_cli.noise.estimate import known_noise, measure_noise
from pksvd_cli.noise.model import ChannelNoise, Detector, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers, no_progress
from pksvd_cli.volume.volume import Volume

Box = tuple[int, int, int, int]

_SHARE_BEFORE_TILES = 0.05


@dataclass(frozen=True)
class Denoised:
    volume: Volume
    noise: NoiseModel
    dictionary: Dictionary | None  # None when there was nothing to remove.
    timings: dict[str, float]
    removed_rms: float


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
) -> np.ndarray:
    """Denoise an image or a stack. The result has its shape, dtype and scale; floats are not clipped.

    image: (..., height, width), plus a channel axis if `channel_axis` names one. Leading axes are planes,
        which share a noise model and a dictionary. NaN and infinite pixels stay as they are.
    sigma: the strength of white Gaussian noise, in the image's values. Without it the noise is measured.
    preset: "fast", "balanced", "best", or "paper" for the published pipeline alone.
    method: "pksvd", "subksvd" or "ksvd".
    dictionary: use this one, and learn none.
    strength: below 1 removes that share of what it would; above 1 takes the noise as that much stronger.
    detector: the gain, read noise and offset, if they are known.
    """
    options = DenoiseOptions(sigma, detector, preset, method, dictionary, strength, threads, seed)
    return denoise_volume(Volume.from_array(image, channel_axis), options).volume.to_array(channel_axis)


def denoise_volume(
    volume: Volume,
    options: DenoiseOptions,
    *,
    crop: Box | None = None,
    out: Volume | None = None,
    progress: Progress = no_progress,
) -> Denoised:
    """`crop` (x, y, width, height) learns from the whole volume but returns that region. `out` may be `volume`."""
    x, y, wide, tall = crop or (0, 0, volume.width, volume.height)
    if not (0 <= x < x + wide <= volume.width and 0 <= y < y + tall <= volume.height):
        raise InputError(f"the crop {x},{y},{wide},{tall} does not lie within the {volume.width}×{volume.height} image")
    region = (*volume.whole[:-2], slice(y, y + tall), slice(x, x + wide))
    out = out or Volume(np.empty((*volume.shape[:-2], tall, wide, volume.channels), volume.values.dtype), volume.axes)
    volume, stopwatch = volume.distinct_channels(), Stopwatch(progress)

    def report(stage: str, done: float) -> None:
        stopwatch.start(stage, _SHARE_BEFORE_TILES + (1 - _SHARE_BEFORE_TILES) * done)

    with Workers(options.threads, stopwatch.report) as workers:
        noise = _noise_model(volume, options, workers)
        if noise.sigma == 0 or options.strength == 0:
            out.write(out.whole, volume.read(region).values)
            return Denoised(out, noise, options.dictionary, stopwatch.finish(), 0.0)
        stopwatch.start("learning", 0.01)
        denoiser = Denoiser.fit(volume, noise, PRESETS[options.preset], options, workers)
        removed = run_tiles(denoiser, volume, region, out, workers, report) / (out.pixels * volume.channels)
    return Denoised(out, noise, denoiser.dictionary, stopwatch.finish(), removed**0.5)


def _noise_model(volume: Volume, options: DenoiseOptions, workers: Workers) -> NoiseModel:
    white = PRESETS[options.preset].published_only
    if options.sigma is None:
        noise = measure_noise(volume, detector=options.detector, white=white, workers=workers)
    else:
        noise = known_noise(volume, float(options.sigma))
    return NoiseModel(tuple(ChannelNoise(each.sigma) for each in noise.channels)) if white else noise
