"""The way of one plane of a tile into the working space, and back into the file's values."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.noise.clipping import unclipped
from pksvd_cli.space.brightness import conserved
from pksvd_cli.space.stabilise import LIMIT
from pksvd_cli.space.working import WorkingSpace, stable_deviation
from pksvd_cli.stages.stage import Plane
from pksvd_cli.threads import Workers
from pksvd_cli.volume.casting import cast_like, converted, scale_to, steer_clear
from pksvd_cli.volume.masks import filled, padding, without_outliers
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


def enter(
    space: WorkingSpace,
    volume: Volume,
    index: tuple[int, ...],
    window: tuple[slice, ...],
    workers: Workers,
    *,
    guarded: bool,
) -> Passage:
    """`guarded` also looks for padding and outliers."""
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
    if guarded and (flat := padding(original)) is not None:
        gaps |= flat[0]
        reserved = [own + np.unique(plane[flat[1]]).tolist() for own, plane in zip(reserved, original, strict=True)]
    for channel in np.flatnonzero(gaps.any(axis=(1, 2))):
        stable[channel] = filled(stable[channel], gaps[channel])

    variance, outliers = noise.places.variance_in(index, rows, columns), np.zeros(stable.shape, bool)
    if guarded:
        stable, outliers = without_outliers(stable, stable_deviation(noise, variance), cold=noise.cold)
    counted = ~(gaps | outliers)
    if source.kept is not None:
        counted &= ~source.channels_first(source.kept)[space.channels]
    noisy = Canvas.of(space.whitened(stable, workers))
    plane = Plane(noisy, noisy, noisy, space.whitened_variance(variance))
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
    guarded: bool,
) -> tuple[np.ndarray, float]:
    """The `core` of the result (height, width, channels) in `dtype`, and the sum of the squares removed from it."""
    source, estimate = passage.source.read(core), space.unwhitened(plane.estimate.pixels, workers)
    out, scale = converted(source, dtype).copy(), scale_to(dtype, source.values.dtype)
    strength = min(options.strength, 1)

    def finish(own: int) -> float:
        channel, stabiliser = space.channels[own], space.stabilising.stabilisers[own]
        if guarded:
            arrays = estimate[own], passage.stable[own], passage.pixels[own], passage.counted[own]
            values = unclipped(conserved(stabiliser, *arrays, passage.origin)[core], space.noise.channels[channel])
        else:
            values = stabiliser.inverse(estimate[own][core])
        original, counted = source.values[..., channel], passage.counted[own][core]
        removed = np.subtract(original, values, out=np.zeros_like(values), where=counted)
        if strength < 1:
            values += (1 - strength) * removed
        if options.remove_outliers:
            counted = counted | passage.outliers[own][core]
        # The others must not take part in the rounding.
        values[~counted] = 0
        result = (cast_keeping_means if guarded else cast_like)(values * scale if scale > 1 else values, dtype)
        for value in passage.reserved[own]:
            steer_clear(result, out[..., channel], value if value == source.no_data else value * scale)
        np.copyto(out[..., channel], result, where=counted)
        return strength**2 * float(np.einsum("yx,yx->", removed, removed))

    return out, sum(workers.map(finish, range(len(estimate))))
