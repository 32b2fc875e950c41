"""Graphics, which are no measurement and must stay as they are, and fine structure that is not noise."""

import io

import numpy as np
import scenes
from draws import log_uniform, one_of, smooth_field
from numpy.random import Generator
from PIL import Image
from scenes import Photos
from scipy import ndimage

from pksvd_cli.training.examples import random_dihedral


def _as_picture(image: np.ndarray) -> Image.Image:
    """From the scale 0–255."""
    return Image.fromarray(image.round().clip(0, 255).astype(np.uint8))


def through_jpeg(rng: Generator, image: np.ndarray, quality: int | np.integer) -> np.ndarray:
    """On the scale 0–255. Half of the time, the blocks do not start at the picture's corner, as after a crop."""
    top, left = rng.integers(8, size=2) * rng.integers(2)
    framed = np.pad(image, [(top, 0), (left, 0), (0, 0)][: image.ndim], "edge")
    saved = io.BytesIO()
    _as_picture(framed).save(saved, "JPEG", quality=int(quality), subsampling=int(rng.choice([0, 1, 2, 2])))
    return np.asarray(Image.open(saved), np.float32)[top:, left:]


def _label_map(rng: Generator, side: int) -> np.ndarray:
    """A map of classes, or of numbered objects."""
    field = smooth_field(rng, side, log_uniform(rng, 0.6, 8)) + rng.choice([0, 1]) * smooth_field(rng, side, 12)
    if rng.random() < 0.3:
        labels, _ = ndimage.label(field > rng.uniform(0, 1.5))
        return 255 * labels / max(labels.max(), 1)
    count = int(log_uniform(rng, 2, 14))
    shares = rng.dirichlet(np.full(count, 4))
    edges = np.quantile(field[::4, ::4], np.cumsum(shares)[:-1])
    values = np.linspace(0, 255, count) if rng.random() < 0.6 else rng.integers(256, size=count)
    return values[np.digitize(field, edges)]


def _ordered_dither(rng: Generator, photo: np.ndarray, levels: int) -> np.ndarray:
    """With Bayer's threshold matrix."""
    matrix = np.zeros((1, 1))
    for _ in range(rng.integers(1, 4)):
        matrix = np.block([[4 * matrix, 4 * matrix + 2], [4 * matrix + 3, 4 * matrix + 1]])
    screen = np.resize(np.tile((matrix + 0.5) / matrix.size, len(photo) // len(matrix)), photo.shape[:2])
    if photo.ndim == 3:
        screen = screen[..., None]
    return np.floor(photo * (levels - 1) + screen) * 255 / (levels - 1)


def _dithered(rng: Generator, photo: np.ndarray) -> np.ndarray:
    """Mostly by Floyd–Steinberg error diffusion."""
    levels = one_of(rng, {2: 5, 3: 1, 4: 1, 8: 1})
    if rng.random() < 0.3:
        return _ordered_dither(rng, photo, levels)
    picture = _as_picture(255 * photo).convert("RGB")
    if photo.ndim == 3:
        palette = picture.quantize(int(log_uniform(rng, 4, 24)), Image.Quantize.FASTOCTREE)
        indexed = picture.quantize(palette=palette) if rng.random() < 0.6 else picture.convert("P")
        return np.asarray(indexed.convert("RGB"))
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.linspace(0, 255, levels).astype(int).repeat(3).tolist())
    return np.asarray(picture.quantize(palette=palette).convert("L"))


def _ramp(rng: Generator, side: int) -> np.ndarray:
    """Half of them run along an axis."""
    slopes = rng.uniform(-1, 1, 2) * rng.permutation([1, rng.random() < 0.5])
    ramp = np.tensordot(slopes, np.indices((side, side)), 1)
    return (ramp - ramp.min()).round().clip(0, 255)


def _in_two_colours(rng: Generator, grey: np.ndarray) -> np.ndarray:
    dark, light = rng.integers(256, size=(2, 3)) if rng.random() < 0.7 else (np.zeros(3), np.full(3, 255))
    return (dark + (light - dark) * grey[..., None] / 255).round()


def drawing(rng: Generator, photos: Photos, side: int, colour: bool, *, part: bool = False) -> np.ndarray:
    """Graphics on the scale 0–255. A `part` of a picture may also be blank, or a legend's ramp."""
    if part:
        kind = one_of(rng, {"page": 4, "labels": 1, "dither": 0.5, "blank": 4, "ramp": 2})
    else:
        kind = one_of(rng, {"page": 8, "labels": 3, "dither": 5})
    if kind == "dither":
        photo = photos.colour(rng, side) if colour else photos.grey(rng, side)
        return _dithered(rng, photo).astype(np.float32)
    if kind == "ramp":
        image = _ramp(rng, side)
    elif kind == "blank":
        image = np.full((side, side), rng.choice([0, 0, 255, int(rng.integers(256))]))
    elif kind == "page":
        image = 255 * scenes.page(rng, side, crowded=rng.random() < 0.5)
    else:
        image = _label_map(rng, side)
    if colour:
        image = _in_two_colours(rng, image)
    if kind == "page" and not part and rng.random() < 0.7:
        return through_jpeg(rng, image, rng.integers(60, 96))
    return image.astype(np.float32)


def region(rng: Generator, side: int) -> np.ndarray:
    """A mask of where a caption, a legend or a border lies."""
    rows, columns = np.indices((side, side)) - side / 2
    kind = one_of(rng, {"strip": 4, "box": 2, "rotated": 2, "round": 1})
    if kind == "strip":
        return random_dihedral(rng, rows > side / 2 - log_uniform(rng, 8, 0.8 * side))
    if kind == "box":
        y, x = rng.uniform(-side / 2, side / 2, 2)
        half_height, half_width = rng.uniform(6, side / 3, 2)
        return (np.abs(rows - y) < half_height) & (np.abs(columns - x) < half_width)
    if kind == "round":
        return np.hypot(rows, columns) > rng.uniform(0.3, 0.6) * side
    rotated = (rows + 1j * columns) * np.exp(1j * rng.uniform(0, 2))
    return np.maximum(np.abs(rotated.real), np.abs(rotated.imag)) > rng.uniform(0.3, 0.55) * side


def halftone(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """A scan of a printed picture, from 0 to 1."""
    angle = rng.choice([np.pi / 4, rng.random()])
    phases = np.add.outer(np.arange(side), 1j * np.arange(side)) * np.exp(1j * angle)
    phases *= 2 * np.pi / log_uniform(rng, 3, 10)
    screen = 0.5 + (np.cos(phases.real) + np.cos(phases.imag)) / 4
    is_paper = photos.grey(rng, side) > screen
    return ndimage.gaussian_filter(0.08 + 0.85 * is_paper, rng.uniform(0.4, 1))


def cfa_image(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """The linear values under a colour filter array, from 0 to 1. Some arrays are quad Bayer, and some are random."""
    light = photos.colour(rng, side) ** 2.2 * np.array([rng.uniform(0.35, 0.8), 1, rng.uniform(0.35, 0.8)])
    filters = random_dihedral(rng, np.array([[0, 1], [1, 2]]))
    if rng.random() < 0.25:
        filters = np.kron(filters, np.ones((2, 2), int)) if rng.random() < 0.5 else rng.choice([0, 1, 1, 2], (6, 6))
    sites = np.tile(filters, (side // 2, side // 2))[:side, :side]
    return np.take_along_axis(light, sites[..., None], axis=-1)[..., 0]
