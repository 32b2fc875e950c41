"""The whole run: noise model, dictionary, then every tile of every plane."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import DEFAULT_PRESET
from pksvd_cli.denoising.stages import Stages
from pksvd_cli.denoising.tiles import HALO, Span, tile_spans
from pksvd_cli.errors import InputError
from pksvd_cli.noise.estimate import as_stack, is_grey_as_colour, known_noise, measure_noise
from pksvd_cli.noise.model import ChannelNoise, Detector, NoiseModel
from pksvd_cli.sparse.arrays import spans
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers, no_progress

Box = tuple[int, int, int, int]

# Planes up to this size go a plane to a thread. Larger ones have enough jobs of their own.
_SMALL_PLANE = 300**2
_SHARE_BEFORE_TILES = 0.05


@dataclass(frozen=True)
class Denoised:
    pixels: np.ndarray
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
    image = np.asarray(image)
    pixels = denoise_stack(as_stack(image, channel_axis), options).pixels
    if channel_axis is None:
        return pixels.reshape(image.shape)
    return np.moveaxis(pixels.reshape(np.moveaxis(image, channel_axis, -1).shape), -1, channel_axis)


def denoise_stack(
    stack: np.ndarray,
    options: DenoiseOptions,
    *,
    hidden: np.ndarray | None = None,
    crop: Box | None = None,
    out: np.ndarray | None = None,
    progress: Progress = no_progress,
) -> Denoised:
    """Denoise `stack` (planes, H, W, C), leaving the pixels in `hidden` (planes, H, W) out of account.

    `crop` (x, y, width, height) learns from the whole stack but returns that region. `out` may be `stack`.
    """
    planes, height, width, channels = stack.shape
    x, y, wide, tall = box = crop or (0, 0, width, height)
    if not (0 <= x < x + wide <= width and 0 <= y < y + tall <= height):
        raise InputError(f"the crop {x},{y},{wide},{tall} does not lie within the {width}×{height} image")
    if out is None:
        out = np.empty((planes, tall, wide, channels), stack.dtype)
    if is_grey_as_colour(stack):
        # Three copies of one channel hold no more than it does, and their noise is not independent.
        grey = denoise_stack(stack[..., :1], options, hidden=hidden, crop=crop, out=out[..., :1], progress=progress)
        for channel in range(1, channels):
            for plane in range(planes):
                out[plane, ..., channel] = out[plane, ..., 0]
        return replace(grey, pixels=out)
    stages = Stages(progress)
    with Workers(options.threads, stages.report) as workers:
        noise = _noise_model(stack, hidden, options, workers)
        if noise.sigma == 0 or options.strength == 0:
            out[...] = stack[:, y : y + tall, x : x + wide]
            return Denoised(out, noise, options.dictionary, stages.finish(), 0.0)
        stages.start("learning", 0.01)
        denoiser = Denoiser(stack, hidden, noise, options, workers)

        def denoise_plane(plane: int, workers: Workers, progress: Progress) -> float:
            mask = None if hidden is None else hidden[plane]
            return _fill_plane(out[plane], stack[plane], mask, box, denoiser, workers, progress)

        def report(plane: int) -> Progress:
            share = (1 - _SHARE_BEFORE_TILES) / planes
            return lambda name, done: stages.start(name, _SHARE_BEFORE_TILES + share * (plane + done))

        removed = 0.0
        if planes > 1 and tall * wide <= _SMALL_PLANE:
            report(0)("denoising planes", 0)
            results = workers.map(lambda plane: denoise_plane(plane, Workers(1), no_progress), range(planes))
            for plane, squares in enumerate(results):
                removed += squares
                report(plane)("denoising planes", 1)
        else:
            removed = sum(denoise_plane(plane, workers, report(plane)) for plane in range(planes))
    return Denoised(out, noise, denoiser.dictionary, stages.finish(), (removed / out.size) ** 0.5)


def _noise_model(stack: np.ndarray, hidden: np.ndarray | None, options: DenoiseOptions, workers: Workers) -> NoiseModel:
    paper = options.preset == "paper"
    if options.sigma is None:
        noise = measure_noise(stack, hidden, detector=options.detector, white=paper, workers=workers)
    else:
        noise = known_noise(stack, hidden, float(options.sigma))
    return NoiseModel(tuple(ChannelNoise(each.sigma) for each in noise.channels)) if paper else noise


def _fill_plane(
    out: np.ndarray,
    plane: np.ndarray,
    hidden: np.ndarray | None,
    box: Box,
    denoiser: Denoiser,
    workers: Workers,
    progress: Progress,
) -> float:
    """Denoise the box of `plane` into `out`. Returns the sum of the squares removed."""
    (x, y, wide, tall), (height, width, channels) = box, plane.shape
    halo = max(HALO, denoiser.side)
    rows = tile_spans(y, y + tall, height, channels, halo)
    columns = tile_spans(x, x + wide, width, channels, halo)

    def denoise_tile(index: int, down: Span, across: Span) -> tuple[slice, slice, np.ndarray]:
        tile = denoiser.denoise_tile(
            plane[down.read, across.read],
            None if hidden is None else hidden[down.read, across.read],
            (down.read.start, across.read.start),
            workers,
            lambda name, done: progress(name, (index + done) / (len(rows) * len(columns))),
        )
        return down.kept, across.kept, tile[down.inner, across.inner]

    def write(down: slice, across: slice, tile: np.ndarray) -> float:
        squares = _squared_difference(plane[down, across], tile)
        out[down.start - y : down.stop - y, across.start - x : across.stop - x] = tile
        return squares

    # `out` may be the plane itself, so a tile waits until its last neighbour has read its halo.
    waiting, removed = [], 0.0
    for index, (down, across) in enumerate(product(rows, columns)):
        waiting.append(denoise_tile(index, down, across))
        if len(waiting) > len(columns) + 1:
            removed += write(*waiting.pop(0))
    return removed + sum(write(*finished) for finished in waiting)


def _squared_difference(before: np.ndarray, after: np.ndarray) -> float:
    squares = 0.0
    for rows in spans(len(before), 64):
        with np.errstate(invalid="ignore"):
            change = np.subtract(before[rows], after[rows], dtype=np.float64).ravel()
        change[np.isnan(change)] = 0
        squares += float(np.einsum("i,i->", change, change))
    return squares
