"""Following a run of jobs on the console."""

from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import chain

from pksvd_cli.batch.jobs.job import Job, Outcome, Outcomes
from pksvd_cli.cli.console import Console
from pksvd_cli.reports.records import Record


def follow(
    console: Console,
    jobs: Mapping[int, Job],
    settled: Mapping[int, Outcome],
    running: Outcomes,
    show: Callable[[Record], None],
) -> list[Outcome]:
    """Wait for the jobs under a progress bar, and name each failure at once.

    Parameters
    ----------
    console : Console
        Where the bar, the notes and the errors go.
    jobs : mapping of int to Job
        The jobs that run, by the number of their input.
    settled : mapping of int to Outcome
        The other inputs, which were skipped or failed during planning.
    running : generator of (int, Outcome)
        Yields each job's number and outcome as it ends.
    show : callable
        Is called with each record in input order, whatever order the jobs end in.

    Returns
    -------
    list of Outcome
        One for each input, in input order.
    """
    job_sizes = {number: job.pixels for number, job in jobs.items()}
    held_back: dict[int, Outcome] = {}
    shown: list[Outcome] = []
    with console.working(job_sizes), closing(running):
        for number, outcome in chain(settled.items(), running):
            console.finished(number)
            console.error_or_notes(outcome.record)
            held_back[number] = outcome
            while len(shown) in held_back:
                next_in_order = held_back.pop(len(shown))
                shown.append(next_in_order)
                show(next_in_order.record)
    return shown
