"""Running jobs on this machine's cores: small images side by side, large ones in turn on many threads."""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial

from pksvd_cli.batch.jobs import Job, Outcome, Outcomes
from pksvd_cli.threads import available_cores

# A job holds a core for each such share of its size, which bounds the pixels that are in memory at once.
PIXELS_PER_CORE = 1_000_000

# Called, from any thread, with a job's number, its stage and the share of that job that is done.
JobProgress = Callable[[int, str, float], None]


def run_here(jobs: Mapping[int, Job], cores: int | None, progress: JobProgress) -> Outcomes:
    cores = cores or available_cores()
    waiting = deque(jobs)
    running: dict[Future[Outcome], tuple[int, int]] = {}
    stopped = threading.Event()

    def watch(number: int, stage: str, done: float) -> None:
        if stopped.is_set():
            raise CancelledError
        progress(number, stage, done)

    with ThreadPoolExecutor(cores) as pool:
        try:
            while waiting or running:
                free = cores - sum(threads for _, threads in running.values())
                while waiting and (threads := _share(jobs[waiting[0]], cores, free, len(waiting))) <= free:
                    number = waiting.popleft()
                    running[pool.submit(jobs[number].run, threads, partial(watch, number))] = number, threads
                    free -= threads
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future)[0], future.result()
        finally:
            stopped.set()


def run_in_turn(jobs: Mapping[int, Job], cores: int | None, progress: JobProgress) -> Outcomes:
    """One job at a time on all the cores, so that each one's time can be compared."""
    for number, job in jobs.items():
        yield number, job.run(cores or available_cores(), partial(progress, number))


def _share(job: Job, cores: int, free: int, jobs_left: int) -> int:
    """The threads that the job's size calls for, or more if the last jobs would leave cores idle."""
    return min(cores, max(1, math.ceil(job.pixels / PIXELS_PER_CORE), free // jobs_left))
