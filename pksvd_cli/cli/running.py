"""Following a run of jobs on the console, and writing its report."""

from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import click

from pksvd_cli.batch.inputs.sources import STREAM
from pksvd_cli.batch.jobs.job import Job, Outcome, Outcomes
from pksvd_cli.batch.outputs.writing import write_content
from pksvd_cli.cli.console import Console
from pksvd_cli.reports.formats import report_bytes
from pksvd_cli.reports.privacy import ShortPaths
from pksvd_cli.reports.records import Record, Report

# These change nothing in the results, and a scheduler's address is nobody else's business.
_NOT_REPEATED = {"as_json", "overwrite", "quiet", "report", "scheduler", "skip_existing", "threads"}


def follow(
    console: Console,
    jobs: Mapping[int, Job],
    settled: Mapping[int, Outcome],
    running: Outcomes,
    show: Callable[[Record], None],
) -> list[Outcome]:
    """Name each failure at once, and `show` the records in input order, whatever order they end in."""
    arrived: dict[int, Outcome] = {}
    ordered: list[Outcome] = []
    with console.working({number: job.pixels for number, job in jobs.items()}), closing(running):
        for number, outcome in chain(settled.items(), running):
            console.finished(number)
            console.remarks(outcome.record)
            arrived[number] = outcome
            while len(ordered) in arrived:
                ordered.append(arrived.pop(len(ordered)))
                show(ordered[-1].record)
    return ordered


def write_report(path: Path, outcomes: list[Outcome], *, overwrite: bool) -> None:
    """Write the report of the command that is running, with the options that repeat it."""
    context = click.get_current_context()
    chosen = {
        parameter: value
        for parameter in context.command.params
        if parameter.name not in _NOT_REPEATED
        and (value := context.params[str(parameter.name)]) is not None
        and value is not False
    }
    typed_paths = [word for each, value in chosen.items() if _takes_paths(each) for word in _words(value)]
    short = ShortPaths([*map(Path, typed_paths), Path.cwd() / "_"])

    arguments, settings = ["pksvd", str(context.command.name)], {}
    for parameter, value in chosen.items():
        words = _words(value)
        if _takes_paths(parameter):
            words = [_shortened(word, short) for word in words]
        if isinstance(parameter, click.Argument):
            arguments += words
            continue
        option, text = parameter.opts[-1], ",".join(words)
        if parameter.name == "max_pixels" and value == parameter.default:
            continue
        arguments += [option] if value is True else [option, text]
        settings[option.removeprefix("--").replace("-", "_")] = value if isinstance(value, int | float) else text

    records = [short.in_record(outcome.record) for outcome in outcomes]
    content = report_bytes(Report(str(context.command.name), arguments, settings, records), path)
    sources = [Path(name) for each in outcomes for name in (each.record.input, each.record.scores.reference) if name]
    write_content(path, content, sources, overwrite=overwrite)


def _takes_paths(parameter: click.Parameter) -> bool:
    return isinstance(parameter.type, click.Path)


def _words(value: Any) -> list[str]:
    return [str(item) for item in value] if isinstance(value, tuple) else [str(value)]


def _shortened(typed: str, short: ShortPaths) -> str:
    """It keeps the slash that marks a folder, and cannot be taken for an option."""
    path = short.in_text(str(Path(typed))) + "/" * typed.endswith("/")
    return f"./{path}" if path.startswith("-") and typed != STREAM else path
