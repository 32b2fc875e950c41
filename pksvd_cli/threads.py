"""Running `nogil` kernels on Python threads.

Numba's own thread pools abort when called from threads or after `fork`, so each call brings its own pool.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from pksvd_cli.errors import check_count
from pksvd_cli.machine import available_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

# Called with the stage's name and the share of the whole work that is done. It may raise to stop the work.
Progress = Callable[[str, float], None]


def no_progress(stage: str, done: float) -> None:
    """The progress callback of those who do not watch."""


def between(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a part of the work, which lies between these shares of the whole."""
    return lambda stage, done: progress(stage, start + (stop - start) * done)


def share_of(progress: Progress, number: int, count: int) -> Progress:
    """The callback for one of `count` equal parts of the work."""
    return between(progress, number / count, (number + 1) / count)


class Workers:
    """A pool whose results come in the order of the jobs, so that no sum depends on the thread count.

    `on_result` is called between jobs on the reader's thread, and may raise to stop the work.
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

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Like `map`, with only a few jobs ahead of the reader so that results do not pile up."""
        for result in self._results(function, list(jobs)):
            yield result
            self._on_result()

    def _results(self, function: Callable[[Job], Result], jobs: list[Job]) -> Iterator[Result]:
        if self.threads == 1 or len(jobs) == 1:
            yield from map(function, jobs)
            return
        pending: deque[Future[Result]] = deque()
        for job in jobs:
            pending.append(self._pool.submit(function, job))
            if len(pending) > 4 * self.threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def share(self, function: Callable[[Job, "Workers"], Result], jobs: Sequence[Job]) -> list[Result]:
        """For jobs that can use workers themselves. Many get a thread each, and a few get all threads in turn."""
        if len(jobs) < 2 * self.threads:
            return [function(job, self) for job in jobs]
        return list(self.map(lambda job: function(job, Workers(1)), jobs))

    def run(self, function: Callable[[Job], object], jobs: Iterable[Job]) -> None:
        deque(self.map(function, jobs), maxlen=0)


def spans(size: int, step: int) -> list[slice]:
    """0:size in runs of `step`, as jobs."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def row_bands(height: int, width: int) -> list[slice]:
    """Rows in runs small enough for their float64 copies to stay in the cache."""
    return spans(height, max(1, 2**16 // width))
