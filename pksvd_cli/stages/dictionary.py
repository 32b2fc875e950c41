"""The stage of the papers: learn a dictionary from the sample, then code and average the patches of each tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.learning.learn import learn
from pksvd_cli.learning.settings import AS_PUBLISHED, LearningSettings
from pksvd_cli.learning.starts import overcomplete_dct
from pksvd_cli.space.whiten import filter_patches
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.sparse.dictionary import Dictionary, Iteration, middle_planes, with_dc
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import Pursuit
from pksvd_cli.stages.reconstruct import reconstruct
from pksvd_cli.stages.stage import Halo, Plane, Sample, Tile
from pksvd_cli.threads import Workers

PATCH_SIZE = 8
# The planes and the side of a patch in a stack.
PATCH_3D = 4, 5
# The papers' λ is for σ on a scale of 0–255. A photo's 8×8 patches vary by about this much on that scale.
_TYPICAL_PATCH_RMS = 20.0
# Atoms learned from too few patches are those patches, noise and all. Tiny images get a fixed DCT.
_PATCHES_PER_ATOM, _PATCHES_PER_GROWN_ATOM, _FEWEST_PATCHES = 60, 30, 2000


@dataclass(frozen=True)
class SparseCoding:
    """A `step` of 1 codes every overlapping patch."""

    atoms: int
    iterations: int
    step: int

    def fit(self, sample: Sample, workers: Workers) -> "Coding":
        given, amplitudes, length = sample.dictionary, sample.space.patch_amplitudes, sample.space.patches.shape[2]
        fitting = given and (given if given.atoms.shape[1] == length else middle_planes(given))
        working = filter_atoms(fitting, 1 / amplitudes) if fitting else self._learn(sample, workers)
        popular = sample.method != "ksvd" and working.popularity is not None
        # A dictionary made for a fixed sparsity may have fewer turns than a clean, busy patch needs.
        sparsity = max(length // 4 + 1 if popular else length // 2, 2)
        sigma = _TYPICAL_PATCH_RMS / np.sqrt(sample.space.signal_power)
        return Coding(
            given or in_pixel_units(working, amplitudes, sample.noise.sigma),
            Pursuit.of(with_dc(working), sparsity, 1.0, popular),
            popular,
            noisy_weight=float(2.5 / sigma**2 if popular else 30 / sigma),
            step=self.step,
            depth=working.patch_depth,
            halo=Halo(len(amplitudes)),
        )

    def _learn(self, sample: Sample, workers: Workers) -> Dictionary:
        method, signals = sample.method, training_signals(sample.space)
        length, depth = signals.shape[1], signals.shape[1] // sample.space.patch_amplitudes.size
        if len(signals) < _FEWEST_PATCHES:
            atoms = np.vstack([np.ones(length), overcomplete_dct(length, 143, depth)])
            return Dictionary(
                atoms, np.full((2, len(atoms)), 1 / len(atoms)), fixed_dc=True, sigma=1.0, patch_depth=depth
            )
        settings = LearningSettings(method, sigma=1.0, fixed_dc=True, seed=sample.seed, **AS_PUBLISHED)
        size = min(self.atoms, len(signals) // _PATCHES_PER_ATOM)
        if method == "subksvd":
            # Against light noise it would grow to thousands of atoms, each of which has too few patches to pay.
            settings = replace(settings, atoms=min(2 * self.atoms, len(signals) // _PATCHES_PER_GROWN_ATOM))
        else:
            settings = replace(
                settings, atoms=size, iterations=self.iterations, dct_start=method == "ksvd" and depth == 1
            )
        return replace(learn(signals, settings, workers), patch_depth=depth)


@dataclass(frozen=True)
class Coding:
    """`dictionary` is in plain pixels, as it is saved. `pursuit` holds its atoms in the working space."""

    dictionary: Dictionary
    pursuit: Pursuit
    popular: bool
    noisy_weight: float
    step: int
    depth: int
    halo: Halo
    name = "coding"

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        coded = (self.code([plane], tile.origin, workers)[0] for plane in tile.planes)
        return replace(tile, planes=tuple(coded))

    def code(self, planes: Sequence[Plane], origin: tuple[int, int], workers: Workers) -> list[Plane]:
        """There are at least as many `planes` as an atom spans."""
        estimates = reconstruct(
            planes,
            self.pursuit,
            workers,
            noisy_weight=self.noisy_weight,
            weigh_by_cost=self.popular,
            step=self.step,
            depth=self.depth,
            origin=origin,
        )
        pairs = zip(planes, estimates, strict=True)
        return [replace(plane, coded=estimate, estimate=Canvas.of(estimate.pixels)) for plane, estimate in pairs]


def training_signals(space: WorkingSpace) -> np.ndarray:
    """Each sampled patch in its strongest channel, so that one dictionary serves them all."""
    strongest = np.argmax([row_norms(each) for each in space.patches], axis=0)
    return space.patches[0] if len(space.patches) == 1 else space.patches[strongest, np.arange(len(strongest))]


def filter_atoms(dictionary: Dictionary, gains: np.ndarray) -> Dictionary:
    """Move atoms between plain pixels and a whitened space. Level `gains` change nothing."""
    return replace(dictionary, atoms=filter_patches(dictionary.atoms, gains)) if np.ptp(gains) else dictionary


def in_pixel_units(dictionary: Dictionary, amplitudes: np.ndarray, unit: float) -> Dictionary:
    """A dictionary learned in a working space, as plain patches with its records in pixel values."""
    return replace(
        filter_atoms(dictionary, amplitudes),
        sigma=dictionary.sigma and dictionary.sigma * unit,
        target_rmse=dictionary.target_rmse and dictionary.target_rmse * unit,
        history=tuple(Iteration(size, rmse * unit) for size, rmse in dictionary.history),
    )
