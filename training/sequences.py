"""Stacks to train on: clips, volumes and time series. Clean ones are (planes, side, side), from 0 to about 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scenes
from draws import any_of, log_uniform, one_of, smooth_field
from numpy.random import Generator
from scenes import Pair, Photos, SceneMaker, stabilised_counts
from scipy import ndimage

from pksvd_cli.denoising.presets import Kind, Preset
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.search_paths import Links
from pksvd_cli.stages.stage import Plane
from pksvd_cli.training.examples import EarlierStages, first_stages, white_noise
from pksvd_cli.volume.volume import Region, Volume

# A picture is larger than the frames that are cut from it by at least this many pixels.
_MARGIN = 48


def _moving(rng: Generator, picture: np.ndarray, planes: int, side: int, speed: float) -> np.ndarray:
    """A picture that pans, rotates, zooms and bends, seen through pixels that may be too coarse for it.

    `speed` is in pixels for each frame.
    """
    scale = min(rng.uniform(1, 1.5), len(picture) / (side + _MARGIN))
    positions = (np.indices((side, side), np.float32) - side / 2) * scale
    velocity = rng.normal(0, speed, (2, 1, 1))
    affine = rng.normal(0, speed / side, (2, 2))
    bend = rng.uniform(0, 0.5) * speed * np.array([smooth_field(rng, side, log_uniform(rng, 15, 60)) for _ in range(2)])
    flow = velocity + np.tensordot(affine, positions, 1) + bend
    shake = rng.choice([0, 0.3]) * speed
    coefficients = ndimage.spline_filter(picture, 2, np.float32, "mirror")
    frames = []
    for time in np.arange(planes) - planes / 2:
        seen = len(picture) / 2 + positions + time * flow + rng.normal(0, shake, (2, 1, 1))
        frames.append(ndimage.map_coordinates(coefficients, seen, order=2, mode="mirror", prefilter=False))
    return np.array(frames)


def _clip(rng: Generator, photos: Photos, planes: int, side: int) -> np.ndarray:
    """A camera moves over a photo, and something else may move in front of it."""
    large = side + side // 2 + _MARGIN
    makers: dict[SceneMaker, float] = {photos.dense: 3, photos.grey: 2}
    make_scene = one_of(rng, makers)
    speed = log_uniform(rng, 0.1, 3)
    back = _moving(rng, make_scene(rng, large), planes, side, speed)
    if rng.random() < 0.4:
        return back

    speed = log_uniform(rng, 0.5, 4)
    motion_seed = rng.integers(2**32)
    outline = smooth_field(rng, large, log_uniform(rng, 8, 40)) - rng.uniform(0.2, 1)
    mask = (20 * outline).clip(-0.5, 0.5) + 0.5
    front = _moving(np.random.default_rng(motion_seed), photos.dense(rng, large), planes, side, speed)
    opacity = _moving(np.random.default_rng(motion_seed), mask, planes, side, speed)
    return back + opacity.clip(0, 1) * (front - back)


def _field(rng: Generator, shape: tuple[int, ...], width: float, spacing: float = 1) -> np.ndarray:
    """A Gaussian random field of unit variance, in planes that lie `spacing` pixels apart."""
    noise = rng.standard_normal(shape, np.float32)
    field = ndimage.gaussian_filter(noise, (width / spacing, width, width), mode="wrap", truncate=2.5)
    return field / field.std()


def _tissues(rng: Generator, shape: tuple[int, ...], spacing: float) -> np.ndarray:
    """Folded layers of even matter, as in a scan of an organ."""
    width = log_uniform(rng, 2, 7)
    field = sum(_field(rng, shape, each, spacing) * each**1.2 for each in (width / 2, width, 2.5 * width))
    levels = np.sort(rng.normal(0, 0.8, int(rng.integers(2, 6)))) * np.std(field)
    slope = np.sqrt(sum(np.square(each) for each in np.gradient(field))) * rng.uniform(0.8, 2) + 1e-6
    values = rng.random(len(levels) + 1)
    edges = [
        ((field - level) / slope + 0.5).clip(0, 1) * step for level, step in zip(levels, np.diff(values), strict=True)
    ]
    grain = log_uniform(rng, 0.003, 0.05) * _field(rng, shape, rng.uniform(0.5, 2))
    return values[0] + sum(edges) + grain


def _specimen(rng: Generator, shape: tuple[int, ...], spacing: float) -> np.ndarray:
    """Cells with textured insides, spots and tubes, blurred more in depth than across."""

    def field(width: float) -> np.ndarray:
        return _field(rng, shape, width, spacing)

    is_inside = field(log_uniform(rng, 3, 10)) > rng.uniform(0.3, 1.3)
    cells = is_inside * np.exp(rng.uniform(0, 0.5) * field(1.5))
    spots = (rng.random(shape) < log_uniform(rng, 1e-4, 3e-3)) * rng.lognormal(3, 0.5, shape)
    # Two fields are both zero along curves.
    width = log_uniform(rng, 3, 8)
    tubes = np.exp(-(field(width) ** 2 + field(width) ** 2) * width**2)
    details = sum(each * rng.choice([0, 1]) * rng.uniform(0.3, 1) for each in (spots, 3 * tubes))
    scene = details + rng.uniform(0.1, 1) * cells
    blur = log_uniform(rng, 0.6, 2)
    scene = ndimage.gaussian_filter(scene, (blur * rng.uniform(1, 3) / spacing, blur, blur))
    return scene / max(np.quantile(scene, 0.999), 1e-6)


def _volume(rng: Generator, planes: int, side: int) -> np.ndarray:
    """Most are finely sampled in depth. Some have planes many pixels apart."""
    spacing = 1 if rng.random() < 0.5 else log_uniform(rng, 0.7, 6)
    make_volume = any_of(rng, _tissues, _specimen)
    return make_volume(rng, (planes + 4, side, side), spacing)[2:-2]


def _flash(rng: Generator, planes: int, side: int) -> np.ndarray:
    """A spot that lights up at once and decays exponentially."""
    rows, columns = np.indices((side, side), np.float32)
    y, x = rng.uniform(0, side, 2)
    since = np.arange(planes) - rng.integers(-2, planes)
    spot = np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * log_uniform(rng, 1, 6) ** 2))
    course = (since >= 0) * np.exp(-since.clip(0) / log_uniform(rng, 0.1, 6)) * log_uniform(rng, 0.1, 1.5)
    return (course[:, None, None] * spot).astype(np.float32)


def _series(rng: Generator, photos: Photos, planes: int, side: int) -> np.ndarray:
    """A scene that stands still or drifts a little. It may bleach, and flash up in some places."""
    makers: dict[SceneMaker, float] = {scenes.specimen: 6, photos.dense: 2, photos.grey: 1, scenes.stars: 1}
    make_scene = one_of(rng, makers)
    scene = make_scene(rng, side + _MARGIN).astype(np.float32).clip(0, 3)
    if rng.random() < 0.6:
        frames = np.repeat(scene[None, :side, :side], planes, axis=0)
    else:
        frames = _moving(rng, scene, planes, side, log_uniform(rng, 0.03, 0.7))
    bleaching = any_of(rng, 0.0, log_uniform(rng, 0.002, 0.05))
    frames *= np.exp(-np.arange(planes) * bleaching)[:, None, None]
    flashes = any_of(rng, 0, int(rng.integers(2 * planes)))
    for _ in range(flashes):
        frames += _flash(rng, planes, side)
    return frames


def noisy_stack(rng: Generator, photos: Photos, planes: int, side: int) -> Pair:
    """A noisy stack and the clean one, in units of the noise's σ."""
    kind = one_of(rng, {"clip": 4, "volume": 3.5, "series": 2.5})
    if kind == "clip":
        clean = _clip(rng, photos, planes, side)
    elif kind == "volume":
        clean = _volume(rng, planes, side)
    else:
        clean = _series(rng, photos, planes, side)
    clean = clean[:: any_of(rng, 1, -1)]
    if kind != "clip" and rng.random() < 0.3:
        return stabilised_counts(rng, log_uniform(rng, 0.5, 100) * (clean.clip(0) + log_uniform(rng, 0.003, 0.3)))
    sigmas = (9, 55) if kind == "clip" or rng.random() < 0.6 else (4, 250)
    clean = clean * 255 / log_uniform(rng, *sigmas)
    return clean + rng.standard_normal(clean.shape, np.float32) * rng.lognormal(0, 0.02), clean


class StagedStack(NamedTuple):
    """A stack after its first stages. `clean` has each plane's reference (C, height, width) in the working space."""

    space: WorkingSpace
    planes: tuple[Plane, ...]
    links: Links
    clean: list[np.ndarray]


def staged(pair: Pair, preset: Preset, *, stages: int, window: Region | None = None) -> StagedStack | None:
    """After this many of the preset's stages for stacks. None if the planes are not coherent enough for those."""
    noisy, clean = (Volume(each[..., None].astype(np.float32), "Q") for each in pair)
    shortened = replace(first_stages(preset, Kind.STACK, stages), robust=False)
    earlier = EarlierStages.fit(noisy, white_noise(1.0, 1), shortened)
    if not earlier.pipeline.spanned:
        return None
    tile = earlier.estimate(window)
    assert tile.links is not None
    return StagedStack(earlier.space, tile.planes, tile.links, earlier.reference(clean, window))
