"""Files as training images, read one at a time."""

from collections.abc import Callable, Iterator

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.job import Outcome, Reader, failure
from pksvd_cli.denoising.patch_dictionaries import TrainingImage
from pksvd_cli.reports.records import Record


class NoUsableImage(Exception):
    """Every input failed, and each failure has been announced."""


class TrainingSet:
    """An iterable of every part of every file. A bad file is announced and passed over."""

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
            try:
                images, notes = self._images_in(source)
                outcome = Outcome(Record(str(source.path), notes=tuple(notes)))
            except Exception as error:
                images, outcome = [], failure(source, error)
            self.outcomes.append(outcome)
            self._announce(outcome.record)
            yield from images
        if all(outcome.exit_code for outcome in self.outcomes):
            raise NoUsableImage

    def _images_in(self, source: Source) -> tuple[list[TrainingImage], list[str]]:
        picture = self._reader.read_what_fits(source)
        sigma, target = self._sigma, self._target_rmse
        images = [
            TrainingImage(
                part.volume,
                sigma=sigma.in_pixel_values(part, full_range) if sigma else None,
                target_rmse=target.in_pixel_values(part, full_range, "--target-rmse") if target else None,
                full_range=full_range,
            )
            for part, full_range in self._reader.ranged_parts(picture)
        ]
        return images, picture.notes
