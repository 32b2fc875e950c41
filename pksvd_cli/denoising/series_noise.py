"""One noise model for a camera or a series, from any number of images and stacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.calibration_frames import Calibration, calibrate
from pksvd_cli.denoising.given_models import shifted
from pksvd_cli.denoising.model import sample_noise
from pksvd_cli.denoising.noise_source import fit_noise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pattern_correction import PatternCorrection
from pksvd_cli.denoising.preparation import Preparation
from pksvd_cli.noise.bands import measure_bands
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.given import detector_noise
from pksvd_cli.noise.model import Detector, Evidence, NoiseModel
from pksvd_cli.threads import Workers
from pksvd_cli.volume.blocks import MAX_WHOLE_PLANE, SAMPLE_VALUES
from pksvd_cli.volume.lazy import AnyVolume, cropped, stacked
from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.volume import BATCH_AXIS, Region, Volume, shape_of

# The noise is measured on up to this many frames, and a fixed pattern on this many. Every stack gives at least one.
_SAMPLE_FRAMES = 32
_PATTERN_FRAMES = 256
# Windows start at multiples of their side, so that a CFA pattern and JPEG's blocks lie alike in each.
_WINDOW = 192


class SeriesImage(NamedTuple):
    """An image or a stack of a series.

    opened: yields the volume once. A file is open only for that long, so that a series need not fit in memory.
    shape: the volume's. region: a part of it that holds nothing but noise, if the user has named one.
    """

    opened: Callable[[], Iterable[AnyVolume]]
    shape: tuple[int, ...]
    region: Region | None = None

    @classmethod
    def of(cls, volume: AnyVolume, region: Region | None = None) -> SeriesImage:
        return cls(lambda: [volume], volume.shape, region)


def measure_series(images: Sequence[SeriesImage], options: DenoiseOptions, workers: Workers) -> NoiseModel:
    """The noise that the images share, in their own values. Dark or flat frames also give their fixed pattern."""
    preparation = _preparation(images, options)
    pattern, detectors = _calibration(images, preparation) or Calibration()
    if pattern is None and not detectors and len(images) == 1:
        options = replace(options, noise_region=images[0].region)
        (model,) = [sample_noise(volume, options, workers).model for volume in images[0].opened()]
        return model

    if pattern is not None:
        # What the frames share would otherwise count as their noise too.
        ones = np.ones(len(pattern.levels))
        correction = PatternCorrection(pattern, ones, ones * (pattern.gains is not None))
        preparation = replace(preparation, correction=correction)
    sample = _pooled(images, preparation, [_whole(image) for image in images])
    regions = [image.region for image in images if image.region]
    region = _pooled(images, preparation, regions) if regions else None
    base = preparation.normalisation.base
    if detectors and options.detector is None and options.noise_kind in ("auto", "photon"):
        model = _of_detectors(sample, detectors, options)
    else:
        model, _ = fit_noise(sample, options, base, workers, region)
    return shifted(replace(model, fixed_pattern=pattern), base)


def _of_detectors(sample: Volume, detectors: Sequence[Detector], options: DenoiseOptions) -> NoiseModel:
    """Darks and flats measure the noise of each channel directly. Only its banding is left to look for."""
    models = [detector_noise(sample.channel(number), detector) for number, detector in enumerate(detectors)]
    mosaic = cfa_of(sample)
    bands = None if mosaic else measure_bands(sample, forced=options.remove_stripes)
    channels = tuple(model.channels[0] for model in models)
    return NoiseModel(channels, mosaic=mosaic, evidence=Evidence.PLANES, bands=bands)


def _whole(image: SeriesImage) -> Region:
    return tuple(slice(0, length) for length in image.shape)


def _preparation(images: Sequence[SeriesImage], options: DenoiseOptions) -> Preparation:
    """That of the first image in colour, since a series is grey only if all of it is."""
    for image in images:
        ((preparation, _),) = [Preparation.fit(volume, options) for volume in image.opened()]
        if preparation.channels == 1 or not preparation.normalisation.is_grey:
            break
    return preparation


def _calibration(images: Sequence[SeriesImage], preparation: Preparation) -> Calibration | None:
    sizes = {image.shape[-2:] for image in images}
    # Where the user marks an empty region, the rest is a scene.
    if len(sizes) > 1 or images[0].region:
        return None
    ((height, width),) = sizes
    if height * width > MAX_WHOLE_PLANE:
        return None
    return calibrate(partial(_frames, images, preparation), height, width)


def _frames(images: Sequence[SeriesImage], preparation: Preparation, window: Region) -> Iterator[Volume]:
    """This window of the frames that a fixed pattern is measured on."""
    count = max(1, _PATTERN_FRAMES // len(images))
    for image in images:
        for volume in image.opened():
            prepared = preparation.lazily(volume)
            for index in _spread_planes(volume.shape[:-2], count):
                yield _window_of(prepared, index, window)


def _spread_planes(shape: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    return list(zip(*spread_over(shape, count), strict=True)) if shape else [()]


def _window_of(volume: AnyVolume, index: tuple[int, ...], window: Region) -> Volume:
    """A copy, so that the rest of the image can be freed."""
    region = (*(slice(number, number + 1) for number in index), *window)
    return volume.read(region).plane((0,) * len(index)).map(np.copy, "")


def _pooled(images: Sequence[SeriesImage], preparation: Preparation, regions: Sequence[Region]) -> Volume:
    """(windows, frames, height, width, C): as many windows of each frame, at the same places if the sizes agree."""
    chosen = np.unique(np.linspace(0, len(images) - 1, _SAMPLE_FRAMES).round().astype(int))
    shapes = [shape_of(regions[number]) for number in chosen]
    planes = [_runs_of_planes(shape[:-2], _SAMPLE_FRAMES // len(chosen)) for shape in shapes]
    most_pixels = SAMPLE_VALUES // (sum(map(len, planes)) * preparation.channels)
    windows = _common_windows([shape[-2:] for shape in shapes], most_pixels)

    frames = []
    for number, indices, own_windows in zip(chosen, planes, windows, strict=True):
        for volume in images[number].opened():
            part = cropped(preparation.lazily(volume), regions[number])
            for index in indices:
                frames.append(stacked([_window_of(part, index, window) for window in own_windows], BATCH_AXIS))
    pooled = stacked(frames, "Q" + BATCH_AXIS).map(lambda array: array.swapaxes(0, 1), BATCH_AXIS + "Q")
    if pooled.shape[0] == 1:
        pooled = pooled.map(lambda array: array[0], "Q")
    rows, columns = regions[0][-2:]
    return replace(pooled, corner=(rows.start, columns.start))


def _runs_of_planes(shape: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """The first planes and the last, since neighbours show the noise best and a stack may hold darks and then flats."""
    planes = prod(shape)
    if planes <= count:
        return list(np.ndindex(shape))
    numbers = np.r_[: count - count // 2, planes - count // 2 : planes]
    return list(zip(*np.unravel_index(numbers, shape), strict=True))


def _common_windows(sizes: Sequence[tuple[int, ...]], most_pixels: int) -> list[list[Region]]:
    """For planes of each size, the same number of windows of one shape."""
    height, width = np.min(sizes, axis=0).tolist()
    if len(set(sizes)) > 1 or height * width > most_pixels:
        height = min(height, _WINDOW)
        width = min(width, _WINDOW)
    grids = [(rows // height, columns // width) for rows, columns in sizes]
    count = min(max(1, most_pixels // (height * width)), *(rows * columns for rows, columns in grids))
    return [
        [
            (slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width))
            for row, column in zip(*spread_over(grid, count), strict=True)
        ]
        for grid in grids
    ]
