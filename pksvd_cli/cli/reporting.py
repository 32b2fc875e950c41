"""Writing the file of `--report`, with the command line that repeats the run."""

from pathlib import Path
from typing import Any

import click

from pksvd_cli.batch.inputs.sources import STREAM
from pksvd_cli.batch.jobs.job import Outcome
from pksvd_cli.batch.outputs.writing import write_content
from pksvd_cli.cli.options import is_given
from pksvd_cli.reports.formats import report_bytes
from pksvd_cli.reports.privacy import ShortPaths
from pksvd_cli.reports.records import Report

# These change nothing in the results, and a scheduler's address is nobody else's business.
_NOT_REPEATED = {"as_json", "overwrite", "quiet", "report", "scheduler", "skip_existing", "threads"}

_Values = dict[click.Parameter, Any]


def write_report(path: Path, outcomes: list[Outcome], *, overwrite: bool) -> None:
    """Write the report of the command that is running, in the format that the extension of `path` names."""
    context = click.get_current_context()
    command = str(context.command.name)
    values = _values_to_repeat(context)
    short_paths = _short_paths(values)
    words, settings = _words_and_settings(values, short_paths)
    records = [short_paths.in_record(outcome.record) for outcome in outcomes]

    report = Report(command, ["pksvd", command, *words], settings, records)
    write_content(path, report_bytes(report, path), _files_read(outcomes), overwrite=overwrite)


def _values_to_repeat(context: click.Context) -> _Values:
    """The arguments and options that the results depend on, in the order of the help."""
    values = {}
    for parameter in context.command.params:
        if parameter.name in _NOT_REPEATED:
            continue
        value = context.params[str(parameter.name)]
        is_default_limit = parameter.name == "max_pixels" and value == parameter.default
        if is_given(value) and not is_default_limit:
            values[parameter] = value
    return values


def _short_paths(values: _Values) -> ShortPaths:
    """What hides the working directory, and the folders above the paths that the user typed."""
    paths = [Path.cwd() / "_"]  # It is a path's parent that gets hidden.
    for parameter, value in values.items():
        if _takes_paths(parameter):
            paths += map(Path, _words(value))
    return ShortPaths(paths)


def _words_and_settings(values: _Values, short_paths: ShortPaths) -> tuple[list[str], dict[str, Any]]:
    """The words that follow the command's name, and the same options by name."""
    command_line: list[str] = []
    settings: dict[str, Any] = {}
    for parameter, value in values.items():
        words = _words(value)
        if _takes_paths(parameter):
            words = [_shortened(word, short_paths) for word in words]
        if isinstance(parameter, click.Argument):
            command_line += words
            continue

        option = parameter.opts[-1]
        text = ",".join(words)
        command_line.append(option)
        if value is not True:  # A flag has no value after it.
            command_line.append(text)
        name = option.removeprefix("--").replace("-", "_")
        settings[name] = value if isinstance(value, int | float) else text
    return command_line, settings


def _files_read(outcomes: list[Outcome]) -> list[Path]:
    """The inputs and their references. A report is no more readable than they are."""
    names: list[str | None] = []
    for outcome in outcomes:
        names += [outcome.record.input, outcome.record.scores.reference]
    return [Path(name) for name in names if name]


def _takes_paths(parameter: click.Parameter) -> bool:
    return isinstance(parameter.type, click.Path)


def _words(value: Any) -> list[str]:
    if isinstance(value, tuple):
        return [str(item) for item in value]
    return [str(value)]


def _shortened(typed: str, short_paths: ShortPaths) -> str:
    """A typed path without its private folders. It keeps a folder's slash, and cannot be taken for an option."""
    path = short_paths.in_text(str(Path(typed)))
    if typed.endswith("/"):
        path += "/"
    if path.startswith("-") and typed != STREAM:
        return f"./{path}"
    return path
