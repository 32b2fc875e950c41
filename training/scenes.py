"""Clean scenes to train on: crops of the training photos, and pictures drawn at random.

Each is a float array on about the scale 0–1, with the shape (side, side) or (side, side, 3).
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
from draws import any_of, log_uniform, one_of, smooth_field, zero_unless
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, stats

from pksvd_cli.training.examples import random_dihedral

# It takes the generator and the side.
SceneMaker = Callable[[Generator, int], np.ndarray]
# A noisy image and the clean one.
Pair = tuple[np.ndarray, np.ndarray]

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# One in so many files of a set is held out, to validate on.
_HELD_OUT_EVERY = 16
_TRAIN400_SIDE = 180
# The further sets are many small pictures, and get this share of the draws.
_FURTHER_SHARE = 0.3
_LETTERS = list("etaoinshrdlucmfwypvbgkxz      ETAMSR0123456789.,")


def _split(paths: Iterable[Path], validation: bool) -> list[Path]:
    return [path for index, path in enumerate(sorted(paths)) if (index % _HELD_OUT_EVERY == 7) == validation]


@cache
def read_picture(path: Path) -> Image.Image:
    with Image.open(path) as picture:
        return picture.convert("L" if picture.mode == "L" else "RGB")


class Photos:
    """The training or the validation part of the clean sets in the folder `data`, with any `further` sets there."""

    def __init__(self, data: Path, validation: bool = False, further: Iterable[str] = ()) -> None:
        self._small = _split(data.glob("train400/*"), validation)
        self._large = _split([*data.glob("train_photos/*"), *data.glob("train_colour/*")], validation)
        if not (self._small and self._large):
            raise SystemExit(f"{data} needs at least 8 pictures in train400, and 8 in train_photos and train_colour")
        self._further = [path for name in further for path in _split(data.glob(f"{name}/*"), validation)]
        self.paths = [*self._small, *self._large, *self._further]

    def dense(self, rng: Generator, side: int) -> np.ndarray:
        """Grey crops of web pictures, side by side."""
        count = math.ceil(side / _TRAIN400_SIDE)
        chosen = rng.choice(len(self._small), count * count)
        crops = [random_dihedral(rng, np.asarray(read_picture(self._small[index]))) for index in chosen]
        sheet = np.block([crops[row * count : (row + 1) * count] for row in range(count)])
        top, left = rng.integers(len(sheet) - side + 1, size=2)
        return sheet[top : top + side, left : left + side] / np.float32(255)

    def colour(self, rng: Generator, side: int, zoom: float | None = None) -> np.ndarray:
        """Scaling down packs a photo with detail, and scaling up makes it as soft as a large sensor's."""
        is_further = self._further and rng.random() < _FURTHER_SHARE
        photo = read_picture(any_of(rng, *(self._further if is_further else self._large)))
        if zoom is None:
            zoom = one_of(rng, {1.0: 4, rng.uniform(0.45, 1): 5, rng.uniform(1, 2): 1})
        span = min(round(side / zoom), *photo.size)
        left, top = (int(rng.integers(extent - span + 1)) for extent in photo.size)
        crop = photo.resize((side, side), Image.Resampling.LANCZOS, (left, top, left + span, top + span))
        channels = rng.permutation(3) if rng.random() < 0.15 else slice(None)
        return random_dihedral(rng, np.asarray(crop))[..., channels] / np.float32(255)

    def colourised(self, rng: Generator, side: int) -> np.ndarray:
        """Dense grey crops, given colours that change where their brightness does."""
        grey = self.dense(rng, side)
        guide = ndimage.gaussian_filter(grey, log_uniform(rng, 0.6, 2))

        def colour_offset() -> np.ndarray:
            waves = np.sin(rng.uniform(2, 9) * guide + 2 * smooth_field(rng, side, log_uniform(rng, 15, 60)))
            return log_uniform(rng, 0.02, 0.25) * (waves + smooth_field(rng, side, 40)) * (0.1 + guide * (1 - guide))

        red = 1.5 * colour_offset()
        blue = 2 * colour_offset()
        green = -(LUMA[0] * red + LUMA[2] * blue) / LUMA[1]  # So the luma stays as it was.
        return (grey[..., None] + np.dstack([red, green, blue])).clip(0, 1)

    def grey(self, rng: Generator, side: int, zoom: float | None = None) -> np.ndarray:
        return self.colour(rng, side, zoom) @ LUMA


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def page(rng: Generator, side: int, *, crowded: bool = False) -> np.ndarray:
    """Text and rules on even paper. A `crowded` page is full of small print."""
    heights = (7, 14) if crowded else (8, 32)
    spacings = (0.95, 1.3) if crowded else (1.1, 2)
    height = int(log_uniform(rng, *heights))
    paper = any_of(rng, 0, 255, int(rng.integers(256)))
    ink = 255 if paper < 128 else 0
    if rng.random() < 0.5:
        ink = (paper + int(rng.integers(50, 206))) % 256
    pitch = int(height * rng.uniform(*spacings))

    picture = Image.new("L", (side, side), paper)
    draw = ImageDraw.Draw(picture)
    draw.fontmode = "1" if rng.random() < 0.2 else "L"
    for top in range(0, side, pitch):
        letters = rng.choice(_LETTERS, int(2.4 * side / height))
        if not crowded:
            letters = letters[: rng.integers(3 * len(letters))]
        draw.text((1, top), "".join(letters), fill=ink, font=_font(height))
    figures: list[Callable[..., None]] = [draw.line, draw.rectangle, draw.ellipse]
    for _ in range(rng.integers(6)):
        corners = np.sort(rng.integers(side, size=(2, 2)), axis=0).ravel().tolist()
        draw_figure = any_of(rng, *figures)
        draw_figure(corners, width=int(rng.integers(1, 4)))
    return np.asarray(picture) / np.float32(255)


def _cells(rng: Generator, side: int) -> np.ndarray:
    radius = log_uniform(rng, 4, 40)
    count = 1 + int(log_uniform(rng, 0.08, 1) * side**2 / (4 * radius**2))
    picture = Image.new("F", (2 * side, 2 * side))
    draw = ImageDraw.Draw(picture)
    angles = np.linspace(0, 2 * np.pi, 40)
    for _ in range(count):
        wobble = sum(rng.normal(0, 0.2 / waves) * np.cos(waves * angles + rng.uniform(0, 7)) for waves in (2, 3, 5))
        outline = 2 * radius * rng.uniform(0.6, 1.3) * (1 + wobble) * np.exp(1j * angles)
        points = np.c_[outline.real, outline.imag] + rng.uniform(0, 2 * side, 2)
        level = rng.uniform(0.3, 1)
        draw.polygon(points.ravel().tolist(), fill=level)
        if rng.random() < 0.2:
            draw.line(points.ravel().tolist(), fill=1.5 * level, width=3)
    mottling = np.exp(rng.uniform(0, 0.4) * smooth_field(rng, side, log_uniform(rng, 1, 6)))
    return np.asarray(picture.reduce(2)) * mottling


def _filaments(rng: Generator, side: int) -> np.ndarray:
    steps = int(log_uniform(rng, 4, 80))
    bend = log_uniform(rng, 0.02, 0.5)
    count = 1 + int(log_uniform(rng, 0.002, 0.04) * side**2 / steps)
    picture = Image.new("F", (2 * side, 2 * side))
    draw = ImageDraw.Draw(picture)
    for _ in range(count):
        headings = rng.uniform(0, 7) + np.cumsum(rng.normal(0, bend, steps))
        path = np.cumsum(6 * np.exp(1j * headings))
        points = np.c_[path.real, path.imag] + rng.uniform(0, 2 * side, 2)
        draw.line(points.ravel().tolist(), fill=rng.uniform(0.2, 1), width=int(rng.integers(1, 6)))
    shading = np.exp(rng.uniform(0, 0.7) * smooth_field(rng, side, side / 8))
    return np.asarray(picture.reduce(2)) * shading


def _spots(rng: Generator, side: int) -> np.ndarray:
    count = 1 + int(log_uniform(rng, 0.0003, 0.02) * side**2)
    rows, columns = rng.integers(side, size=(2, count))
    scene = np.zeros((side, side), np.float32)
    np.add.at(scene, (rows, columns), rng.lognormal(0, 0.5, count))
    scene = ndimage.gaussian_filter(scene, log_uniform(rng, 0.6, 3))
    return scene / scene.max()


def _clouds(rng: Generator, side: int) -> np.ndarray:
    slope = rng.uniform(0.5, 1.5)
    field = sum(width**slope * smooth_field(rng, side, width) for width in (1.5, 4, 10, 25))
    return np.clip(field / np.std(field) / 3 + rng.uniform(-0.1, 0.8), 0, None)


def specimen(rng: Generator, side: int) -> np.ndarray:
    """What a microscope sees: cells, filaments, spots and haze, blurred by the optics, on a dark ground."""
    kinds = (_cells, _cells, _filaments, _spots, _clouds)
    chosen = rng.choice(len(kinds), int(rng.integers(1, 4)))
    sharp = sum(log_uniform(rng, 0.2, 1) * kinds[index](rng, side) for index in chosen)
    haze = ndimage.uniform_filter(ndimage.uniform_filter(sharp, 13), 13)
    hazy = sharp + rng.choice([0, rng.random()]) * haze
    scene = ndimage.gaussian_filter(hazy, log_uniform(rng, 0.6, 2.5)).clip(0)
    return scene / max(np.quantile(scene[::3, ::3], 0.999), scene.max() / 4, 1e-6)


def stars(rng: Generator, side: int) -> np.ndarray:
    """A few bright stars and many faint ones, of which the faintest peak at about 0.01. Some skies have a glow."""
    count = 1 + int(log_uniform(rng, 0.0003, 0.08) * side**2)
    rows, columns = rng.integers(side, size=(2, count))
    fluxes = rng.pareto(rng.uniform(0.8, 2), count).clip(0, 3e3) + 1
    sky = np.zeros((side, side), np.float32)
    np.add.at(sky, (rows, columns), fluxes)
    sky = ndimage.shift(sky, rng.uniform(-0.5, 0.5, 2), order=1)
    seeing = log_uniform(rng, 0.7, 2.5)
    wings = rng.uniform(0, 0.4)
    sky = ndimage.gaussian_filter(sky, seeing) + wings * ndimage.gaussian_filter(sky, 2.2 * seeing)
    glow = rng.choice([0, log_uniform(rng, 0.3, 10)]) * _clouds(rng, side)
    return 0.01 * (2 * np.pi * seeing**2 * sky + glow)


def pattern(rng: Generator, side: int) -> np.ndarray:
    """Gratings and lattices, as in cloth, crystals and test charts."""
    rows, columns = np.indices((side, side), np.float32)
    warp = rng.uniform(0, 4) * smooth_field(rng, side, 30)
    period = log_uniform(rng, 2.5, 16)
    first_angle = zero_unless(rng, rng.uniform(0, 7), 0.7)
    count = rng.integers(1, 4)
    angles = first_angle + np.pi * np.arange(count) / count
    waves = sum(np.cos((rows * np.cos(each) + columns * np.sin(each) + warp) * 2 * np.pi / period) for each in angles)
    contrast = (0.6 + rng.uniform(0, 0.5) * smooth_field(rng, side, 25)).clip(0, 1)
    return 0.5 + 0.3 * np.tanh(log_uniform(rng, 0.3, 3) * waves) * contrast + 0.05 * smooth_field(rng, side, 20)


def stained(rng: Generator, side: int) -> np.ndarray:
    """Three stains of one specimen, which bleed into each other's channels."""
    stains = np.stack([specimen(rng, side) for _ in range(3)], axis=-1)
    mixing = np.eye(3) * rng.random(3) + rng.random((3, 3)) * rng.random()
    return stains @ mixing.astype(np.float32) / 2


def _anscombe(counts: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(counts + 3 / 8)


def stabilised_counts(rng: Generator, photons: np.ndarray) -> Pair:
    """Poisson counts with these means after Anscombe's transform, and what that gives on average."""
    rates = np.r_[0, np.geomspace(1e-3, 50, 200)]
    counts = np.arange(150)
    bias = stats.poisson.pmf(counts, rates[:, None]) @ _anscombe(counts) - _anscombe(rates)
    return _anscombe(rng.poisson(photons)), _anscombe(photons) + np.interp(photons, rates, bias)
