"""Test pictures and noise."""

import io
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

SAMPLES = Path(__file__).parent.parent / "sample_images"


def sample(name):
    return iio.imread(SAMPLES / f"{name}.png")


def with_noise(clean, sigma, seed=0):
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape)


def as_uint8(image):
    return image.round().clip(0, 255).astype(np.uint8)


def grain(shape, sigma, blur, seed=0):
    """Correlated noise. `blur` is a Gaussian's width along each axis."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), blur)
    return sigma * noise / noise.std()


def through_jpeg(image, quality):
    saved = io.BytesIO()
    Image.fromarray(as_uint8(image)).save(saved, "JPEG", quality=quality)
    return np.asarray(Image.open(saved))


def line_art(size=192, paper=255):
    page = Image.new("L", (size, size), paper)
    draw = ImageDraw.Draw(page)
    for row in range(0, size // 2, 12):
        draw.text((2, row), f"{row}: Sparse codes, popular atoms; weighted average!", fill=0)
    for radius in range(5, size // 4, 7):
        draw.circle((size // 4, 3 * size // 4), radius, outline=0)
        draw.line((size // 2, size // 2 + 2 * radius, size, size - radius), fill=60)
    return np.asarray(page)


def terraces(levels, side=128):
    """Squares of even brightness, side by side."""
    return np.kron(np.reshape(levels, (2, -1)), np.ones((side, side)))
