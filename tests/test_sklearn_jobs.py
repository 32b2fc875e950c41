"""`n_jobs` of the scikit-learn transformer."""

import numpy as np
import pytest

from pksvd_cli import sklearn, threads
from pksvd_cli.errors import UsageError
from pksvd_cli.sklearn import DictionaryLearner

SAMPLES = np.random.default_rng(0).standard_normal((60, 8))


def threads_used(monkeypatch, cores, n_jobs):
    """The threads that `fit` and then `transform` ask for, on a machine with this many cores."""
    for module in (sklearn, threads):
        monkeypatch.setattr(module, "available_cores", lambda: cores)
    requests = []
    start_workers = threads.Workers.__init__

    def recording(workers, count=None):
        requests.append(cores if count is None else count)
        start_workers(workers, count)

    monkeypatch.setattr(threads.Workers, "__init__", recording)
    DictionaryLearner(max_iter=1, n_jobs=n_jobs).fit(SAMPLES).transform(SAMPLES)
    return requests


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (np.int64(-2), 3), (-3, 2), (2, 2)])
def test_negative_n_jobs_counts_back_from_all_the_cores(monkeypatch, n_jobs, expected):
    assert threads_used(monkeypatch, cores=4, n_jobs=n_jobs) == [expected, expected]


@pytest.mark.parametrize(("cores", "n_jobs"), [(1, -2), (4, -4), (4, -9)])
def test_there_is_never_less_than_one_thread(monkeypatch, cores, n_jobs):
    assert threads_used(monkeypatch, cores, n_jobs) == [1, 1]


def test_zero_jobs_are_refused():
    with pytest.raises(UsageError, match="1 or more"):
        DictionaryLearner(n_jobs=0).fit(SAMPLES)
