"""Measuring the noise of one file."""

from dataclasses import dataclass

from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.given_noise import GivenNoise
from pksvd_cli.batch.jobs.job import Outcome, Reader, attempt
from pksvd_cli.batch.scoring import facts
from pksvd_cli.denoising.model import sample_noise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.reports.records import Record
from pksvd_cli.threads import Progress, Workers


@dataclass(frozen=True)
class EstimateJob:
    source: Source
    pixels: int
    reader: Reader
    options: DenoiseOptions
    given_noise: GivenNoise

    def run(self, threads: int, progress: Progress) -> Outcome:
        progress("measuring noise", 0)
        return attempt(self.source, lambda: self._measure(threads))

    def _measure(self, threads: int) -> Outcome:
        with self.reader.opened(self.source) as picture, Workers(threads) as workers:
            parts = list(picture.parts(upright=True))
            pairs = zip(parts, self.given_noise.options_for(picture, self.options), strict=True)
            models = [sample_noise(part.volume, options, workers).model for part, options in pairs]
            image = facts.image_facts(picture, self.reader.full_range(picture))
        noise = facts.noise_facts(parts, models)
        notes = (*picture.notes, *facts.doubts(parts, models))
        return Outcome(Record(str(self.source.path), image=image, treatment=noise, notes=notes))
