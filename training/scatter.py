"""Scenes made of many copies of one element, whose density, width and contrast each span decades.

Such a scene is a filtered Poisson process. Far denser ones than these are correlated noise in all but name, and would
only teach the estimator to miss that noise. The tests of its guess deal with those.
"""

import numpy as np
from draws import any_of, log_uniform, one_of, smooth_field, zero_unless
from numpy.random import Generator
from scenes import Photos
from scipy import fft, special


def _element_spectrum(kind: str, along: np.ndarray, across: np.ndarray, size: float) -> np.ndarray:
    """The Fourier transform of an element. Frequencies are in radians for each of its widths."""
    radius = np.hypot(along, across)
    envelope = np.exp(-(radius**2) / 2)
    if kind == "ring":
        return envelope * special.j0(size * radius)
    if kind == "rod":
        return envelope * np.sinc(size * along)
    if kind == "relief":
        return envelope * (1j * across + 1 / size)
    if kind == "ripple":
        lobes = [np.exp(-(along**2 + (across - centre) ** 2) * size**2 / 2) for centre in (-1, 1)]
        return lobes[0] + lobes[1]
    return envelope


def _marks(rng: Generator, side: int, density: float, spread: float, positive_share: float) -> np.ndarray:
    """At each pixel, the summed heights of the elements that lie there."""
    bright, dark = (rng.poisson(density * share, (side, side)) for share in (positive_share, 1 - positive_share))
    return (bright - dark) * rng.lognormal(0, spread, (side, side))


def _filtered_points(rng: Generator, side: int) -> np.ndarray:
    kind = one_of(rng, {"blob": 4, "ring": 1, "rod": 2, "relief": 1, "ripple": 1.5})
    width = log_uniform(rng, 0.55, 1.5) if rng.random() < 0.6 else log_uniform(rng, 1.5, 6)
    size = log_uniform(rng, 1.5, 8)
    area = 2 * np.pi * width**2 * (1 if kind in ("blob", "relief") else size)
    density = max(log_uniform(rng, 0.02, 10 if kind == "ripple" else 2) / area, 8 / side**2)
    spread = zero_unless(rng, rng.uniform(0, 0.7), 0.7)
    positive_share = any_of(rng, 1, 1, 0, 0.5)
    angles = rng.uniform(0, 7, any_of(rng, 1, 1, 3))

    down = 2 * np.pi * width * fft.fftfreq(side)[:, None]
    right = 2 * np.pi * width * fft.rfftfreq(side)
    total = np.zeros((side, side // 2 + 1), complex)
    for angle in angles:
        along = down * np.cos(angle) + right * np.sin(angle)
        across = right * np.cos(angle) - down * np.sin(angle)
        marks = _marks(rng, side, density / len(angles), spread, positive_share)
        total += fft.rfft2(marks) * _element_spectrum(kind, along, across, size)
    return fft.irfft2(total)


def scatter(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """(side, side), from 0 to about 1."""
    scene = _filtered_points(rng, side)
    scene = (scene - scene.min()) / (np.ptp(scene) or 1)
    if rng.random() < 0.25:
        # Opaque elements hide each other, and do not add up.
        middle = np.median(scene)
        scene = 0.5 + 0.5 * np.tanh((scene - middle) / (scene.std() * rng.uniform(0.5, 2)))
    if rng.random() < 0.3:
        ground = np.median(scene)
        is_inside = smooth_field(rng, side, log_uniform(rng, 15, 60)) > rng.uniform(-1, 0.5)
        scene = np.where(is_inside, scene, ground)
    shading = zero_unless(rng, rng.uniform(0, 0.3), 0.5) * smooth_field(rng, side, log_uniform(rng, 20, 80))
    scene = scene * np.exp(shading)
    if rng.random() < 0.2:
        scene = 0.6 * scene + rng.uniform(0.1, 0.6) * photos.grey(rng, side, rng.uniform(1, 4))
    return scene.clip(0).astype(np.float32)
