"""A denoiser fitted to one stack, and its work on one tile."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import PRESETS, heaviness
from pksvd_cli.denoising.reconstruct import reconstruct
from pksvd_cli.denoising.refine import refine
from pksvd_cli.denoising.sampling import at_least, sample_patches
from pksvd_cli.denoising.space import WorkingSpace
from pksvd_cli.denoising.training import PATCH_SIZE, filter_atoms, in_pixel_units, training_signals
from pksvd_cli.learning.learn import learn
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.starts import overcomplete_dct
from pksvd_cli.noise.masks import filled, flat_areas
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.noise.stabilise import LIMIT
from pksvd_cli.noise.synthetic import cast_like
from pksvd_cli.sparse.arrays import spans
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.sparse.patches import canvas, local_means
from pksvd_cli.sparse.pursuit import Pursuit
from pksvd_cli.threads import Workers

# The papers' λ is for σ on a scale of 0–255. A photo's 8×8 patches vary by about this much on that scale.
_TYPICAL_PATCH_RMS = 20.0
# With measured noise, an area of one value this wide is padding, saturation or drawing, and is left alone.
_FLAT_SIDE = 16
# Mean brightness is kept over regions about twice this wide.
_REGION = 16
# Patches to fit the working space on, when no dictionary has to be learned.
_SURVEY_PATCHES = 2_000
# Atoms learned from too few patches are those patches, noise and all. Tiny images get a fixed DCT.
_PATCHES_PER_ATOM, _FEWEST_PATCHES = 60, 2000
# The sample of a many-channel image is thinned to this many values.
_SAMPLE_VALUES = 2**24


class Denoiser:
    """The working space and the dictionary that all tiles of a stack share."""

    def __init__(
        self,
        stack: np.ndarray,
        hidden: np.ndarray | None,
        noise: NoiseModel,
        options: DenoiseOptions,
        workers: Workers,
    ) -> None:
        self._options, self._preset = options, PRESETS[options.preset]
        given = options.dictionary
        self.side = (given and given.patch_size) or PATCH_SIZE
        count = _SURVEY_PATCHES if given else self._preset.patches
        count = min(count, max(256, _SAMPLE_VALUES // (stack.shape[3] * self.side**2)))
        patches = sample_patches(stack, hidden, self.side, count, np.random.default_rng(options.seed))
        self._space = WorkingSpace(noise, patches, boost=max(options.strength, 1))
        weight = heaviness(self._space.signal_power)
        self._passes = self._preset.camera if noise.is_processed else self._preset.passes(weight)
        amplitudes = self._space.patch_amplitudes()
        working = filter_atoms(given, 1 / amplitudes) if given else self._learn(workers)
        self.dictionary = given or in_pixel_units(working, amplitudes, noise.sigma)
        self._popular = options.method != "ksvd" and working.popularity is not None
        # A dictionary made for a fixed sparsity may have fewer turns than a clean, busy patch needs.
        sparsity = max(self.side**2 // 4 + 1 if self._popular else self.side**2 // 2, 2)
        self._pursuit = Pursuit.of(_with_dc(working), sparsity, 1.0, self._popular)
        sigma = _TYPICAL_PATCH_RMS / np.sqrt(self._space.signal_power)
        self._noisy_weight = float(2.5 / sigma**2 if self._popular else 30 / sigma)

    def _learn(self, workers: Workers) -> Dictionary:
        method, preset, signals = self._options.method, self._preset, training_signals(self._space)
        if len(signals) < _FEWEST_PATCHES:
            atoms = np.vstack([np.ones(self.side**2), overcomplete_dct(self.side**2, 143)])
            return Dictionary(atoms, np.full((2, len(atoms)), 1 / len(atoms)), fixed_dc=True, sigma=1.0)
        settings = LearningSettings(method, sigma=1.0, fixed_dc=True, seed=self._options.seed)
        if method != "subksvd":
            atoms_count = min(preset.atoms, len(signals) // _PATCHES_PER_ATOM)
            settings = replace(settings, atoms=atoms_count, iterations=preset.iterations, dct_start=method == "ksvd")
        return learn(signals, settings, workers)

    def denoise_tile(
        self,
        pixels: np.ndarray,
        hidden: np.ndarray | None,
        origin: tuple[int, int],
        workers: Workers,
        stage: Callable[[str, float], None],
    ) -> np.ndarray:
        """Denoise (H, W, C) `pixels`. `stage` hears of each stage as it starts, with the share that is done."""
        height, width, _ = pixels.shape
        stage("coding", 0)
        stable, untouched = self._stabilise(pixels, hidden, workers)
        mirrored = at_least(stable, self.side)
        wide = mirrored.shape[2]
        noisy = canvas(*mirrored.shape)
        self._space.enter(mirrored, noisy[..., :wide], workers)
        variance = self._space.local_variance(noisy[0, :, :wide], origin)
        estimate = reconstruct(
            noisy,
            wide,
            self._pursuit,
            workers,
            noisy_weight=self._noisy_weight,
            weigh_by_cost=self._popular,
            step=self._preset.coding_step,
            origin=origin,
            variance=variance,
        )
        for index, settings in enumerate(self._passes, 1):
            stage("refining", index / (len(self._passes) + 1))
            for together in spans(len(noisy), len(noisy) if self._space.related else 1):
                weights = self._space.guide_weights if self._space.related else np.ones(1)
                refine(noisy[together], estimate[together], wide, settings, weights, workers, origin, variance)
        if not all(stabiliser.is_linear for stabiliser in self._space.stabilisers):
            # Clipping and photon counting skew the noise, and a denoiser leans towards its mode.
            def restore_means(channel: int) -> None:
                removed = noisy[channel, :, :wide] - estimate[channel, :, :wide]
                estimate[channel, :, :wide] += local_means(removed, _REGION, origin)

            workers.run(restore_means, range(len(noisy)))
        denoised = self._space.leave(estimate[..., :wide], workers)[:, :height, :width]
        return self._to_pixels(denoised, pixels, untouched, workers)

    def _stabilise(
        self, pixels: np.ndarray, hidden: np.ndarray | None, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        """The noisy channels as planes (C, H, W) with their gaps filled, and which pixels are to stay as they are."""
        height, width, _ = pixels.shape
        stable = np.empty((len(self._space.channels), height, width), np.float32)
        untouched = np.empty(stable.shape, bool)

        def stabilise_rows(rows: slice) -> None:
            for plane, channel in enumerate(self._space.channels):
                stable[plane, rows] = self._space.stabilisers[plane].forward(pixels[rows, :, channel])
            untouched[:, rows] = ~(np.abs(stable[:, rows]) < LIMIT)

        workers.run(stabilise_rows, _bands(height, width))
        if hidden is not None:
            untouched |= hidden
        for channel in np.flatnonzero(untouched.any(axis=(1, 2))):
            stable[channel] = filled(stable[channel], untouched[channel])
        if self._options.sigma is None:
            untouched |= flat_areas(stable, _FLAT_SIDE).all(axis=0)
        return stable, untouched

    def _to_pixels(
        self, denoised: np.ndarray, pixels: np.ndarray, untouched: np.ndarray, workers: Workers
    ) -> np.ndarray:
        out, kept_noise = pixels.copy(), max(0, 1 - self._options.strength)

        def convert_rows(rows: slice) -> None:
            for plane, channel in enumerate(self._space.channels):
                values = self._space.stabilisers[plane].inverse(denoised[plane, rows])
                if kept_noise:
                    values += kept_noise * (pixels[rows, :, channel] - values)
                np.copyto(out[rows, :, channel], cast_like(values, pixels.dtype), where=~untouched[plane, rows])

        workers.run(convert_rows, _bands(*pixels.shape[:2]))
        return out


def _bands(height: int, width: int) -> list[slice]:
    """Rows in runs small enough for their float64 copies to stay in the cache."""
    return spans(height, max(1, 2**16 // width))


def _with_dc(dictionary: Dictionary) -> Dictionary:
    """A dictionary of any square signals, made fit for patches: the DC atom first, and in no other atom."""
    if dictionary.fixed_dc:
        return dictionary
    centred = dictionary.atoms - dictionary.atoms.mean(axis=1, keepdims=True)
    varied = np.flatnonzero(np.ptp(centred, axis=1) > 1e-4)
    popularity = None if dictionary.popularity is None else np.pad(dictionary.popularity[:, varied], (1, 0))
    return Dictionary(np.vstack([np.ones_like(centred[0]), centred[varied]]), popularity, fixed_dc=True)
