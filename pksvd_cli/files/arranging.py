"""Between the order in which a file stores its pixels, and the order in which they are displayed and denoised."""

import numpy as np

from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.stored import Region
from pksvd_cli.volume.blocks import is_large_shape
from pksvd_cli.volume.cfa import CFAPattern

_AXIS_RANK = {"C": 0, "Y": 2, "X": 3, "S": 4}
# The EXIF orientations that reverse each stored axis. Those above 4 then swap the two.
_ROWS_REVERSED = (3, 4, 6, 7)
_COLUMNS_REVERSED = (2, 3, 7, 8)


def has_large_part(header: Header) -> bool:
    """Whether any of it is denoised in blocks."""
    return any(
        is_large_shape((*layout.plane_shape, layout.height, layout.width), layout.samples) for layout in header.layouts
    )


def arranged_order(layout: Layout) -> list[int]:
    """The stored axes in the order: channels, planes, rows, columns, samples."""
    return sorted(range(len(layout.axes)), key=lambda axis: _AXIS_RANK.get(layout.axes[axis], 1))


def turned(pixels: np.ndarray, axes: str, orientation: int) -> np.ndarray:
    """A view of stored pixels in their displayed orientation."""
    rows = axes.index("Y")
    columns = axes.index("X")
    if orientation in _ROWS_REVERSED:
        pixels = np.flip(pixels, rows)
    if orientation in _COLUMNS_REVERSED:
        pixels = np.flip(pixels, columns)
    return pixels.swapaxes(rows, columns) if orientation > 4 else pixels


def turned_pattern(cfa: CFAPattern, layout: Layout, orientation: int) -> CFAPattern:
    """The pattern as it starts at the displayed top left."""
    period = len(cfa.pattern)
    # A plane that differs from the stored one only by whole periods.
    shape = (period + layout.height % period, period + layout.width % period)
    colours = turned(cfa.colours((0, 0), shape), "YX", orientation)
    return CFAPattern(cfa.name, colours[:period, :period].astype(int))


def stored_window(layout: Layout, rows: slice, columns: slice, orientation: int) -> dict[str, slice]:
    """The stored spans along Y and X of these displayed rows and columns."""
    if orientation > 4:
        rows, columns = columns, rows
    if orientation in _ROWS_REVERSED:
        rows = slice(layout.height - rows.stop, layout.height - rows.start)
    if orientation in _COLUMNS_REVERSED:
        columns = slice(layout.width - columns.stop, layout.width - columns.start)
    return {"Y": rows, "X": columns}


def displayed_window(layout: Layout, rows: slice, columns: slice) -> tuple[slice, slice]:
    """The displayed rows and columns of these stored ones."""
    if layout.orientation > 4:
        # Each reversal undoes itself.
        window = stored_window(layout, columns, rows, layout.orientation)
        return window["X"], window["Y"]
    window = stored_window(layout, rows, columns, layout.orientation)
    return window["Y"], window["X"]


def stored_region(layout: Layout, parts: slice, region: Region, orientation: int) -> Region:
    """Where a region of some parts' volumes is stored, with all its samples."""
    named = stored_window(layout, region[-2], region[-1], orientation)
    named |= {"C": parts, "S": slice(0, layout.length("S"))}
    planes = iter(region[:-2])
    return tuple(named[axis] if axis in named else next(planes) for axis in layout.axes)


def samples_in(layout: Layout, region: Region) -> Region:
    """The region with the samples that are denoised, and without alpha and the like."""
    return tuple(
        slice(0, layout.samples) if axis == "S" else span for axis, span in zip(layout.axes, region, strict=True)
    )
