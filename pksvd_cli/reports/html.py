"""The report for people: one page that needs no other file and no network."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pksvd_cli.files.formats import identify
from pksvd_cli.reports import text
from pksvd_cli.reports.bench_table import BenchTable
from pksvd_cli.reports.escaping import printable, shell_command
from pksvd_cli.reports.records import Report, Status, summary


def html_report(report: Report, version: str) -> str:
    """The page for a run of `denoise`, `inpaint` or `bench`. Its footer names this `version` of pksvd."""
    is_benchmark = report.command == "bench"
    template = _environment().get_template("bench.html" if is_benchmark else "denoise.html")
    return template.render(
        version=version,
        is_inpainting=report.command == "inpaint",
        command=shell_command(report.arguments),
        settings=report.settings,
        records=report.records,
        failures=[record for record in report.records if record.status is Status.FAILED],
        totals=summary(report.records),
        table=BenchTable(report.records) if is_benchmark else None,
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pksvd_cli.reports"),
        autoescape=True,
        finalize=_readable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=text.amount,
        counted=text.counted,
        data_uri=_data_uri,
        decimals=text.decimals,
        enumerate=enumerate,
    )
    return environment


def _readable(value: Any) -> Any:
    """Jinja passes each value through this, so that the control codes in a file's name show."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


def _data_uri(content: bytes) -> str:
    """A PNG or JPEG file as the `src` of an image."""
    subtype = identify(content).name.lower()
    return f"data:image/{subtype};base64,{b64encode(content).decode()}"
