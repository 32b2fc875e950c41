"""Reports for programs: strict JSON, and CSV."""

import csv
import io
import json
import math
from typing import Any

from pksvd_cli.reports.escaping import shell_command, spreadsheet_text
from pksvd_cli.reports.records import RECORD_FIELDS, Report, summary


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON has no infinity or NaN, so they become null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def json_report(report: Report, version: str) -> str:
    """One document with the command, its settings, a summary and every record."""
    document = {
        "version": version,
        "command": shell_command(report.arguments),
        "settings": report.settings,
        "summary": summary(report.records),
        "results": [record.as_dict() for record in report.records],
    }
    return strict_json(document, indent=2) + "\n"


def csv_report(report: Report) -> str:
    """A header, and a row for each record."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(RECORD_FIELDS)
    for record in report.records:
        writer.writerow([_cell(value) for value in record.as_dict().values()])
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A field as one cell: lines of text are joined, and other nested values become JSON."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "; ".join(value)
    if isinstance(value, dict | list):
        return strict_json(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str):
        return spreadsheet_text(value)
    return value


def _finite(value: Any) -> Any:
    """The value with None for each infinity and NaN, at any depth."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
