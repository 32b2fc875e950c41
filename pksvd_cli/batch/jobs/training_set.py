"""Files as training images, read one at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.given_noise import GivenNoise
from pksvd_cli.batch.jobs.job import Outcome, Reader, failure
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.patch_dictionaries import TrainingImage
from pksvd_cli.files.picture import Picture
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
        options: DenoiseOptions,
        given_noise: GivenNoise,
        announce: Callable[[Record], None],
    ) -> None:
        self._sources = sources
        self._reader = reader
        self._sigma = sigma
        self._target_rmse = target_rmse
        self._options = options
        self._given_noise = given_noise
        self._announce = announce
        self.outcomes: list[Outcome] = []

    def __iter__(self) -> Iterator[TrainingImage]:
        for source in self._sources:
            with ExitStack() as files:
                images = []
                try:
                    picture = files.enter_context(self._reader.opened(source))
                    images = self._images_in(picture)
                    outcome = Outcome(Record(str(source.path), notes=tuple(picture.notes)))
                except Exception as error:
                    outcome = failure(source, error)
                self.outcomes.append(outcome)
                self._announce(outcome.record)
                yield from images
        if all(outcome.exit_code for outcome in self.outcomes):
            raise NoUsableImage

    def _images_in(self, picture: Picture) -> list[TrainingImage]:
        sigma = self._sigma
        target = self._target_rmse
        options = self._given_noise.options_for(picture, self._options)
        return [
            TrainingImage(
                part.volume,
                sigma=sigma.in_pixel_values(part, full_range) if sigma else None,
                target_rmse=target.in_pixel_values(part, full_range, "--target-rmse") if target else None,
                full_range=full_range,
                options=own_options,
            )
            for (part, full_range), own_options in zip(self._reader.ranged_parts(picture), options, strict=True)
        ]
