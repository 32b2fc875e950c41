"""Choosing a report's format by its extension. Usage is checked with this, so it imports little."""

from pathlib import Path
from typing import TYPE_CHECKING

from pksvd_cli.errors import UsageError

if TYPE_CHECKING:
    from pksvd_cli.reports.records import Report

_FORMATS = {".json": "json", ".csv": "csv", ".html": "html", ".htm": "html"}


def report_format(path: Path) -> str:
    """Which of "html", "json" and "csv" the name asks for. Raises UsageError if it is none of them."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise UsageError(f"{path}: a report's name must end in .html, .json or .csv")
    return _FORMATS[suffix]


def report_bytes(report: Report, path: Path) -> bytes:
    """The content of the report that is to be written to `path`."""
    from importlib.metadata import version

    from pksvd_cli.reports.data import csv_report, json_report

    match report_format(path):
        case "csv":
            return csv_report(report).encode()
        case "json":
            return json_report(report, version("pksvd")).encode()
        case _:
            from pksvd_cli.reports.html import html_report

            return html_report(report, version("pksvd")).encode()
