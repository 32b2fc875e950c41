"""Signals with missing entries, and the scikit-learn transformer."""

import naive
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from pksvd_cli import Dictionary, PksvdError, denoise, learn_dictionary, sparse_code
from pksvd_cli.sklearn import DictionaryLearner
from pksvd_cli.sparse.pursuit import popularity_penalties

RNG = np.random.default_rng(0)
ATOMS = Dictionary(RNG.standard_normal((40, 30))).atoms
SIGNALS = np.array([RNG.standard_normal(3) @ ATOMS[RNG.choice(40, 3, replace=False)] for _ in range(3000)])
HIDDEN = RNG.random(SIGNALS.shape) < 0.3


def test_pomp_on_the_known_entries_is_pomp_with_those_of_the_atoms():
    popularity = RNG.dirichlet(np.ones(40), 5)
    codes = sparse_code(np.ma.array(SIGNALS, mask=HIDDEN)[:40], Dictionary(ATOMS, popularity), sigma=0.05).toarray()
    penalties = popularity_penalties(popularity, 0.05)
    for signal, hidden, code in zip(SIGNALS, HIDDEN, codes, strict=False):
        known_atoms = ATOMS[:, ~hidden]
        lengths = np.linalg.norm(known_atoms, axis=1)
        expected, _ = naive.pomp(signal[~hidden], known_atoms / lengths[:, None], 5, penalties)
        np.testing.assert_allclose(code, expected / lengths, atol=1e-3)


@pytest.mark.parametrize("fixed_dc", [False, True])
@pytest.mark.parametrize("method", ["pksvd", "ksvd"])
def test_atoms_are_recovered_and_fill_the_gaps(method, fixed_dc):
    signals = SIGNALS
    size = 40
    sparsity = 3
    if fixed_dc:
        signals = SIGNALS + np.linspace(3, 9, len(SIGNALS))[:, None]
        size += 1
        sparsity += 1
    gappy = np.where(HIDDEN, np.nan, signals)
    learned = learn_dictionary(gappy, method=method, atoms=size, sparsity=sparsity, iterations=25, fixed_dc=fixed_dc)
    assert np.mean(np.abs(ATOMS @ learned.atoms.T).max(axis=1) > 0.9) > 0.85
    errors = np.abs(sparse_code(gappy, learned, sparsity=sparsity) @ learned.atoms - signals)[HIDDEN]
    assert np.median(errors) < 0.1 * SIGNALS.std()


def test_a_signal_with_no_known_entry_has_no_code():
    gappy = SIGNALS[:3].copy()
    gappy[1] = np.nan
    assert np.diff(sparse_code(gappy, ATOMS, sparsity=3).indptr).tolist() == [3, 0, 3]


@pytest.mark.parametrize("scale", [1e-24, 1e25, 1e-200])
def test_codes_follow_the_scale_of_the_signals(scale):
    expected = sparse_code(SIGNALS[:50], ATOMS, sigma=0.01).toarray()
    codes = sparse_code(SIGNALS[:50] * scale, ATOMS, sigma=0.01 * scale).toarray()
    np.testing.assert_allclose(codes.astype(float) / scale, expected, atol=1e-3)


def test_plain_arrays_and_numpy_numbers_are_accepted():
    assert learn_dictionary(SIGNALS, init=ATOMS, sparsity=np.uint8(3), iterations=np.int8(2)).rmse < 0.1 * SIGNALS.std()
    patches = RNG.standard_normal((300, 64))
    image = RNG.standard_normal((20, 20))
    assert learn_dictionary(patches, init=patches[:20], fixed_dc=True, sparsity=np.uint8(16)).size == 21
    assert sparse_code(patches, patches[:100].tolist(), sparsity=np.uint8(16)).nnz == 300 * 16 - 100 * 15
    assert denoise(image, np.float16(1), dictionary=patches, threads=np.uint8(200)).std() < 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: denoise(SIGNALS, detector=(1, 2)), "Detector"),
        (lambda: denoise(SIGNALS, 1, strength=1e39), "strength"),
        (lambda: denoise(SIGNALS, "25"), "'25'"),
        (lambda: denoise(SIGNALS, [1, 2]), "sigma"),
        (lambda: denoise(SIGNALS, 1, seed=None), "seed"),
        (lambda: denoise(SIGNALS, 1, preset=["fast"]), "preset"),
        (lambda: denoise(SIGNALS[None], 1, channel_axis="last"), "axis"),
        (lambda: denoise(SIGNALS, 1, dictionary="atoms.npz"), "load_dictionary"),
        (lambda: denoise(SIGNALS, 1, dtype=np.zeros(2)), "dtype"),
        (lambda: denoise([[1, 2], [3]]), "array"),
        (lambda: learn_dictionary(SIGNALS, sparsty=3), "did you mean sparsity"),
        (lambda: learn_dictionary(SIGNALS, atoms="many"), "atoms"),
        (lambda: learn_dictionary(SIGNALS, progress=True), "progress"),
        (lambda: learn_dictionary(SIGNALS * np.nan), "every entry"),
        (lambda: learn_dictionary(np.where(HIDDEN, np.nan, SIGNALS), method="subksvd", sigma=1), "whole signals"),
        (lambda: sparse_code(SIGNALS, None), "atoms"),
        (lambda: sparse_code(SIGNALS, ATOMS, sparsity=2.5), "sparsity"),
    ],
)
def test_every_bad_argument_raises_our_error(call, message):
    with pytest.raises(PksvdError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_transformer_keeps_scikit_learns_rules():
    check_estimator(DictionaryLearner(n_jobs=1))


def test_the_transformer_works_in_a_pipeline():
    images, digits = load_digits(return_X_y=True)
    images[np.random.default_rng(0).random(images.shape) < 0.1] = np.nan
    model = make_pipeline(DictionaryLearner(80, n_nonzero_coefs=3, random_state=0), RidgeClassifier())
    assert model.fit(images[::2], digits[::2]).score(images[1::2], digits[1::2]) > 0.8
    assert np.isfinite(model[0].inverse_transform(model[0].transform(images))).all()
