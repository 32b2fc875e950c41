"""Choosing the parts of a picture that an HTML report shows: channels, planes, regions and a side view."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pksvd_cli.files.layout import Layout
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.series import Series

_MAX_CHANNELS = 8
# The planes that a page has room for are divided among the channels, but by no more than this.
_MAX_CHANNELS_SHARING_PLANES = 3
_MAX_STACK_SIDE = 512
_MAX_SIDE_VIEW_PLANES = 400
# A median over this many pixels of a row keeps noise and hot pixels from counting as structure.
_MEDIAN_LENGTH = 4
_AXIS_NAMES = {"T": "time", "Z": "depth"}


class PageBudget(NamedTuple):
    """What a page can spend on one image.

    Attributes
    ----------
    side : int
        The longest side of a view, in pixels. With 0 there is only a thumbnail.
    planes : int
        How many planes of a stack are shown.
    lossless : bool
        Whether a single plane may be a PNG, and not a JPEG.
    """

    side: int = 0
    planes: int = 1
    lossless: bool = False


class Channel(NamedTuple):
    """What gets a tab of its own: the `samples` of one `part` of the picture's series number `series`."""

    series: int
    part: int
    samples: slice
    name: str


@dataclass(frozen=True)
class Excerpt:
    """Some planes of one channel, with a label for each.

    A side view has one number for `rows`, and is a single picture whose rows are the planes.
    """

    channel: Channel
    planes: np.ndarray
    rows: slice | int
    columns: slice
    labels: tuple[str, ...]
    caption: str
    is_full_resolution: bool = True

    def copy_from(self, picture: Picture) -> np.ndarray:
        """Its pixels, as (pictures, height, width, samples). They stay as they are when the picture is changed."""
        series = picture.series[self.channel.series]
        pixels = series.displayed(self.channel.part, (self.planes, self.rows, self.columns, self.channel.samples))
        if isinstance(self.rows, int):
            pixels = pixels[None]
        return np.array(pixels)


def choose_excerpts(picture: Picture, budget: PageBudget, origin: tuple[int, int] | None) -> list[Excerpt]:
    """Choose what to show of each channel.

    Parameters
    ----------
    picture : Picture
        The image, before it is denoised.
    budget : PageBudget
        What the page can spend on it.
    origin : (int, int) or None
        The column and the row at which the picture starts, if it is a crop.

    Returns
    -------
    list of Excerpt
        For each channel, the whole of it, or else its middle and an overview; and for a stack, a side view.
    """
    channels = []
    for number, series in enumerate(picture.series):
        series_name = f"Series {number + 1}" if len(picture.series) > 1 else ""
        channels += _channels_of(series, number, series_name)

    planes_each = budget.planes // min(len(channels), _MAX_CHANNELS_SHARING_PLANES)
    budget = budget._replace(planes=max(1, planes_each))
    excerpts = []
    for channel in channels[:_MAX_CHANNELS]:
        excerpts += _excerpts_of(picture.series[channel.series], channel, budget, origin)
    return excerpts


def _channels_of(series: Series, number: int, series_name: str) -> list[Channel]:
    """Colours are shown together, and bands that are no colours each by itself."""
    layout = series.layout
    if layout.samples == 0:
        return []
    if layout.colour == "bands":
        sample_slices = [slice(band, band + 1) for band in range(layout.samples)]
    else:
        sample_slices = [slice(None)]
    selections = [(part, samples) for part in range(layout.parts) for samples in sample_slices]

    channels = []
    for (part, samples), name in zip(selections, _channel_names(series, len(selections)), strict=True):
        full_name = ", ".join(word for word in (series_name, name) if word)
        channels.append(Channel(number, part, samples, full_name))
    return channels


def _channel_names(series: Series, count: int) -> tuple[str, ...]:
    """The file's own names, if it has one for each channel."""
    if len(series.metadata.channel_names) == count:
        return series.metadata.channel_names
    if count == 1:
        return ("",)
    return tuple(f"Channel {number}" for number in range(1, count + 1))


def _excerpts_of(series: Series, channel: Channel, budget: PageBudget, origin: tuple[int, int] | None) -> list[Excerpt]:
    layout = series.layout
    left, top = origin or (0, 0)
    width, height = layout.displayed_size
    title = f"The crop {left},{top},{width},{height}" if origin else f"The whole image, {width}×{height}"
    side = budget.side if layout.planes == 1 else min(budget.side, _MAX_STACK_SIDE)
    planes = _evenly_spaced(layout.planes, budget.planes)
    labels = tuple(_plane_label(layout, plane) for plane in planes.tolist())

    rows = slice(0, height)
    columns = slice(0, width)
    front = Excerpt(channel, planes, rows, columns, labels, f"{title}.")
    excerpts = [front]
    if side and max(width, height) > side:
        rows = _central_span(height, side * 5 // 8)  # The shape of a wide screen.
        columns = _central_span(width, side)
        overview = _overview(layout, front, title)
        front = replace(front, rows=rows, columns=columns, caption=_centre_caption(rows, columns, left, top))
        excerpts = [front, overview]
    if layout.planes > 2 and budget.planes > 1:
        excerpts.append(_side_view(series, channel, rows, columns, top))
    return excerpts


def _evenly_spaced(count: int, most: int) -> np.ndarray:
    """All the numbers below `count`, or else the middles of `most` equal intervals of them."""
    if count <= most:
        return np.arange(count)
    edges_and_middles = np.linspace(0, count - 1, 2 * most + 1)
    middles = edges_and_middles[1::2]
    return np.unique(middles.round().astype(int))


def _central_span(extent: int, longest: int) -> slice:
    length = min(extent, longest)
    start = (extent - length) // 2
    return slice(start, start + length)


def _centre_caption(rows: slice, columns: slice, left: int, top: int) -> str:
    """It gives the region in the coordinates of the file, in which the picture starts at `left` and `top`."""
    width = columns.stop - columns.start
    height = rows.stop - rows.start
    return f"The middle, pixel for pixel: --crop {left + columns.start},{top + rows.start},{width},{height}."


def _overview(layout: Layout, whole: Excerpt, title: str) -> Excerpt:
    """The middle plane of an excerpt that is too large to be shown pixel for pixel."""
    plane = layout.planes // 2
    return replace(
        whole,
        planes=np.array([plane]),
        labels=(_plane_label(layout, plane),),
        caption=f"{title}, scaled down, which hides noise.",
        is_full_resolution=False,
    )


def _side_view(series: Series, channel: Channel, rows: slice, columns: slice, top: int) -> Excerpt:
    """An orthogonal section along the longest axis of planes, through the row in which the middle plane varies most."""
    layout = series.layout
    middle_plane = series.displayed(channel.part, (layout.planes // 2, rows, columns, channel.samples))
    row = int(rows.start) + _row_with_most_structure(middle_plane[..., 0])

    axis = int(np.argmax(layout.plane_shape))
    through_the_middle: list[Any] = [size // 2 for size in layout.plane_shape]
    through_the_middle[axis] = slice(_MAX_SIDE_VIEW_PLANES)
    plane_numbers = np.arange(layout.planes).reshape(layout.plane_shape)
    planes = plane_numbers[tuple(through_the_middle)]

    axis_name = _AXIS_NAMES.get(layout.plane_axes[axis], "the planes")
    caption = f"Side view: row {top + row} runs across, and {axis_name} down, through {len(planes)} planes."
    return Excerpt(channel, planes, row, columns, ("",), caption)


def _row_with_most_structure(plane: np.ndarray) -> int:
    """The row of a (height, width) plane with the largest standard deviation, once its noise is reduced."""
    values = np.nan_to_num(plane.astype(np.float64))
    height, width = values.shape
    length = _MEDIAN_LENGTH if width >= _MEDIAN_LENGTH else 1
    segments = values[:, : width // length * length].reshape(height, -1, length)
    medians = np.median(segments, axis=2)
    return int(np.argmax(medians.std(axis=1)))


def _plane_label(layout: Layout, plane: int) -> str:
    """Such as "T 2 of 5, Z 1 of 30"."""
    position = np.unravel_index(plane, layout.plane_shape)
    words = []
    for axis, index, size in zip(layout.plane_axes, position, layout.plane_shape, strict=True):
        if size > 1:
            name = axis if axis in _AXIS_NAMES else "Plane"
            words.append(f"{name} {index + 1} of {size}")
    return ", ".join(words)
