"""Measuring one noise model on many files, of which one at a time is open."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.given_noise import GivenNoise
from pksvd_cli.batch.jobs.job import Outcome, Reader, attempt
from pksvd_cli.batch.scoring import facts
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.series_noise import SeriesImage, measure_series
from pksvd_cli.errors import InputError
from pksvd_cli.files.arranging import stored_window
from pksvd_cli.files.picture import Part
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.records import ImageFacts, Record
from pksvd_cli.threads import Workers
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.volume import Region

# The smallest image sets the size of the windows that all are measured in.
_SMALLEST_IMAGE = 16


class _First(NamedTuple):
    """The first sound input, which all others must be like. `parts` have no pixels that can still be read."""

    source: Source
    parts: list[Part]
    image: ImageFacts


class NoiseSeries:
    """Files from one camera. They are measured as they are stored, which is how the sensor lies in each."""

    def __init__(self, reader: Reader, options: DenoiseOptions, given: GivenNoise) -> None:
        self._reader = reader
        self._options = options
        self._given = given
        self._first: _First | None = None
        # For each file, an image for each of its parts.
        self._files: list[list[SeriesImage]] = []

    def __len__(self) -> int:
        return len(self._files)

    def add(self, source: Source) -> Outcome:
        """A file that cannot be read, or that is unlike the first, fails and is left out."""
        return attempt(source, partial(self._add, source))

    def measure(self, threads: int | None) -> list[NoiseModel]:
        """A model for each part."""
        with Workers(threads) as workers:
            return [measure_series(images, self._options, workers) for images in zip(*self._files, strict=True)]

    def record_of(self, name: str, models: list[NoiseModel]) -> Record:
        """It describes the models under this name, and the images by the first."""
        assert self._first is not None
        _, parts, image = self._first
        notes = facts.doubts(parts, models)
        has_several_frames = len(self) > 1 or parts[0].volume.planes > 1
        if has_several_frames and not any(model.fixed_pattern for model in models):
            notes.append("no fixed pattern was found: it takes dark or flat frames of one size, with no scene")
        return Record(name, image=image, treatment=facts.noise_facts(parts, models), notes=tuple(notes))

    def _add(self, source: Source) -> Outcome:
        with self._reader.opened(source) as picture:
            parts = list(picture.parts())
            self._check_alike(parts)
            images = []
            for number, options in enumerate(self._given.options_for(picture, self._options)):
                part = parts[number]
                region = options.noise_region and _stored(options.noise_region, part)
                images.append(SeriesImage(partial(self._opened, source, number), part.volume.shape, region))
            if self._first is None:
                self._first = _First(source, parts, facts.image_facts(picture, self._reader.full_range(picture)))
        self._files.append(images)
        return Outcome(Record(str(source.path), notes=tuple(picture.notes)))

    def _check_alike(self, parts: list[Part]) -> None:
        if min(min(part.volume.shape[-2:]) for part in parts) < _SMALLEST_IMAGE:
            raise InputError(f"it is too small to measure a model on, which takes {_SMALLEST_IMAGE} pixels each way")
        if self._first is None:
            return
        own = _kind_of(parts)
        first = _kind_of(self._first.parts)
        if own != first:
            raise InputError(f"it has {own}, and {self._first.source.path} has {first}: one model cannot serve both")

    def _opened(self, source: Source, number: int) -> Iterator[AnyVolume]:
        with self._reader.opened_named(source) as picture:
            yield list(picture.parts())[number].volume


def _stored(region: Region, part: Part) -> Region:
    window = stored_window(part.layout, region[-2], region[-1], part.layout.orientation)
    return (*region[:-2], window["Y"], window["X"])


def _kind_of(parts: list[Part]) -> str:
    """The channels and the type, in words. Integers of another depth, and floats, are on another scale."""
    channels = "+".join(str(part.volume.channels) for part in parts)
    types = ("floats" if np.issubdtype(part.volume.dtype, np.floating) else part.volume.dtype.name for part in parts)
    return f"{channels} channel(s) of {' and '.join(dict.fromkeys(types))}"
