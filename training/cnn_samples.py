"""Training samples for the refinement networks for white noise. Pairs are in units of the noise's σ."""

from dataclasses import replace

import drawings
import numpy as np
import scenes
import sequences
from cameras import cfa_light
from draws import any_of, log_uniform, one_of
from numpy.random import Generator
from scenes import Pair, Photos, SceneMaker, stabilised_counts
from scipy import ndimage

from pksvd_cli.denoising.presets import Kind, build_preset
from pksvd_cli.stages.cfa_cnn import CFAFeatures
from pksvd_cli.stages.cnn import features
from pksvd_cli.stages.stack_cnn import StackFeatures
from pksvd_cli.threads import Workers
from pksvd_cli.training.examples import EarlierStages, Example, first_stages, white_noise
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.volume import Volume

_SIDE = 360
_STACK_SIDE = 128
_ALL_ROWS = slice(None)


def _noisy_photo(rng: Generator, clean: np.ndarray) -> Pair:
    """White noise, mostly of the usual strengths. A whitening filter sharpens a picture, so some are sharpened."""
    if rng.random() < 0.06:
        clean = clean + rng.uniform(0, 3) * (clean - ndimage.gaussian_filter(clean, rng.uniform(0.5, 2), axes=(0, 1)))
    sigmas = (11, 58) if rng.random() < 0.82 else (1, 110)
    clean = clean * 255 / log_uniform(rng, *sigmas)
    return clean + rng.standard_normal(clean.shape, np.float32), clean


def noisy_measurement(rng: Generator, clean: np.ndarray) -> Pair:
    """Down to very low signal, and with noise that is only roughly white and Gaussian, as measured noise is."""
    if rng.random() < 0.35:
        return stabilised_counts(rng, log_uniform(rng, 0.5, 200) * (clean.clip(0) + log_uniform(rng, 0.003, 0.3)))
    clean = clean * log_uniform(rng, 0.7, 60)
    noise = rng.standard_normal(clean.shape, np.float32)
    if rng.random() < 0.12:
        noise = np.log(rng.gamma(log_uniform(rng, 1, 6), size=clean.shape))
    if rng.random() < 0.3:
        noise = noise + rng.uniform(0, 0.6) * ndimage.gaussian_filter(noise, rng.uniform(0, 2, 2), axes=(0, 1))
    return clean + (noise - noise.mean()) / noise.std() * rng.lognormal(0, 0.05), clean


def colour_photo(rng: Generator, photos: Photos, side: int) -> np.ndarray:
    """From 0 to 1. Most colour photos have been through JPEG, which halves the resolution of their colours."""
    makers: dict[SceneMaker, float] = {photos.colour: 7, photos.colourised: 3}
    photo = one_of(rng, makers)(rng, side)
    if rng.random() < 0.55:
        return drawings.through_jpeg(rng, 255 * photo, rng.integers(85, 99)) / 255
    return photo


def noisy_pair(rng: Generator, photos: Photos, colour: bool) -> Pair:
    if not colour:
        return _grey_pair(rng, photos)
    if rng.random() < 0.06:
        return noisy_measurement(rng, scenes.stained(rng, _SIDE))
    return _noisy_photo(rng, colour_photo(rng, photos, _SIDE))


def _grey_pair(rng: Generator, photos: Photos) -> Pair:
    if rng.random() < 0.03:
        clean = one_of(rng, {drawings.cfa_image: 2, drawings.halftone: 1})(rng, photos, _SIDE)
        if rng.random() < 0.5:
            return stabilised_counts(rng, log_uniform(rng, 20, 10_000) * clean)
        return _noisy_photo(rng, clean * log_uniform(rng, 1, 8))

    kind = one_of(rng, {"dense": 48, "grey": 34, "page": 2, "pattern": 1, "specimen": 10, "stars": 3, "soft photo": 2})
    if kind == "soft photo":
        return noisy_measurement(rng, photos.grey(rng, _SIDE, rng.uniform(1, 3)))
    if kind == "specimen":
        return noisy_measurement(rng, scenes.specimen(rng, _SIDE))
    if kind == "stars":
        clean = scenes.stars(rng, _SIDE) * log_uniform(rng, 50, 500)
        return clean + rng.standard_normal(clean.shape), clean
    makers: dict[str, SceneMaker] = {
        "dense": photos.dense,
        "grey": photos.grey,
        "page": scenes.page,
        "pattern": scenes.pattern,
    }
    return _noisy_photo(rng, makers[kind](rng, _SIDE))


def cfa_pair(rng: Generator, photos: Photos, side: int = _SIDE) -> tuple[np.ndarray, np.ndarray, CFAPattern]:
    """Stabilised photon counts under a colour filter array, the clean ones, and the pattern."""
    light, cfa = cfa_light(rng, photos, side)
    photons = light * log_uniform(rng, 40, 8000)
    # Read noise is close enough to the shot noise of an even glow.
    read_variance = log_uniform(rng, 1, 5) ** 2
    noisy, clean = stabilised_counts(rng, photons + read_variance)
    return noisy, clean, cfa


def _weighted(inputs: np.ndarray, targets: np.ndarray) -> Example:
    """With this weight on its squared errors, the loss follows the mean of the images' PSNRs."""
    return Example.of(inputs, targets, 1 / (float(np.mean(targets**2)) + 0.015))


def example(noisy: np.ndarray, clean: np.ndarray, cfa: CFAPattern | None = None, *, preset: str) -> Example:
    """A picture after the preset's sparse coding and non-local filtering."""
    volume, reference = (Volume(np.atleast_3d(each).astype(np.float32)) for each in (noisy, clean))
    shortened = replace(first_stages(build_preset(preset), Kind.GENERAL, 2), robust=False)
    earlier = EarlierStages.fit(volume, white_noise(1.0, volume.channels), shortened)
    (plane,) = earlier.estimate().planes
    (truth,) = earlier.reference(reference)
    inputs = CFAFeatures(cfa, plane, (0, 0), Workers(1)).features(_ALL_ROWS) if cfa else features(plane, _ALL_ROWS)
    return _weighted(inputs, truth - plane.estimate.pixels)


def stack_example(rng: Generator, photos: Photos, planes: int | None = None) -> Example:
    """The same for each linked plane of a stack. The network serves `fast` too, and so sees some of its work."""
    preset = build_preset(one_of(rng, {"balanced": 4, "fast": 1}))
    stack = None
    while stack is None or max(map(len, stack.links.runs)) < 2:
        count = planes or any_of(rng, 2, 3, 4, 4, 6, 9, 12, 14, 14)
        stack = sequences.staged(sequences.noisy_stack(rng, photos, count, _STACK_SIDE), preset, stages=3)
    linked = [(index, run) for run in stack.links.runs if len(run) > 1 for index in run]
    inputs = []
    targets = []
    for index, run in linked:
        inputs.append(StackFeatures(stack.planes, stack.links, index, run, slice(0, 1)).features(_ALL_ROWS))
        targets.append(stack.clean[index] - stack.planes[index].estimate.pixels)
    return _weighted(np.array(inputs), np.array(targets))
