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
    environment = Environment(
        loader=PackageLoader("pksvd_cli.reports"),
        autoescape=True,
        finalize=_readable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(amount=text.amount, decimals=text.decimals, counted=text.counted, inline=_inline_picture)
    environment.filters["zipped"] = lambda first, second: list(zip(first, second, strict=True))
    return environment.get_template("bench.html" if report.command == "bench" else "denoise.html").render(
        version=version,
        is_inpainting=report.command == "inpaint",
        command=shell_command(report.arguments),
        settings=report.settings,
        records=report.records,
        failures=[record for record in report.records if record.status is Status.FAILED],
        totals=summary(report.records),
        table=BenchTable(report.records) if report.command == "bench" else None,
    )


def _readable(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _inline_picture(content: bytes) -> str:
    return f"data:image/{identify(content).name.lower()};base64,{b64encode(content).decode()}"
