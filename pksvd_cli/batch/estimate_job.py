"""Measuring the noise of one file."""

from dataclasses import dataclass

from pksvd_cli.batch.jobs import Outcome, Reader, attempt
from pksvd_cli.batch.sources import Source
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.model import Detector
from pksvd_cli.reports import measuring
from pksvd_cli.threads import Progress


@dataclass(frozen=True)
class EstimateJob:
    source: Source
    pixels: int
    reader: Reader
    detector: Detector | None

    def run(self, threads: int, progress: Progress) -> Outcome:
        with attempt(self.source) as outcome:
            progress("measuring noise", 0)
            picture = self.reader.read(self.source)
            channels = list(picture.channels(upright=True))
            models = [measure_noise(c.values, c.hidden, detector=self.detector) for c in channels]
            outcome.record.notes += picture.notes
            outcome.record.data_range = self.reader.full_range(picture)
            measuring.record_shape(outcome.record, picture)
            measuring.record_noise(outcome.record, channels, models)
        return outcome
