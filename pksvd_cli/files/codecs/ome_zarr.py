"""OME-Zarr 0.4 and 0.5, and bare Zarr arrays, through zarr. They are folders, so these functions take paths."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import zarr

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Made, Opened
from pksvd_cli.files.codecs.npy import guess_layout
from pksvd_cli.files.codecs.zarr_array import ZarrArray, create_like, fill_by_means
from pksvd_cli.files.formats import ZARR, Format
from pksvd_cli.files.layout import Layout, ome_axes
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series
from pksvd_cli.files.stored import Runner

_AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_NEW_CHUNK, _SMALLEST_LEVEL = {"z": 16, "y": 256, "x": 256}, 256


@dataclass(frozen=True)
class Pyramid:
    """An image in the folder `root`. `group` and `levels` are paths within that, and a bare array has no group."""

    root: Path
    group: str | None
    levels: tuple[str, ...]
    channel_names: tuple[str, ...] = ()
    bare: bool = False
    format: ClassVar[Format] = ZARR
    content: ClassVar[str] = "OME-Zarr's scales, channel names and labels"

    def without_descriptions(self) -> Self:
        return replace(self, bare=True)


def open_image(root: Path) -> Opened:
    node = zarr.open(root, mode="r", use_consolidated=False) if _is_group(root) else zarr.open_array(root, mode="r")
    if isinstance(node, zarr.Array):
        found = [(Pyramid(root.absolute(), None, ("",)), _names_of(node))]
    elif not (found := list(_pyramids(root.absolute(), node))):
        raise InputError("this Zarr group holds no OME image: name one of its arrays instead")
    arrays = [ZarrArray.at(root / pyramid.levels[0]) for pyramid, _ in found]
    layouts = [_layout(array, names) for array, (_, names) in zip(arrays, found, strict=True)]

    def stored() -> list[Series]:
        each = zip(arrays, layouts, found, strict=True)
        return [
            Series.on_disk(array, layout, Metadata(container=pyramid, channel_names=pyramid.channel_names))
            for array, layout, (pyramid, _) in each
        ]

    return Opened(layouts, lambda: [each.block() for each in stored()], stored=stored)


def _is_group(root: Path) -> bool:
    return (root / ".zgroup").exists() or (
        (root / "zarr.json").exists() and b'"group"' in (root / "zarr.json").read_bytes()
    )


def _ome(attributes: Any) -> Any:
    """Version 0.5 keeps under one key what 0.4 keeps at the top."""
    return attributes.get("ome", attributes)


def _pyramids(root: Path, group: Any) -> Iterator[tuple[Pyramid, list[str] | None]]:
    """Plates and converted files hold many images. Labels are no measurements."""
    if scales := _ome(group.attrs).get("multiscales"):
        levels = tuple(group[dataset["path"]].path for dataset in scales[0]["datasets"])
        axes = scales[0].get("axes", list("tczyx"))
        names = tuple(str(each.get("label", "")) for each in _ome(group.attrs).get("omero", {}).get("channels", ()))
        by_type = {"time": "t", "channel": "c"}
        yield (
            Pyramid(root, group.path, levels, names * all(names)),
            [a if isinstance(a, str) else by_type.get(a.get("type"), a["name"]) for a in axes],
        )
        return
    for name, child in sorted(group.groups(), key=lambda pair: (len(pair[0]), pair[0])):
        if name != "labels":
            yield from _pyramids(root, child)


def _names_of(array: Any) -> list[str] | None:
    """xarray has an attribute for them in version 2."""
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")


def _layout(array: ZarrArray, names: list[str] | None) -> Layout:
    letters = "".join(str(name).upper() if str(name).lower() in _AXIS_TYPES else "Q" for name in names or ())
    if len(letters) != len(array.shape) or letters.count("Y") != 1 or letters.count("X") != 1:
        return guess_layout(array.shape, array.dtype)
    return Layout(array.shape, letters, array.dtype)


@contextmanager
def creating(series: Sequence[Series], folder: Path, run: Runner) -> Iterator[Made]:
    """Yields an array to fill for each series. Afterwards come the smaller levels, and last what makes it an image."""
    pyramids = [each.metadata.container for each in series if isinstance(each.metadata.container, Pyramid)]
    if pyramids:
        levels = [_levels_like(pyramid, each.layout, folder) for pyramid, each in zip(pyramids, series, strict=True)]
    else:
        levels = [_new_levels(series[0].layout, folder)]
    yield Made([each[0] for each in levels], [])
    for each in levels:
        for finer, coarser in pairwise(each):
            fill_by_means(finer, coarser, run)
    if pyramids:
        _copy_the_rest(pyramids, series, folder)
    else:
        _describe_new(ome_axes(series[0].layout), len(levels[0]), folder)


def _levels_like(pyramid: Pyramid, layout: Layout, folder: Path) -> list[ZarrArray]:
    shapes = [np.array(ZarrArray.at(pyramid.root / level).shape) for level in pyramid.levels]
    for level, shape in zip(pyramid.levels, shapes, strict=True):
        create_like(
            pyramid.root / level, folder / level, tuple((-(-shape * layout.shape // shapes[0])).tolist()), layout.dtype
        )
    return [ZarrArray.at(folder / level) for level in pyramid.levels]


def _copy_the_rest(pyramids: list[Pyramid], series: Sequence[Series], folder: Path) -> None:
    root, cropped = pyramids[0].root, series[0].metadata.cropped
    if pyramids[0].group is None:
        return
    written = {root / level for pyramid in pyramids for level in pyramid.levels}
    # The labels of the whole image would be wrong beside a crop. OME's own folder describes the acquisition.
    unwanted = {"labels"} if cropped else set()
    unwanted |= {"METADATA.ome.xml"} if pyramids[0].bare else set()

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if name in unwanted or Path(parent, name) in written]

    mode = folder.stat().st_mode
    shutil.copytree(root, folder, symlinks=True, ignore=left_out, copy_function=shutil.copyfile, dirs_exist_ok=True)
    # The folders' modes came along, and those of an archive would forbid any change.
    for each in (folder, *(path for path in folder.rglob("*") if path.is_dir() and not path.is_symlink())):
        each.chmod(mode)
    for pyramid, own in zip(pyramids, series, strict=True):
        _revise(zarr.open_group(folder / (pyramid.group or ""), mode="r+", use_consolidated=False), own)
    if (root / ".zmetadata").exists() or zarr.open_group(root, mode="r").metadata.consolidated_metadata:
        zarr.consolidate_metadata(folder)


def _revise(group: Any, series: Series) -> None:
    """Say how the smaller levels were made, and where a crop lies."""
    attributes = group.attrs.asdict()
    scales = _ome(attributes)["multiscales"][0]
    if "type" in scales:
        scales["type"], scales["metadata"] = "local mean", {"description": "rebuilt by pksvd"}
    if series.metadata.cropped and "coordinateTransformations" in scales["datasets"][0]:
        shifts = dict(zip("XY", series.metadata.cropped, strict=True))
        finest = scales["datasets"][0]["coordinateTransformations"][0]["scale"]
        moves = np.multiply([shifts.get(axis, 0) for axis in series.layout.axes], finest)
        for dataset in scales["datasets"]:
            scale, *rest = dataset["coordinateTransformations"]
            moved = (moves + (rest[0]["translation"] if rest else 0)).tolist()
            dataset["coordinateTransformations"] = [scale, {"type": "translation", "translation": moved}]
    group.attrs.put(attributes)


def _new_levels(layout: Layout, folder: Path) -> list[ZarrArray]:
    """As version 0.4, which every viewer reads."""
    axes = ome_axes(layout)
    order = tuple(axes.values())
    sizes, levels = {name: layout.shape[axis] for name, axis in axes.items()}, list[ZarrArray]()
    while not levels or max(sizes["y"], sizes["x"]) > _SMALLEST_LEVEL // 2:
        path = folder / str(len(levels))
        chunks = tuple(min(size, _NEW_CHUNK.get(name, 1)) for name, size in sizes.items())
        nested: Any = {"name": "v2", "separator": "/"}
        zarr.create_array(
            path,
            shape=tuple(sizes.values()),
            dtype=layout.dtype,
            chunks=chunks,
            zarr_format=2,
            chunk_key_encoding=nested,
        )
        levels.append(ZarrArray.at(path, order))
        sizes |= {name: -(-sizes[name] // 2) for name in "yx"}
    return levels


def _describe_new(axes: dict[str, int], levels: int, folder: Path) -> None:
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [2.0**level if name in "yx" else 1.0 for name in axes]}
            ],
        }
        for level in range(levels)
    ]
    scales: Any = {
        "version": "0.4",
        "axes": [{"name": name, "type": _AXIS_TYPES[name]} for name in axes],
        "datasets": datasets,
    }
    zarr.open_group(folder, mode="a", zarr_format=2).attrs.put({"multiscales": [scales]})
