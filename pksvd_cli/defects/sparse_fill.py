"""Filling holes from the sparse codes of the patches over them. Values are in units of the error that is allowed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.defects.thin_plate import smoothly_filled
from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.learning.initialisation import overcomplete_dct
from pksvd_cli.learning.learn import learn
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.sparse.patches import grid
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers, spans

SIDE = 8
_ATOMS = 128
_ITERATIONS = 3
_SPARSITY = 9
_FEWEST_PATCHES = 2000
_PATCH_STEP = 2
_PATCHES_PER_JOB = 2048
# A patch's weight is this power of the share of it that is known.
_WEIGHT_POWER = 4
# The smooth fill weighs as much as a patch of which this share is known.
_SMOOTH_SHARE = 0.55


def learn_around_holes(patches: np.ndarray, method: str, seed: int, workers: Workers) -> Dictionary:
    """Learn from patches (N, SIDE²) with NaN in their holes. Too few give a fixed DCT."""
    patches = patches[np.isfinite(patches).mean(axis=1) > 0.1]
    if len(patches) < _FEWEST_PATCHES:
        return Dictionary(np.vstack([np.ones(SIDE**2), overcomplete_dct(SIDE**2, _ATOMS - 1)]), fixed_dc=True)
    if method == "subksvd":
        # Sub-clustering compares whole residuals.
        method = "ksvd"
    settings = LearningSettings(method, _ATOMS, _SPARSITY, _ITERATIONS, 1.0, fixed_dc=True, seed=seed, dct_start=True)
    return learn(patches, settings, workers)


def coded_fill(plane: np.ndarray, holes: np.ndarray, dictionary: Dictionary, workers: Workers) -> np.ndarray:
    """`plane` (height, width) with its `holes` filled by the weighted average of the coded patches over them.

    `dictionary` has 2-D patches and a DC atom. Where the patches know too little, the fill is smooth.
    """
    smooth = smoothly_filled(plane, holes)
    side = dictionary.patch_size or SIDE
    if min(plane.shape) < side or holes.all() or not holes.any():
        return smooth
    pursuit = Pursuit.of(dictionary, _SPARSITY, 1.0, popular=False)
    tops, lefts = _partly_known_patches(holes, side)
    width = plane.shape[1]
    offsets = np.add.outer(np.arange(side) * width, np.arange(side)).ravel()

    def patches_of(image: np.ndarray, part: slice) -> np.ndarray:
        return sliding_window_view(image, (side, side))[tops[part], lefts[part]].reshape(-1, side**2)

    def estimate_holes(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each hole in each patch: its flat index in the plane, a weight, and the estimate times that weight."""
        hidden = patches_of(holes, part)
        estimates = _coded_from_known(patches_of(smooth, part), hidden, pursuit)
        patch, entry = np.nonzero(hidden)
        corners = tops[part] * width + lefts[part]
        weights = ((1 - hidden.mean(axis=1)) ** _WEIGHT_POWER)[patch]
        return corners[patch] + offsets[entry], weights, weights * estimates[patch, entry]

    weight_sums = np.full(plane.size, _SMOOTH_SHARE**_WEIGHT_POWER)
    value_sums = weight_sums * smooth.ravel()
    for indices, weights, weighted in workers.map(estimate_holes, spans(len(tops), _PATCHES_PER_JOB)):
        np.add.at(weight_sums, indices, weights)
        np.add.at(value_sums, indices, weighted)
    return np.where(holes, (value_sums / weight_sums).reshape(plane.shape), plane).astype(np.float32)


def _partly_known_patches(holes: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The top rows and left columns of the patches that hold a hole, and of which over a tenth is known."""
    from skimage.transform import integral_image

    rows, columns = (grid(size, side, _PATCH_STEP) for size in holes.shape)
    integral = np.pad(integral_image(holes, dtype=np.int32), (1, 0))
    counts = integral[side:, side:] - integral[:-side, side:] - integral[side:, :-side] + integral[:-side, :-side]
    counts = counts[np.ix_(rows, columns)]
    down, across = np.nonzero((counts > 0) & (counts < 0.9 * side**2))
    return rows[down], columns[across]


def _coded_from_known(signals: np.ndarray, hidden: np.ndarray, pursuit: Pursuit) -> np.ndarray:
    """Patches (N, side²) rebuilt from sparse codes that were fitted to the values that are not `hidden`."""
    count, length = signals.shape
    codes = Codes.zeros(count, pursuit.sparsity)
    pursuit.fill_known(codes, signals, ~hidden)
    patches = aligned_zeros(count, round_up(length, 16))
    pursuit.add(patches, codes)
    estimates = patches[:, :length] + codes.means[:, None]
    # From a few pixels, a patch can swing far beyond anything around it.
    return estimates.clip(signals.min(axis=1, keepdims=True), signals.max(axis=1, keepdims=True))
