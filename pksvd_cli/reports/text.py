"""Results in plain words, for the terminal."""

import math
from collections.abc import Sequence

from pksvd_cli.reports.bench_table import BenchTable
from pksvd_cli.reports.records import Record, Status, summary

MISSING = "–"


def decimals(value: float | None, places: int = 2) -> str:
    return MISSING if value is None or math.isnan(value) else f"{value:.{places}f}"


def amount(value: float | None) -> str:
    """A quantity in pixel values, which may be of any magnitude."""
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.3g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def record_lines(record: Record) -> list[str]:
    """Nothing for a failure, which goes to stderr."""
    if record.status is Status.FAILED:
        return []
    if record.status is Status.SKIPPED:
        return [f"{record.input}: skipped, {record.output} exists"]
    treatment, scores = record.treatment, record.scores
    lines = [
        f"{record.input} -> {record.output}",
        f"  noise {amount(treatment.sigma)} ({treatment.noise_source}), removed {amount(treatment.removed_rms)} RMS, "
        f"full range {amount(record.image.data_range)}, {decimals(record.seconds, 1)} s",
    ]
    if scores.reference is not None:
        lines.append(
            f"  PSNR {decimals(scores.psnr_before)} dB -> {decimals(scores.psnr_after)} dB "
            f"(peak {amount(scores.psnr_peak)}), "
            f"SSIM {decimals(scores.ssim_before, 4)} -> {decimals(scores.ssim_after, 4)}"
        )
    elif scores.estimated_psnr is not None:
        lines.append(f"  estimated PSNR {decimals(scores.estimated_psnr, 1)} dB (peak {amount(scores.psnr_peak)})")
    elif scores.no_estimate_reason is not None and treatment.sigma_setting is not None and treatment.sigma:
        lines.append(f"  no estimated PSNR: {scores.no_estimate_reason}")
    return lines


def noise_lines(record: Record) -> list[str]:
    sigma, full_range = record.treatment.sigma, record.image.data_range
    if sigma is None or full_range is None:
        return []
    share = f"{100 * sigma / full_range:.2g}% of the full range of {amount(full_range)}"
    return [
        f"{record.input}: noise {amount(sigma)} RMS, {share}",
        *(f"  {line}" for line in record.treatment.noise_description),
    ]


def summary_line(records: list[Record]) -> str:
    totals = summary(records)
    line = ", ".join(f"{totals[status]:,} {status}" for status in Status if totals[status])
    if totals["mean_psnr_after"] is None:
        return line
    before, after = decimals(totals["mean_psnr_before"]), decimals(totals["mean_psnr_after"])
    return f"{line}; mean PSNR {before} dB -> {after} dB"


def bench_lines(table: BenchTable) -> list[str]:
    """Images run down the page here, since a terminal is narrow and a test set may be long."""
    rows = [["sigma", "image", "noisy", *table.variants]]

    def add_row(sigma: str | None, image: str | None) -> None:
        scores = [table.mean("psnr_before", sigma, image, None), *table.psnrs(sigma, image)]
        rows.append([sigma or "all", image or "mean", *map(decimals, scores)])

    for sigma in table.sigmas:
        for image in [*table.images, None]:
            add_row(sigma, image)
    if len(table.sigmas) > 1:
        add_row(None, None)
    seconds = [decimals(table.mean("seconds", None, None, variant)) for variant in table.variants]
    rows.append(["", "seconds per image", "", *seconds])
    return ["PSNR in dB", *aligned(rows, text_columns=2)]


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """Rows as columns of even width: text to the left, then numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
