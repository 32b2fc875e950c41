"""Running jobs on this machine's cores: small images side by side, large ones in turn on many threads."""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from functools import partial

from pksvd_cli.batch.execution.processes import WorkerProcess
from pksvd_cli.batch.jobs.job import Job, Outcome, Outcomes, failure
from pksvd_cli.machine import available_cores
from pksvd_cli.threads import no_progress

# A job holds a core for each such share of its size, which bounds the pixels that are in memory at once.
PIXELS_PER_CORE = 1_000_000
# Starting a process costs about as much as this many thumbnails.
JOBS_PER_PROCESS = 32

# Called, from any thread, with a job's number, its stage and the share of that job that is done.
JobProgress = Callable[[int, str, float], None]


def run_here(jobs: Mapping[int, Job], cores: int | None, progress: JobProgress) -> Outcomes:
    cores = cores or available_cores()
    waiting = deque(jobs)
    running: dict[Future[Outcome], tuple[int, int]] = {}
    small_jobs = sum(job.pixels <= PIXELS_PER_CORE for job in jobs.values())
    processes_to_start = min(cores - 1, small_jobs // JOBS_PER_PROCESS)
    runner = _Runner(progress)

    with ExitStack() as processes, ThreadPoolExecutor(cores) as pool, closing(runner):
        while waiting or running:
            free = cores - sum(threads for _, threads in running.values())
            while waiting and (threads := _share(jobs[waiting[0]], cores, free, len(waiting))) <= free:
                number = waiting.popleft()
                running[pool.submit(runner.run, number, jobs[number], threads)] = number, threads
                free -= threads
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future)[0], future.result()
            # Only after the first job, so that they find the kernels compiled.
            runner.idle.extend(processes.enter_context(closing(WorkerProcess())) for _ in range(processes_to_start))
            processes_to_start = 0


def run_in_turn(jobs: Mapping[int, Job], cores: int | None, progress: JobProgress) -> Outcomes:
    """One job at a time on all the cores, so that each one's time can be compared."""
    for number, job in jobs.items():
        yield number, job.run(cores or available_cores(), partial(progress, number))


def _share(job: Job, cores: int, free: int, jobs_left: int) -> int:
    """The threads that the job's size calls for, or more if the last jobs would leave cores idle."""
    return min(cores, max(1, math.ceil(job.pixels / PIXELS_PER_CORE), free // jobs_left))


class _Runner:
    """Runs a job of one thread in an idle worker process, if there is one, and any other in this process."""

    def __init__(self, progress: JobProgress) -> None:
        self.idle: deque[WorkerProcess] = deque()
        self._progress = progress
        self._closed = threading.Event()

    def run(self, number: int, job: Job, threads: int) -> Outcome:
        process = None
        with suppress(IndexError):
            process = self.idle.popleft() if threads == 1 else None
        if process is None:
            return job.run(threads, partial(self._watch, number))
        try:
            outcome = process.call(partial(job.run, 1, no_progress))
        except Exception as error:
            return failure(job.source, error)
        self.idle.append(process)
        return outcome

    def close(self) -> None:
        self._closed.set()

    def _watch(self, number: int, stage: str, done: float) -> None:
        if self._closed.is_set():
            raise CancelledError
        self._progress(number, stage, done)
