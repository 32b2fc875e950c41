"""The whole run: the noise model, the fitted stages, then every tile."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.inpainting import fill_holes
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.defects import with_sharp_marked, with_stuck_marked
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.denoising.runner import run_tiles
from pksvd_cli.denoising.stopwatch import Stopwatch
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.given import detector_noise, known_noise
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers, no_progress
from pksvd_cli.volume.casting import converted, plus_base
from pksvd_cli.volume.volume import Region, Volume

Box = tuple[int, int, int, int]

_SHARE_BEFORE_TILES, _SHARE_OF_FILLING = 0.03, 0.5


@dataclass(frozen=True)
class Denoised:
    volume: Volume
    noise: NoiseModel
    dictionary: Dictionary | None  # None when there was nothing to remove.
    timings: dict[str, float]
    removed_rms: float = 0.0
    outliers: int = 0
    filled: int = 0


def region_of(volume: Volume, crop: Box | None) -> Region:
    """`crop` is x, y, width and height."""
    x, y, wide, tall = crop or (0, 0, volume.width, volume.height)
    return (*volume.whole[:-2], slice(y, y + tall), slice(x, x + wide))


def denoise_volume(
    volume: Volume,
    options: DenoiseOptions,
    *,
    region: Region | None = None,
    noise: NoiseModel | None = None,
    out: Volume | None = None,
    progress: Progress = no_progress,
) -> Denoised:
    """With a `region`, it learns from the whole volume but returns only that. `out` may be `volume`.

    `noise` is the volume's model, if that is at hand.
    """
    region = region or volume.whole
    out = out or Volume(np.empty(volume.read(region).values.shape, volume.values.dtype), volume.axes)
    shifted, base = volume.near_zero()
    if base:
        denoised = denoise_volume(
            shifted, options, region=region, noise=noise or noise_model(volume, options), progress=progress
        )
        out.write(out.whole, plus_base(denoised.volume.values, base, volume.values.dtype))
        return replace(denoised, volume=out)
    volume, stopwatch = volume.distinct_channels(), Stopwatch(progress)
    with Workers(options.threads, stopwatch.report) as workers:
        noise = noise or noise_model(volume, options, workers)
        dictionary, filled = options.dictionary, 0
        if options.remove_outliers:
            stopwatch.start("finding outliers", 0)
            volume = with_stuck_marked(volume)
            # With --sigma 0 the noise is still there, and must not be taken for outliers.
            present = noise if noise.sigma else measure_noise(volume, workers)
            volume = with_sharp_marked(volume, present, workers, plane_by_plane=options.plane_by_plane)
        is_idle = noise.sigma == 0 or not any(options.strengths[: volume.channels])
        if volume.holes is not None:
            share = 1 if is_idle else _SHARE_OF_FILLING
            volume, dictionary, filled = fill_holes(
                volume, region, noise.sigma, options, workers, lambda stage, done: stopwatch.start(stage, share * done)
            )
        if is_idle:
            out.write(out.whole, converted(volume.read(region), out.values.dtype))
            return Denoised(out, noise, dictionary, stopwatch.finish(), filled=filled)
        stopwatch.start("learning", before := _SHARE_OF_FILLING if filled else _SHARE_BEFORE_TILES)
        denoiser = Denoiser.fit(volume, noise, PRESETS[options.preset], options, workers)
        removed, outliers = run_tiles(
            denoiser,
            volume,
            region,
            out,
            workers,
            lambda stage, done: stopwatch.start(stage, before + (1 - before) * done),
        )
    removed_rms = (removed / (out.pixels * volume.channels)) ** 0.5
    return Denoised(out, noise, denoiser.dictionary, stopwatch.finish(), removed_rms, outliers, filled)


def noise_model(volume: Volume, options: DenoiseOptions, workers: Workers | None = None) -> NoiseModel:
    """As it is given or else as it is measured, for the volume's distinct channels."""
    volume, base = volume.distinct_channels().near_zero()
    volume = with_stuck_marked(volume) if options.remove_outliers else volume
    if options.sigma is not None:
        noise = known_noise(volume, float(options.sigma))
    elif options.detector:
        noise = detector_noise(volume, replace(options.detector, offset=options.detector.offset - base))
    else:
        noise = measure_noise(volume, workers)
    return noise.white_part() if PRESETS[options.preset].published_only else noise
