"""Running jobs on a Dask cluster whose workers see the same files."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from functools import partial

from distributed import Client, Future, KilledWorker, as_completed, get_worker

from pksvd_cli.batch.denoise_job import DenoiseJob
from pksvd_cli.batch.jobs import Outcome, Outcomes, attempt, failure
from pksvd_cli.errors import PksvdError
from pksvd_cli.files.atomic import remove_leftovers
from pksvd_cli.files.failures import one_line
from pksvd_cli.threads import available_cores, no_progress

# Enough to feed thousands of cores, without handing the scheduler a whole archive at once.
_JOBS_IN_FLIGHT = 5_000
_LOST = "the scheduler cancelled it or was lost; --skip-existing finishes the run"


def run_on_cluster(
    jobs: Mapping[int, DenoiseJob], address: str, threads: int | None, note: Callable[[str], None]
) -> Outcomes:
    """Dask runs the jobs of a lost worker again, on another."""
    # Each failure gets one line of ours. Dask would log it too, with a traceback.
    logging.disable()
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise PksvdError(f"cannot reach the Dask scheduler at {address}: {one_line(error)}") from error

    waiting = deque(jobs)
    numbers: dict[Future, int] = {}
    finished = as_completed(loop=client.loop)

    def top_up() -> None:
        while waiting and len(numbers) < _JOBS_IN_FLIGHT and client.status == "running":
            number = waiting.popleft()
            # Earlier inputs go first, since results are printed in input order.
            future = client.submit(_run_on_worker, jobs[number], threads, pure=False, priority=-number)
            numbers[future] = number
            finished.add(future)

    with client:
        if not client.nthreads():
            note("the scheduler has no workers yet: waiting for some")
        top_up()
        for future in finished:
            number = numbers.pop(future)
            yield number, attempt(jobs[number].source, partial(_result, future))
            top_up()
    # A worker that died in the middle of a write has left its temporary file.
    remove_leftovers([target for job in jobs.values() for target in job.targets])
    for number in waiting:
        yield number, failure(jobs[number].source, PksvdError(_LOST))


def _result(future: Future) -> Outcome:
    try:
        return future.result()
    except KilledWorker:
        raise PksvdError("each worker that tried it died, perhaps for want of memory") from None
    except CancelledError:
        raise PksvdError(_LOST) from None


def _run_on_worker(job: DenoiseJob, threads: int | None) -> Outcome:
    return job.run(threads or max(1, available_cores() // get_worker().state.nthreads), no_progress)
