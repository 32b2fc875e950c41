"""Running jobs on this machine's cores: small images side by side, large ones one by one on many threads."""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from pksvd_cli.batch.execution.processes import WorkerProcess
from pksvd_cli.batch.jobs.job import Job, Outcome, Outcomes, failure
from pksvd_cli.machine import available_cores
from pksvd_cli.threads import no_progress

# A job holds a core for each such share of its size, which bounds the pixels that are in memory at once.
PIXELS_PER_CORE = 1_000_000
# Starting a process costs about as much as this many thumbnails.
JOBS_PER_PROCESS = 32

# Called, from any thread, with a job's number, its stage and the fraction of that job that is done.
JobProgress = Callable[[int, str, float], None]


class _StartedJob(NamedTuple):
    number: int
    threads: int


def run_here(jobs: Mapping[int, Job], cores: int | None, progress: JobProgress) -> Outcomes:
    """Start the jobs in order, each as soon as the cores that it needs are free.

    Parameters
    ----------
    jobs : mapping of int to Job
        The jobs by their number.
    cores : int or None
        The most threads of all the jobs together. None is every core that this process may use.
    progress : callable
        Is told of the jobs that run in this process.

    Yields
    ------
    number : int
    outcome : Outcome
        Of each job, in the order in which they end.
    """
    cores = cores or available_cores()
    waiting = deque(jobs)
    running: dict[Future[Outcome], _StartedJob] = {}
    small_jobs = sum(job.pixels <= PIXELS_PER_CORE for job in jobs.values())
    processes_to_start = min(cores - 1, small_jobs // JOBS_PER_PROCESS)
    runner = _Runner(progress)

    with ExitStack() as processes, ThreadPoolExecutor(cores) as pool, closing(runner):
        while waiting or running:
            free_cores = cores - sum(started.threads for started in running.values())
            while waiting:
                threads = _threads_for(jobs[waiting[0]], cores, free_cores, len(waiting))
                if threads > free_cores:
                    break
                number = waiting.popleft()
                future = pool.submit(runner.run, number, jobs[number], threads)
                running[future] = _StartedJob(number, threads)
                free_cores -= threads

            for future in wait(running, return_when=FIRST_COMPLETED).done:
                started = running.pop(future)
                yield started.number, future.result()

            # Only after the first job, so that they find the kernels compiled.
            for _ in range(processes_to_start):
                process = processes.enter_context(closing(WorkerProcess()))
                runner.add_process(process)
            processes_to_start = 0


def run_serially(jobs: Mapping[int, Job], cores: int | None, progress: JobProgress) -> Outcomes:
    """As `run_here`, but one job at a time on all the cores, so that their times can be compared."""
    for number, job in jobs.items():
        yield number, job.run(cores or available_cores(), partial(progress, number))


def _threads_for(job: Job, cores: int, free_cores: int, jobs_left: int) -> int:
    """The threads that the job's size calls for, or more if the last jobs would leave cores idle."""
    for_its_size = math.ceil(job.pixels / PIXELS_PER_CORE)
    even_share = free_cores // jobs_left
    return min(cores, max(1, for_its_size, even_share))


class _Runner:
    """Runs a job of one thread in an idle worker process, if there is one, and any other in this process."""

    def __init__(self, progress: JobProgress) -> None:
        self._idle: deque[WorkerProcess] = deque()
        self._progress = progress
        self._closed = threading.Event()

    def add_process(self, process: WorkerProcess) -> None:
        self._idle.append(process)

    def run(self, number: int, job: Job, threads: int) -> Outcome:
        process = self._take_idle_process() if threads == 1 else None
        if process is None:
            return job.run(threads, partial(self._report_or_cancel, number))
        try:
            outcome = process.call(partial(job.run, 1, no_progress))
        except Exception as error:
            return failure(job.source, error)
        self._idle.append(process)
        return outcome

    def close(self) -> None:
        """Make the jobs in this process stop when they next report their progress."""
        self._closed.set()

    def _take_idle_process(self) -> WorkerProcess | None:
        # Looking before taking would race with the other threads.
        try:
            return self._idle.popleft()
        except IndexError:
            return None

    def _report_or_cancel(self, number: int, stage: str, done: float) -> None:
        if self._closed.is_set():
            raise CancelledError
        self._progress(number, stage, done)
