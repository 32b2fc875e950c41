"""Running `nogil` kernels on Python threads.

Numba's own thread pools abort when called from threads or after `fork`, so each call brings its own pool.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from threading import Lock
from typing import Self

lazy from threadpoolctl import ThreadpoolController

from pksvd_cli.errors import check_count
from pksvd_cli.machine import available_cores

# Called with the stage's name and the share of the whole work that is done. It may raise to stop the work.
Progress = Callable[[str, float], None]

# The jobs for each thread that may be submitted before their results are read.
_JOBS_AHEAD = 4
# With this many jobs for each thread, one thread for each job keeps all of them busy.
_JOBS_TO_FILL_A_THREAD = 2
# The values in a band of rows.
_BAND_VALUES = 2**16


def no_progress(stage: str, done: float) -> None:
    """A progress callback that does nothing."""


def between(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a part of the work, which lies between these shares of the whole."""

    def report(stage: str, done: float) -> None:
        progress(stage, start + (stop - start) * done)

    return report


def share_of(progress: Progress, number: int, count: int) -> Progress:
    """The callback for part `number`, from 0, of `count` equal parts of the work."""
    return between(progress, number / count, (number + 1) / count)


class Workers:
    """A pool whose results come in the order of the jobs, so that no sum depends on the thread count.

    Parameters
    ----------
    threads : int, optional
        By default, one for each available core.
    on_result : callable, optional
        Called between jobs on the thread that reads the results. It may raise to stop the work.
    """

    def __init__(self, threads: int | None = None, on_result: Callable[[], None] = lambda: None) -> None:
        check_count("threads", threads, 1)
        self.threads = int(threads or available_cores())
        self._on_result = on_result
        self._pool = ThreadPoolExecutor(self.threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map[Job, Result](self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Like `map`, with only a few jobs ahead of the reader so that results do not pile up."""
        for result in self._results(function, list(jobs)):
            yield result
            self._on_result()

    def _results[Job, Result](self, function: Callable[[Job], Result], jobs: list[Job]) -> Iterator[Result]:
        if self.threads == 1 or len(jobs) == 1:
            yield from map(function, jobs)
            return
        pending: deque[Future[Result]] = deque()
        for job in jobs:
            pending.append(self._pool.submit(function, job))
            if len(pending) > _JOBS_AHEAD * self.threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def share[Job, Result](self, function: Callable[[Job, Workers], Result], jobs: Sequence[Job]) -> list[Result]:
        """For jobs that can use workers themselves. Many get a thread each, and a few get all threads in turn."""
        if len(jobs) < _JOBS_TO_FILL_A_THREAD * self.threads:
            return [function(job, self) for job in jobs]
        return list(self.map(lambda job: function(job, Workers(1)), jobs))

    def run[Job](self, function: Callable[[Job], object], jobs: Iterable[Job]) -> None:
        """Do all the jobs, and discard their results."""
        for _ in self.map(function, jobs):
            pass


class _SerialBlas:
    """A context in which BLAS starts no threads, which would only wait for each other over small matrices.

    The limit holds for the whole process, so the first to enter sets it and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


serial_blas = _SerialBlas()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def spans(size: int, step: int) -> list[slice]:
    """0:size in slices of `step`, as jobs. The last may be shorter."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def row_bands(height: int, width: int) -> list[slice]:
    """Bands of rows small enough for their float64 copies to stay in the cache."""
    return spans(height, max(1, _BAND_VALUES // width))
