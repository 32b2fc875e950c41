"""The dictionary learner as a scikit-learn transformer. Only this module needs scikit-learn."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from pksvd_cli.extras import missing_extra
from pksvd_cli.learning.learn import learn_dictionary
from pksvd_cli.machine import available_cores
from pksvd_cli.sparse.pursuit import sparse_code

if problem := missing_extra("sklearn", "pksvd_cli.sklearn"):
    raise ModuleNotFoundError(problem, name="sklearn")

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

_SEED_LIMIT = 2**31 - 1
_INPUT_CHECKS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class DictionaryLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn a dictionary with `learn_dictionary`, and transform samples to their sparse codes.

    NaN marks a missing entry, which takes no part in learning or in coding.

    Parameters
    ----------
    n_components : int, optional
        The number of atoms, a fixed DC atom included. By default it is the number of features, unless `init` is
        given. For "subksvd" it is a cap, and by default there is none.
    method : {"pksvd", "ksvd", "subksvd"}, default "pksvd"
        How the dictionary is learned. "subksvd" chooses its size by itself, and takes no missing entries.
    n_nonzero_coefs : int, optional
        The most atoms for one sample. It is `sparsity` in `learn_dictionary` and in `sparse_code`.
    max_iter : int, optional
        The iterations on all the samples. It is `iterations` in `learn_dictionary`.
    sigma : float, default 0
        The standard deviation of the noise in the samples, in their units.
    target_rmse : float, optional
        The RMS error to reach on the training samples, in their units.
    fixed_dc : bool, default False
        Keep the first atom constant, as suits image patches.
    init : Dictionary or array-like of shape (n_atoms, n_features), optional
        The atoms to continue from.
    n_jobs : int, optional
        The number of threads. None and -1 use every core, -2 all but one, and so on, but never fewer than one.
    random_state : int or RandomState, optional
        An int gives the same dictionary on every call.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms, of unit length.
    dictionary_ : Dictionary
        The atoms with their popularity matrix and learning history.
    n_iter_ : int
        The iterations that were run.
    n_features_in_ : int
        The number of features that `fit` saw.

    Examples
    --------
    >>> samples = np.random.default_rng(0).standard_normal((500, 16))
    >>> DictionaryLearner(32, n_nonzero_coefs=4, random_state=0).fit_transform(samples).shape
    (500, 32)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "pksvd",
        n_nonzero_coefs: int | None = None,
        max_iter: int | None = None,
        sigma: float = 0.0,
        target_rmse: float | None = None,
        fixed_dc: bool = False,
        init: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_iter = max_iter
        self.sigma = sigma
        self.target_rmse = target_rmse
        self.fixed_dc = fixed_dc
        self.init = init
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the dictionary.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : ignored

        Returns
        -------
        self
        """
        X = validate_data(self, X, **_INPUT_CHECKS)
        atoms = self.n_components
        if atoms is None and self.init is None and self.method != "subksvd":
            atoms = X.shape[1]
        self.dictionary_ = learn_dictionary(
            X,
            method=self.method,
            init=self.init,
            threads=self._threads,
            atoms=atoms,
            sparsity=self.n_nonzero_coefs,
            iterations=self.max_iter,
            sigma=self.sigma,
            target_rmse=self.target_rmse,
            fixed_dc=self.fixed_dc,
            seed=int(check_random_state(self.random_state).randint(_SEED_LIMIT)),
        )
        self.components_ = np.array(self.dictionary_.atoms, X.dtype)
        self.n_iter_ = len(self.dictionary_.history)
        self._n_features_out = self.dictionary_.size
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Code samples with `sparse_code`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The codes, as a dense array.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_INPUT_CHECKS)
        sigma = self.sigma or None  # `sparse_code` takes None for samples with no noise.
        codes = sparse_code(X, self.dictionary_, sparsity=self.n_nonzero_coefs, sigma=sigma, threads=self._threads)
        return np.asarray(codes.toarray(), X.dtype)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rebuild samples from their codes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The samples that the codes stand for, with no entry missing.
        """
        check_is_fitted(self)
        codes = check_array(X, accept_sparse=True)
        return np.asarray(codes @ self.components_)

    @property
    def _threads(self) -> int | None:
        if isinstance(self.n_jobs, Integral) and self.n_jobs < 0:
            # As in joblib, -1 is every core and -2 all but one.
            return max(1, available_cores() + 1 + int(self.n_jobs))
        return self.n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
