"""Telling noise from scene along an axis, by principal components in small blocks.

The planes of a block are mixes of a few pictures, and noise that is independent between planes fills all other
components alike. Its eigenvalues form the Marchenko–Pastur bulk (Veraart et al., 2016).
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import fft

from pksvd_cli.noise.floor import LEAST_VARIANCE
from pksvd_cli.noise.frequencies import CELL

_RESCALINGS = 6
_LEAST_STEP_SHARE = 0.25
# Until the planes' scales have settled, any component below this many times their noise counts as noise.
_MOST_NOISE_EIGENVALUE = 3
_SIGNIFICANCE = 3
# By chance the bulk may be as wide as one of this many more components. It must hold this share of them all.
_BULK_SLACK = 2
_LEAST_BULK_SHARE = 1 / 3
# A component is a picture that the planes share if this much of it lies along their mean.
_SHARED_COSINE = 0.7
_PROBES = 3, 8
_PAIRS = 4
# By chance alone, the best of all shifts correlates by this many standard errors. Motion adds this much at the least.
_CHANCE_PEAK = 3.3
_MOTION_CORRELATION = 0.12


class Separation(NamedTuple):
    """What was found in blocks (B, planes, height, width).

    noise: of that shape, with the variance that the noise has in each plane.
    variances: (B, planes), those variances.
    is_noise: (B,), whether the block had a bulk that is no moving scene.
    is_shared: (B,), whether its planes have a picture in common.
    correlations: (B,), that between neighbouring pixels of the noise.
    inflation: how many pixels are worth one independent value of the noise.
    """

    noise: np.ndarray
    variances: np.ndarray
    is_noise: np.ndarray
    is_shared: np.ndarray
    correlations: np.ndarray
    inflation: float


def separate(blocks: np.ndarray) -> Separation:
    """For blocks (B, planes, height, width) of at least one cell, with more pixels than planes."""
    count, planes, height, width = blocks.shape
    values = blocks.reshape(count, planes, -1).astype(np.float64)
    values -= values.mean(axis=2, keepdims=True)
    covariances = values @ values.mT / (height * width)
    ridge = LEAST_VARIANCE + 1e-12 * np.trace(covariances, axis1=1, axis2=2)
    covariances += ridge[:, None, None] * np.eye(planes)

    # Planes may differ in their noise. It is no more than the error of predicting each from the others, and from that
    # start the steps are those of factor analysis.
    variances = 1 / np.linalg.inv(covariances).diagonal(axis1=1, axis2=2)
    for _ in range(_RESCALINGS):
        _, eigenvalues, vectors = _components(covariances, variances)
        is_weak = (eigenvalues < _MOST_NOISE_EIGENVALUE) | (np.arange(planes) < _PROBES[0])
        shares = np.square(vectors * is_weak[:, None])
        totals = shares.sum(axis=2).clip(1e-3)
        ratios = (shares @ eigenvalues[..., None])[..., 0] / totals
        # A plane that has little part in the weak components moves them little, and takes a longer step.
        variances = variances * ratios.clip(1e-3) ** (1 / totals.clip(_LEAST_STEP_SHARE)) + LEAST_VARIANCE

    # The weaker half is surely noise, and shows how many of a block's pixels are independent.
    deviations, eigenvalues, vectors = _components(covariances, variances)
    probe_count = np.clip(planes // 6, *_PROBES)
    is_probed = np.arange(planes) < np.maximum(probe_count, is_weak.sum(axis=1, keepdims=True) // 2)
    mixes = np.equal.outer(np.arange(planes) % probe_count, range(probe_count))
    probes = ((vectors * is_probed[:, None]) @ mixes / deviations).mT @ values
    inflation = _inflation(probes.reshape(count, -1, height, width))
    samples = height * width / inflation

    variances = _likelier_variances(covariances, variances, samples)
    deviations, eigenvalues, vectors = _components(covariances, variances)
    sizes = _bulk_sizes(eigenvalues, samples)
    in_bulk = np.arange(planes) < sizes
    bulk = vectors * in_bulk[:, None]
    bulk_shares = np.square(bulk).sum(axis=2).clip(1e-3)
    # The scene's components have taken their share of the noise in each plane, and of the independent pixels.
    left_shares = bulk_shares * (1 - (planes - sizes) / samples).clip(0.5)
    projection = deviations * (bulk @ bulk.mT) / deviations.mT / np.sqrt(left_shares)[..., None]
    noise = (projection @ values).astype(np.float32).reshape(blocks.shape)
    # With fewer, each plane's free scale could make a bulk out of anything (Ledermann's bound).
    has_bulk = ((sizes >= _LEAST_BULK_SHARE * planes) & (sizes**2 > 2 * planes - sizes))[:, 0]
    # The eigenvalues of planes that are blank or repeated lie far below those of the scaled noise.
    has_bulk &= (eigenvalues[:, 0] > 0.02) & (variances > 100 * ridge[:, None]).mean(axis=1).round().astype(bool)
    is_still = _best_correlation(noise) < _CHANCE_PEAK / samples**0.5 + _MOTION_CORRELATION
    lies_along_mean = np.abs(vectors[..., -1].sum(axis=1)) > _SHARED_COSINE * planes**0.5
    is_shared = lies_along_mean & (eigenvalues[:, -1] > _MOST_NOISE_EIGENVALUE)
    return Separation(noise, variances, has_bulk & is_still, is_shared, _neighbour_correlations(noise), inflation)


def _components(covariances: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The deviations (B, planes, 1), and the ascending eigenvalues and the vectors of the planes scaled by them."""
    deviations = np.sqrt(variances)[..., None]
    eigenvalues, vectors = np.linalg.eigh(covariances / (deviations * deviations.mT))
    return deviations, eigenvalues, vectors


def _likelier_variances(covariances: np.ndarray, variances: np.ndarray, samples: float) -> np.ndarray:
    """The planes' own `variances` (B, planes) where those differ beyond chance and make a larger bulk than one does."""
    medians = np.median(variances, axis=1, keepdims=True)
    own = np.where(np.abs(np.log(variances / medians)) > _SIGNIFICANCE * np.sqrt(2 / samples), variances, medians)
    common = np.broadcast_to(medians, own.shape)
    own_size, common_size = (_bulk_sizes(_components(covariances, each)[1], samples) for each in (own, common))
    return np.where(own_size > common_size, own, common)


def _bulk_sizes(eigenvalues: np.ndarray, samples: float) -> np.ndarray:
    """(B, 1): how many of the ascending `eigenvalues` (B, planes) span no more than those of noise would."""
    sizes = np.arange(1, eigenvalues.shape[1] + 1)
    means = eigenvalues.cumsum(axis=1) / sizes
    fits = eigenvalues - eigenvalues[:, :1] <= 4 * np.sqrt((sizes + _BULK_SLACK) / samples) * means
    return (fits * sizes).max(axis=1, keepdims=True)


def _inflation(components: np.ndarray) -> float:
    """From how much the products of independent `components` (B, K, height, width) scatter from cell to cell."""
    count, number, height, width = components.shape
    whole = components[..., : height - height % CELL, : width - width % CELL]
    whole = whole / np.sqrt(np.square(whole).mean(axis=(2, 3), keepdims=True) + LEAST_VARIANCE)
    first, second = np.triu_indices(number, 1)
    products = (whole[:, first] * whole[:, second]).reshape(count, len(first), height // CELL, CELL, -1, CELL)
    scatter = np.square(products.mean(axis=(3, 5))).mean(axis=(1, 2, 3))
    return max(1.0, CELL**2 * float(np.median(scatter)))


def _neighbour_correlations(noise: np.ndarray) -> np.ndarray:
    def mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("bpyx,bpyx->b", first, second) / first[0].size

    down = mean_product(noise[:, :, 1:], noise[:, :, :-1])
    across = mean_product(noise[..., 1:], noise[..., :-1])
    return (down + across) / (2 * mean_product(noise, noise) + LEAST_VARIANCE)


def _best_correlation(noise: np.ndarray) -> np.ndarray:
    """(B,): how well neighbouring planes of `noise` (B, planes, height, width) correlate at their best shifts."""
    firsts = np.unique(np.linspace(0, noise.shape[1] - 2, _PAIRS, dtype=int))
    first = _unit_length(noise[:, firsts])
    second = noise[:, firsts + 1]
    # Taking the scene's components out ties the planes together where they are not shifted.
    second = _unit_length(second - first * np.sum(first * second, axis=(2, 3), keepdims=True))
    correlations = fft.irfft2(fft.rfft2(first) * fft.rfft2(second).conj(), noise.shape[2:])
    return correlations.max(axis=(2, 3)).mean(axis=1)


def _unit_length(planes: np.ndarray) -> np.ndarray:
    return planes / np.sqrt(np.square(planes).sum(axis=(-2, -1), keepdims=True) + LEAST_VARIANCE)
