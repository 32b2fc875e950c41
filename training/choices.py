"""Score the single constants that were chosen by trial, each beside other values. Higher is better.

Every input is from the validation part of the training sets, or simulated. Nothing is written.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import sequences
from cameras import simulated_pair
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scenes import Photos
from scipy import ndimage

from pksvd_cli import denoise, inpaint, learn_dictionary, sparse_code
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.risk import estimate_error
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.volume.volume import Volume


def decibels(result: np.ndarray, clean: np.ndarray) -> float:
    """The PSNR for a peak of 1."""
    return -10 * np.log10(np.mean(np.square(result - clean)))


def correlated_noise(rng: Generator, photos: Photos) -> float:
    clean = photos.grey(rng, 192)
    noise = ndimage.gaussian_filter(rng.standard_normal(clean.shape), rng.uniform(0.5, 1.2))
    return decibels(denoise(clean + noise * rng.uniform(0.03, 0.12) / noise.std()), clean)


def camera_noise(rng: Generator, photos: Photos) -> float:
    noisy, clean = simulated_pair(rng, photos, 256)
    return decibels(denoise(noisy.round().clip(0, 255), channel_axis=-1), clean.clip(0, 255))


def missing_pixels(rng: Generator, photos: Photos) -> float:
    clean = photos.dense(rng, 128)
    mask = rng.random(clean.shape) < rng.uniform(0.5, 0.8)
    return decibels(inpaint(clean, mask), clean)


def missing_columns(rng: Generator, photos: Photos) -> float:
    clean = photos.dense(rng, 128)
    is_missing = np.arange(128) % 32 < rng.integers(1, 9)
    return decibels(inpaint(clean, np.broadcast_to(is_missing, clean.shape)), clean)


def coarse_stack(rng: Generator, photos: Photos) -> float:
    step = int(rng.integers(3, 9))
    noisy, clean = sequences.noisy_stack(rng, photos, 5 * step, 96)
    return decibels(denoise(noisy[::step], 1), clean[::step])


def coding_error(rng: Generator, photos: Photos) -> float:
    patches = rng.permutation(sliding_window_view(photos.grey(rng, 256), (8, 8)).reshape(-1, 64))
    patches -= patches.mean(axis=1, keepdims=True)
    training, test = np.split(patches, [40_000])
    dictionary = learn_dictionary(training, sparsity=5)
    return decibels(sparse_code(test, dictionary, sparsity=5) @ dictionary.atoms, test)


def estimated_psnr(rng: Generator, photos: Photos) -> float:
    """1 for an estimate within 0.5 dB, 0 for none, and −5 for a wrong one."""
    clean = (255 * photos.grey(rng, 256)).clip(0, 255).astype(np.uint8)
    noisy = Volume.from_array(add_noise(clean, rng.uniform(5, 35), int(rng.integers(99))))
    options = DenoiseOptions()
    result = Volume(np.empty_like(noisy.values))
    denoised = denoise_volume(noisy, options, out=result)
    mse = estimate_error(noisy, denoised, options).mse
    if not mse:
        return 0
    estimated = -10 * np.log10(mse)
    actual = decibels(result.to_array(), clean.astype(float))
    return 1 if abs(estimated - actual) < 0.5 else -5


class Choice(NamedTuple):
    """A constant, with the modules of the package that hold it, the values to try, and how one example is scored."""

    modules: list[str]
    name: str
    values: tuple[Any, ...]
    score: Callable[[Generator, Photos], float]


CHOICES = [
    Choice(["space.working"], "_QUIET_MARGIN", (1.0, 1.3, 1.6), correlated_noise),
    Choice(["space.working"], "_PHOTO_MARGIN", (1.0, 1.2, 1.4), camera_noise),
    Choice(["stages.photo_cnn"], "_FINE_SHARE", (0.4, 0.7, 1.0), camera_noise),
    Choice(["denoising.inpainting"], "_FIRST_LEVEL", (4.0, 8.0, 16.0), missing_pixels),
    Choice(["denoising.inpainting"], "_LAST_LEVEL", (0.2, 0.35, 0.7), missing_pixels),
    Choice(["denoising.inpainting"], "_MOMENTUM", (0.0, 0.5, 0.8), missing_pixels),
    Choice(["defects.sparse_fill"], "_SMOOTH_SHARE", (0.3, 0.55, 0.8), missing_columns),
    Choice(["denoising.stack_axes", "stages.stack"], "MIN_COHERENCE", (0.2, 0.45, 0.7), coarse_stack),
    Choice(["learning.learn"], "_WARM_UP_ITERATIONS", (20, 60, 120), coding_error),
    Choice(["denoising.risk"], "_FIGURES_AGREE", ((0.5, 2), (0.87, 1.3), (0.95, 1.05)), estimated_psnr),
    Choice(["denoising.risk"], "_LEAST_DIVERGENCE", (0, 0.1, 0.2), estimated_psnr),
    Choice(["denoising.risk"], "_EXCESS", (0.95, 1.04, 1.15), estimated_psnr),
]


def mean_score(choice: Choice, value: Any, photos: Photos, seed: int, examples: int) -> float:
    with ExitStack() as patches:
        for module in choice.modules:
            patches.enter_context(patch(f"pksvd_cli.{module}.{choice.name}", value))
        scores = [choice.score(np.random.default_rng([seed, number]), photos) for number in range(examples)]
    return float(np.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of training sets (see docs/training.md)")
    parser.add_argument("--examples", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    photos = Photos(options.data, validation=True)
    for choice in CHOICES:
        for value in choice.values:
            score = mean_score(choice, value, photos, options.seed, options.examples)
            print(f"{choice.name} = {value}: {score:.3f}", flush=True)


if __name__ == "__main__":
    main()
