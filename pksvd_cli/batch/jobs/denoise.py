"""Denoising one file: read, denoise each part, write, measure."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pksvd_cli.batch.inputs.masks import with_holes
from pksvd_cli.batch.inputs.sources import STREAM, Source
from pksvd_cli.batch.jobs.delivery import Delivery, scale_between
from pksvd_cli.batch.jobs.job import Outcome, attempt, blamed_on_options
from pksvd_cli.batch.jobs.result_type import is_idle, needs_fractions, with_type
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.batch.scoring import facts
from pksvd_cli.batch.scoring.reference import Reference
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import Denoised, denoise_volume, region_of
from pksvd_cli.denoising.model import sample_noise
from pksvd_cli.denoising.risk import ErrorEstimate, estimate_error
from pksvd_cli.files.formats import FITS, MRC, format_for_extension
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.excerpts import Room
from pksvd_cli.reports.pictures import Before
from pksvd_cli.reports.records import Record, Treatment
from pksvd_cli.reports.text import counted
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers


@dataclass(frozen=True)
class DenoiseJob:
    """output: None sends the result to stdout, as `extension`.

    kept: the targets that exist and stay as they are.
    room: what an HTML report can show of it, if there is to be one.
    """

    source: Source
    pixels: int
    settings: DenoiseSettings
    output: Path | None
    extension: str
    residual: Path | None = None
    reference: Source | None = None
    kept: frozenset[Path] = frozenset()
    room: Room | None = None
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> list[Path]:
        return [path for path in (self.output, self.residual) if path]

    def run(self, threads: int, progress: Progress) -> Outcome:
        return self._timed(lambda: attempt(self.source, lambda: self._work(threads, progress)))

    def _remarks(self, results: list[Denoised], outliers: int, filled: int) -> list[str]:
        settings, notes = self.settings, []
        if settings.fills and not filled:
            notes.append("nothing was filled, since no pixel is NaN or marked as no data: pass --mask or --no-data")
        elif filled:
            notes.append(f"{counted(filled, 'pixel' if settings.fills else 'broken pixel')} filled")
        if outliers and not settings.options.remove_outliers:
            fate = "kept, in case of stars: --remove-outliers replaces them"
            notes.append(f"{counted(outliers, 'isolated pixel')} far from the neighbours {fate}")
        if settings.sigma is None and min(settings.options.strengths) > 0 and all(map(is_idle, results)):
            notes.append("next to no noise was found or removed: if you see some, give its level, as in --sigma 2%")
        return notes

    @staticmethod
    def _timed(work: Callable[[], Outcome]) -> Outcome:
        start = time.perf_counter()
        outcome = work()
        return replace(outcome, record=replace(outcome.record, seconds=time.perf_counter() - start))

    def _work(self, threads: int, progress: Progress) -> Outcome:
        settings, timings = self.settings, Timings()
        with timings.of("reading"):
            picture = settings.reader.read(self.source)
        notes, full_range = [*self.notes, *picture.notes], settings.reader.full_range(picture)

        # The whole picture is denoised in place, so the noisy pixels are copied only if needed later.
        with blamed_on_options():
            result = picture.cropped(*settings.crop) if settings.crop else picture
        with timings.of("reading"):
            reference = self._read_reference(picture)
        noisy = result.copy() if self.residual else None
        shown = self.room and Before(result, self.room, settings.crop and settings.crop[:2])
        if reference:
            notes += reference.notes
            with timings.of("scoring"):
                before = reference.score(result)
            notes += ["the reference has the input's own pixels, so the scores only say how much changed"] * (
                before.mse == 0
            )

        progress("noise", 0)
        with timings.of("noise"):
            tasks = self._tasks(picture, threads, progress)
        result, type_notes = self._in_result_type(result, tasks)
        parts = [task.part for task in tasks]
        results, estimates = self._denoise(tasks, result, timings, progress)
        outliers, filled = (sum(getattr(denoised, name) for denoised in results) for name in ("outliers", "filled"))
        notes += type_notes + self._remarks(results, outliers, filled)
        if format_for_extension(self.extension) in (FITS, MRC):
            result = result.with_history(facts.history(settings.options, results, fills=settings.fills))
        result.clip()
        dictionary = next((denoised.dictionary for denoised in results if denoised.dictionary), None)
        if settings.return_dictionary and len(results) > 1:
            notes.append("the saved dictionary is that of the first channel")
        delivery = Delivery(self.source, settings, self.output, self.extension, self.residual, self.kept)
        with timings.of("writing"):
            copy = delivery.lossless_copy(result, results)
            content, written_notes = delivery.write_all(noisy, result, copy)
        if copy is not None:
            # A whole copy leaves nothing out.
            notes = [note for note in notes if settings.strip_metadata or note not in picture.notes]
            notes.append("its picture was copied, since compressing it again would lose more than was removed")

        scores, pictures = facts.estimated_scores(parts, estimates, full_range), None
        written = delivery.as_written(result, content) if reference or shown else result
        if reference:
            with timings.of("scoring"):
                scores = facts.measured_scores(
                    reference, before, reference.score(written, scale_between(picture, result))
                )
        if shown:
            with timings.of("report pictures"):
                pictures = shown.beside(written, facts.named_noises(parts, results), dictionary)
        record = Record(
            str(self.source.path),
            output=str(self.output or STREAM),
            image=facts.image_facts(result, full_range),
            treatment=self._treatment(parts, results, dictionary),
            scores=scores,
            timings=dict(timings),
            notes=tuple(dict.fromkeys(notes + written_notes)),
            pictures=pictures,
        )
        return Outcome(record, content=content, dictionary=dictionary if settings.return_dictionary else None)

    def _read_reference(self, picture: Picture) -> Reference | None:
        if self.reference is None:
            return None
        reader = self.settings.reader
        clean = reader.read_named(self.reference, "reference ")
        return Reference(
            clean,
            picture,
            str(self.reference.path),
            reader.data_range,
            self.settings.crop,
            matched=self.settings.match_intensity,
        )

    def _tasks(self, picture: Picture, threads: int, progress: Progress) -> list["_Task"]:
        settings, tasks = self.settings, []
        ranged = settings.reader.ranged_parts(picture)
        parts, full_ranges = [part for part, _ in ranged], [full_range for _, full_range in ranged]
        if settings.fills:
            mask = settings.reader.for_mask().read_named(settings.mask, "mask ") if settings.mask else None
            parts = with_holes(parts, mask)
        with Workers(threads, lambda: progress("noise", 0)) as workers:
            for part, full_range in zip(parts, full_ranges, strict=True):
                sigma = settings.sigma.in_pixel_values(part, full_range) if settings.sigma else None
                options = replace(settings.options, sigma=sigma, threads=threads)
                tasks.append(_Task(part, options, sample_noise(part.volume, options, workers).noise.model))
        return tasks

    def _in_result_type(self, result: Picture, tasks: list["_Task"]) -> tuple[Picture, list[str]]:
        if (dtype := self.settings.result_type) is not None:
            with blamed_on_options():
                return with_type(result, dtype)
        free = self.settings.dtype is None and format_for_extension(self.extension).measures
        if (
            free
            and not result.series[0].layout.raw
            and any(any(task.options.strengths) and needs_fractions(task.part, task.noise) for task in tasks)
        ):
            note = "the result is float32, since whole numbers cannot hold so faint a picture: --dtype same rounds it"
            return result.as_type(np.dtype(np.float32)), [note]
        return result, []

    def _denoise(
        self, tasks: list["_Task"], result: Picture, timings: "Timings", progress: Progress
    ) -> tuple[list[Denoised], list[ErrorEstimate]]:
        """Denoise each part into `result`, which is the same picture but for a crop or another type."""
        settings = self.settings
        wants_estimate = settings.estimate_psnr and self.reference is None
        results: list[Denoised] = []
        estimates = []

        def part_progress(stage: str, done: float) -> None:
            progress(stage, (len(results) + done) / len(tasks))

        for (part, options, noise), target in zip(tasks, result.parts(upright=True), strict=True):
            # The estimate needs the noisy pixels.
            volume = part.volume.map(np.copy, part.volume.axes) if wants_estimate and noise.sigma else part.volume
            denoised = denoise_volume(
                volume,
                options,
                region=region_of(volume, settings.crop),
                out=target.volume,
                progress=part_progress,
            )
            timings.update(denoised.timings)
            if wants_estimate and settings.crop:
                estimates.append(ErrorEstimate(None, "a crop has too few pixels to estimate it from"))
            elif wants_estimate:
                part_progress("estimating PSNR", 1)
                with timings.of("estimating PSNR"):
                    estimates.append(estimate_error(volume, denoised, options))
            results.append(denoised)
        return results, estimates

    def _treatment(self, parts: list[Part], results: list[Denoised], dictionary: Dictionary | None) -> Treatment:
        options, sigma = self.settings.options, self.settings.sigma
        return replace(
            facts.noise_facts(parts, [denoised.noise for denoised in results]),
            preset=options.preset,
            method=options.dictionary.method if options.dictionary else options.method,
            atoms=dictionary.size if dictionary else None,
            noise_source="given" if sigma or options.detector else "measured",
            sigma_setting=str(sigma) if sigma else None,
            removed_rms=facts.overall_rms(parts, [denoised.removed_rms for denoised in results]),
        )


class _Task(NamedTuple):
    part: Part
    options: DenoiseOptions
    noise: NoiseModel


class Timings(Counter[str]):
    """The seconds spent on each kind of work."""

    @contextmanager
    def of(self, work: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.update({work: time.perf_counter() - start})
