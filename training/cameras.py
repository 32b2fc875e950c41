"""Noisy colour photos with their references: simulated cameras and film, and real pairs. The scale is 0–255."""

from pathlib import Path

import numpy as np
import scenes
from drawings import through_jpeg
from PIL import Image
from scenes import LUMA, log_uniform, one_of
from scipy import ndimage

from pksvd_cli.noise.cfa_detection import PATTERNS, CFAPattern

# Linear demosaicing of Malvar, He and Cutler (2004), in eighths.
_GREEN = np.array([[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]])
_BESIDE = np.array([[0, 0, 1, 0, 0], [0, -2, 0, -2, 0], [-2, 8, 10, 8, -2], [0, -2, 0, -2, 0], [0, 0, 1, 0, 0]]) / 2
_ACROSS = np.array([[0, 0, -3, 0, 0], [0, 4, 0, 4, 0], [-3, 0, 12, 0, -3], [0, 4, 0, 4, 0], [0, 0, -3, 0, 0]]) / 2


def _blur(image, width):
    return ndimage.gaussian_filter(image, width, axes=(0, 1), truncate=2.5)


def _demosaic(raw, sites):
    green, beside, above, across = (
        ndimage.convolve(raw, weights / 8, mode="mirror") for weights in (_GREEN, _BESIDE, _BESIDE.T, _ACROSS)
    )
    planes = [raw, beside, above, across], [green, raw, raw, green], [across, above, beside, raw]
    return np.stack([np.choose(sites, plane) for plane in planes], axis=-1)


def sensor_light(rng, photo):
    """What a sensor's three colours see of a photo, with the white balance and the matrix that undo that."""
    saturation = rng.uniform(1.1, 1.9)
    balance = np.array([rng.uniform(1.3, 2.4), 1, rng.uniform(1.3, 2.6)], np.float32)
    colour = (saturation * np.eye(3) + (1 - saturation) * np.array([0.25, 0.55, 0.2])).T.astype(np.float32)
    return (photo.clip(0) ** 2.2 @ np.linalg.inv(colour)).clip(0) / balance, balance, colour


def _exposed(rng, photo, *, phone):
    """Shot and read noise on a Bayer sensor, then demosaicing, white balance, colour and tone. And the same without."""
    side, (sensor, balance, colour) = len(photo), sensor_light(rng, photo)
    photons, read_noise, toe = (
        log_uniform(rng, 25, 1500 if phone else 5000),
        log_uniform(rng, 0.3, 3),
        rng.uniform(0, 0.5),
    )
    sites = np.add.outer(np.arange(side) % 2 * 2, np.arange(side) % 2)
    channel = np.array([0, 1, 1, 2])[sites]
    sensor = sensor * log_uniform(rng, 0.02 if phone else 0.1, 1.2)
    counts = np.take_along_axis(sensor, channel[..., None], axis=-1)[..., 0] * photons
    read = counts + np.sqrt(counts + read_noise**2) * rng.standard_normal(counts.shape, np.float32)
    if rng.random() < (0.8 if phone else 0.4):
        # Many developers cut the noise off at the black level.
        read = read.clip(0)

    def developed(raw):
        linear = (_demosaic(raw / photons * balance[channel], sites) @ colour).clip(0, 1)
        tone = np.where(linear < 0.0031, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        return 255 * (tone + toe * (tone**2 * (3 - 2 * tone) - tone))

    return developed(read), developed(counts)


def _processed(rng, noise, clean):
    """A camera's own noise reduction smooths colour most, and spares detail. Then it sharpens."""
    brightness = (noise @ LUMA)[..., None]
    colours = _blur(noise - brightness, log_uniform(rng, 0.5, 7)) * rng.uniform(0.6, 1.5)
    brightness = _blur(brightness, rng.uniform(0.3, 1))
    seen = (clean @ LUMA)[..., None] + brightness
    detail = _blur(np.square(seen - _blur(seen, 2)), 1.5) / (rng.uniform(1.5, 4) * np.var(brightness) + 1e-6)
    spared = np.interp(detail / (1 + detail), [0, 1], [min(1, rng.uniform(0.05, 1.2)), 1]).astype(np.float32)
    brightness = spared * brightness + (1 - spared) * _blur(brightness, rng.uniform(1.2, 3))
    return (
        brightness + rng.uniform(0, 1) * (brightness - _blur(brightness, 1.5)) + colours * spared ** rng.uniform(0, 1)
    )


def subject(rng, photos, side):
    """Cameras also sit on microscopes and telescopes."""
    kind = one_of(rng, {"photo": 88, "print": 4, "specimen": 4, "sky": 4})
    if kind == "photo":
        return photos.colour(rng, side, log_uniform(rng, 0.7, 3))
    if kind == "specimen":
        return scenes.stained(rng, side).clip(0, 1)
    grey = _blur(scenes.page(rng, side), rng.uniform(0.5, 1.3)) if kind == "print" else 8 * scenes.stars(rng, side)
    ground, figure = rng.random(3) * (0.3 if kind == "sky" else 1), rng.uniform(0.6, 1, 3)
    return (ground + grey[..., None] * (figure - ground)).clip(0, 1).astype(np.float32)


def under_filters(rng, photos, side):
    """The light on each site of a sensor, from 0 to 1, and its mosaic."""
    name = one_of(rng, {"Bayer": 14, "X-Trans": 5, "quad Bayer": 1})
    mosaic = CFAPattern(name, np.roll(scenes.turned(rng, PATTERNS[name]), rng.integers(6, size=2), (0, 1)))
    kind = one_of(rng, {photos.colour: 5, photos.coloured: 1.2, subject: 4})
    light, _, _ = sensor_light(rng, kind(rng, photos, side) if kind is subject else kind(rng, side))
    return np.take_along_axis(light, mosaic.colours((0, 0), (side, side))[..., None], -1)[..., 0], mosaic


def simulated_pair(rng, photos, side):
    photo = subject(rng, photos, side)
    if rng.random() < 0.1:
        grain = _blur(rng.standard_normal(photo.shape, np.float32), rng.uniform(0.4, 1.3))
        grain += rng.uniform(0, 4) * grain.mean(axis=2, keepdims=True)
        clean = 255 * photo
        noise = grain / grain.std() * log_uniform(rng, 3, 20) * (0.3 + 2 * np.sqrt((photo * (1 - photo)).clip(0)))
    else:
        phone = rng.random() < 0.4
        noisy, clean = _exposed(rng, photo, phone=phone)
        noise = noisy - clean if rng.random() < (0.7 if phone else 0.12) else _processed(rng, noisy - clean, clean)
    if rng.random() < 0.12:
        box = (0, 0, *[side / rng.uniform(1.1, 2)] * 2)
        noise, clean = (
            np.dstack([Image.fromarray(plane).resize((side, side), box=box) for plane in each.astype(np.float32).T])
            for each in (noise, clean)
        )
    return clean + noise, clean


class RealPairs:
    """The training or the validation part of `cameras/fit` and `cameras/whole_fit`. A scene lies in one part only."""

    def __init__(self, data: Path, validation=False):
        paths = sorted([*data.glob("cameras/fit/*_real.*"), *data.glob("cameras/whole_fit/*_real.*")])

        def held_back(path):
            return "plug" in path.name or "chair" in path.name or path.name[:7] in ("sidd_09", "sidd_30")

        chosen = [path for path in paths if held_back(path) == validation]
        self.kinds = {
            kind: [path for path in chosen if path.name.startswith(kind)] for kind in ("sidd", "polyu", "Canon")
        }

    @staticmethod
    def read(path):
        return [scenes.opened(each) for each in (path, path.with_name(path.name.replace("_real", "_mean")))]

    def pair(self, rng, side):
        paths = self.kinds[one_of(rng, {kind: bool(paths) for kind, paths in self.kinds.items()})]
        pictures = self.read(paths[rng.integers(len(paths))])
        left, top = (rng.integers(extent - side + 1) for extent in pictures[0].size)
        if rng.random() < 0.6:
            left, top = left - left % 8, top - top % 8
        box = int(left), int(top), int(left) + side, int(top) + side
        both = np.dstack([picture.crop(box) for picture in pictures])
        both = scenes.turned(rng, both).astype(np.float32)
        order = np.arange(3)[:: rng.choice([1, -1])]
        return both[..., order], both[..., 3 + order]


def camera_pair(rng, photos, real, side):
    """A photo as it was saved, and its reference."""
    kind = one_of(rng, {"simulated": 5, "real": 4, "moved": 1.5})
    noisy, clean = simulated_pair(rng, photos, side) if kind == "simulated" else real.pair(rng, side)
    if kind == "moved":
        scene = 255 * photos.colour(rng, side, log_uniform(rng, 0.8, 3))
        # The two frames of a pair differ a little in exposure, which is no noise.
        noise = noisy - clean - ndimage.uniform_filter(noisy - clean, 65, axes=(0, 1))
        noisy, clean = scene + noise * log_uniform(rng, 0.5, 2), scene
    if rng.random() < (0.6 if kind == "simulated" else 0.2):
        noisy = through_jpeg(rng, noisy, rng.integers(85, 100))
        if rng.random() < 0.35:
            noisy = through_jpeg(rng, noisy, rng.integers(60, 92))
    return noisy.round().clip(0, 255), clean.clip(0, 255)
