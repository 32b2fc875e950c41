"""Clean scenes that are fine texture from edge to edge, as sand, fur and foliage are. They most resemble noise."""

import numpy as np
from draws import log_uniform, one_of, smooth_field
from numpy.random import Generator
from PIL import Image, ImageDraw
from scenes import Photos
from scipy import ndimage

from pksvd_cli.training.examples import random_dihedral


def _total_variation(crop: np.ndarray) -> float:
    """Of its quieter blocks of 6×6 pixels, so that a few edges do not count."""
    steps = np.abs(np.diff(crop, axis=0))[:, 1:] + np.abs(np.diff(crop, axis=1))[1:]
    rows, columns = (size // 6 for size in steps.shape)
    blocks = steps[: 6 * rows, : 6 * columns].reshape(rows, 6, columns, 6)
    return float(np.quantile(blocks.mean(axis=(1, 3)), 0.15))


def _mirrored_crop(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """The busiest small crop of a few photos, mirrored out over the frame."""
    small = int(log_uniform(rng, 36, 110))
    source = photos.dense(rng, 360) if rng.random() < 0.7 else photos.grey(rng, 300, log_uniform(rng, 0.3, 1))
    corners = rng.integers(len(source) - small, size=(int(log_uniform(rng, 6, 40)), 2))
    crop = max((source[top : top + small, left : left + small] for top, left in corners), key=_total_variation)
    if rng.random() < 0.4:
        size = int(small * rng.uniform(0.6, 1.3))
        crop = np.asarray(Image.fromarray(np.ascontiguousarray(crop)).resize((size, size), Image.Resampling.LANCZOS))
    shading = ndimage.gaussian_filter(crop, 8) - crop.mean()
    crop = crop - rng.random() * shading
    return np.pad(random_dihedral(rng, crop), (0, side), "reflect")[:side, :side]


def _dead_leaves(rng: Generator, side: int) -> np.ndarray:
    """Grains or blades that hide one another: the dead-leaves model of Matheron, lit from one side."""
    fine_side = side + side // 2
    radius = log_uniform(rng, 1.2, 6)
    stretch = one_of(rng, {1: 1, rng.uniform(2, 8): 1})
    count = min(5000, int(0.6 * fine_side**2 / (stretch * radius**2)))
    headings = rng.uniform(0, 7) + rng.normal(0, log_uniform(rng, 0.2, 3), count)
    sizes = radius * (1 + rng.pareto(2.5, count).clip(0, 5))
    starts = rng.uniform(0, fine_side, (count, 2))
    ends = starts + 2 * stretch * sizes[:, None] * np.c_[np.cos(headings), np.sin(headings)]
    shades = rng.lognormal(0, rng.uniform(0.2, 0.6), count) * np.linspace(rng.uniform(0.1, 0.4), 0.5, count)

    picture = Image.new("F", (fine_side, fine_side), 0.2)
    draw = ImageDraw.Draw(picture)
    for line, size, shade in zip(np.c_[starts, ends].tolist(), sizes.tolist(), shades.tolist(), strict=True):
        draw.line(line, fill=shade, width=round(2 * size / stretch**0.3))
    scene = np.asarray(picture.resize((side, side), Image.Resampling.LANCZOS))
    relief = rng.uniform(0, 0.8)
    return scene + relief * (scene - np.roll(scene, 1, int(rng.integers(2))))


def texture(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """(side, side), from 0 to 1."""
    kind = one_of(rng, {"photo": 5, "dead leaves": 1})
    scene = _mirrored_crop(rng, photos, side) if kind == "photo" else _dead_leaves(rng, side)
    scene = scene.clip(0.01, 1) ** log_uniform(rng, 0.7, 1.4)
    light = 1 + rng.uniform(0, 0.12) * smooth_field(rng, side, log_uniform(rng, 12, 60))
    contrast = log_uniform(rng, 0.6, 1.4)
    scene = (scene.mean() + (scene - scene.mean()) * contrast) * light
    if rng.random() < 0.5:
        # Something stands in front of it.
        is_covered = smooth_field(rng, side, 40) > rng.uniform(0, 1.3)
        opacity = ndimage.uniform_filter(is_covered.astype(float), 2)
        scene += opacity * (photos.dense(rng, side) - scene)
    return scene.clip(0, 1).astype(np.float32)
