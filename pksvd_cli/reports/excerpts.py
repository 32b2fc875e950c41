"""The parts of a picture that an HTML report shows. They are chosen and copied before the picture is changed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pksvd_cli.files.picture import Picture, Series

_MOST_CHANNELS, _MOST_SIDE_PLANES = 8, 400
_AXIS_NAMES = {"T": "time", "Z": "depth"}


class Room(NamedTuple):
    """What a page can spend on one image: the longest `side`, the `planes` of a stack, and whether it may use PNG."""

    side: int = 0
    planes: int = 1
    lossless: bool = False


@dataclass(frozen=True)
class Excerpt:
    """`index` takes (N, height, width, samples) from a part of a series, with a label for each of the N.

    A side view is one picture whose rows are planes. `native` is false if it has to be scaled down.
    """

    series: int
    part: int
    channel: str
    index: tuple[Any, ...]
    labels: tuple[str, ...]
    caption: str
    native: bool = True

    def of(self, picture: Picture) -> np.ndarray:
        pixels = picture.series[self.series].upright()[self.part][self.index]
        return np.array(pixels if pixels.ndim == 4 else pixels[None])


def choose_excerpts(picture: Picture, room: Room, origin: tuple[int, int] | None) -> list[Excerpt]:
    """`origin` is the column and the row at which the picture starts, if it is a crop."""
    parts = [
        (number, part, name, samples)
        for number, series in enumerate(picture.series)
        for part, name, samples in _channels(series, f"Series {number + 1}" * (len(picture.series) > 1))
    ]
    room = room._replace(planes=max(1, room.planes // min(len(parts), 3)))
    return [
        each for part in parts[:_MOST_CHANNELS] for each in _of_channel(picture.series[part[0]], *part, room, origin)
    ]


def _channels(series: Series, prefix: str) -> list[tuple[int, str, slice]]:
    """Bands that are no colours are shown each by itself."""
    layout, names = series.layout, series.metadata.channel_names
    bands = [slice(at, at + 1) for at in range(layout.samples)] if layout.colour == "bands" else [slice(None)]
    channels = [(part, band) for part in range(layout.parts) for band in bands if layout.samples]
    if len(names) != len(channels):
        names = tuple(f"Channel {number}" * (len(channels) > 1) for number in range(1, len(channels) + 1))
    return [
        (part, ", ".join(filter(None, [prefix, name])), band)
        for (part, band), name in zip(channels, names, strict=True)
    ]


def _of_channel(
    series: Series, number: int, part: int, name: str, samples: slice, room: Room, origin: tuple[int, int] | None
) -> list[Excerpt]:
    layout, (left, top) = series.layout, origin or (0, 0)
    (width, height), count = layout.displayed_size, layout.planes
    planes = np.unique(np.linspace(0, count - 1, 2 * min(room.planes, count) + 1)[1::2].round().astype(int))
    planes = np.arange(count) if count <= room.planes else planes
    labels = tuple(_plane_name(series, plane) for plane in planes.tolist())
    whole = f"The crop {left},{top},{width},{height}" if origin else f"The whole image, {width}×{height}"
    side = room.side if count == 1 else min(room.side, 512)
    if max(width, height) <= side or not side:
        rows, columns = slice(0, height), slice(0, width)
        excerpts = [Excerpt(number, part, name, (planes, rows, columns, samples), labels, f"{whole}.")]
    else:
        wide, tall = min(width, side), min(height, side * 5 // 8)
        x, y = (width - wide) // 2, (height - tall) // 2
        rows, columns = slice(y, y + tall), slice(x, x + wide)
        middle = f"The middle, pixel for pixel: --crop {left + x},{top + y},{wide},{tall}."
        everything = ([count // 2], slice(None), slice(None), samples)
        excerpts = [
            Excerpt(number, part, name, (planes, rows, columns, samples), labels, middle),
            Excerpt(
                number,
                part,
                name,
                everything,
                (_plane_name(series, count // 2),),
                f"{whole}, scaled down, which hides noise.",
                False,
            ),
        ]
    if count > 2 and room.planes > 1:
        excerpts.append(_side_view(series, excerpts[0], top))
    return excerpts


def _side_view(series: Series, front: Excerpt, top: int) -> Excerpt:
    """Through the row in which the middle plane varies most, along the longest axis of planes."""
    layout, (_, rows, columns, samples) = series.layout, front.index
    plane = np.nan_to_num(
        series.upright()[front.part, layout.planes // 2, rows, columns, samples][..., 0].astype(np.float64)
    )
    runs = plane[:, : plane.shape[1] // 4 * 4].reshape(len(plane), -1, 4) if plane.shape[1] > 3 else plane[..., None]
    row = rows.start + int(np.argmax(np.median(runs, axis=2).std(axis=1)))
    axis = int(np.argmax(layout.plane_shape))
    middle = tuple(slice(None) if number == axis else size // 2 for number, size in enumerate(layout.plane_shape))
    planes = np.arange(layout.planes).reshape(layout.plane_shape)[middle][:_MOST_SIDE_PLANES]
    along = _AXIS_NAMES.get(layout.plane_axes[axis], "the planes")
    caption = f"Side view: row {top + row} runs across, and {along} down, through {len(planes)} planes."
    return Excerpt(front.series, front.part, front.channel, (planes, row, columns, samples), ("",), caption)


def _plane_name(series: Series, plane: int) -> str:
    layout = series.layout
    places = zip(layout.plane_axes, np.unravel_index(plane, layout.plane_shape), layout.plane_shape, strict=True)
    return ", ".join(f"{axis if axis in 'TZ' else 'Plane'} {at + 1} of {size}" for axis, at, size in places if size > 1)
