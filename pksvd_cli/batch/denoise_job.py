"""Denoising one file: read, denoise each channel, write, measure."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pksvd_cli.batch.amounts import Amount
from pksvd_cli.batch.jobs import Outcome, Reader, attempt, blamed_on_options
from pksvd_cli.batch.sources import STREAM, Source
from pksvd_cli.batch.writing import writing
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import Denoised, denoise_stack
from pksvd_cli.denoising.risk import ErrorEstimate, estimate_error
from pksvd_cli.files import images
from pksvd_cli.files.atomic import OutputError
from pksvd_cli.files.formats import GIF, JPEG, WEBP, format_for_extension
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.residual import residual
from pksvd_cli.reports import measuring
from pksvd_cli.reports.pictures import report_pictures, shown_plane
from pksvd_cli.reports.records import Record
from pksvd_cli.reports.scores import Reference
from pksvd_cli.threads import Progress

_LOSSY_FORMATS = (JPEG, WEBP, GIF)


@dataclass(frozen=True)
class DenoiseSettings:
    """What all jobs of a run share. `options.sigma` is set from `sigma` for each image."""

    options: DenoiseOptions
    reader: Reader
    sigma: Amount | None = None
    crop: tuple[int, int, int, int] | None = None
    overwrite: bool = False
    strip_metadata: bool = False
    estimate_psnr: bool = False
    return_dictionary: bool = False


@dataclass(frozen=True)
class DenoiseJob:
    """output: None sends the result to stdout, as `extension`.

    kept: the targets that exist and stay as they are.
    view_size: the longest side of the pictures for an HTML report; 0 for a thumbnail only, None for nothing.
    """

    source: Source
    pixels: int
    settings: DenoiseSettings
    output: Path | None
    extension: str
    residual: Path | None = None
    reference: Source | None = None
    kept: frozenset[Path] = frozenset()
    view_size: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> list[Path]:
        return [path for path in (self.output, self.residual) if path]

    def run(self, threads: int, progress: Progress) -> Outcome:
        start = time.perf_counter()
        with attempt(self.source) as outcome:
            self._work(outcome, threads, progress)
        outcome.record.seconds = time.perf_counter() - start
        return outcome

    def _work(self, outcome: Outcome, threads: int, progress: Progress) -> None:
        record, reader, crop = outcome.record, self.settings.reader, self.settings.crop
        with _timed(record, "reading"):
            picture = reader.read(self.source)
        record.notes += [*self.notes, *picture.notes]
        record.data_range = record.psnr_peak = reader.full_range(picture)

        # The whole picture is denoised in place, so the noisy pixels are copied only if needed later.
        with blamed_on_options():
            result = picture.cropped(*crop) if crop else picture
        with _timed(record, "reading"):
            reference = self._read_reference(picture)
        noisy = result.copy() if self.residual else None
        noisy_plane = shown_plane(result).copy() if self.view_size else None
        measuring.record_shape(record, result)
        if reference:
            with _timed(record, "scoring"):
                measuring.record_score_before(record, reference, result)

        results = self._denoise(picture, result, record, threads, progress)
        result.clip()
        dictionary = next((denoised.dictionary for denoised in results if denoised.dictionary), None)
        record.atoms = dictionary.size if dictionary else None
        if self.settings.return_dictionary:
            outcome.dictionary = dictionary
            record.notes += ["the saved dictionary is that of the first channel"] * (len(results) > 1)

        with _timed(record, "writing"):
            if noisy and self.residual:
                removed = residual(noisy, result, format_for_extension(self.residual.suffix))
                record.notes += [note for note in removed.notes if note not in record.notes]
                self._write(removed, self.residual)
            if self.output:
                record.notes += self._write(result, self.output)
            else:
                outcome.content, notes = self._encode(result, self.extension)
                record.notes += notes
            record.output = str(self.output or STREAM)

        if reference:
            with _timed(record, "scoring"):
                measuring.record_score_after(record, reference, self._as_written(result, outcome))
        if self.view_size is not None:
            with _timed(record, "report pictures"):
                record.pictures = report_pictures(noisy_plane, result, dictionary, self.view_size)

    def _read_reference(self, picture: Picture) -> Reference | None:
        if self.reference is None:
            return None
        reader = self.settings.reader
        clean = reader.read_named(self.reference, "reference ")
        return Reference(clean, picture, str(self.reference.path), reader.data_range, self.settings.crop)

    def _denoise(
        self, picture: Picture, result: Picture, record: Record, threads: int, progress: Progress
    ) -> list[Denoised]:
        """Denoise each channel of `picture` into `result`, which is the same picture but for a crop."""
        settings = self.settings
        ranged = settings.reader.ranged_channels(picture)
        channels = [channel for channel, _ in ranged]
        sigmas = [settings.sigma.in_pixel_values(*channel) if settings.sigma else None for channel in ranged]
        wants_estimate = settings.estimate_psnr and self.reference is None
        results: list[Denoised] = []
        estimates = []

        def channel_progress(stage: str, done: float) -> None:
            progress(stage, (len(results) + done) / len(channels))

        for channel, target, sigma in zip(channels, result.channels(upright=True), sigmas, strict=True):
            options = replace(settings.options, sigma=sigma, threads=threads)
            in_place = not (settings.crop or (wants_estimate and sigma))  # The estimate needs the noisy pixels.
            denoised = denoise_stack(
                channel.values,
                options,
                hidden=channel.hidden,
                crop=settings.crop,
                out=channel.values if in_place else None,
                progress=channel_progress,
            )
            record.timings = dict(Counter(record.timings) + Counter(denoised.timings))
            if wants_estimate and settings.crop:
                estimates.append(ErrorEstimate(None, "a crop has too few pixels to estimate it from"))
            elif wants_estimate:
                channel_progress("estimating PSNR", 1)
                with _timed(record, "estimating PSNR"):
                    estimates.append(estimate_error(channel.values, denoised, options, channel.hidden))
            if not in_place:
                target.values[...] = denoised.pixels
            results.append(replace(denoised, pixels=target.values))

        record.preset, record.method = settings.options.preset, settings.options.method
        if settings.options.dictionary:
            record.method = settings.options.dictionary.method
        record.sigma_setting = str(settings.sigma) if settings.sigma else None
        measuring.record_noise(record, channels, [denoised.noise for denoised in results])
        record.removed_rms = measuring.overall_rms(channels, [denoised.removed_rms for denoised in results])
        if estimates:
            measuring.record_estimates(record, channels, estimates)
        return results

    def _encode(self, picture: Picture, extension: str) -> tuple[bytes, list[str]]:
        return images.encode(picture, extension, strip_metadata=self.settings.strip_metadata)

    def _write(self, picture: Picture, target: Path) -> list[str]:
        if target in self.kept:
            return [f"{target} exists and was left as it is"]
        settings = self.settings
        path = settings.reader.directory / target
        try:
            with writing(path):
                return images.write(picture, path, overwrite=settings.overwrite, strip_metadata=settings.strip_metadata)
        except OutputError:
            # A cluster runs a job again if its worker died between writing the file and saying so.
            if path.is_file():
                content, notes = self._encode(picture, path.suffix)
                if content == path.read_bytes():
                    return notes
            raise

    def _as_written(self, result: Picture, outcome: Outcome) -> Picture:
        if format_for_extension(self.extension) not in _LOSSY_FORMATS:
            return result
        written = Source(self.output or Path(STREAM), content=outcome.content)
        return replace(self.settings.reader, axes=None).read(written)


@contextmanager
def _timed(record: Record, stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    record.timings[stage] = record.timings.get(stage, 0) + time.perf_counter() - start
