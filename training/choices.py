"""Score the single constants that were chosen by trial, each beside other values. Higher is better.

Every input is from the validation part of the training sets, or simulated. Nothing is written.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scenes
import sequences
from cameras import simulated_pair
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pksvd_cli import denoise, inpaint, learn_dictionary, sparse_code
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import denoise_volume
from pksvd_cli.denoising.risk import estimate_error
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.volume.volume import Volume


def decibels(result, clean):
    return -10 * np.log10(np.mean(np.square(result - clean)))


def correlated_noise(rng, photos):
    clean = photos.grey(rng, 192)
    noise = ndimage.gaussian_filter(rng.standard_normal(clean.shape), rng.uniform(0.5, 1.2))
    return decibels(denoise(clean + noise * rng.uniform(0.03, 0.12) / noise.std()), clean)


def camera_noise(rng, photos):
    noisy, clean = simulated_pair(rng, photos, 256)
    return decibels(denoise(noisy.round().clip(0, 255), channel_axis=-1), clean.clip(0, 255))


def missing_pixels(rng, photos):
    clean = photos.dense(rng, 128)
    return decibels(inpaint(clean, rng.random(clean.shape) < rng.uniform(0.5, 0.8)), clean)


def missing_columns(rng, photos):
    clean = photos.dense(rng, 128)
    return decibels(inpaint(clean, np.broadcast_to(np.arange(128) % 32 < rng.integers(1, 9), clean.shape)), clean)


def coarse_stack(rng, photos):
    step = int(rng.integers(3, 9))
    noisy, clean = (each[::step] for each in sequences.noisy_stack(rng, photos, 5 * step, 96))
    return decibels(denoise(noisy, 1), clean)


def coding_error(rng, photos):
    patches = rng.permutation(sliding_window_view(photos.grey(rng, 256), (8, 8)).reshape(-1, 64))
    patches -= patches.mean(axis=1, keepdims=True)
    dictionary, test = learn_dictionary(patches[:40_000], sparsity=5), patches[40_000:]
    return decibels(sparse_code(test, dictionary, sparsity=5) @ dictionary.atoms, test)


def estimated_psnr(rng, photos):
    """1 for an estimate within 0.5 dB, 0 for none, and −5 for a wrong one."""
    clean = (255 * photos.grey(rng, 256)).clip(0, 255).astype(np.uint8)
    noisy, options = Volume.from_array(add_noise(clean, rng.uniform(5, 35), int(rng.integers(99)))), DenoiseOptions()
    denoised = denoise_volume(noisy, options)
    if not (mse := estimate_error(noisy, denoised, options).mse):
        return 0
    return 1 if abs(10 * np.log10(mse) + decibels(denoised.volume.to_array(), clean.astype(float))) < 0.5 else -5


# The modules that hold a constant, its name, its values, and the score.
CHOICES = [
    (["space.working"], "_MARGIN", (1.0, 1.2, 1.4), correlated_noise),
    (["stages.photo"], "_FINE_SHARE", (0.4, 0.7, 1.0), camera_noise),
    (["denoising.filling"], "_FIRST_LEVEL", (4.0, 8.0, 16.0), missing_pixels),
    (["denoising.filling"], "_LAST_LEVEL", (0.2, 0.35, 0.7), missing_pixels),
    (["denoising.filling"], "_MOMENTUM", (0.0, 0.5, 0.8), missing_pixels),
    (["mending.coding"], "_SMOOTH_SHARE", (0.3, 0.55, 0.8), missing_columns),
    (["denoising.depth", "stages.stack"], "MIN_COHERENCE", (0.2, 0.45, 0.7), coarse_stack),
    (["learning.learn"], "_WARM_UP", (20, 60, 120), coding_error),
    (["denoising.risk"], "_FIGURES_AGREE", ((0.5, 2), (0.87, 1.3), (0.95, 1.05)), estimated_psnr),
    (["denoising.risk"], "_LEAST_DIVERGENCE", (0, 0.1, 0.2), estimated_psnr),
    (["denoising.risk"], "_EXCESS", (0.95, 1.04, 1.15), estimated_psnr),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of training sets (see docs/training.md)")
    parser.add_argument("--examples", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    photos = scenes.Photos(options.data, validation=True)
    for modules, name, values, score in CHOICES:
        for value in values:
            with ExitStack() as patches:
                for module in modules:
                    patches.enter_context(patch(f"pksvd_cli.{module}.{name}", value))
                scores = [
                    score(np.random.default_rng([options.seed, each]), photos) for each in range(options.examples)
                ]
            print(f"{name} = {value}: {np.mean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
