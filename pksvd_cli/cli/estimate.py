"""`pksvd estimate`"""

from dataclasses import dataclass

import click

from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console

# The fields of a record that `--json` prints. The others are about denoising.
_JSON_FIELDS = (
    "input",
    "status",
    "error",
    "width",
    "height",
    "channels",
    "planes",
    "dtype",
    "data_range",
    "sigma",
    "noise",
    "noise_description",
    "notes",
)


@dataclass(frozen=True)
class Arguments(options.Reading, options.Detecting):
    inputs: tuple[str, ...]
    recursive: bool
    threads: int | None
    as_json: bool


@click.command(epilog=options.examples("estimate photo.jpg", "estimate stacks/ --json"))
@options.inputs
@options.detector
@options.recursive
@options.reading
@options.threads
@options.as_json
@options.gathered_in(Arguments)
def estimate(given: Arguments) -> int:
    """Measure the noise in images, and change nothing.

    Prints its level, how it is correlated, and how it grows with brightness.
    """
    detector = given.detector()

    from pksvd_cli.batch.execution.local import run_here
    from pksvd_cli.batch.inputs.sources import Source, find_sources
    from pksvd_cli.batch.jobs.estimate import EstimateJob
    from pksvd_cli.batch.jobs.job import draft_jobs, exit_code
    from pksvd_cli.cli.running import follow
    from pksvd_cli.reports.records import Record
    from pksvd_cli.reports.text import noise_lines

    console = Console(as_json=given.as_json)
    reader = given.reader()

    def job_for(source: Source) -> EstimateJob:
        return EstimateJob(source, reader.probe(source).pixels, reader, detector)

    def show(record: Record) -> None:
        fields = record.as_dict()
        console.result(noise_lines(record), {name: fields[name] for name in _JSON_FIELDS})

    sources = find_sources(given.inputs, recursive=given.recursive)
    jobs, failed = draft_jobs(sources, job_for)
    running = run_here(jobs, given.threads, console.progress)
    outcomes = follow(console, jobs, failed, running, show)
    return exit_code(outcomes)
