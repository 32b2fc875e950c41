"""`pksvd bench`"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET, PRESET_NAMES
from pksvd_cli.learning.settings import METHODS
from pksvd_cli.reports.formats import report_format


@dataclass(frozen=True)
class Arguments(options.Reading):
    inputs: tuple[str, ...]
    sigma: tuple[Amount, ...]
    method: tuple[str, ...]
    preset: tuple[str, ...]
    report: Path | None
    recursive: bool
    overwrite: bool
    threads: int | None
    seed: int
    as_json: bool
    quiet: bool


@click.command(
    epilog=options.examples(
        "bench set12/ --sigma 15,25,50",
        "bench set12/ --sigma 25 --preset paper --method ksvd,pksvd --report table.html",
    )
)
@click.argument("inputs", metavar="FOLDER...", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--sigma",
    type=options.CommaSeparated(options.AmountType()),
    required=True,
    metavar="S,...",
    help="The noise levels, in pixel values or with %.",
)
@click.option(
    "--method",
    type=options.CommaSeparated(click.Choice(METHODS)),
    default=METHODS[0],
    show_default=True,
    metavar="M,...",
    help=f"Any of {', '.join(METHODS)}.",
)
@click.option(
    "--preset",
    type=options.CommaSeparated(click.Choice(PRESET_NAMES)),
    default=DEFAULT_PRESET,
    show_default=True,
    metavar="P,...",
    help=f"Any of {', '.join(PRESET_NAMES)}.",
)
@options.report
@options.recursive
@options.overwrite
@options.reading
@options.threads
@options.seed
@options.as_json
@options.quiet
@options.gathered_in(Arguments)
def bench(given: Arguments) -> int:
    """Add noise to clean images, denoise them and score it.

    As in the literature, the noise is white, Gaussian and not clipped. No image is written.
    """
    report = given.report
    if report:
        report_format(report)

    from pksvd_cli.batch.execution.local import run_serially
    from pksvd_cli.batch.inputs.sources import find_sources
    from pksvd_cli.batch.jobs.bench import plan_bench
    from pksvd_cli.batch.jobs.job import exit_code
    from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
    from pksvd_cli.cli.reporting import write_report
    from pksvd_cli.cli.running import follow
    from pksvd_cli.denoising.options import DenoiseOptions
    from pksvd_cli.reports.bench_table import BenchTable
    from pksvd_cli.reports.records import Record
    from pksvd_cli.reports.text import bench_lines

    console = Console(as_json=given.as_json, quiet=given.quiet)
    sources = find_sources(given.inputs, recursive=given.recursive)
    if report:
        inputs = [source.file for source in sources]
        claim_targets([Target(report, "the report")], inputs, Existing.chosen(overwrite=given.overwrite))

    def show(record: Record) -> None:
        # Only `--json` prints a record by itself. The text is one table, at the end.
        console.result([], record.as_dict())

    variants = [
        DenoiseOptions(preset=preset, method=method, seed=given.seed)
        for preset in _unique(given.preset)
        for method in _unique(given.method)
    ]
    jobs, failed = plan_bench(sources, given.reader(), _unique(given.sigma), variants)
    running = run_serially(jobs, given.threads, console.progress)
    outcomes = follow(console, jobs, failed, running, show)

    table = BenchTable([outcome.record for outcome in outcomes])
    if table.images:
        console.result(bench_lines(table))
        if report:
            write_report(report, outcomes, overwrite=given.overwrite)
    return exit_code(outcomes)


def _unique[Item](items: Iterable[Item]) -> list[Item]:
    """Each item once, in the order in which they first come."""
    return list(dict.fromkeys(items))
