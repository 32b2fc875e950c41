"""Running jobs on a Dask cluster whose workers see the same files."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed, get_client, get_worker
from distributed.comm import get_address_host

from pksvd_cli.batch.jobs.denoise import DenoiseJob
from pksvd_cli.batch.jobs.job import Outcome, Outcomes, attempt, failure
from pksvd_cli.errors import PksvdError
from pksvd_cli.machine import available_cores
from pksvd_cli.storage.atomic import remove_leftovers
from pksvd_cli.storage.failures import one_line
from pksvd_cli.threads import no_progress

# Enough to feed thousands of cores, without handing the scheduler a whole archive at once.
_JOBS_IN_FLIGHT = 5_000
_BLOCKS_PER_THREAD = 3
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

    shared = {number: job for number, job in jobs.items() if job.shareable}
    waiting = deque(number for number in jobs if number not in shared)
    # Dask blames every job that a worker held when it died. Each of those gets another try, with no other beside it.
    suspects: list[int] = []
    numbers: dict[Future, int] = {}
    finished = as_completed(loop=client.loop)

    def top_up() -> None:
        while waiting and len(numbers) < _JOBS_IN_FLIGHT and client.status == "running":
            number = waiting.popleft()
            # Earlier inputs go first, since results are printed in input order.
            future = client.submit(_run_on_worker, jobs[number], threads, pure=False, priority=-number)
            numbers[future] = number
            finished.add(future)

    def alone(number: int) -> Outcome:
        return _result(client.submit(_run_on_worker, jobs[number], threads, pure=False))

    with client:
        if not client.nthreads():
            note("the scheduler has no workers yet: waiting for some")
        top_up()
        for number, job in shared.items():
            yield number, job.run(threads or available_cores(), no_progress, partial(_run_blocks, client, threads))
        for future in finished:
            number = numbers.pop(future)
            if future.status == "error" and isinstance(future.exception(), KilledWorker):
                suspects.append(number)
            else:
                yield number, attempt(jobs[number].source, partial(_result, future))
            top_up()
        for number in sorted(suspects):
            yield number, attempt(jobs[number].source, partial(alone, number))
    # A worker that died in the middle of a write has left its temporary file.
    remove_leftovers([target for job in jobs.values() for target in job.targets])
    for number in waiting:
        yield number, failure(jobs[number].source, PksvdError(_LOST))


def _run_blocks(client: Client, threads: int | None, blocks: Sequence[Callable[[int], Any]]) -> Iterator[Any]:
    """The results in order, with only a few waiting on the workers. If one block fails, the others are called off."""
    futures: deque[Future] = deque()
    try:
        for block in blocks:
            futures.append(client.submit(_run_block, block, threads, pure=False))
            if len(futures) > _BLOCKS_PER_THREAD * max(1, sum(client.nthreads().values())):
                yield _result(futures.popleft())
        while futures:
            yield _result(futures.popleft())
    finally:
        if client.status == "running":
            client.cancel(list(futures))


def _run_block(block: Callable[[int], Any], threads: int | None) -> Any:
    return block(threads or _share_of_cores())


def _result(future: Future) -> Any:
    try:
        return future.result()
    except KilledWorker:
        raise PksvdError("each worker that tried it died, perhaps for want of memory") from None
    except CancelledError:
        raise PksvdError(_LOST) from None


def _run_on_worker(job: DenoiseJob, threads: int | None) -> Outcome:
    return job.run(threads or _share_of_cores(), no_progress)


def _share_of_cores() -> int:
    """Workers on one host share its cores, unless each is already held to cores of its own."""
    worker = get_worker()
    slots = get_client().nthreads()
    host = get_address_host(worker.address)
    on_host = sum(count for address, count in slots.items() if get_address_host(address) == host)
    return max(1, min(available_cores() // worker.state.nthreads, (os.cpu_count() or 1) // max(on_host, 1)))
