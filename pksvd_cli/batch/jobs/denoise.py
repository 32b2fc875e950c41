"""Denoising one file of any size: read, denoise each part, write, measure."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from pksvd_cli.batch.inputs.sources import STREAM, Source
from pksvd_cli.batch.jobs.delivery import Delivery
from pksvd_cli.batch.jobs.job import Outcome, Timings, attempt, blamed_on_options
from pksvd_cli.batch.jobs.parts import Task, denoise_parts, plan_tasks
from pksvd_cli.batch.jobs.result_type import in_result_type, is_idle
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.batch.scoring import facts
from pksvd_cli.batch.scoring.reference import Comparison, Reference
from pksvd_cli.denoising.applying import BlockRunner
from pksvd_cli.denoising.volumes import Denoised
from pksvd_cli.files.formats import format_for_extension
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.scratch import Scratch
from pksvd_cli.noise.model import Evidence
from pksvd_cli.reports.excerpts import PageBudget
from pksvd_cli.reports.pictures import Snapshot
from pksvd_cli.reports.records import Record, Treatment
from pksvd_cli.reports.text import counted
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.storage.atomic import failing_as_output
from pksvd_cli.threads import Progress


@dataclass(frozen=True)
class DenoiseJob:
    """One input, with the names of its outputs.

    output: None sends the result to stdout, as `extension`.
    kept: the targets that exist and stay as they are.
    budget: what an HTML report can show of it, if there is to be one.
    shareable: it is denoised in blocks, which other processes can read for themselves.
    """

    source: Source
    pixels: int
    settings: DenoiseSettings
    output: Path | None
    extension: str
    residual: Path | None = None
    reference: Source | None = None
    kept: frozenset[Path] = frozenset()
    budget: PageBudget | None = None
    notes: tuple[str, ...] = ()
    shareable: bool = False

    @property
    def targets(self) -> list[Path]:
        return [path for path in (self.output, self.residual) if path]

    def run(self, threads: int, progress: Progress, runner: BlockRunner | None = None) -> Outcome:
        """`runner` takes the blocks of a job that is `shareable`."""

        def work() -> Outcome:
            with ExitStack() as files:
                return _Run(self, files, threads, progress, runner).outcome()

        start = time.perf_counter()
        outcome = attempt(self.source, work)
        return replace(outcome, record=replace(outcome.record, seconds=time.perf_counter() - start))


class _Run:
    """The steps of a job, with the notes and timings that they gather. `files` closes what they open."""

    def __init__(
        self, job: DenoiseJob, files: ExitStack, threads: int, progress: Progress, runner: BlockRunner | None
    ) -> None:
        self._job = job
        self._settings = job.settings
        self._reader = job.settings.reader
        self._files = files
        self._threads = threads
        self._progress = progress
        self._runner = runner
        self._timings = Timings()
        self._notes = list(job.notes)
        self._delivery = Delivery(job.source, job.settings, job.output, job.extension, job.residual, job.kept)

    def outcome(self) -> Outcome:
        job = self._job
        crop = self._settings.crop
        with self._timings.of("reading"):
            picture = self._files.enter_context(self._reader.opened(job.source))
        self._notes += picture.notes
        full_range = self._reader.full_range(picture)
        with blamed_on_options():
            box = picture.box_in_pixels(*crop) if crop else None
            noisy = picture.cropped(*box) if box else picture
        self._settings = replace(self._settings, crop=box)

        # A picture in memory is denoised in place, so whatever needs the noisy pixels takes them first.
        comparison = self._start_comparison(picture, noisy)
        before = Snapshot(noisy, job.budget, crop and crop[:2]) if job.budget else None
        for_residual = noisy.copy() if job.residual else None

        tasks = self._plan(picture)
        result = self._empty_result(noisy, tasks)
        wants_estimate = self._settings.estimate_psnr and job.reference is None
        runner = self._runner if picture.is_stored else None
        denoised, estimates = denoise_parts(
            tasks, result, self._settings, self._timings, self._progress, estimate_psnr=wants_estimate, runner=runner
        )
        parts = [task.part for task in tasks]
        self._notes += facts.doubts(parts, [each.noise for each in denoised])
        self._notes += _remarks(self._settings, denoised)
        result = result.with_history(facts.history(self._settings.options, denoised, fills=self._settings.fills))
        result.clip()
        content = self._write(picture, for_residual, result, denoised)

        dictionary = next((each.dictionary for each in denoised if each.dictionary), None)
        written = self._delivery.as_written(result, content) if comparison or before else result
        scores = facts.estimated_scores(parts, estimates, full_range)
        if comparison:
            with self._timings.of("scoring"):
                scores = facts.measured_scores(comparison.reference, comparison.before, comparison.score(written))
        pictures = None
        if before:
            with self._timings.of("report pictures"):
                pictures = before.beside(written, facts.named_noises(parts, denoised), dictionary)
        record = Record(
            str(job.source.path),
            output=str(job.output or STREAM),
            image=facts.image_facts(result, full_range),
            treatment=self._treatment(tasks, denoised, dictionary),
            scores=scores,
            timings=dict(self._timings),
            notes=tuple(dict.fromkeys(self._notes)),
            pictures=pictures,
        )
        return Outcome(record, content=content, dictionary=dictionary if self._settings.return_dictionary else None)

    def _start_comparison(self, picture: Picture, noisy: Picture) -> Comparison | None:
        source = self._job.reference
        if source is None:
            return None
        settings = self._settings
        with self._timings.of("reading"):
            clean = self._files.enter_context(self._reader.opened_named(source, "reference "))
            reference = Reference(
                clean,
                picture,
                str(source.path),
                self._reader.data_range,
                settings.crop,
                matched=settings.match_intensity,
            )
        self._notes += reference.notes
        with self._timings.of("scoring"):
            comparison = Comparison(reference, reference.score(noisy), noisy.series[0].layout.dtype)
        if comparison.before.mse == 0:
            self._notes.append("the reference has the input's own pixels, so the scores only say how much changed")
        return comparison

    def _plan(self, picture: Picture) -> list[Task]:
        self._progress("noise", 0)
        mask = None
        if self._settings.mask:
            mask = self._files.enter_context(self._reader.for_mask().opened_named(self._settings.mask, "mask "))
        return plan_tasks(picture, mask, self._settings, self._threads)

    def _empty_result(self, noisy: Picture, tasks: Sequence[Task]) -> Picture:
        """Its volumes can be written. It may be `noisy` itself, if that is in memory."""
        format = format_for_extension(self._job.extension)
        result, notes = in_result_type(noisy, tasks, self._settings, format, self._progress)
        self._notes += notes
        series = list(result.series)
        for number, each in enumerate(series):
            if each.stored and each.layout.samples:
                # The output's disk must have room for the result, while the temporary folder may be in memory.
                place = (
                    self._reader.directory / self._job.output if self._job.output else Path(tempfile.gettempdir(), "-")
                )
                with failing_as_output(place):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    scratch = self._files.enter_context(closing(Scratch(each.layout, each.stored, place.parent)))
                series[number] = each.with_pixels(scratch)
        return result.with_series(series)

    def _write(
        self, picture: Picture, noisy: Picture | None, result: Picture, denoised: list[Denoised]
    ) -> bytes | None:
        """Returns the bytes for stdout, if the result goes there."""
        if self._settings.return_dictionary and len(denoised) > 1:
            self._notes.append("the saved dictionary is that of the first channel")
        with self._timings.of("writing"):
            copy = self._delivery.lossless_copy(result, denoised)
            content, written_notes = self._delivery.write_all(noisy, result, copy)
        if copy is not None:
            if not self._settings.strip_metadata:
                # A whole copy leaves nothing out.
                self._notes = [note for note in self._notes if note not in picture.notes]
            self._notes.append("its picture was copied, since compressing it again would lose more than was removed")
        self._notes += written_notes
        return content

    def _treatment(self, tasks: Sequence[Task], denoised: list[Denoised], dictionary: Dictionary | None) -> Treatment:
        options = self._settings.options
        sigma = self._settings.sigma
        parts = [task.part for task in tasks]
        is_as_saved = options.noise and all(each.noise.evidence is Evidence.GIVEN for each in denoised)
        return replace(
            facts.noise_facts(parts, [each.noise for each in denoised]),
            preset=options.preset,
            method=options.dictionary.method if options.dictionary else options.method,
            atoms=dictionary.size if dictionary else None,
            noise_source="given" if sigma or options.detector or is_as_saved else "measured",
            sigma_setting=str(sigma) if sigma else None,
            removed_rms=facts.overall_rms(parts, [each.removed_rms for each in denoised]),
        )


def _remarks(settings: DenoiseSettings, denoised: Sequence[Denoised]) -> list[str]:
    filled = sum(each.filled for each in denoised)
    outliers = sum(each.outliers for each in denoised)
    notes = []
    if filled:
        notes.append(f"{counted(filled, 'pixel' if settings.fills else 'broken pixel')} filled")
    elif settings.fills:
        notes.append("nothing was filled, since no pixel is NaN or marked as no data: pass --mask or --no-data")
    if outliers and not settings.options.remove_outliers:
        fate = "kept, in case of stars: --remove-outliers replaces them"
        notes.append(f"{counted(outliers, 'isolated pixel')} far from the neighbours {fate}")
    has_pattern = any(each.noise.fixed_pattern for each in denoised)
    if has_pattern and settings.options.strength and not any(each.pattern_rms for each in denoised):
        notes.append("the model's fixed pattern does not show in this image, and so was not taken out")
    if settings.sigma is None and min(settings.options.strengths) > 0 and all(map(is_idle, denoised)):
        notes.append("next to no noise was found or removed: if you see some, give its level, as in --sigma 2%")
    return notes
