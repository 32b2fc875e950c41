"""The stage of the papers: learn a dictionary from the sample, then code and average the patches of each tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.learning.initialisation import overcomplete_dct
from pksvd_cli.learning.learn import learn
from pksvd_cli.learning.settings import AS_PUBLISHED, LearningSettings
from pksvd_cli.space.whiten import filter_patches
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.sparse.dictionary import Dictionary, Iteration, middle_planes, with_dc
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.sparse.pursuit import Pursuit
from pksvd_cli.stages.reconstruct import reconstruct
from pksvd_cli.stages.stage import Halo, Plane, Sample, Tile
from pksvd_cli.threads import Workers

PATCH_SIZE = 8
# The depth and the side of a 3-D patch.
PATCH_3D = 4, 5
# The papers' λ is for σ on a scale of 0–255. A photo's 8×8 patches vary by about this much on that scale.
_TYPICAL_PATCH_RMS = 20.0
# Atoms learned from too few patches are those patches, noise and all. Tiny images get a fixed DCT.
_PATCHES_PER_ATOM = 60
_PATCHES_PER_GROWN_ATOM = 30
_FEWEST_PATCHES = 2000
_DCT_ATOMS = 143


@dataclass(frozen=True)
class SparseCoding:
    """Learns up to `atoms` in `iterations`, and codes patches that are `step` pixels apart. 1 codes them all."""

    atoms: int
    iterations: int
    step: int

    def fit(self, sample: Sample, workers: Workers) -> Coding:
        amplitudes = sample.space.patch_amplitudes
        length = sample.space.patches.shape[2]
        if sample.dictionary:
            saved = sample.dictionary
            fitting = saved if saved.atoms.shape[1] == length else middle_planes(saved)
            working = filter_atoms(fitting, 1 / amplitudes)
        else:
            working = self._learn(sample, workers)
            saved = in_pixel_units(working, amplitudes, sample.noise.sigma)

        popular = sample.method != "ksvd" and working.popularity is not None
        # A dictionary's own sparsity may allow fewer pursuit steps than a clean, busy patch needs, so it is not used.
        sparsity = length // 4 + 1 if popular else length // 2
        sigma = _TYPICAL_PATCH_RMS / np.sqrt(sample.space.signal_power)
        # λ = 30 / σ is that of Elad and Aharon.
        noisy_weight = 2.5 / sigma**2 if popular else 30 / sigma
        return Coding(
            saved,
            Pursuit.of(with_dc(working), max(sparsity, 2), 1.0, popular),
            popular,
            noisy_weight=float(noisy_weight),
            step=self.step,
            depth=working.patch_depth,
            halo=Halo(len(amplitudes)),
        )

    def _learn(self, sample: Sample, workers: Workers) -> Dictionary:
        signals = training_signals(sample.space)
        count, length = signals.shape
        depth = length // sample.space.patch_amplitudes.size
        if count < _FEWEST_PATCHES:
            return _dct_dictionary(length, depth)
        settings = LearningSettings(sample.method, sigma=1.0, fixed_dc=True, seed=sample.seed, **AS_PUBLISHED)
        if sample.method == "subksvd":
            # Against light noise it would grow to thousands of atoms, each of which has too few patches to pay.
            settings = replace(settings, atoms=min(2 * self.atoms, count // _PATCHES_PER_GROWN_ATOM))
        else:
            atoms = min(self.atoms, count // _PATCHES_PER_ATOM)
            dct_start = sample.method == "ksvd" and depth == 1
            settings = replace(settings, atoms=atoms, iterations=self.iterations, dct_start=dct_start)
        return replace(learn(signals, settings, workers), patch_depth=depth)


def _dct_dictionary(length: int, depth: int) -> Dictionary:
    """An overcomplete DCT whose atoms are all equally popular."""
    atoms = np.vstack([np.ones(length), overcomplete_dct(length, _DCT_ATOMS, depth)])
    popularity = np.full((2, len(atoms)), 1 / len(atoms))
    return Dictionary(atoms, popularity, fixed_dc=True, sigma=1.0, patch_depth=depth)


@dataclass(frozen=True)
class Coding:
    """The step of `SparseCoding`.

    dictionary: in plain pixels, as it is saved.
    pursuit: it holds the atoms in the working space.
    popular: whether the pursuit favours popular atoms, as PK-SVD does.
    noisy_weight, step, depth: as `reconstruct` takes them.
    """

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
        """The planes with their `coded` and their `estimate` set. There are at least as many as an atom spans."""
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
    """(N, values): each sampled patch in its strongest channel, so that one dictionary serves them all."""
    if len(space.patches) == 1:
        return space.patches[0]
    strongest = np.argmax([row_norms(channel) for channel in space.patches], axis=0)
    return space.patches[strongest, np.arange(len(strongest))]


def filter_atoms(dictionary: Dictionary, gains: np.ndarray) -> Dictionary:
    """Move atoms between plain pixels and a whitened space. Equal `gains` change nothing."""
    if np.ptp(gains) == 0:
        return dictionary
    return replace(dictionary, atoms=filter_patches(dictionary.atoms, gains))


def in_pixel_units(dictionary: Dictionary, amplitudes: np.ndarray, unit: float) -> Dictionary:
    """A dictionary learned in a working space, as plain patches with its records in pixel values."""
    return replace(
        filter_atoms(dictionary, amplitudes),
        sigma=None if dictionary.sigma is None else dictionary.sigma * unit,
        target_rmse=None if dictionary.target_rmse is None else dictionary.target_rmse * unit,
        history=tuple(Iteration(size, rmse * unit) for size, rmse in dictionary.history),
    )
