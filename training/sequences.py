"""Stacks to train on: clips, volumes and time series. Clean ones are (planes, side, side), from 0 to about 1."""

from dataclasses import replace

import numpy as np
import scenes
from scenes import counted, log_uniform, one_of, smooth_field
from scipy import ndimage

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume

_MARGIN = 48


def _moving(rng, picture, planes, side, speed):
    """A picture that pans, turns, zooms and bends, seen through pixels that may be too coarse for it."""
    scale = min(rng.uniform(1, 1.5), len(picture) / (side + _MARGIN))
    places = (np.indices((side, side), np.float32) - side / 2) * scale
    velocity, twist = rng.normal(0, speed, (2, 1, 1)), rng.normal(0, speed / side, (2, 2))
    bend = rng.uniform(0, 0.5) * speed * np.array([smooth_field(rng, side, log_uniform(rng, 15, 60)) for _ in "yx"])
    flow, shake = velocity + np.tensordot(twist, places, 1) + bend, rng.choice([0, 0.3]) * speed
    coefficients = ndimage.spline_filter(picture, 2, np.float32, "mirror")
    for time in np.arange(planes) - planes / 2:
        seen = len(picture) / 2 + places + time * flow + rng.normal(0, shake, (2, 1, 1))
        yield ndimage.map_coordinates(coefficients, seen, order=2, mode="mirror", prefilter=False)


def clip(rng, photos, planes, side):
    """A camera moves over a photo, and something else may move in front of it."""

    def layer(kind, speed):
        return np.array(list(_moving(rng, kind(rng, side + side // 2 + _MARGIN), planes, side, speed)))

    back = layer(one_of(rng, {photos.dense: 3, photos.grey: 2}), log_uniform(rng, 0.1, 3))
    if rng.random() < 0.4:
        return back
    speed, motion = log_uniform(rng, 0.5, 4), rng.integers(2**32)
    outline = smooth_field(rng, side + side // 2 + _MARGIN, log_uniform(rng, 8, 40)) - rng.uniform(0.2, 1)
    front, cover = (
        np.array(list(_moving(np.random.default_rng(motion), each, planes, side, speed)))
        for each in (photos.dense(rng, len(outline)), (20 * outline).clip(-0.5, 0.5) + 0.5)
    )
    return back + cover.clip(0, 1) * (front - back)


def _field(rng, shape, width):
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), width, mode="wrap", truncate=2.5)
    return field / field.std()


def _tissues(rng, shape, spacing):
    """Folded layers of even matter, as in a scan of an organ."""
    width = log_uniform(rng, 2, 7)
    field = sum(_field(rng, shape, (w / spacing, w, w)) * w**1.2 for w in (width / 2, width, 2.5 * width))
    levels = np.sort(rng.normal(0, 0.8, rng.integers(2, 6))) * field.std()
    slope = np.sqrt(sum(np.square(each) for each in np.gradient(field))) * rng.uniform(0.8, 2) + 1e-6
    values = rng.random(len(levels) + 1)
    steps = (
        ((field - level) / slope + 0.5).clip(0, 1) * step for level, step in zip(levels, np.diff(values), strict=True)
    )
    return values[0] + sum(steps) + log_uniform(rng, 0.003, 0.05) * _field(rng, shape, rng.uniform(0.5, 2))


def _specimen(rng, shape, spacing):
    """Cells with textured insides, spots and tubes, blurred more in depth than across."""

    def field(width):
        return _field(rng, shape, (width / spacing, width, width))

    cells = (field(log_uniform(rng, 3, 10)) > rng.uniform(0.3, 1.3)) * np.exp(rng.uniform(0, 0.5) * field(1.5))
    spots = (rng.random(shape) < log_uniform(rng, 1e-4, 3e-3)) * rng.lognormal(3, 0.5, shape)
    width = log_uniform(rng, 3, 8)
    tubes = np.exp(-(field(width) ** 2 + field(width) ** 2) * width**2)
    scene = (
        sum(each * rng.choice([0, 1]) * rng.uniform(0.3, 1) for each in (spots, 3 * tubes))
        + rng.uniform(0.1, 1) * cells
    )
    blur = log_uniform(rng, 0.6, 2)
    scene = ndimage.gaussian_filter(scene, (blur * rng.uniform(1, 3) / spacing, blur, blur))
    return scene / max(np.quantile(scene, 0.999), 1e-6)


def volume(rng, photos, planes, side):
    """Most are finely sampled in depth. Some have planes many pixels apart."""
    spacing = 1 if rng.random() < 0.5 else log_uniform(rng, 0.7, 6)
    return rng.choice([_tissues, _specimen])(rng, (planes + 4, side, side), spacing)[2:-2]


def series(rng, photos, planes, side):
    """A scene that stands still or drifts a little, in which some places flash up and decay."""
    kind = one_of(rng, {scenes.specimen: 6, photos.dense: 2, photos.grey: 1, scenes.stars: 1})
    scene = kind(rng, side + _MARGIN).astype(np.float32).clip(0, 3)
    if rng.random() < 0.6:
        frames = np.repeat(scene[None, :side, :side], planes, axis=0)
    else:
        frames = np.array(list(_moving(rng, scene, planes, side, log_uniform(rng, 0.03, 0.7))))
    frames *= np.exp(-np.arange(planes) * rng.choice([0, log_uniform(rng, 0.002, 0.05)]))[:, None, None]
    rows, columns = np.indices((side, side), np.float32)
    for _ in range(rng.choice([0, rng.integers(2 * planes)])):
        (y, x), since = rng.uniform(0, side, 2), np.arange(planes) - rng.integers(-2, planes)
        spot = np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * log_uniform(rng, 1, 6) ** 2))
        course = (since >= 0) * np.exp(-since.clip(0) / log_uniform(rng, 0.1, 6)) * log_uniform(rng, 0.1, 1.5)
        frames += (course[:, None, None] * spot).astype(np.float32)
    return frames


def noisy_stack(rng, photos, planes, side):
    """A noisy stack and the clean one, in units of the noise's σ."""
    kind = one_of(rng, {clip: 4, volume: 3.5, series: 2.5})
    clean = kind(rng, photos, planes, side)[:: rng.choice([1, -1])]
    if kind is not clip and rng.random() < 0.3:
        return counted(rng, log_uniform(rng, 0.5, 100) * (clean.clip(0) + log_uniform(rng, 0.003, 0.3)))
    clean = clean * 255 / (log_uniform(rng, 9, 55) if kind is clip or rng.random() < 0.6 else log_uniform(rng, 4, 250))
    return clean + rng.standard_normal(clean.shape, np.float32) * rng.lognormal(0, 0.02), clean


def staged(noisy, clean, preset, *, steps, window=None):
    """The working space, the tile after the first `steps` for stacks, and the clean planes. None if none are linked."""
    noisy, clean, here = *(Volume(each[..., None].astype(np.float32), "Q") for each in (noisy, clean)), Workers(1)
    early = replace(preset, for_stacks=preset.for_stacks[:steps], stages=(), published_only=True)
    denoiser = Denoiser.fit(noisy, NoiseModel((ChannelNoise(1.0),)), early, DenoiseOptions(), here)
    if not denoiser.spanned:
        return None
    planes, truths = (
        [denoiser.enter(each, index, window or each.whole[1:], here).plane for index in each.plane_indices()]
        for each in (noisy, clean)
    )
    tile = Tile(tuple(planes), shape=(len(planes),))
    for step in denoiser.steps:
        tile = step.apply(tile, here)
    return denoiser.space, tile, [truth.noisy.pixels for truth in truths]
