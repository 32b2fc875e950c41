"""Filling holes from the sparse codes of the patches over them. Values are in units of the error that is allowed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pksvd_cli.defects.thin_plate import smoothly_filled
from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.learning.learn import learn
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.starts import overcomplete_dct
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.sparse.patches import grid
from pksvd_cli.sparse.pursuit import Codes, Pursuit
from pksvd_cli.threads import Workers, spans

SIDE = 8
_ATOMS, _ITERATIONS, _SPARSITY, _FEWEST_PATCHES = 128, 3, 9, 2000
_STEP, _JOB_PATCHES = 2, 2048
# A patch counts by this power of its known share, and the smooth fill as much as one that is this share known.
_POWER, _SMOOTH_SHARE = 4, 0.55


def learn_around_holes(patches: np.ndarray, method: str, seed: int, workers: Workers) -> Dictionary:
    """From patches (N, SIDE²) with NaN in their holes. Too few give a fixed DCT."""
    patches = patches[np.isfinite(patches).mean(axis=1) > 0.1]
    if len(patches) < _FEWEST_PATCHES:
        return Dictionary(np.vstack([np.ones(SIDE**2), overcomplete_dct(SIDE**2, _ATOMS - 1)]), fixed_dc=True)
    # Sub-clustering compares whole residuals.
    method = "ksvd" if method == "subksvd" else method
    settings = LearningSettings(method, _ATOMS, _SPARSITY, _ITERATIONS, 1.0, fixed_dc=True, seed=seed, dct_start=True)
    return learn(patches, settings, workers)


def coded_fill(plane: np.ndarray, holes: np.ndarray, dictionary: Dictionary, workers: Workers) -> np.ndarray:
    """`dictionary` has flat patches and a DC atom. Where its patches know too little, the fill is smooth."""
    filled, side = smoothly_filled(plane, holes), dictionary.patch_size or SIDE
    if min(plane.shape) < side or holes.all() or not holes.any():
        return filled
    pursuit = Pursuit.of(dictionary, _SPARSITY, 1.0, popular=False)
    rows, columns = (grid(size, side, _STEP) for size in plane.shape)
    sums = np.pad(holes.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), (1, 0))
    missing = (sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side])[
        np.ix_(rows, columns)
    ]
    down, across = np.nonzero((missing > 0) & (missing < 0.9 * side**2))
    tops, lefts = rows[down], columns[across]
    offsets = np.add.outer(np.arange(side) * plane.shape[1], np.arange(side)).ravel()

    def coded(part: slice) -> tuple[np.ndarray, ...]:
        signals, hidden = (
            sliding_window_view(each, (side, side))[tops[part], lefts[part]].reshape(-1, side**2)
            for each in (filled, holes)
        )
        codes, patches = Codes.zeros(len(signals), pursuit.sparsity), aligned_zeros(len(signals), round_up(side**2, 16))
        pursuit.fill_known(codes, signals, ~hidden)
        pursuit.add(patches, codes)
        # From a few pixels, a patch can swing far beyond anything around it.
        patches = (patches[:, : side**2] + codes.means[:, None]).clip(
            *(f(signals, axis=1, keepdims=True) for f in (np.min, np.max))
        )
        which, entry = np.nonzero(hidden)
        weights = ((1 - hidden.mean(axis=1)) ** _POWER)[which]
        return (
            (tops[part] * plane.shape[1] + lefts[part])[which] + offsets[entry],
            weights,
            weights * patches[which, entry],
        )

    weights = np.full(plane.size, _SMOOTH_SHARE**_POWER)
    totals = weights * filled.ravel()
    for places, weight, weighted in workers.map(coded, spans(len(tops), _JOB_PATCHES)):
        np.add.at(weights, places, weight)
        np.add.at(totals, places, weighted)
    return np.where(holes, (totals / weights).reshape(plane.shape), plane).astype(np.float32)
