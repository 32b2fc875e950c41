"""Files as training images, read one at a time."""

from collections.abc import Callable, Iterator

from pksvd_cli.batch.amounts import Amount
from pksvd_cli.batch.jobs import Outcome, Reader, attempt
from pksvd_cli.batch.sources import Source
from pksvd_cli.denoising.training import TrainingImage
from pksvd_cli.reports.records import Record


class NoUsableImage(Exception):
    """Every input failed, and each failure has been announced."""


class TrainingSet:
    """An iterable of every channel of every file. A bad file is announced and passed over."""

    def __init__(
        self,
        sources: list[Source],
        reader: Reader,
        sigma: Amount | None,
        target_rmse: Amount | None,
        announce: Callable[[Record], None],
    ) -> None:
        self._sources, self._reader, self._announce = sources, reader, announce
        self._sigma, self._target_rmse = sigma, target_rmse
        self.outcomes: list[Outcome] = []

    def __iter__(self) -> Iterator[TrainingImage]:
        for source in self._sources:
            images = []
            with attempt(source) as outcome:
                images = self._images_in(source, outcome.record)
            self.outcomes.append(outcome)
            self._announce(outcome.record)
            yield from images
        if all(outcome.exit_code for outcome in self.outcomes):
            raise NoUsableImage

    def _images_in(self, source: Source, record: Record) -> list[TrainingImage]:
        picture = self._reader.read(source)
        record.notes += picture.notes
        sigma, target = self._sigma, self._target_rmse
        return [
            TrainingImage(
                channel.values,
                channel.hidden,
                sigma=sigma.in_pixel_values(channel, full_range) if sigma else None,
                target_rmse=target.in_pixel_values(channel, full_range, "--target-rmse") if target else None,
                full_range=full_range,
            )
            for channel, full_range in self._reader.ranged_channels(picture)
        ]
