"""Sub-clustering K-SVD: the size it chooses, that it ends, and what it hands back."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from skimage.data import camera

from pksvd_cli import Dictionary, denoise, learn_dictionary, sparse_code
from pksvd_cli.errors import UsageError
from pksvd_cli.metrics import psnr
from pksvd_cli.sparse.norms import unit_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIGMA = 0.04
IMAGE = camera().astype(np.float32)
PATCHES = sliding_window_view(IMAGE, (8, 8))[::9, ::9].reshape(-1, 64)


def learn(signals, **settings):
    return learn_dictionary(signals, method="subksvd", **{"threads": 1, **settings})


def mixtures(size, seed=0):
    """Random atoms, and noisy signals of three of them."""
    rng = np.random.default_rng(seed)
    atoms = unit_rows(rng.standard_normal((size, 20)))
    count = 30 * size
    chosen = rng.random((count, size)).argsort(axis=1)[:, :3]
    signals = np.einsum("it,itn->in", rng.standard_normal(chosen.shape), atoms[chosen])
    return atoms, signals + rng.normal(0, SIGMA, signals.shape)


def recovered(atoms, dictionary):
    """The share of the true `atoms` that the dictionary has."""
    return np.mean(np.abs(atoms @ dictionary.atoms.T).max(axis=1) > 0.99)


def coding_rmse(signals, dictionary):
    approximation = sparse_code(signals, dictionary) @ dictionary.atoms
    return np.sqrt(np.mean((approximation - signals) ** 2))


@pytest.fixture(scope="module")
def learned():
    return learn(PATCHES, target_rmse=7, fixed_dc=True)


@pytest.mark.parametrize("size", [25, 50])
@pytest.mark.parametrize("error", ["target_rmse", "sigma"])
def test_finds_the_atoms_and_their_number(size, error):
    atoms, signals = mixtures(size)
    dictionary = learn(signals, sparsity=10, **{error: SIGMA})
    assert dictionary.size == size
    assert recovered(atoms, dictionary) > 0.95


def test_the_target_is_met_when_the_signals_are_coded_again(learned):
    assert coding_rmse(PATCHES, learned) <= learned.rmse <= learned.target_rmse


def test_a_tighter_target_takes_more_atoms(learned):
    assert learn(PATCHES, target_rmse=14, fixed_dc=True).size < learned.size / 1.5


def test_records_describe_the_kept_atoms(learned):
    assert learned.history[-1].size == learned.size
    assert learned.groups[0] == 0 < learned.groups[-1]
    assert set(np.diff(learned.groups)) == {0, 1}
    assert learned.popularity.shape == (10, learned.size)
    np.testing.assert_allclose(learned.popularity.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("cap", [2, 12, 100])
def test_an_unreachable_target_keeps_the_best_dictionary_within_the_cap(cap):
    dictionary = learn(PATCHES, target_rmse=0.5, atoms=cap, fixed_dc=True)
    assert dictionary.target_rmse < dictionary.rmse == min(step.rmse for step in dictionary.history)
    assert coding_rmse(PATCHES, dictionary) == pytest.approx(dictionary.rmse, rel=1e-3)
    assert dictionary.history[-1].size == dictionary.size
    assert max(step.size for step in dictionary.history) == cap


@pytest.mark.parametrize(
    "settings",
    [
        {"target_rmse": 1e-6},
        {"target_rmse": 1e-200},
        {"target_rmse": 1e-3, "sparsity": 1},
        {"target_rmse": 1e-3, "rmse_decay": 0.999999, "initial_rmse": 1e9},
        {"target_rmse": 1e-3, "cluster_radius": 5},
    ],
)
def test_ends_on_noise_that_no_dictionary_fits(settings):
    dictionary = learn(np.random.default_rng(0).standard_normal((300, 16)), **settings)
    assert dictionary.rmse > dictionary.target_rmse
    assert dictionary.size <= 150
    assert len(dictionary.history) <= 321


@pytest.mark.parametrize("fixed_dc", [False, True])
@pytest.mark.parametrize("target", [0.01, 1e200])
@pytest.mark.parametrize(
    "signals",
    [np.zeros((50, 16)), np.ones((50, 16)), np.eye(16)[:1], np.eye(16)[:3], np.tile([1.0, -2], (40, 1))],
    ids=["zeros", "flat", "one", "three", "repeated"],
)
def test_degenerate_signals_get_a_few_atoms(signals, target, fixed_dc):
    dictionary = learn(signals, target_rmse=target, fixed_dc=fixed_dc)
    assert dictionary.size <= 3 + fixed_dc
    assert coding_rmse(signals, dictionary) <= target


def test_the_result_has_the_same_bytes_on_any_number_of_threads(learned):
    threaded = learn(PATCHES, target_rmse=7, fixed_dc=True, threads=3)
    assert threaded.atoms.tobytes() == learned.atoms.tobytes()
    assert threaded.popularity.tobytes() == learned.popularity.tobytes()
    assert threaded.history == learned.history


def test_the_seed_draws_the_sample_to_cluster():
    _, signals = mixtures(25)

    def history(seed):
        return learn(signals, sigma=SIGMA, cluster_sample=200, seed=seed).history

    first = history(0)
    assert history(0) == first
    assert history(1) != first


def test_continuing_adds_groups_after_the_given_ones(learned):
    continued = learn(PATCHES, target_rmse=5.5, init=learned)
    assert continued.history[0].size == learned.size < continued.size
    assert continued.history[0].rmse <= learned.rmse
    assert continued.groups.max() > learned.groups.max()
    assert continued.rmse <= 5.5


def test_continuing_adds_missing_atoms_and_drops_duplicates():
    atoms, signals = mixtures(50, seed=1)
    start = Dictionary(np.vstack([atoms[:45], -atoms[:8]]))
    dictionary = learn(signals, target_rmse=SIGMA, sparsity=10, init=start)
    assert dictionary.size == 50
    assert recovered(atoms, dictionary) > 0.95


def test_progress_is_told_every_iteration_and_never_goes_back():
    shares = []
    _, signals = mixtures(25)
    dictionary = learn(signals, sigma=SIGMA, progress=lambda stage, done: shares.append(done))
    assert len(shares) >= len(dictionary.history)
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1


def denoised_psnr(sigma, **options):
    clean = IMAGE[80:240, 170:330]
    noisy = clean + np.random.default_rng(0).normal(0, sigma, clean.shape)
    return psnr(clean, denoise(noisy, sigma, preset="paper", threads=1, **options), 255)


def test_denoises_as_well_as_ksvd_with_no_size_given():
    assert denoised_psnr(25, method="subksvd") > denoised_psnr(25, method="ksvd") - 0.1


def test_popularity_from_a_loose_target_serves_faint_noise():
    loose = learn(PATCHES, target_rmse=12, fixed_dc=True)
    assert denoised_psnr(4, dictionary=loose) > denoised_psnr(4, dictionary=loose, method="ksvd") - 0.1


@pytest.mark.parametrize(
    "setting", [{"target_rmse": 0}, {"cluster_radius": 0}, {"rmse_decay": 1}, {"cluster_sample": 0}]
)
def test_settings_that_cannot_work_are_refused(setting):
    with pytest.raises(UsageError):
        learn(PATCHES, **{"target_rmse": 7, **setting})
