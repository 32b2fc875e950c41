"""What happened to each image, and to the run. Every report format is made from these."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Status(StrEnum):
    """How the work on one input ended."""

    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class Frame(NamedTuple):
    """One plane before and after, and their difference, as PNG or JPEG files."""

    label: str
    before: bytes
    after: bytes
    removed: bytes


@dataclass(frozen=True)
class View:
    """One region of a channel, in one or more planes. Its size is in the pixels of the frames."""

    channel: str
    frames: tuple[Frame, ...]
    width: int
    height: int
    is_full_resolution: bool  # It is not scaled down, so that zooming shows true pixels.
    caption: str
    removed_limit: str  # What was removed is shown from minus this, as black, to plus this, as white.


class Heatmap(NamedTuple):
    """A PNG file of the noise's standard deviation, which runs from `low` to `high` times the usual one."""

    picture: bytes
    low: float
    high: float


@dataclass(frozen=True)
class NoiseChart:
    """A noise model, ready to draw. The axis labels and the gains are in pixel values."""

    name: str
    curves: tuple[str, ...]  # For each channel, variance against brightness as SVG points within 100×100.
    brightness_labels: tuple[str, str]  # The two ends of the horizontal axis.
    variance_label: str  # The top of the vertical axis, which starts at 0.
    gains: str
    variance_map: Heatmap
    spectrum: Heatmap


@dataclass(frozen=True)
class Pictures:
    """What an HTML report shows of one image. In a long run, most images have only a thumbnail."""

    thumbnail: bytes
    views: tuple[View, ...] = ()
    atoms: bytes | None = None
    charts: tuple[NoiseChart, ...] = ()


@dataclass(frozen=True)
class ImageFacts:
    """The size and the type of an input."""

    width: int | None = None
    height: int | None = None
    channels: int | None = None
    planes: int | None = None
    dtype: str | None = None
    data_range: float | None = None


@dataclass(frozen=True)
class Treatment:
    """What ran, the noise that it worked with, and how much it removed."""

    preset: str | None = None
    method: str | None = None
    atoms: int | None = None
    sigma: float | None = None
    sigma_setting: str | None = None
    noise_source: str | None = None
    noise: list[dict[str, Any]] = field(default_factory=list)
    noise_description: list[str] = field(default_factory=list)
    removed_rms: float | None = None


@dataclass(frozen=True)
class Scores:
    """Measured against a reference, or else estimated."""

    reference: str | None = None
    psnr_peak: float | None = None
    mse_before: float | None = None
    mse_after: float | None = None
    psnr_before: float | None = None
    psnr_after: float | None = None
    ssim_before: float | None = None
    ssim_after: float | None = None
    estimated_psnr: float | None = None
    no_estimate_reason: str | None = None


@dataclass(frozen=True)
class Record:
    """One input of `denoise`, or one run of `bench`. docs/commands.md explains each field."""

    input: str
    status: Status = Status.DONE
    output: str | None = None
    error: str | None = None
    image: ImageFacts = ImageFacts()
    treatment: Treatment = field(default_factory=Treatment)
    scores: Scores = Scores()
    seconds: float | None = None
    timings: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    pictures: Pictures | None = None

    def as_dict(self) -> dict[str, Any]:
        """The fields of the JSON and CSV reports, which are not nested."""
        outcome = {"input": self.input, "status": self.status, "output": self.output, "error": self.error}
        return {
            **outcome,
            **vars(self.image),
            **vars(self.treatment),
            **vars(self.scores),
            "seconds": self.seconds,
            "timings": self.timings,
            "notes": list(self.notes),
        }


RECORD_FIELDS = list(Record("").as_dict())
_AVERAGED_SCORES = ("psnr_before", "psnr_after", "ssim_before", "ssim_after", "estimated_psnr")


@dataclass(frozen=True)
class Report:
    """A whole run: the command's name, the words that repeat it, and its records in input order."""

    command: str
    arguments: list[str]
    settings: dict[str, Any]
    records: list[Record]


def summary(records: list[Record]) -> dict[str, Any]:
    """How many records have each status, and the mean of each score over the records that have it."""
    totals: dict[str, Any] = {}
    for status in Status:
        totals[status.value] = sum(record.status is status for record in records)
    for name in _AVERAGED_SCORES:
        totals[f"mean_{name}"] = mean(getattr(record.scores, name) for record in records)
    return totals


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of those that are neither None nor NaN, or None if there are none."""
    known = [value for value in values if value is not None and not math.isnan(value)]
    return sum(known) / len(known) if known else None
