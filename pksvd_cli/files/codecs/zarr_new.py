"""An OME-Zarr for pixels from another format. It is version 0.4, which every viewer reads."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from pksvd_cli.files.codecs.ngff import AXIS_TYPES
from pksvd_cli.files.codecs.zarr_array import ZarrArray
from pksvd_cli.files.codecs.zarr_storage import blosc
from pksvd_cli.files.layout import Layout, ome_axes
from pksvd_cli.volume.volume import Spacing

_CHUNK = {"z": 16, "y": 256, "x": 256}
_SMALLEST_SIDE = 128
# The order in which ImageJ colours the channels of a composite.
_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF", "00FFFF", "FF00FF", "FFFF00")


def halving(layout: Layout) -> list[int]:
    """The factor along each axis from one level to the next."""
    return [2 if axis in "YX" else 1 for axis in layout.axes]


def create_levels(layout: Layout, folder: Path) -> list[ZarrArray]:
    axes = ome_axes(layout)
    sizes = {name: layout.shape[axis] for name, axis in axes.items()}
    nested: Any = {"name": "v2", "separator": "/"}
    levels: list[ZarrArray] = []
    while not levels or max(sizes["y"], sizes["x"]) > _SMALLEST_SIDE:
        path = folder / str(len(levels))
        zarr.create_array(
            path,
            shape=tuple(sizes.values()),
            dtype=layout.dtype,
            chunks=tuple(min(size, _CHUNK.get(name, 1)) for name, size in sizes.items()),
            compressors=blosc(2, layout.dtype),
            zarr_format=2,
            chunk_key_encoding=nested,
        )
        levels.append(ZarrArray.at(path, tuple(axes.values())))
        sizes |= {name: -(-sizes[name] // 2) for name in "yx"}
    return levels


def describe(
    folder: Path,
    layout: Layout,
    levels: Sequence[ZarrArray],
    spacing: Spacing,
    channel_names: Sequence[str],
    no_data: float | None = None,
) -> None:
    """Write the attributes that make the filled `levels` an image. `spacing` goes by the layout's letters."""
    attributes: dict[str, Any] = {"multiscales": [_multiscale(layout, len(levels), spacing)]}
    channel_axis = ome_axes(layout).get("c")
    if len(channel_names) == (1 if channel_axis is None else layout.shape[channel_axis]):
        colours = cycle(_COLOURS if len(channel_names) > 1 else ["FFFFFF"])
        windows = [_window(layout, plane, no_data) for plane in _middle_planes(levels[-1], layout, channel_axis)]
        channels = [
            {"label": name, "color": colour, "window": window, "active": True}
            for name, colour, window in zip(channel_names, colours, windows, strict=False)
        ]
        attributes["omero"] = {"version": "0.4", "channels": channels}
    zarr.open_group(folder, mode="a", zarr_format=2).attrs.put(attributes)


def _multiscale(layout: Layout, levels: int, spacing: Spacing) -> dict[str, Any]:
    axes = []
    sizes = []
    for name, axis in ome_axes(layout).items():
        size, unit = spacing.get(layout.axes[axis], (1.0, ""))
        axes.append({"name": name, "type": AXIS_TYPES[name]})
        if unit:
            axes[-1]["unit"] = unit
        sizes.append(size)
    factors = np.take(halving(layout), list(ome_axes(layout).values())).astype(float)
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [{"type": "scale", "scale": (factors**level * sizes).tolist()}],
        }
        for level in range(levels)
    ]
    return {"version": "0.4", "axes": axes, "datasets": datasets}


def _middle_planes(level: ZarrArray, layout: Layout, channel_axis: int | None) -> np.ndarray:
    """One for each channel."""
    region = tuple(
        slice(0, size) if letter in "YXCS" else slice(size // 2, size // 2 + 1)
        for letter, size in zip(layout.axes, level.shape, strict=True)
    )
    values = level.read(region)
    return values[None] if channel_axis is None else np.moveaxis(values, channel_axis, 0)


def _window(layout: Layout, plane: np.ndarray, no_data: float | None) -> dict[str, float]:
    """A channel must have one, and under the type's whole range most microscopes' pictures would look black."""
    values = plane[np.isfinite(plane) & (plane != no_data)]
    start, end = layout.limits or (0.0, 1.0)
    if values.size and values.min() < values.max():
        start = values.min().item()
        end = values.max().item()
    least, greatest = layout.limits or (start, end)
    return {"min": least, "max": greatest, "start": start, "end": end}
