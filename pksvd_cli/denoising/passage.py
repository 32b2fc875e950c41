"""The way of one plane of a tile into the working space, and back into the file's values."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.noise.clipping import unclipped
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.noise.cfa_detection import EVERY_SITE, Sites
from pksvd_cli.space.brightness import conserved, conserved_in_photo, free_of_clipping
from pksvd_cli.space.stabilise import LIMIT
from pksvd_cli.space.working import WorkingSpace, set_outliers_aside
from pksvd_cli.stages.stage import Plane
from pksvd_cli.threads import Workers
from pksvd_cli.volume.casting import cast_like, converted, scale_to, steer_clear
from pksvd_cli.volume.masks import filled, free_of_saturation, padding
from pksvd_cli.volume.rounding import cast_keeping_means
from pksvd_cli.volume.sampling import at_least
from pksvd_cli.volume.volume import Volume


@dataclass(frozen=True)
class Passage:
    """A plane on its way. Arrays are (C, height, width), of the channels that have noise.

    source: the plane as it was read, mirrored out to the size of a patch if it is smaller.
    pixels: its values less any banding. stable: those stabilised, with gaps and outliers filled in.
    counted: the values that are measurements of the scene. All others come back as they are.
    reserved: for each channel, the values that mark no data, which no good pixel may become.
    """

    source: Volume
    origin: tuple[int, int]
    pixels: np.ndarray
    stable: np.ndarray
    counted: np.ndarray
    outliers: np.ndarray
    reserved: list[list[float]]
    plane: Plane


def _sites(noise: NoiseModel) -> list[Sites]:
    """The sets of pixels that may stand in for each other, or trade brightness."""
    return noise.mosaic.sites if noise.mosaic else [EVERY_SITE]


def enter(
    space: WorkingSpace,
    volume: Volume,
    index: tuple[int, ...],
    window: tuple[slice, ...],
    workers: Workers,
    *,
    robust: bool,
) -> Passage:
    """`robust` also looks for padding and outliers."""
    read, noise = volume.plane(index).read(window), space.noise
    source, origin = at_least(read, len(space.patch_amplitudes)), (window[0].start, window[1].start)
    rows, columns = (
        (span.start + np.arange(size)).clip(max=span.stop - 1) for span, size in zip(window, source.shape, strict=True)
    )
    original = pixels = source.channels_first(source.values)[space.channels]
    if noise.bands is not None:
        pixels = pixels - noise.bands.offsets(index, window)[space.channels]
    stable = space.stabilising.forward(pixels, workers)

    gaps = ~(np.abs(stable) < LIMIT)
    reserved = [[] if source.no_data is None else [source.no_data] for _ in stable]
    if (missing := source.gaps()) is not None:
        gaps |= source.channels_first(missing)[space.channels]
        original = np.where(gaps, np.nan, original)
    if noise.places.drawn is not None:
        gaps |= noise.places.at(noise.places.drawn, (*index, rows[:, None], columns))
    if robust and (flat := padding(original)) is not None:
        gaps |= flat[0]
        reserved = [own + np.unique(plane[flat[1]]).tolist() for own, plane in zip(reserved, original, strict=True)]
    for channel, sites in product(np.flatnonzero(gaps.any(axis=(1, 2))), _sites(noise)):
        stable[channel][sites] = filled(stable[channel][sites], gaps[channel][sites])

    variance, outliers = noise.places.variance_in(index, rows, columns), np.zeros(stable.shape, bool)
    if robust:
        stable, outliers = set_outliers_aside(noise, stable, variance)
    counted = ~(gaps | outliers)
    if source.kept is not None:
        counted &= ~source.channels_first(source.kept)[space.channels]
    if source.saturation is not None:
        counted &= original < source.saturation
    if noise.mosaic:
        counted &= free_of_saturation(original)
    noisy = Canvas.of(space.whitened(stable, workers))
    plane = Plane(noisy, noisy, noisy, space.whitened_variance(variance), stable)
    return Passage(source, origin, pixels, stable, counted, outliers & ~gaps, reserved, plane)


def leave(
    space: WorkingSpace,
    passage: Passage,
    plane: Plane,
    core: tuple[slice, ...],
    dtype: np.dtype,
    options: DenoiseOptions,
    workers: Workers,
    *,
    robust: bool,
) -> tuple[np.ndarray, float]:
    """The `core` of the result (height, width, channels) in `dtype`, and the sum of the squares removed from it."""
    source = passage.source.read(core)
    out, scale = converted(source, dtype).copy(), scale_to(dtype, source.values.dtype)
    restored = _in_pixel_values(
        space, passage, space.unwhitened(plane.estimate.pixels, workers), core, workers, robust
    )
    originals = [source.values[..., channel] for channel in space.channels]
    removals = [
        np.subtract(original, values, out=np.zeros_like(values), where=counted[core])
        for original, values, counted in zip(originals, restored, passage.counted, strict=True)
    ]
    brightness_share, colour_share = (min(each, 1) for each in options.strengths)
    in_brightness = 0 if brightness_share == colour_share else sum(removals) / len(removals)

    def finish(own: int) -> float:
        channel, values, removed, counted = (
            space.channels[own],
            restored[own],
            removals[own],
            passage.counted[own][core],
        )
        if min(brightness_share, colour_share) < 1:
            spared = ((1 - colour_share) * removed + (colour_share - brightness_share) * in_brightness) * counted
            values += spared
            removed -= spared
        # The others must not take part in the rounding.
        values[~counted] = 0
        result, cast = np.empty(values.shape, dtype), cast_keeping_means if robust else cast_like
        for sites in _sites(space.noise):
            result[sites] = cast(values[sites] * scale if scale > 1 else values[sites], dtype)
        for value in passage.reserved[own]:
            steer_clear(result, out[..., channel], value if value == source.no_data else value * scale)
        np.copyto(out[..., channel], result, where=counted)
        return float(np.einsum("yx,yx->", removed, removed))

    return out, sum(workers.map(finish, range(len(restored))))


def _in_pixel_values(
    space: WorkingSpace, passage: Passage, stable: np.ndarray, core: tuple[slice, ...], workers: Workers, robust: bool
) -> list[np.ndarray]:
    """The `core` of each channel of an estimate, with the brightness that the data has."""
    free = free_of_clipping(passage.stable) if space.noise.correlated_channels else None

    def restored(own: int) -> np.ndarray:
        stabiliser, data = space.stabilising.stabilisers[own], (passage.pixels[own], passage.counted[own])
        if not robust:
            return stabiliser.inverse(stable[own][core])
        if free is not None:
            return conserved_in_photo(stabiliser.inverse(stable[own]), *data, free, passage.origin)[core]
        values = np.empty(stable[own].shape)
        for sites in _sites(space.noise):
            estimate, noisy, pixels, counted = (each[sites] for each in (stable[own], passage.stable[own], *data))
            values[sites] = conserved(stabiliser, estimate, noisy, pixels, counted, passage.origin)
        return unclipped(values[core], space.noise.channels[space.channels[own]])

    return list(workers.map(restored, range(len(stable))))
