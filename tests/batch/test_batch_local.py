import os
import threading
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pksvd_cli.batch.execution.local import JOBS_PER_PROCESS, PIXELS_PER_CORE, run_here
from pksvd_cli.batch.inputs.sources import Source


@dataclass
class Probe:
    """A job whose outcome is what `work(threads, progress)` returns."""

    pixels: int
    work: object
    source = Source(Path("a.png"))

    def run(self, threads, progress):
        return self.work(threads, progress)


def run(sizes, cores, work):
    jobs = {number: Probe(size, work) for number, size in enumerate(sizes)}
    return run_here(jobs, cores, lambda *progress: None)


def test_thumbnails_run_side_by_side():
    all_four = threading.Barrier(4, timeout=60)
    assert sorted(dict(run([100] * 4, 4, lambda *_: all_four.wait())).values()) == [0, 1, 2, 3]


def test_the_last_jobs_share_all_the_cores():
    assert dict(run([100], 4, lambda threads, _: threads)) == {0: 4}
    assert dict(run([100, 100], 4, lambda threads, _: threads)) == {0: 2, 1: 2}


def test_a_large_image_has_the_machine_to_itself():
    busy = []

    def work(threads, progress):
        busy.append(threads)
        time.sleep(0.01)
        company = list(busy)
        busy.remove(threads)
        return company

    large = 24 * PIXELS_PER_CORE
    company = dict(run([100, 100, large, large, 100, 100, 100, 100, 100], 4, work))
    assert company[2] == company[3] == [4]
    assert max(map(sum, company.values())) == 4


def test_closing_stops_the_jobs_that_are_running():
    first = threading.Lock()
    stopped = threading.Event()

    def work(threads, progress):
        if first.acquire(blocking=False):
            return
        try:
            while True:
                progress("working", 0)
        except CancelledError:
            stopped.set()

    outcomes = run([100] * 2, 2, work)
    next(outcomes)
    outcomes.close()
    assert stopped.is_set()


def process_id(threads, progress):
    return os.getpid()


def die_unless_in(parent, threads, progress):
    return "done" if os.getpid() == parent else os._exit(9)


def test_many_thumbnails_spread_over_processes():
    assert len(set(dict(run([100] * 2 * JOBS_PER_PROCESS, 3, process_id)).values())) == 3


def test_a_worker_that_dies_fails_only_its_own_image():
    outcomes = dict(run([100] * JOBS_PER_PROCESS, 2, partial(die_unless_in, os.getpid())))
    (failure,) = [outcome for outcome in outcomes.values() if outcome != "done"]
    assert len(outcomes) == JOBS_PER_PROCESS
    assert failure.exit_code == 1 and "died" in failure.record.error
