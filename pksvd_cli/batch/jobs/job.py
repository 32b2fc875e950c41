"""What every job has in common: how it reads its image, and how it reports success or failure."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.errors import InputError, PksvdError, UsageError
from pksvd_cli.files import images
from pksvd_cli.files.formats import MAX_PIXELS
from pksvd_cli.files.layout import Header
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.reports.records import Record, Status
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.storage.failures import one_line
from pksvd_cli.threads import Progress


@dataclass(frozen=True)
class Reader:
    """The options that say how to take an input. Relative paths start from `directory`."""

    axes: str | None = None
    max_pixels: int = MAX_PIXELS
    data_range: float | None = None
    no_data: float | None = None
    directory: Path = Path()

    def probe(self, source: Source) -> Header:
        return images.probe(self._locate(source), axes=self.axes, max_pixels=self.max_pixels)

    def read(self, source: Source) -> Picture:
        return self._declared(images.read(self._locate(source), axes=self.axes, max_pixels=self.max_pixels))

    @contextmanager
    def opened(self, source: Source) -> Iterator[Picture]:
        """As `read`, but a large file stays on disk if its format allows that."""
        with images.opened(self._locate(source), axes=self.axes, max_pixels=self.max_pixels) as picture:
            yield self._declared(picture)

    @contextmanager
    def opened_named(self, source: Source, role: str = "") -> Iterator[Picture]:
        """`opened`, with the file's name in any error from opening it."""
        with ExitStack() as files:
            with _naming(source, role):
                picture = files.enter_context(self.opened(source))
            yield picture

    def _declared(self, picture: Picture) -> Picture:
        if self.no_data is None:
            return picture
        return replace(picture, series=[replace(series, no_data=self.no_data) for series in picture.series])

    def for_mask(self) -> Reader:
        """A mask has axes of its own, and every value of it counts."""
        return replace(self, axes=None, no_data=None)

    def content(self, source: Source) -> bytes:
        place = self._locate(source)
        return place if isinstance(place, bytes) else place.read_bytes()

    def read_named(self, source: Source, role: str = "") -> Picture:
        """`read`, with the file's name in any error."""
        with _naming(source, role):
            return self.read(source)

    def full_range(self, picture: Picture, part: Part | None = None) -> float:
        return self.data_range or picture.full_range(part)

    def ranged_parts(self, picture: Picture) -> list[tuple[Part, float]]:
        """Each part, upright, with its full range as it is before any of them changes."""
        parts = list(picture.parts(upright=True))
        one_per_series = {id(part.layout): part for part in parts}
        ranges = {series: self.full_range(picture, part) for series, part in one_per_series.items()}
        return [(part, ranges[id(part.layout)]) for part in parts]

    def _locate(self, source: Source) -> Path | bytes:
        if source.problem:
            raise InputError(source.problem)
        return self.directory / source.path if source.content is None else source.content


@contextmanager
def _naming(source: Source, role: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{role}{source.path}: {error}") from error


class Timings(Counter[str]):
    """The seconds spent on each kind of work."""

    @contextmanager
    def of(self, work: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.update({work: time.perf_counter() - start})


@dataclass(frozen=True)
class Outcome:
    """A job's record, and what only the calling process can deal with: stdout and `--save-dictionary`."""

    record: Record
    exit_code: int = 0
    content: bytes | None = None
    dictionary: Dictionary | None = None


class Job(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def pixels(self) -> int:
        """Its size, which decides its share of the cores and of the progress bar."""

    def run(self, threads: int, progress: Progress) -> Outcome:
        """A failure is an outcome too, not an exception."""


# Each job's number and outcome, as it ends. Closing the generator stops the jobs.
Outcomes = Generator[tuple[int, Outcome]]


def explain(error: Exception) -> str:
    if isinstance(error, PksvdError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"unexpected {type(error).__name__}: {one_line(error)}"


@contextmanager
def blamed_on_options() -> Iterator[None]:
    """For steps that fail only when an option does not suit a sound file."""
    try:
        yield
    except InputError as error:
        raise UsageError(str(error)) from error


def failure(source: Source, error: Exception) -> Outcome:
    record = Record(str(source.path), Status.FAILED, error=explain(error))
    return Outcome(record, error.exit_code if isinstance(error, PksvdError) else 1)


def attempt(source: Source, work: Callable[[], Outcome]) -> Outcome:
    """Whatever goes wrong becomes the outcome, so that other images still get done."""
    try:
        return work()
    except Exception as error:
        return failure(source, error)


def draft_jobs[SomeJob: Job](
    sources: list[Source], job_for: Callable[[Source], SomeJob]
) -> tuple[dict[int, SomeJob], dict[int, Outcome]]:
    """The jobs by input number, and the failures of the inputs that cannot have one."""
    jobs = {}
    failed = {}
    for number, source in enumerate(sources):
        try:
            jobs[number] = job_for(source)
        except Exception as error:
            failed[number] = failure(source, error)
    return jobs, failed


def exit_code(outcomes: list[Outcome]) -> int:
    """2 if the options suit none of the inputs, else 1 if any failed."""
    codes = {outcome.exit_code for outcome in outcomes}
    return 2 if codes == {2} else int(any(codes))
