"""Dictionaries of image patches, learned from many images."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import isqrt

import numpy as np

from pksvd_cli.denoising.model import sample_noise
from pksvd_cli.denoising.options import DenoiseOptions, check_patch_dictionary
from pksvd_cli.denoising.preparation import Preparation
from pksvd_cli.errors import InputError, UsageError, check_count, check_number
from pksvd_cli.learning.learn import check_sizes, learn
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.space.working import fit_space
from pksvd_cli.sparse.dictionary import MAX_SIGNAL_LENGTH, Dictionary
from pksvd_cli.stages.dictionary import PATCH_3D, PATCH_SIZE, filter_atoms, in_pixel_units, training_signals
from pksvd_cli.threads import Progress, Workers, no_progress
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.sampling import sample_patches
from pksvd_cli.volume.volume import Volume

_NOISY_PATCHES = 40_000
_CLEAN_PATCHES = 10_000
# The patches to learn from may take this many values: 2 GiB of float32.
_MAX_VALUES = 2**29


@dataclass(frozen=True)
class TrainingImage:
    """It is clean if it has a target or σ = 0; without either, its noise is as the `options` have it."""

    volume: AnyVolume
    sigma: float | None = None
    target_rmse: float | None = None
    full_range: float = 1.0
    options: DenoiseOptions = field(default_factory=DenoiseOptions)


def learn_from_images(
    images: Iterable[TrainingImage],
    *,
    method: str = "pksvd",
    atoms: int | None = None,
    sparsity: int | None = None,
    iterations: int | None = None,
    patches: int | None = None,
    patch_size: int | None = None,
    patch_depth: int | None = None,
    init: Dictionary | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Dictionary:
    """Learn from patches drawn evenly over all the images, holding one image at a time.

    Each image is scaled by its own noise or target, so that depths may be mixed. The dictionary's records are
    in the first image's values.
    """
    settings = LearningSettings(method, atoms, sparsity, iterations, sigma=1.0, fixed_dc=True, seed=seed)
    depth, side = _checked_shape(patch_depth, patch_size, patches, init)
    check_sizes(depth * side * side, settings, init)
    rng = np.random.default_rng(seed)
    signals = np.empty((0, depth * side * side), np.float32)
    keys = np.empty(0)
    unit = None
    log_amplitudes = []
    for image in images:
        volume, noise, clean = _sampled(image)
        if unit is None:
            unit = noise.model.sigma
            settings = replace(settings, sigma=float(not clean), target_rmse=1.0 if image.target_rmse else None)
            check_sizes(depth * side * side, settings, init)
            patches = patches or (_CLEAN_PATCHES if image.target_rmse else _NOISY_PATCHES)
        assert patches is not None
        # A reservoir: every patch has a random key, and the smallest keys stay.
        fresh_keys = _smallest_keys(image.volume.pixels, patches, rng)
        fresh_keys = fresh_keys[fresh_keys < (keys.max() if len(keys) == patches else np.inf)]
        if len(fresh_keys):
            sample = sample_patches(volume, side, len(fresh_keys), rng, depth, _deepest(volume, depth))
            space = fit_space(noise.model, noise.maps, sample, robust=not clean)
            fresh = training_signals(space)
            keys = np.r_[keys, rng.permutation(fresh_keys)[: len(fresh)]]
            kept = np.sort(np.argsort(keys)[:patches])
            signals = np.vstack([signals, fresh])[kept]
            keys = keys[kept]
            log_amplitudes.append(np.log(space.patch_amplitudes))
    if unit is None:
        raise InputError("there is no image to learn from")
    amplitudes = np.exp(np.mean(log_amplitudes, axis=0))
    with Workers(threads) as workers:
        dictionary = learn(signals, settings, workers, init and filter_atoms(init, 1 / amplitudes), progress)
    return in_pixel_units(replace(dictionary, patch_depth=depth), amplitudes, unit)


def _checked_shape(
    depth: int | None, side: int | None, patches: int | None, init: Dictionary | None
) -> tuple[int, int]:
    check_count("patch depth", depth, 1)
    check_count("patch size", side, 2)
    check_count("patches", patches, 1)
    if init is not None:
        check_patch_dictionary(init)
    depth = depth or (init.patch_depth if init else 1)
    side = side or (init and init.patch_size) or (PATCH_SIZE if depth == 1 else PATCH_3D[1])
    if depth * side * side > MAX_SIGNAL_LENGTH:
        raise UsageError(f"the patch size may be at most {isqrt(MAX_SIGNAL_LENGTH // depth)}, not {side}")
    if (patches or 0) * depth * side * side > _MAX_VALUES:
        raise UsageError(f"the limit is {_MAX_VALUES // (depth * side**2):,} patches of this size, not {patches:,}")
    return depth, side


def _deepest(volume: Volume, depth: int) -> int:
    """The axis for patches to span."""
    axis = volume.longest_axis
    planes = 1 if axis is None else volume.shape[axis]
    if planes < depth:
        raise InputError(f"patches of {depth} planes need stacks of at least as many, and one input has {planes}")
    return axis or 0


def _smallest_keys(population: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The `count` smallest of `population` exponential keys, without drawing the others (Rényi, 1953)."""
    count = min(count, population)
    return np.cumsum(rng.standard_exponential(count) / (population - np.arange(count)))


def _sampled(image: TrainingImage) -> tuple[Volume, Measurement, bool]:
    """The prepared sample, the model whose σ is the image's unit, and whether the image is clean."""
    check_number("sigma", image.sigma)
    check_number("target RMSE", image.target_rmse)
    if image.target_rmse is None and image.sigma is None:
        _, sample, noise = sample_noise(image.volume, image.options, Workers(1))
        if noise.model.sigma > 0:
            return sample, noise, False
    else:
        _, sample = Preparation.fit(image.volume, image.options)
    clean = bool(image.target_rmse) or not image.sigma
    # With nothing else to go by, an image's unit is one grey level of 255.
    unit = image.target_rmse or image.sigma or image.full_range / 255
    return sample, Measurement(NoiseModel((ChannelNoise(unit),) * sample.channels), ImageMaps()), clean
