"""Results in plain words, for the terminal."""

import math
from collections.abc import Sequence

from pksvd_cli.reports.bench_table import BenchTable
from pksvd_cli.reports.records import Record, Status, summary

MISSING = "–"


def decimals(value: float | None, places: int = 2) -> str:
    """A score or a time, with this many decimal places."""
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:.{places}f}"


def amount(value: float | None) -> str:
    """A quantity in pixel values, which may be of any magnitude."""
    if value is None or math.isnan(value):
        return MISSING
    if 1000 <= abs(value) < 1e10:
        return f"{value:.0f}"  # Three digits would turn 65535 into 6.55e+04.
    return f"{value:.3g}"


def counted(number: int, noun: str) -> str:
    """Such as "1 atom" or "1,024 atoms"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def record_lines(record: Record) -> list[str]:
    """What `denoise` and `inpaint` print for one input. Nothing for a failure, which goes to stderr."""
    if record.status is Status.FAILED:
        return []
    if record.status is Status.SKIPPED:
        return [f"{record.input}: skipped, {record.output} exists"]
    treatment = record.treatment
    lines = [
        f"{record.input} -> {record.output}",
        f"  noise {amount(treatment.sigma)} ({treatment.noise_source}), removed {amount(treatment.removed_rms)} RMS, "
        f"full range {amount(record.image.data_range)}, {decimals(record.seconds, 1)} s",
    ]
    scores = _scores_in_words(record)
    if scores:
        lines.append(f"  {scores}")
    return lines


def _scores_in_words(record: Record) -> str | None:
    scores = record.scores
    peak = amount(scores.psnr_peak)
    if scores.reference is not None:
        psnr = f"{decimals(scores.psnr_before)} dB -> {decimals(scores.psnr_after)} dB"
        ssim = f"{decimals(scores.ssim_before, 4)} -> {decimals(scores.ssim_after, 4)}"
        return f"PSNR {psnr} (peak {peak}), SSIM {ssim}"
    if scores.estimated_psnr is not None:
        return f"estimated PSNR {decimals(scores.estimated_psnr, 1)} dB (peak {peak})"
    # Only a user who gave σ expects an estimate.
    sigma_was_given = record.treatment.sigma_setting is not None and record.treatment.sigma
    if scores.no_estimate_reason is not None and sigma_was_given:
        return f"no estimated PSNR: {scores.no_estimate_reason}"
    return None


def noise_lines(record: Record) -> list[str]:
    """What `estimate` prints for one input."""
    sigma = record.treatment.sigma
    full_range = record.image.data_range
    if sigma is None or full_range is None:
        return []
    percent = 100 * sigma / full_range
    lines = [f"{record.input}: noise {amount(sigma)} RMS, {percent:.2g}% of the full range of {amount(full_range)}"]
    lines += [f"  {line}" for line in record.treatment.noise_description]
    return lines


def summary_line(records: list[Record]) -> str:
    """The last line of a run on several inputs."""
    totals = summary(records)
    counts = ", ".join(f"{totals[status]:,} {status}" for status in Status if totals[status])
    if totals["mean_psnr_after"] is None:
        return counts
    before = decimals(totals["mean_psnr_before"])
    after = decimals(totals["mean_psnr_after"])
    return f"{counts}; mean PSNR {before} dB -> {after} dB"


def bench_lines(table: BenchTable) -> list[str]:
    """What `bench` prints. Images run down the page here, since a terminal is narrow and a test set may be long."""
    rows = [["sigma", "image", "noisy", *table.variants]]
    for sigma in table.sigmas:
        for image in table.images:
            rows.append(_bench_row(table, sigma, image))
        rows.append(_bench_row(table, sigma, None))
    if len(table.sigmas) > 1:
        rows.append(_bench_row(table, None, None))
    seconds = [decimals(table.mean("seconds", None, None, variant)) for variant in table.variants]
    rows.append(["", "seconds per image", "", *seconds])
    return ["PSNR in dB", *aligned(rows, text_columns=2)]


def _bench_row(table: BenchTable, sigma: str | None, image: str | None) -> list[str]:
    """None gives the mean over every σ or image."""
    noisy = decimals(table.mean("psnr_before", sigma, image, None))
    denoised = [decimals(psnr) for psnr in table.psnrs(sigma, image)]
    return [sigma or "all", image or "mean", noisy, *denoised]


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """Rows as columns of even width. The first `text_columns` are flush left, and the numbers after them right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cells.append(cell.ljust(width) if column < text_columns else cell.rjust(width))
        lines.append("  ".join(cells).rstrip())
    return lines
