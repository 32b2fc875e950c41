"""A series in the axis order that a writer needs. Nothing is copied, and pixels that are on disk stay there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pksvd_cli.files.arranging import stored_window, turned
from pksvd_cli.files.series import Series
from pksvd_cli.files.stored import Computed, Region


def transposed(series: Series, order: Sequence[int]) -> Series:
    """With these axes, in this order. An axis that is left out must have a length of 1."""
    layout = series.layout
    axes = "".join(layout.axes[axis] for axis in order)
    dropped = [axis for axis in range(len(layout.axes)) if axis not in order]

    def rearrange(values: np.ndarray) -> np.ndarray:
        return values.transpose([*dropped, *order])[(0,) * len(dropped)]

    stored = series.stored
    if stored is None:
        return series.with_pixels(rearrange(series.pixels), axes=axes)

    def read(region: Region) -> np.ndarray:
        spans = dict(zip(order, region, strict=True))
        return rearrange(stored.read(tuple(spans.get(axis, slice(0, 1)) for axis in range(len(layout.axes)))))

    shape = tuple(stored.shape[axis] for axis in order)
    chunks = [stored.chunks[axis] for axis in order]
    return series.with_pixels(Computed(shape, chunks, stored.dtype, read), axes=axes)


def upright(series: Series) -> Series:
    """With the orientation applied to the pixels, for a format that has no tag for it."""
    layout = series.layout
    swapped = {"X": "Y", "Y": "X"} if layout.orientation > 4 else {}
    spacing = {swapped.get(letter, letter): step for letter, step in series.metadata.spacing.items()}
    series = replace(series, metadata=replace(series.metadata, spacing=spacing))
    stored = series.stored
    if stored is None:
        return series.with_pixels(turned(series.pixels, layout.axes, layout.orientation), orientation=1)

    def read(region: Region) -> np.ndarray:
        spans = dict(zip(layout.axes, region, strict=True))
        window = stored_window(layout, spans["Y"], spans["X"], layout.orientation)
        source = tuple(window.get(letter, span) for letter, span in zip(layout.axes, region, strict=True))
        return turned(stored.read(source), layout.axes, layout.orientation)

    order = [
        layout.axes.index(swapped[letter]) if letter in swapped else axis for axis, letter in enumerate(layout.axes)
    ]
    shape = tuple(stored.shape[axis] for axis in order)
    chunks = [stored.chunks[axis] for axis in order]
    return series.with_pixels(Computed(shape, chunks, stored.dtype, read), orientation=1)
