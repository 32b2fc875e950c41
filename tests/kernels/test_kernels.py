"""Each kernel against its slow, obvious version."""

from itertools import product

import naive
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pksvd_cli import Dictionary, sparse_code
from pksvd_cli.kernels.buffers import Canvas, aligned_zeros
from pksvd_cli.kernels.matching import MAX_WINDOW, SCRATCH_SIZE, match_patches
from pksvd_cli.kernels.products import inner_products
from pksvd_cli.learning.trainer import Trainer
from pksvd_cli.sparse.patches import grid, take_patches
from pksvd_cli.sparse.pursuit import Pursuit, popularity_penalties
from pksvd_cli.stages import group_filter
from pksvd_cli.stages.passes import shipped_passes
from pksvd_cli.stages.reconstruct import reconstruct
from pksvd_cli.stages.stage import Plane
from pksvd_cli.threads import Workers

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)


@quick
@given(seeds, st.integers(1, 150), st.integers(1, 70), st.integers(1, 90))
def test_inner_products(seed, rows, depth, columns):
    rng = np.random.default_rng(seed)
    left = rng.standard_normal((rows, depth))
    right = rng.standard_normal((columns, depth))
    np.testing.assert_allclose(inner_products(left, right), left @ right.T, atol=1e-4)


@quick
@given(
    seeds,
    st.integers(12, 70),
    st.integers(6, 1100),
    st.integers(1, 6),
    st.sampled_from(["omp", "bound", "pomp"]),
)
def test_pursuit(seed, length, size, sparsity, kind):
    rng = np.random.default_rng(seed)
    popularity = rng.dirichlet(np.ones(size), sparsity) if kind == "pomp" else None
    dictionary = Dictionary(rng.standard_normal((size, length)), popularity)
    signals = rng.standard_normal((53, length))
    sigma = {"omp": None, "bound": 0.7, "pomp": 0.5}[kind]
    codes = sparse_code(signals, dictionary, sparsity=sparsity, sigma=sigma).toarray()
    penalties = None if popularity is None else -2 * sigma**2 * np.log(popularity)
    bound = length * (1.15 * sigma) ** 2 if kind == "bound" else 0
    slow = [naive.pomp(signal, dictionary.atoms.astype(float), sparsity, penalties, bound) for signal in signals]
    expected = np.array([code for code, _ in slow])
    margins = np.array([margin for _, margin in slow])
    # Near a tie, float32 may rightly choose another atom.
    clear = margins > 1e-3
    assert clear.mean() > 0.7
    np.testing.assert_allclose(codes[clear], expected[clear], atol=2e-3)


@quick
@given(seeds, st.integers(6, 40), st.integers(2, 12))
def test_atom_update(seed, length, size):
    rng = np.random.default_rng(seed)
    truth = Dictionary(rng.standard_normal((size, length))).atoms
    signals = rng.normal(3, 1, (90, 1)) * truth[rng.integers(size, size=90)] + rng.normal(0, 0.05, (90, length))
    start = Dictionary(truth + rng.normal(0, 0.05, truth.shape))
    trainer = Trainer(signals.astype(np.float32), Workers(1))
    codes = trainer.code(Pursuit(start.atoms, 2))
    before = sparse_code(signals, start, sparsity=2).toarray().astype(float)
    atoms = trainer.update(start.atoms, codes, power_steps=300)
    expected, after = naive.ksvd_update(signals, start.atoms.astype(float), before)
    np.testing.assert_allclose(np.abs(np.sum(atoms * expected, axis=1)), 1, atol=1e-3)
    np.testing.assert_allclose(trainer.residuals, signals - after @ expected, atol=5e-3)


@quick
@given(seeds, st.integers(2, 19))
def test_patches(seed, side):
    rng = np.random.default_rng(seed)
    image = Canvas.of(rng.standard_normal((23, 30))).buffer
    rows = rng.integers(24 - side, size=9)
    columns = rng.integers(31 - side, size=9)
    patches = take_patches(image, (rows * image.shape[1] + columns).astype(np.int32), side)
    expected = [image[y : y + side, x : x + side].ravel() for y, x in zip(rows, columns, strict=True)]
    assert (patches == expected).all()


def penalty_paid(signal, atoms, penalties):
    """The sum of the penalties of the atoms that POMP chooses, each at its own pursuit step."""
    paid = 0
    support = []
    for step, step_penalties in enumerate(penalties):
        code, _ = naive.pomp(signal, atoms, step + 1, penalties)
        chosen = np.setdiff1d(np.flatnonzero(code), support)
        paid += step_penalties[chosen].sum()
        support = np.flatnonzero(code)
    return paid


@settings(quick, max_examples=8)
@given(seeds, st.sampled_from([3, 8, 9]), st.integers(9, 13), st.integers(9, 18))
def test_the_weighted_average_solves_eq_10(seed, side, height, width):
    rng = np.random.default_rng(seed)
    noisy = rng.normal(5, 3, (height, width))
    atoms = rng.standard_normal((20, side * side))
    atoms = Dictionary(atoms - atoms.mean(axis=1, keepdims=True)).atoms
    penalties = popularity_penalties(rng.dirichlet(np.ones(20), 3), 1.0)
    pursuit = Pursuit(atoms, 3, penalties=penalties, centre=True)
    estimates = {}
    weights = {}
    for y, x in np.ndindex(height - side + 1, width - side + 1):
        patch = noisy[y : y + side, x : x + side].ravel()
        centred = patch - patch.mean()
        code, _ = naive.pomp(centred, atoms, 3, penalties)
        estimates[y, x] = patch.mean() + code @ atoms
        squared_error = np.sum((patch - estimates[y, x]) ** 2)
        weights[y, x] = 1 / (squared_error + penalty_paid(centred, atoms, penalties))
    canvas = Canvas.of(noisy[None])
    (result,) = reconstruct([Plane(canvas, canvas, canvas)], pursuit, Workers(2), noisy_weight=0.02)
    expected = naive.solve_eq_10(noisy, side, estimates, weights, 0.02)
    np.testing.assert_allclose(result.pixels[0], expected, atol=1e-3)


def filtered_with_groups(noisy, estimate, one_pass, guide_weights):
    """The result of one pass of non-local filtering, and the corners [y, x] of each group that it matched."""
    result = Canvas.of(estimate)
    groups = []
    filter_groups = group_filter.groups.filter_groups

    def spy(pilot, data, variances, matches, *rest):
        rows, columns = np.divmod(matches, pilot.shape[3])
        groups.extend(np.stack([rows, columns], axis=-1).tolist())
        filter_groups(pilot, data, variances, matches, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(group_filter.groups, "filter_groups", spy)
        group_filter.refine([Plane(Canvas.of(noisy), result, result)], one_pass, guide_weights, Workers(1))
    return result.pixels, groups


@settings(quick, max_examples=10)
@given(seeds, st.integers(4, 10), st.sampled_from([16, 32, 48, 64]), st.sampled_from([16, 32]), st.integers(1, 3))
def test_block_matching_and_non_local_filtering(seed, side, group, window, channels):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(20, 34, 2).tolist()
    estimate = np.cumsum(rng.normal(0, 0.4, (channels, height, width)), axis=2)
    noisy = estimate + rng.standard_normal(estimate.shape)
    shipped = shipped_passes("passes_balanced").light[0]
    one_pass = shipped._replace(side=side, group=group, window=window, step=side, log_chroma=0.3)
    guide_weights = rng.random(channels)
    result, groups = filtered_with_groups(noisy, estimate, one_pass, guide_weights)

    rows = grid(height, side, side)
    columns = grid(width, side, side)
    group_of = dict(zip(product(rows, columns), groups, strict=True))
    guide = np.tensordot(guide_weights, estimate + one_pass.guide_share * (noisy - estimate), 1)
    for (y, x), corners in group_of.items():
        ranked, distances = naive.nearest_patches(guide, y, x, one_pass)
        assert [y, x] in corners
        assert len({tuple(corner) for corner in corners}) == group
        farthest = max(distances[ranked.index(tuple(corner))] for corner in corners)
        # Distances are compared to 11 bits.
        assert farthest <= distances[group - 1] * 1.001
    expected = naive.refine(noisy, estimate, one_pass, rows, columns, group_of)
    np.testing.assert_allclose(result, expected, atol=2e-3)


@quick
@given(seeds, st.integers(3, 8), st.integers(1, 3), st.integers(-9, 9), st.integers(-9, 9))
def test_a_search_goes_from_plane_to_plane(seed, side, depth, down, across):
    rng = np.random.default_rng(seed)
    guide = Canvas.of(rng.standard_normal((depth + 2, 43, 40))).buffer
    last = 40 - side
    row, column = rng.integers(last + 1, size=2).tolist()
    search_path = np.array([(1, 0, 0, 0), (2, 0, down, across), (0, 1, -across, down)], np.int32)
    factors = np.array([1, 1.05, 0.95], np.float32)
    rows = np.array([row], np.int32)
    columns = np.array([column], np.int32)
    bias = np.ones((2 * MAX_WINDOW, 2 * MAX_WINDOW), np.float32)
    scratch = aligned_zeros(SCRATCH_SIZE).view(np.int32)
    matches = np.empty((1, 16), np.int32)
    match_patches(guide, rows, columns, last, last, side, depth, 16, 8, search_path, factors, bias, scratch, matches)

    distances, margin = naive.along_a_route(
        guide, (1, row, column), (depth, side, side), last, search_path, factors, heights=[16, 8, 8]
    )
    assume(margin > 1.002)
    corners = np.transpose(np.unravel_index(matches[0], guide.shape)).tolist()
    farthest = max(distances[tuple(corner)] for corner in corners)
    assert len(set(matches[0])) == 16
    assert farthest <= sorted(distances.values())[15] * 1.001
