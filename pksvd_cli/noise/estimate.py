"""Measuring the noise of an image from the image alone."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pksvd_cli.noise.brightness import fit_brightness, line_noise, with_offset
from pksvd_cli.noise.clipping import clip_as, with_clipping
from pksvd_cli.noise.frequencies import cosine_basis
from pksvd_cli.noise.model import ChannelNoise, Detector, NoiseModel
from pksvd_cli.noise.spectrum import measure_spectra
from pksvd_cli.noise.survey import HIGH, SIDE, Blocks
from pksvd_cli.noise.texture import Tuning, texture_scores
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import sorted_values, windows
from pksvd_cli.volume.volume import Volume

TUNING = Tuning()
_SURVEY_VALUES = 3 * 2**19
_NO_NOISE = ChannelNoise(0.0)


def estimate_noise(image: Any, *, channel_axis: int | None = None) -> NoiseModel:
    """Measure the noise of an image or a stack, laid out as for `denoise`."""
    return measure_noise(Volume.from_array(image, channel_axis).distinct_channels())


def known_noise(volume: Volume, sigma: float) -> NoiseModel:
    """White noise of this σ, clipped wherever the stack's values show it."""
    return NoiseModel(tuple(with_clipping(ChannelNoise(sigma), each) for each in sorted_values(volume)))


def measure_noise(
    volume: Volume,
    *,
    detector: Detector | None = None,
    white: bool = False,
    workers: Workers | None = None,
) -> NoiseModel:
    """The model of a volume. With `white`, only the white noise that lies under it.

    A channel with nothing to measure has σ = 0. The spectra are of the other channels.
    """
    samples = sorted_values(volume)
    if detector is not None:
        return NoiseModel(tuple(_detector_noise(detector, values) for values in samples))
    workers, channels = workers or Workers(1), [_NO_NOISE] * len(samples)
    if min(volume.height, volume.width) < SIDE:
        return NoiseModel(tuple(channels))
    budget = _SURVEY_VALUES // max(3, len(samples))
    survey = windows(volume, budget)
    values, gaps = survey.values, survey.gaps()
    # Measuring in units of the picture's own spread makes the result the same in any container.
    scales = [_origin_and_unit(values) for values in samples]
    cut = workers.map(
        lambda c: Blocks(values[..., c], None if gaps is None else gaps[..., c], *scales[c]), range(len(samples))
    )
    blocks = {index: each for index, each in enumerate(cut) if each.usable.any()}
    if not blocks:
        return NoiseModel(tuple(channels))
    limits = {
        index: with_clipping(_NO_NOISE, (samples[index] - scales[index][0]) / scales[index][1]) for index in blocks
    }
    model = _measure_blocks(blocks, limits, white, workers)
    for index, curve in zip(blocks, model.channels, strict=True):
        channels[index] = _with_level(_rescaled(curve, *scales[index]), samples[index])
    return replace(model, channels=tuple(channels))


def _measure_blocks(
    blocks: dict[int, Blocks], limits: dict[int, ChannelNoise], white: bool, workers: Workers
) -> NoiseModel:
    grid, usable_in = next(iter(blocks.values())).grid, np.array([each.usable for each in blocks.values()])
    usable = np.asarray(usable_in.all(axis=0) if usable_in.all(axis=0).any() else usable_in.any(axis=0))
    texture = texture_scores(np.add.reduce([each.coefficients for each in blocks.values()]), usable, grid)
    shared = len(blocks) == 3 and _share_fine_detail(list(blocks.values()), usable)
    if shared:
        usable = _without_clipped(usable, list(blocks.values()), list(limits.values())[1])
    fits = _fit_channels(blocks, limits, texture, shared, workers)
    pairs = zip(blocks.values(), fits, strict=True)
    normalised = np.stack([each.coefficients / np.sqrt(expected)[:, None] for each, (_, expected) in pairs])
    opponent = workers.map(lambda row: np.einsum("c,cnf->nf", row, normalised) ** 2, cosine_basis(len(blocks)))
    counted = [expected / curve.gain**2 for curve, expected in fits if curve.gain]
    photons = np.min(counted, axis=0) if len(counted) == len(fits) else None
    spectra = measure_spectra(list(opponent), texture, usable, photons, grid, TUNING)
    white = white or spectra.variances.max() < TUNING.white_within * spectra.variances.min()
    level = float(spectra.floors.mean() if white else spectra.variances.mean() * spectra.mean)
    curves = tuple(
        with_offset(_rescaled(curve, 0, 1, level), each, texture)
        for each, (curve, _) in zip(blocks.values(), fits, strict=True)
    )
    if white:
        return NoiseModel(curves)
    shapes = (spectra.variances / spectra.variances.mean()).reshape(-1, SIDE, SIDE)
    return NoiseModel(curves, shapes, (1 / spectra.mean, spectra.most / spectra.mean))


def _fit_channels(
    blocks: dict[int, Blocks],
    limits: dict[int, ChannelNoise],
    texture: np.ndarray,
    shared: bool,
    workers: Workers,
) -> list[tuple[ChannelNoise, np.ndarray]]:
    """Each channel's brightness curve, and its blocks' variances under it."""
    fits = list(workers.map(lambda index: fit_brightness(blocks[index], texture, limits[index], TUNING), blocks))
    channels = list(blocks.values())
    if not shared or not any(curve.is_constant for curve, _ in fits):
        return fits
    # The channels carry the same noise, so all take green's curve. Any mismatch would pass for colour noise.
    green = _rescaled(fits[1][0], *channels[1].scale)
    curves = [_rescaled(green, -origin / unit, 1 / unit) for origin, unit in (each.scale for each in channels)]
    pairs = zip(curves, channels, strict=True)
    return [(curve, curve.variance_at(each.means).astype(np.float32)) for curve, each in pairs]


def _without_clipped(usable: np.ndarray, channels: list[Blocks], limits: ChannelNoise) -> np.ndarray:
    """Drop the blocks whose green is often clipped. Once processed, their noise is weaker than clipping explains."""
    green = channels[1].patches
    clipped = np.mean(clip_as(green + 1e-4, limits) - clip_as(green - 1e-4, limits) < 1.5e-4, axis=1) > 0.05
    if np.count_nonzero(usable & ~clipped) < np.count_nonzero(usable) / 4:
        return usable
    for each in channels:
        each.usable = usable & ~clipped
    return usable & ~clipped


def _share_fine_detail(blocks: list[Blocks], usable: np.ndarray) -> bool:
    """Whether the channels' finest detail mostly agrees in sign, as it does after demosaicing or JPEG."""
    signs = [each.coefficients[usable][:, HIGH] > 0 for each in blocks]
    return bool(np.mean([first == second for first, second in pairwise(signs)]) > 0.75)


def _origin_and_unit(values: np.ndarray) -> tuple[float, float]:
    """The middle and the spread of sorted values. The extremes may be saturation or markers, and are left out."""
    inner = values[(values > values[:1]) & (values < values[-1:])] if len(values) else values
    values = inner if len(inner) > 1 and inner[0] < inner[-1] else values
    if len(values) == 0:
        return 0.0, 1.0
    margin = len(values) // 100
    return float(values[len(values) // 2]), float(values[-1 - margin] - values[margin] or np.ptp(values) or 1)


def _rescaled(noise: ChannelNoise, origin: float, unit: float, level: float = 1.0) -> ChannelNoise:
    """`noise` for the values origin + unit × x, with its variance times `level`."""
    return ChannelNoise(
        noise.sigma * unit * level**0.5,
        tuple(origin + unit * value for value in noise.brightness),
        tuple(unit * unit * level * value for value in noise.variance),
        noise.gain and noise.gain * unit * level,
        None if noise.offset is None else origin + unit * noise.offset,
        noise.read_noise and noise.read_noise * unit * level**0.5,
    )


def _with_level(noise: ChannelNoise, values: np.ndarray) -> ChannelNoise:
    """`noise` with its RMS over the sorted `values`, and their clipping."""
    if len(values) == 0:
        return _NO_NOISE
    if noise.is_constant:
        return with_clipping(ChannelNoise(noise.variance[0] ** 0.5), values)
    return with_clipping(replace(noise, sigma=float(np.sqrt(noise.variance_at(values).mean()))), values)


def _detector_noise(detector: Detector, values: np.ndarray) -> ChannelNoise:
    gain, read_variance = detector.gain, detector.read_noise**2
    if gain == 0 or len(values) == 0:
        return _with_level(ChannelNoise(detector.read_noise), values)
    line = line_noise(gain, read_variance - gain * detector.offset, read_variance / 8, float(values[-1]))
    return _with_level(replace(line, offset=detector.offset, read_noise=detector.read_noise), values)
