"""OME-Zarr 0.4 and 0.5, and bare Zarr arrays, through zarr. They are folders, so these functions take paths."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import pairwise
from pathlib import Path

# Beside zarr 3.1.0, it warns of a deprecated checksum library on import, and overrules any filter to do so.
with warnings.catch_warnings(record=True):
    import numcodecs  # noqa: F401

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Made, Opened, ngff, zarr_new
from pksvd_cli.files.codecs import zarr_links as links
from pksvd_cli.files.codecs.npy import guess_layout
from pksvd_cli.files.codecs.zarr_array import ZarrArray, open_array
from pksvd_cli.files.codecs.zarr_levels import fill_by_means
from pksvd_cli.files.codecs.zarr_nodes import Node, node_at
from pksvd_cli.files.codecs.zarr_pyramid import Pyramid
from pksvd_cli.files.codecs.zarr_rewriting import Image, rewriting
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.limits import check_chunks
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series
from pksvd_cli.files.stored import Runner


def open_image(path: Path) -> Opened:
    root = links.real(path)
    node = node_at(root, root)
    if node is None:
        raise InputError("it is not a Zarr store")
    pyramids = [Pyramid(None, (node,))] if node.is_array else list(_pyramids(node))
    if not pyramids:
        raise InputError("this Zarr group holds no OME image: name one of its arrays instead")
    arrays = [ZarrArray.at(pyramid.levels[0].path) for pyramid in pyramids]
    layouts = [_layout(array, pyramid.axis_names) for array, pyramid in zip(arrays, pyramids, strict=True)]
    notes: list[str] = []

    def stored() -> list[Series]:
        for pyramid in pyramids:
            finest = open_array(pyramid.levels[0].path)
            check_chunks(finest.shape, finest.chunks, finest.shards)
        if outside := {place for pyramid in pyramids for place in pyramid.outside()}:
            notes.append(f"its pixels were read through links, from {links.common_folder(outside)}")
        return [
            Series.on_disk(array, layout, _metadata(pyramid))
            for array, layout, pyramid in zip(arrays, layouts, pyramids, strict=True)
        ]

    return Opened(layouts, lambda: [each.block() for each in stored()], notes, stored)


def _pyramids(group: Node) -> Iterator[Pyramid]:
    """Plates and converted files hold many images. Labels are no measurements."""
    if ngff.multiscale_of(group.attributes):
        yield Pyramid.of(group)
        return
    for path in group.entries():
        # A dangling link may have led to an image, unless it has a file's extension.
        is_file = path.suffix and not path.is_dir()
        if path.name == "labels" or is_file or links.is_loop(path):
            continue
        child = node_at(group.root, path)
        if child and not child.is_array:
            yield from _pyramids(child)


def _layout(array: ZarrArray, names: list[str]) -> Layout:
    letters = "".join(name.upper() if name in ngff.AXIS_TYPES else "Q" for name in names)
    if len(letters) != len(array.shape) or letters.count("Y") != 1 or letters.count("X") != 1:
        return guess_layout(array.shape, array.dtype)
    return Layout(array.shape, letters, array.dtype)


def _metadata(pyramid: Pyramid) -> Metadata:
    if pyramid.group is None:
        return Metadata(container=pyramid)
    return Metadata(container=pyramid, channel_names=ngff.channel_names(pyramid.group.attributes))


def creating(series: Sequence[Series], folder: Path, run: Runner) -> AbstractContextManager[Made]:
    """Yields an array to fill for each series. Afterwards come the smaller levels, and last what makes it an image."""
    images = [Image(each.metadata.container, each) for each in series if isinstance(each.metadata.container, Pyramid)]
    if images:
        return rewriting(images, folder.absolute(), run)
    return _creating_new(series[0], folder, run)


@contextmanager
def _creating_new(series: Series, folder: Path, run: Runner) -> Iterator[Made]:
    levels = zarr_new.create_levels(series.layout, folder)
    yield Made([levels[0]], [])
    for finer, coarser in pairwise(levels):
        fill_by_means(finer, coarser, zarr_new.halving(series.layout), series.no_data, run)
    zarr_new.describe(folder, series.layout, levels, {}, series.metadata.channel_names, series.no_data)
