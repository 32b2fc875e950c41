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

_ACCEPTED: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class DictionaryLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns atoms with `learn_dictionary`, and transforms samples to their sparse codes. NaN is a missing entry.

    n_components: the number of atoms, by default that of the features. For "subksvd" it is a cap, and none by default.
    n_nonzero_coefs: the most atoms for one sample.
    max_iter: the iterations on all the samples.
    n_jobs: the threads, by default all. -2 leaves one core free, and so on.
    The other parameters are those of `learn_dictionary`.

    After `fit`, `dictionary_` is the `Dictionary`, `components_` its atoms, and `n_iter_` the iterations that were run.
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
        X = validate_data(self, X, **_ACCEPTED)
        has_own_size = self.n_components is not None or self.method == "subksvd" or self.init is not None
        self.dictionary_ = learn_dictionary(
            X,
            method=self.method,
            init=self.init,
            threads=self._threads,
            atoms=self.n_components if has_own_size else X.shape[1],
            sparsity=self.n_nonzero_coefs,
            iterations=self.max_iter,
            sigma=self.sigma,
            target_rmse=self.target_rmse,
            fixed_dc=self.fixed_dc,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )
        self.components_ = np.array(self.dictionary_.atoms, X.dtype)
        self.n_iter_, self._n_features_out = len(self.dictionary_.history), self.dictionary_.size
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        codes = sparse_code(
            X, self.dictionary_, sparsity=self.n_nonzero_coefs, sigma=self.sigma or None, threads=self._threads
        )
        return np.asarray(codes.toarray(), X.dtype)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The samples that these codes stand for, with no entry missing."""
        check_is_fitted(self)
        return np.asarray(check_array(X, accept_sparse=True) @ self.components_)

    @property
    def _threads(self) -> int | None:
        if isinstance(self.n_jobs, Integral) and self.n_jobs < 0:
            # As in joblib, -1 is every core and -2 all but one.
            return max(1, available_cores() + 1 + self.n_jobs)
        return self.n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
