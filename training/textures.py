"""Clean scenes that are fine texture from edge to edge, as sand, fur and foliage are. They most resemble noise."""

import numpy as np
from PIL import Image, ImageDraw
from scenes import log_uniform, one_of, smooth_field, turned
from scipy import ndimage


def _busyness(crop):
    """Of its quieter parts, so that a few edges do not count."""
    steps = np.abs(np.diff(crop, axis=0))[:, 1:] + np.abs(np.diff(crop, axis=1))[1:]
    rows, columns = (size // 6 for size in steps.shape)
    return np.quantile(steps[: 6 * rows, : 6 * columns].reshape(rows, 6, columns, 6).mean(axis=(1, 3)), 0.15)


def _quilted(rng, photos, side):
    """The busiest small crop of a few photos, mirrored out over the frame."""
    small = int(log_uniform(rng, 36, 110))
    source = photos.dense(rng, 360) if rng.random() < 0.7 else photos.grey(rng, 300, log_uniform(rng, 0.3, 1))
    corners = rng.integers(len(source) - small, size=(int(log_uniform(rng, 6, 40)), 2))
    crop = max((source[top : top + small, left : left + small] for top, left in corners), key=_busyness)
    if rng.random() < 0.4:
        size = int(small * rng.uniform(0.6, 1.3))
        crop = np.asarray(Image.fromarray(np.ascontiguousarray(crop)).resize((size, size), Image.Resampling.LANCZOS))
    crop = crop - rng.random() * (ndimage.gaussian_filter(crop, 8) - crop.mean())
    return np.pad(turned(rng, crop), (0, side), "reflect")[:side, :side]


def _heaped(rng, photos, side):
    """Grains or blades that hide one another: the dead-leaves model of Matheron, lit from one side."""
    fine, radius, stretch = side + side // 2, log_uniform(rng, 1.2, 6), one_of(rng, {1: 1, rng.uniform(2, 8): 1})
    picture, count = Image.new("F", (fine, fine), 0.2), min(5000, int(0.6 * fine**2 / (stretch * radius**2)))
    draw, headings = ImageDraw.Draw(picture), rng.uniform(0, 7) + rng.normal(0, log_uniform(rng, 0.2, 3), count)
    sizes, places = radius * (1 + rng.pareto(2.5, count).clip(0, 5)), rng.uniform(0, fine, (count, 2))
    ends = places + 2 * stretch * sizes[:, None] * np.c_[np.cos(headings), np.sin(headings)]
    shades = rng.lognormal(0, rng.uniform(0.2, 0.6), count) * np.linspace(rng.uniform(0.1, 0.4), 0.5, count)
    for line, size, shade in zip(np.c_[places, ends].tolist(), sizes.tolist(), shades.tolist(), strict=True):
        draw.line(line, fill=shade, width=round(2 * size / stretch**0.3))
    scene = np.asarray(picture.resize((side, side), Image.Resampling.LANCZOS))
    return scene + rng.uniform(0, 0.8) * (scene - np.roll(scene, 1, rng.integers(2)))


def texture(rng, photos, side):
    scene = one_of(rng, {_quilted: 5, _heaped: 1})(rng, photos, side).clip(0.01, 1) ** log_uniform(rng, 0.7, 1.4)
    light = 1 + rng.uniform(0, 0.12) * smooth_field(rng, side, log_uniform(rng, 12, 60))
    scene = (scene.mean() + (scene - scene.mean()) * log_uniform(rng, 0.6, 1.4)) * light
    if rng.random() < 0.5:
        # Something stands in front of it.
        front = ndimage.uniform_filter(1.0 * (smooth_field(rng, side, 40) > rng.uniform(0, 1.3)), 2)
        scene += front * (photos.dense(rng, side) - scene)
    return scene.clip(0, 1).astype(np.float32)
