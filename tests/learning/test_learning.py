"""K-SVD and PK-SVD, and sparse coding with what they learn."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from pictures import sample

from pksvd_cli import Dictionary, PksvdError, learn_dictionary, sparse_code
from pksvd_cli.denoising.patch_dictionaries import TrainingImage, learn_from_images
from pksvd_cli.learning.ksvd import annealed_sigmas
from pksvd_cli.learning.replacement import atoms_to_replace, densest_directions
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.volume.volume import Volume


def popular_problem(seed, sigma):
    """Table 1 of the PK-SVD paper: one of 10 atoms, plus one each from two sets of 20."""
    rng = np.random.default_rng(seed)
    atoms = Dictionary(rng.standard_normal((50, 20))).atoms
    chosen = rng.integers([0, 10, 30], [10, 30, 50], (4000, 3))
    clean = np.einsum("it,itn->in", rng.standard_normal(chosen.shape), atoms[chosen])
    return atoms, clean + sigma * rng.standard_normal(clean.shape)


def patches_of(name, step=3):
    return sliding_window_view(sample(name), (8, 8))[::step, ::step].reshape(-1, 64)


def rmse(signals, dictionary, **options):
    approximation = sparse_code(signals, dictionary, **options) @ dictionary.atoms
    return np.sqrt(np.mean((signals - approximation) ** 2))


@pytest.mark.parametrize("sigma", [0, 0.1])
def test_pksvd_recovers_the_atoms_and_their_popularity(sigma):
    atoms, signals = popular_problem(1, sigma)
    learned = learn_dictionary(signals, atoms=50, sparsity=3, iterations=80, sigma=sigma)
    cosines = np.abs(atoms @ learned.atoms.T)
    assert np.mean(cosines.max(axis=1) > 0.99) >= 0.92
    first_step = learned.popularity[0, cosines.argmax(axis=1)]
    assert first_step[:10].mean() > 1.5 * first_step[10:].mean()
    np.testing.assert_allclose(learned.popularity.sum(axis=1), 1, rtol=1e-5)
    assert learned.popularity.min() > 0


def test_ksvd_recovers_most_atoms():
    atoms, signals = popular_problem(2, 0.03)
    learned = learn_dictionary(signals, method="ksvd", atoms=50, sparsity=3, iterations=60)
    assert np.mean(np.abs(atoms @ learned.atoms.T).max(axis=1) > 0.99) >= 0.8


def test_the_noise_level_is_annealed_as_in_fig_2():
    signals = np.full((5, 4), 6.0)
    np.testing.assert_allclose(annealed_sigmas(signals, 1, 6) ** 2, [6, 5, 4, 3, 2, 1])
    np.testing.assert_allclose(annealed_sigmas(signals, 3, 2), [3, 3])
    np.testing.assert_allclose(annealed_sigmas(signals, 1, 1), [1])


def test_replacements_are_the_densest_directions_not_the_largest():
    rng = np.random.default_rng(0)
    axes = np.eye(20, dtype=np.float32)
    one_large = 50 * axes[:1]
    thirty_of_either_sign = np.outer(rng.choice([-1, 1], 30), axes[1])
    nine_alike = np.tile(axes[2], (9, 1))
    residuals = np.vstack([one_large, thirty_of_either_sign, nine_alike])
    residuals = (residuals + rng.normal(0, 0.02, residuals.shape)).astype(np.float32)
    new_atoms = densest_directions(residuals, row_norms(residuals), 3, 37)
    assert np.abs(new_atoms).argmax(axis=1).tolist() == [1, 2, 0]


def test_seldom_used_and_duplicate_atoms_are_replaced():
    atoms = np.eye(4, dtype=np.float32)[[0, 1, 2, 0]] * [[1], [1], [1], [-1]]
    uses = np.array([10, 3, 4, 20])
    assert atoms_to_replace(atoms, uses, min_uses=4, duplicate_cosine=0.9).tolist() == [0, 1]


def test_a_patch_dictionary_keeps_its_dc_atom_first():
    patches = patches_of("camera_clean")
    learned = learn_dictionary(patches, atoms=64, sparsity=5, fixed_dc=True)
    assert learned.atoms.shape == (64, 64)
    assert learned.popularity.shape == (5, 64)
    np.testing.assert_allclose(learned.atoms[0], 1 / 8)
    codes = sparse_code(patches, learned, sparsity=5)
    assert np.diff(codes.indptr).max() == 5
    np.testing.assert_allclose(codes[:, [0]].toarray()[:, 0], patches.mean(axis=1) * 8, rtol=1e-5)
    assert rmse(patches, learned, sparsity=5) == pytest.approx(learned.rmse, rel=0.1)
    assert learned.rmse < 8


def test_a_warm_up_lowers_the_error():
    patches = patches_of("camera_clean")
    options = {"method": "ksvd", "atoms": 64, "sparsity": 4, "iterations": 2}
    with_warm_up = learn_dictionary(patches, **options)
    without = learn_dictionary(patches, warm_up=0, **options)
    assert with_warm_up.rmse < 0.97 * without.rmse


def test_learning_continues_from_a_dictionary_and_can_grow_it():
    patches = patches_of("camera_clean")
    first = learn_dictionary(patches, atoms=40, sparsity=4, iterations=3, fixed_dc=True)
    again = learn_dictionary(patches, sparsity=4, iterations=2, init=first)
    grown = learn_dictionary(patches, atoms=90, sparsity=4, iterations=4, init=first)
    assert again.size == 40
    assert grown.size == 90
    assert grown.rmse < again.rmse < first.rmse


@pytest.mark.parametrize("method", ["pksvd", "ksvd"])
def test_threads_and_scale_do_not_change_the_atoms(method):
    patches = patches_of("camera_noisy").astype(np.float32)
    runs = [
        learn_dictionary(patches * scale, method=method, sigma=25 * scale, iterations=3, threads=threads)
        for scale, threads in ((1, 1), (1, 3), (2.0**-40, 2))
    ]
    assert runs[0].atoms.tobytes() == runs[1].atoms.tobytes() == runs[2].atoms.tobytes()


@pytest.mark.parametrize("signals", [np.zeros((30, 9)), np.ones((3, 9)), np.eye(9)[:1], np.eye(9, dtype=bool)])
@pytest.mark.parametrize("fixed_dc", [False, True])
def test_few_or_flat_signals_and_a_huge_sparsity_give_a_usable_dictionary(signals, fixed_dc):
    learned = learn_dictionary(signals, atoms=20, sparsity=500, fixed_dc=fixed_dc)
    assert learned.size == 20
    assert rmse(signals, learned, sparsity=500) < 1e-4


def test_duplicate_atoms_end_the_pursuit():
    dictionary = Dictionary([[1, 0, 0], [1, 0, 0], [1, 1e-4, 0]])
    codes = sparse_code([[2.0, 5, 1]], dictionary, sparsity=3)
    assert codes.nnz == 1
    assert codes.sum() == pytest.approx(2, abs=0.01)


def test_an_atom_with_no_popularity_is_never_chosen():
    dictionary = Dictionary(np.eye(3), [[0, 0.5, 0.5]])
    assert sparse_code([[9.0, 3, 0]], dictionary, sigma=0.1).toarray().tolist() == [[0, 3, 0]]


def test_input_may_be_read_only_and_strided():
    signals = np.asfortranarray(np.random.default_rng(0).standard_normal((40, 16)))[::2, ::2]
    signals.flags.writeable = False
    assert rmse(signals, Dictionary(np.eye(8)), sparsity=8) < 1e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learn_dictionary([[1.0, np.inf]]), "finite"),
        (lambda: learn_dictionary(np.ones(5)), "2-D"),
        (lambda: learn_dictionary(np.ones((5, 4)), atoms=10**6), "limit"),
        (lambda: learn_dictionary(np.ones((5, 4)), sigma=-1), "sigma"),
        (lambda: learn_dictionary(np.ones((5, 4)), method="pca"), "method"),
        (lambda: learn_dictionary(np.ones((5, 4)), init=Dictionary(np.eye(3))), "3 values"),
        (lambda: sparse_code([[1.0, np.inf]], Dictionary(np.eye(2))), "finite"),
        (lambda: sparse_code(np.ones((2, 3)), Dictionary(np.eye(2))), "3 values"),
        (lambda: sparse_code(np.ones((2, 2)), Dictionary(np.eye(2)), sparsity=0), "sparsity"),
        (lambda: Dictionary(np.zeros((2, 2))), "zeros"),
        (lambda: Dictionary(np.eye(2), np.ones((1, 3))), "columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(PksvdError, match=message):
        call()


def test_patches_are_drawn_from_all_images_whatever_their_order_and_depth():
    rng = np.random.default_rng(0)
    stripes = np.tile(rng.random(64), (64, 1))
    images = [TrainingImage(Volume.from_array(stripes * 255), sigma=0, full_range=255) for _ in range(5)]
    images += [TrainingImage(Volume.from_array(stripes.T * 65535), sigma=0, full_range=65535) for _ in range(5)]
    learned = learn_from_images(iter(images), atoms=33, sparsity=2, patches=600)
    assert learned.usage[0] == 600
    vertical_stripes = np.ptp(learned.atoms[1:].reshape(-1, 8, 8), axis=1).max(axis=1) < 0.01
    usage = learned.usage[1:]
    assert 0.4 < usage[vertical_stripes].sum() / usage.sum() < 0.6
