"""Test pictures and noise."""

import io
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

SAMPLES = Path(__file__).parent.parent / "sample_images"


def sample(name):
    """One of the project's sample images, such as "camera_clean"."""
    return iio.imread(SAMPLES / f"{name}.png")


def with_noise(clean, sigma, seed=0):
    """`clean` plus white Gaussian noise, as floats that are not clipped."""
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape)


def as_uint8(image):
    return image.round().clip(0, 255).astype(np.uint8)


def grain(shape, sigma, blur, seed=0):
    """Correlated noise. `blur` is a Gaussian's width along each axis."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), blur)
    return sigma * noise / noise.std()


def through_jpeg(image, quality):
    """The 8-bit pixels that come back from a JPEG file."""
    saved = io.BytesIO()
    Image.fromarray(as_uint8(image)).save(saved, "JPEG", quality=quality)
    return np.asarray(Image.open(saved))


def line_art(size=192, paper=255):
    """Text, circles and lines with no noise, in 8-bit grey."""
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


def beads(side=224, seed=0):
    """Soft beads and fibres on black, from 0 to 1."""
    rng = np.random.default_rng(seed)
    picture = Image.new("F", (side, side))
    draw = ImageDraw.Draw(picture)
    for _ in range(side**2 // 2500):
        draw.circle(rng.uniform(0, side, 2).tolist(), rng.uniform(5, 14), fill=rng.uniform(0.4, 1))
    for _ in range(3):
        draw.line(rng.uniform(0, side, 6).tolist(), fill=0.6, width=4)
    return ndimage.gaussian_filter(np.asarray(picture, float), 1.5)


def gain_in_db(clean, noisy, result, where=np.s_[:]):
    """How much higher the PSNR of `result` is than that of `noisy`, over the pixels `where`."""

    def mse(image):
        errors = np.subtract(image, clean, dtype=float)
        return np.mean(np.square(errors[where]))

    return 10 * np.log10(mse(noisy) / mse(result))


def star_field(ratios, width, seed=0):
    """A row of 12 stars for each signal-to-noise ratio, against σ = 1. Returns the sky, and each one's aperture."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((32, 32))
    centres = rng.uniform(12, 20, (2, len(ratios), 12, 1, 1))
    distances = np.hypot(rows - centres[0], columns - centres[1]) / width
    stars = np.exp(-(distances**2) / 2)
    # A matched filter's signal-to-noise ratio is the star's norm.
    norms = np.sqrt(np.sum(stars**2, axis=(2, 3), keepdims=True))
    stars *= np.reshape(ratios, (-1, 1, 1, 1)) / norms
    sky = np.block([list(row) for row in stars])
    apertures = distances < 2.5
    return sky, apertures
