"""Noisy colour photos with their references: simulated cameras and film, and real pairs. The scale is 0–255."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scenes
from drawings import through_jpeg
from draws import any_of, log_uniform, one_of
from numpy.random import Generator
from PIL import Image
from scenes import LUMA, Pair, Photos
from scipy import ndimage

from pksvd_cli.noise.cfa_detection import PATTERNS
from pksvd_cli.training.examples import random_dihedral
from pksvd_cli.volume.cfa import CFAPattern

# Linear demosaicing of Malvar, He and Cutler (2004), in eighths.
_GREEN = np.array([[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]])
_BESIDE = np.array([[0, 0, 1, 0, 0], [0, -2, 0, -2, 0], [-2, 8, 10, 8, -2], [0, -2, 0, -2, 0], [0, 0, 1, 0, 0]]) / 2
_ACROSS = np.array([[0, 0, -3, 0, 0], [0, 4, 0, 4, 0], [-3, 0, 12, 0, -3], [0, 4, 0, 4, 0], [0, 0, -3, 0, 0]]) / 2
_JPEG_BLOCK = 8


class _SensorView(NamedTuple):
    """What a sensor's three colours see of a photo, with the white balance and the colour matrix that undo that."""

    light: np.ndarray
    white_balance: np.ndarray
    colour_matrix: np.ndarray


def _blur(image: np.ndarray, width: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, width, axes=(0, 1), truncate=2.5)


def _demosaic(raw: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """`sites` numbers the pixels of each RGGB square from 0 to 3."""
    green, beside, above, across = (
        ndimage.convolve(raw, weights / 8, mode="mirror") for weights in (_GREEN, _BESIDE, _BESIDE.T, _ACROSS)
    )
    planes = [raw, beside, above, across], [green, raw, raw, green], [across, above, beside, raw]
    return np.stack([np.choose(sites, plane) for plane in planes], axis=-1)


def _unprocessed(rng: Generator, photo: np.ndarray) -> _SensorView:
    saturation = rng.uniform(1.1, 1.9)
    balance = np.array([rng.uniform(1.3, 2.4), 1, rng.uniform(1.3, 2.6)], np.float32)
    matrix = (saturation * np.eye(3) + (1 - saturation) * np.array([0.25, 0.55, 0.2])).T.astype(np.float32)
    light = (photo.clip(0) ** 2.2 @ np.linalg.inv(matrix)).clip(0) / balance
    return _SensorView(light, balance, matrix)


def _exposed(rng: Generator, photo: np.ndarray, *, phone: bool) -> Pair:
    """Shot and read noise on a Bayer sensor, then demosaicing, white balance, colour and tone. And the same without."""
    sensor = _unprocessed(rng, photo)
    photons = log_uniform(rng, 25, 1500 if phone else 5000)
    read_noise = log_uniform(rng, 0.3, 3)
    contrast = rng.uniform(0, 0.5)
    exposure = log_uniform(rng, 0.02 if phone else 0.1, 1.2)

    parities = np.arange(len(photo)) % 2
    sites = np.add.outer(2 * parities, parities)
    channel = np.array([0, 1, 1, 2])[sites]
    counts = np.take_along_axis(sensor.light * exposure, channel[..., None], axis=-1)[..., 0] * photons
    read = counts + np.sqrt(counts + read_noise**2) * rng.standard_normal(counts.shape, np.float32)
    if rng.random() < (0.8 if phone else 0.4):
        # Many developers cut the noise off at the black level.
        read = read.clip(0)

    def developed(raw: np.ndarray) -> np.ndarray:
        balanced = raw / photons * sensor.white_balance[channel]
        linear = (_demosaic(balanced, sites) @ sensor.colour_matrix).clip(0, 1)
        srgb = np.where(linear < 0.0031, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        smoothstep = srgb**2 * (3 - 2 * srgb)
        return 255 * (srgb + contrast * (smoothstep - srgb))

    return developed(read), developed(counts)


def _after_noise_reduction(rng: Generator, noise: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """What a camera leaves of the noise. It smooths chroma most, and spares detail. Then it sharpens."""
    luma = (noise @ LUMA)[..., None]
    chroma = _blur(noise - luma, log_uniform(rng, 0.5, 7)) * rng.uniform(0.6, 1.5)
    luma = _blur(luma, rng.uniform(0.3, 1))
    seen = (clean @ LUMA)[..., None] + luma
    detail = _blur(np.square(seen - _blur(seen, 2)), 1.5) / (rng.uniform(1.5, 4) * np.var(luma) + 1e-6)
    spared = np.interp(detail / (1 + detail), [0, 1], [min(1, rng.uniform(0.05, 1.2)), 1]).astype(np.float32)
    luma = spared * luma + (1 - spared) * _blur(luma, rng.uniform(1.2, 3))
    sharpened = luma + rng.uniform(0, 1) * (luma - _blur(luma, 1.5))
    return sharpened + chroma * spared ** rng.uniform(0, 1)


def _subject(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """Cameras also sit on microscopes and telescopes."""
    kind = one_of(rng, {"photo": 88, "print": 4, "specimen": 4, "sky": 4})
    if kind == "photo":
        return photos.colour(rng, side, log_uniform(rng, 0.7, 3))
    if kind == "specimen":
        return scenes.stained(rng, side).clip(0, 1)
    if kind == "print":
        grey = _blur(scenes.page(rng, side), rng.uniform(0.5, 1.3))
        ground = rng.random(3)
    else:
        grey = 8 * scenes.stars(rng, side)
        ground = 0.3 * rng.random(3)
    figure = rng.uniform(0.6, 1, 3)
    return (ground + grey[..., None] * (figure - ground)).clip(0, 1).astype(np.float32)


def cfa_light(rng: Generator, photos: Photos, side: int) -> tuple[np.ndarray, CFAPattern]:
    """The light on each site of a sensor, from 0 to 1, and its CFA pattern."""
    name = one_of(rng, {"Bayer": 14, "X-Trans": 5, "quad Bayer": 1})
    filters = random_dihedral(rng, PATTERNS[name])
    cfa = CFAPattern(name, np.roll(filters, rng.integers(6, size=2), (0, 1)))
    kind = one_of(rng, {"photo": 5, "colourised": 1.2, "any": 4})
    if kind == "photo":
        photo = photos.colour(rng, side)
    elif kind == "colourised":
        photo = photos.colourised(rng, side)
    else:
        photo = _subject(rng, photos, side)
    light = _unprocessed(rng, photo).light
    return np.take_along_axis(light, cfa.colours((0, 0), (side, side))[..., None], -1)[..., 0], cfa


def _film_grain(rng: Generator, photo: np.ndarray) -> np.ndarray:
    """It is strongest in the middle tones."""
    grain = _blur(rng.standard_normal(photo.shape, np.float32), rng.uniform(0.4, 1.3))
    grain += rng.uniform(0, 4) * grain.mean(axis=2, keepdims=True)
    return grain / grain.std() * log_uniform(rng, 3, 20) * (0.3 + 2 * np.sqrt((photo * (1 - photo)).clip(0)))


def _zoomed(image: np.ndarray, zoom: float) -> np.ndarray:
    """A digital zoom on one corner, transposed."""
    side = len(image)
    box = (0, 0, side / zoom, side / zoom)
    planes = [Image.fromarray(plane).resize((side, side), box=box) for plane in image.astype(np.float32).T]
    return np.dstack([np.asarray(plane) for plane in planes])


def simulated_pair(rng: Generator, photos: Photos, side: int) -> Pair:
    """From film, a phone or a larger camera. It is not yet rounded or compressed."""
    photo = _subject(rng, photos, side)
    if rng.random() < 0.1:
        clean = 255 * photo
        noise = _film_grain(rng, photo)
    else:
        phone = rng.random() < 0.4
        noisy, clean = _exposed(rng, photo, phone=phone)
        noise = noisy - clean
        if rng.random() >= (0.7 if phone else 0.12):
            noise = _after_noise_reduction(rng, noise, clean)
    if rng.random() < 0.12:
        zoom = rng.uniform(1.1, 2)
        noise = _zoomed(noise, zoom)
        clean = _zoomed(clean, zoom)
    return clean + noise, clean


def _is_held_out(path: Path) -> bool:
    return "plug" in path.name or "chair" in path.name or path.name.startswith(("sidd_09", "sidd_30"))


def _reference_of(path: Path) -> Path:
    return path.with_name(path.name.replace("_real", "_mean"))


class RealPairs:
    """The training or the validation part of `cameras/fit` and `cameras/whole_fit`. A scene lies in one part only."""

    def __init__(self, data: Path, validation: bool = False) -> None:
        found = sorted([*data.glob("cameras/fit/*_real.*"), *data.glob("cameras/whole_fit/*_real.*")])
        noisy = [path for path in found if _is_held_out(path) == validation]
        self.sets = {
            prefix: [path for path in noisy if path.name.startswith(prefix)] for prefix in ("sidd", "polyu", "Canon")
        }
        self.paths = [*noisy, *map(_reference_of, noisy)]

    @staticmethod
    def read(path: Path) -> tuple[Image.Image, Image.Image]:
        """The noisy picture at `path`, and its reference."""
        return scenes.read_picture(path), scenes.read_picture(_reference_of(path))

    def pair(self, rng: Generator, side: int) -> Pair:
        """A random crop. Each set is as likely as the others."""
        paths = self.sets[one_of(rng, {prefix: bool(paths) for prefix, paths in self.sets.items()})]
        pictures = self.read(paths[rng.integers(len(paths))])
        left, top = (int(rng.integers(extent - side + 1)) for extent in pictures[0].size)
        if rng.random() < 0.6:
            left -= left % _JPEG_BLOCK
            top -= top % _JPEG_BLOCK
        box = (left, top, left + side, top + side)
        both = np.dstack([np.asarray(picture.crop(box)) for picture in pictures])
        both = random_dihedral(rng, both).astype(np.float32)
        channels = np.array(any_of(rng, (0, 1, 2), (2, 1, 0)))
        return both[..., channels], both[..., 3 + channels]


def camera_pair(rng: Generator, photos: Photos, real: RealPairs, side: int) -> Pair:
    """A photo as it was saved, and its reference. Some have real noise that was moved onto another scene."""
    kind = one_of(rng, {"simulated": 5, "real": 4, "moved": 1.5})
    noisy, clean = simulated_pair(rng, photos, side) if kind == "simulated" else real.pair(rng, side)
    if kind == "moved":
        # The two frames of a pair differ a little in exposure, which is no noise.
        noise = noisy - clean - ndimage.uniform_filter(noisy - clean, 65, axes=(0, 1))
        clean = 255 * photos.colour(rng, side, log_uniform(rng, 0.8, 3))
        noisy = clean + noise * log_uniform(rng, 0.5, 2)
    if rng.random() < (0.6 if kind == "simulated" else 0.2):
        noisy = through_jpeg(rng, noisy, rng.integers(85, 100))
        if rng.random() < 0.35:
            noisy = through_jpeg(rng, noisy, rng.integers(60, 92))
    return noisy.round().clip(0, 255), clean.clip(0, 255)
