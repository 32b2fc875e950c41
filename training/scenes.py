"""Clean scenes to train on: crops of the training photos, and pictures drawn at random.

Each is a float array on about the scale 0–1, with the shape (side, side) or (side, side, 3).
"""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, stats

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Every so many files of a set are kept back, to validate on.
_HELD_BACK = 16


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def one_of(rng, chances):
    """A key of `chances`, drawn in proportion to its value."""
    weights = np.array(list(chances.values()), float)
    return list(chances)[rng.choice(len(weights), p=weights / weights.sum())]


def turned(rng, image):
    """One of the eight ways to lay down the first two axes."""
    return np.rot90(image[::-1] if rng.random() < 0.5 else image, rng.integers(4))


def smooth_field(rng, side, width):
    """Gaussian noise of unit variance that varies over `width` pixels."""
    step = max(1, int(width / 2))
    coarse = ndimage.gaussian_filter(rng.standard_normal((side // step + 2,) * 2, np.float32), width / step)
    field = np.asarray(Image.fromarray(coarse).resize((len(coarse) * step,) * 2, Image.Resampling.BICUBIC))
    return (field[:side, :side] - coarse.mean()) / coarse.std()


def split(paths, validation):
    return [path for index, path in enumerate(sorted(paths)) if (index % _HELD_BACK == 7) == validation]


@cache
def opened(path):
    with Image.open(path) as picture:
        return picture.convert("L" if picture.mode == "L" else "RGB")


class Photos:
    """The training or the validation part of the clean sets in the folder `data`."""

    def __init__(self, data: Path, validation=False):
        self._small = split((data / "train400").iterdir(), validation)
        self._large = split([*(data / "train_photos").iterdir(), *(data / "train_colour").iterdir()], validation)
        if not (self._small and self._large):
            raise SystemExit(f"{data} needs at least 8 pictures in train400, and 8 in train_photos and train_colour")

    def dense(self, rng, side):
        """Grey crops of web pictures, side by side."""
        count = -(-side // 180)
        crops = [turned(rng, np.asarray(opened(path))) for path in rng.choice(self._small, count * count)]
        sheet = np.block([crops[row * count : (row + 1) * count] for row in range(count)])
        top, left = rng.integers(len(sheet) - side + 1, size=2)
        return sheet[top : top + side, left : left + side] / np.float32(255)

    def colour(self, rng, side, zoom=None):
        """Scaling down packs a photo with detail, and scaling up makes it as soft as a large sensor's."""
        photo = opened(rng.choice(self._large))
        zoom = zoom or one_of(rng, {1.0: 4, rng.uniform(0.45, 1): 5, rng.uniform(1, 2): 1})
        span = min(round(side / zoom), *photo.size)
        left, top = (rng.integers(extent - span + 1) for extent in photo.size)
        crop = photo.resize((side, side), Image.Resampling.LANCZOS, (left, top, left + span, top + span))
        channels = rng.permutation(3) if rng.random() < 0.15 else slice(None)
        return turned(rng, np.asarray(crop))[..., channels] / np.float32(255)

    def coloured(self, rng, side):
        """Dense grey crops, given colours that change where their brightness does."""
        grey = self.dense(rng, side)
        guide = ndimage.gaussian_filter(grey, log_uniform(rng, 0.6, 2))

        def tint():
            waves = np.sin(rng.uniform(2, 9) * guide + 2 * smooth_field(rng, side, log_uniform(rng, 15, 60)))
            return log_uniform(rng, 0.02, 0.25) * (waves + smooth_field(rng, side, 40)) * (0.1 + guide * (1 - guide))

        red, blue = 1.5 * tint(), 2 * tint()
        return (grey[..., None] + np.dstack([red, -(LUMA[0] * red + LUMA[2] * blue) / LUMA[1], blue])).clip(0, 1)

    def grey(self, rng, side, zoom=None):
        return self.colour(rng, side, zoom) @ LUMA


@cache
def _font(size):
    return ImageFont.load_default(size)


def page(rng, side, *, crowded=False):
    """Text and rules on even paper. A `crowded` page is full of small print."""
    height, paper = int(log_uniform(rng, *((7, 14) if crowded else (8, 32)))), rng.choice([0, 255, rng.integers(256)])
    ink = (paper + rng.integers(50, 206)) % 256 if rng.random() < 0.5 else 255 * (paper < 128)
    picture = Image.new("L", (side, side), int(paper))
    draw, pitch = ImageDraw.Draw(picture), int(height * rng.uniform(*((0.95, 1.3) if crowded else (1.1, 2))))
    draw.fontmode = "1" if rng.random() < 0.2 else "L"
    for top in range(0, side, pitch):
        letters = rng.choice(list("etaoinshrdlucmfwypvbgkxz      ETAMSR0123456789.,"), int(2.4 * side / height))
        draw.text(
            (1, top),
            "".join(letters if crowded else letters[: rng.integers(3 * len(letters))]),
            fill=int(ink),
            font=_font(height),
        )
    for _ in range(rng.integers(6)):
        corners = np.sort(rng.integers(side, size=(2, 2)), axis=0).ravel().tolist()
        rng.choice([draw.line, draw.rectangle, draw.ellipse])(corners, width=int(rng.integers(1, 4)))
    return np.asarray(picture) / np.float32(255)


def _cells(rng, side):
    radius = log_uniform(rng, 4, 40)
    picture = Image.new("F", (2 * side, 2 * side))
    draw, turns = ImageDraw.Draw(picture), np.linspace(0, 2 * np.pi, 40)
    for _ in range(1 + int(log_uniform(rng, 0.08, 1) * side**2 / (4 * radius**2))):
        wobble = sum(rng.normal(0, 0.2 / waves) * np.cos(waves * turns + rng.uniform(0, 7)) for waves in (2, 3, 5))
        outline = 2 * radius * rng.uniform(0.6, 1.3) * (1 + wobble) * np.exp(1j * turns)
        points = np.c_[outline.real, outline.imag] + rng.uniform(0, 2 * side, 2)
        level = rng.uniform(0.3, 1)
        draw.polygon(points.ravel().tolist(), fill=level)
        if rng.random() < 0.2:
            draw.line(points.ravel().tolist(), fill=1.5 * level, width=3)
    return np.asarray(picture.reduce(2)) * np.exp(rng.uniform(0, 0.4) * smooth_field(rng, side, log_uniform(rng, 1, 6)))


def _filaments(rng, side):
    picture = Image.new("F", (2 * side, 2 * side))
    draw, steps, bend = ImageDraw.Draw(picture), int(log_uniform(rng, 4, 80)), log_uniform(rng, 0.02, 0.5)
    for _ in range(1 + int(log_uniform(rng, 0.002, 0.04) * side**2 / steps)):
        path = np.cumsum(6 * np.exp(1j * (rng.uniform(0, 7) + np.cumsum(rng.normal(0, bend, steps)))))
        points = np.c_[path.real, path.imag] + rng.uniform(0, 2 * side, 2)
        draw.line(points.ravel().tolist(), fill=rng.uniform(0.2, 1), width=int(rng.integers(1, 6)))
    return np.asarray(picture.reduce(2)) * np.exp(rng.uniform(0, 0.7) * smooth_field(rng, side, side / 8))


def _spots(rng, side):
    count = 1 + int(log_uniform(rng, 0.0003, 0.02) * side**2)
    scene = np.zeros((side, side), np.float32)
    np.add.at(scene, tuple(rng.integers(side, size=(2, count))), rng.lognormal(0, 0.5, count))
    scene = ndimage.gaussian_filter(scene, log_uniform(rng, 0.6, 3))
    return scene / scene.max()


def _clouds(rng, side):
    slope = rng.uniform(0.5, 1.5)
    field = sum(width**slope * smooth_field(rng, side, width) for width in (1.5, 4, 10, 25))
    return (field / field.std() / 3 + rng.uniform(-0.1, 0.8)).clip(0)


def specimen(rng, side):
    """What a microscope sees: cells, filaments, spots and haze, blurred by the optics, on a dark ground."""
    kinds = rng.choice([_cells, _cells, _filaments, _spots, _clouds], rng.integers(1, 4))
    scene = sum(log_uniform(rng, 0.2, 1) * kind(rng, side) for kind in kinds)
    haze = ndimage.uniform_filter(ndimage.uniform_filter(scene, 13), 13)
    scene = ndimage.gaussian_filter(scene + rng.choice([0, rng.random()]) * haze, log_uniform(rng, 0.6, 2.5)).clip(0)
    return scene / max(np.quantile(scene[::3, ::3], 0.999), scene.max() / 4, 1e-6)


def stars(rng, side):
    """A few bright stars and many faint ones, of which the faintest peak at about 0.01. Some skies have a glow."""
    count = 1 + int(log_uniform(rng, 0.0003, 0.08) * side**2)
    sky = np.zeros((side, side), np.float32)
    np.add.at(sky, tuple(rng.integers(side, size=(2, count))), rng.pareto(rng.uniform(0.8, 2), count).clip(0, 3e3) + 1)
    sky = ndimage.shift(sky, rng.uniform(-0.5, 0.5, 2), order=1)
    seeing, wings = log_uniform(rng, 0.7, 2.5), rng.uniform(0, 0.4)
    sky = ndimage.gaussian_filter(sky, seeing) + wings * ndimage.gaussian_filter(sky, 2.2 * seeing)
    return 0.01 * (2 * np.pi * seeing**2 * sky + rng.choice([0, log_uniform(rng, 0.3, 10)]) * _clouds(rng, side))


def pattern(rng, side):
    """Gratings and lattices, as in cloth, crystals and test charts."""
    rows, columns = np.indices((side, side), np.float32)
    warp, period, angle = rng.uniform(0, 4) * smooth_field(rng, side, 30), log_uniform(rng, 2.5, 16), rng.uniform(0, 7)
    angle, count = angle * (rng.random() < 0.7), rng.integers(1, 4)
    angles = angle + np.pi * np.arange(count) / count
    waves = sum(np.cos((rows * np.cos(each) + columns * np.sin(each) + warp) * 2 * np.pi / period) for each in angles)
    contrast = (0.6 + rng.uniform(0, 0.5) * smooth_field(rng, side, 25)).clip(0, 1)
    return 0.5 + 0.3 * np.tanh(log_uniform(rng, 0.3, 3) * waves) * contrast + 0.05 * smooth_field(rng, side, 20)


def stained(rng, side):
    """Three stains of one specimen."""
    parts = np.stack([specimen(rng, side) for _ in range(3)], axis=-1)
    return parts @ (np.eye(3) * rng.random(3) + rng.random((3, 3)) * rng.random()).astype(np.float32) / 2


def counted(rng, photons):
    """Photon counts after Anscombe's transform, and what that gives on average."""
    rates = np.r_[0, np.geomspace(1e-3, 50, 200)]
    counts = np.arange(150)
    bias = stats.poisson.pmf(counts, rates[:, None]) @ (2 * np.sqrt(counts + 3 / 8)) - 2 * np.sqrt(rates + 3 / 8)
    return 2 * np.sqrt(rng.poisson(photons) + 3 / 8), 2 * np.sqrt(photons + 3 / 8) + np.interp(photons, rates, bias)
