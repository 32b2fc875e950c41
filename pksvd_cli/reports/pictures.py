"""The pictures of an HTML report, made small enough for one page to hold them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pksvd_cli.files.conversion import as_shown
from pksvd_cli.files.picture import Picture, Series
from pksvd_cli.files.preview import Range, display_range, preview, preview_bytes
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.charts import noise_chart
from pksvd_cli.reports.excerpts import Excerpt, Room, choose_excerpts
from pksvd_cli.reports.mosaic import atom_mosaic
from pksvd_cli.reports.records import Frame, Pictures, View
from pksvd_cli.reports.text import amount
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.volume.casting import scale_to

_THUMBNAIL_SIDE, _THUMBNAIL_CHOICES = 96, 3
MOST_IN_FULL = 48
# What was removed is shown from this many times its RMS below 0 to as many above.
_REMOVED_RANGE = 4


def rooms(count: int) -> list[Room]:
    """For each image of a run, such that the page stays within a few MB. Those with no side get a thumbnail only."""
    if count == 1:
        return [Room(1024, 15, lossless=True)]
    in_full = {number * count // MOST_IN_FULL for number in range(MOST_IN_FULL)}
    room = Room(512, 5) if count <= 4 else Room(256) if count <= 16 else Room(192)
    return [room if number in in_full else Room() for number in range(count)]


class Before:
    """What a report shows of a picture before the work. `origin` is where it starts, if it is a crop."""

    def __init__(self, picture: Picture, room: Room, origin: tuple[int, int] | None = None) -> None:
        picture, self._room = as_shown(picture), room
        self._excerpts = choose_excerpts(picture, room, origin)[: None if room.side else _THUMBNAIL_CHOICES]
        self._pixels = [excerpt.of(picture) for excerpt in self._excerpts]

    def beside(
        self, result: Picture, noises: Sequence[tuple[str, NoiseModel]], dictionary: Dictionary | None
    ) -> Pictures:
        result, ranges, views, thumbnails = as_shown(result), dict[str, Range](), [], []
        for excerpt, before in zip(self._excerpts, self._pixels, strict=True):
            after, series = excerpt.of(result), result.series[excerpt.series]
            before = before * np.float32(scale_to(after.dtype, before.dtype)) if before.dtype != after.dtype else before
            if series.layout.colour == "bands":
                series = replace(series, layout=replace(series.layout, colour="grey", alpha=None))
            if excerpt.channel not in ranges or not excerpt.native:
                ranges[excerpt.channel] = ranges.get(excerpt.channel) or display_range(before, after, series)
                thumbnails.append(preview(after[len(after) // 2], series, ranges[excerpt.channel], _THUMBNAIL_SIDE))
            if self._room.side:
                views.append(self._view(excerpt, before, after, series, ranges[excerpt.channel]))
        thumbnail = preview_bytes(max(thumbnails, key=lambda pixels: float(pixels.std())), "jpg")
        if not views:
            return Pictures(thumbnail)
        atoms = preview_bytes(atom_mosaic(dictionary, zoom=1)) if dictionary else None
        return Pictures(thumbnail, tuple(views), atoms, tuple(noise_chart(*each) for each in noises if each[1].sigma))

    def _view(self, excerpt: Excerpt, before: np.ndarray, after: np.ndarray, series: Series, shown: Range) -> View:
        side, samples = (
            None if excerpt.native else self._room.side,
            max(1, min(series.layout.samples, 3, after.shape[-1])),
        )
        with np.errstate(invalid="ignore"):
            removed = np.nan_to_num(
                np.subtract(before[..., :samples], after[..., :samples], dtype=np.float32), posinf=0, neginf=0
            )
        reach = _REMOVED_RANGE * float(np.sqrt(np.mean(np.square(removed[:, ::2, ::2], dtype=np.float64)))) or 1.0
        plain = Series(
            removed,
            replace(
                series.layout, colour="rgb" if samples == 3 else "grey", alpha=None, inverted=False, profiled=False
            ),
        )
        extension = "png" if self._room.lossless and excerpt.native and len(after) == 1 else "jpg"
        frames = []
        for label, *planes, difference in zip(excerpt.labels, before, after, removed, strict=True):
            pictures = [preview(plane, series, shown, side) for plane in planes]
            pictures.append(preview(difference, plain, Range(-reach, reach), side))
            frames.append(Frame(label, *(preview_bytes(each, extension) for each in pictures)))
        height, width = pictures[0].shape[:2]
        caption = f"{excerpt.caption} Black is {amount(shown.black)} and white is {amount(shown.white)}."
        if series.layout.inverted or series.lookup_table is not None:
            caption = f"{excerpt.caption} The values from {amount(shown.black)} to {amount(shown.white)} are shown."
        return View(excerpt.channel, tuple(frames), width, height, excerpt.native, caption, amount(reach))
