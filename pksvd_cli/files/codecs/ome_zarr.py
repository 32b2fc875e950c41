"""OME-Zarr 0.4 and 0.5, and bare Zarr arrays, through zarr."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

# Beside zarr 3.1.0, it warns of a deprecated checksum library on import, and overrules any filter to do so.
with warnings.catch_warnings(record=True):
    import numcodecs  # noqa: F401

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity, RawData
from pksvd_cli.files.codecs import Codec, InputFile, Opened, ngff, zarr_new
from pksvd_cli.files.codecs import zarr_links as links
from pksvd_cli.files.codecs.npy import guess_layout
from pksvd_cli.files.codecs.zarr_array import ZarrArray, open_array
from pksvd_cli.files.codecs.zarr_levels import fill, fill_by_means
from pksvd_cli.files.codecs.zarr_nodes import Node, linked_places, node_at
from pksvd_cli.files.codecs.zarr_pyramid import Pyramid
from pksvd_cli.files.codecs.zarr_rewriting import Image, rewrite
from pksvd_cli.files.formats import ZARR
from pksvd_cli.files.layout import Header, Layout, ome_axes
from pksvd_cli.files.limits import check_chunks
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series


def open_image(source: InputFile) -> Opened:
    assert source.path is not None
    root = links.real(source.path)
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

    return Opened(layouts, lambda: [each.loaded() for each in stored()], notes, stored, shareable=True)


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
    attributes = pyramid.group.attributes
    spacing = ngff.spacing_of(ngff.multiscale_of(attributes))
    return Metadata(container=pyramid, channel_names=ngff.channel_names(attributes), spacing=spacing)


def write_image(series: Sequence[Series], folder: Path) -> list[str]:
    """Returns notes on what was left out of the store that the series came from, or copied without denoising."""
    images = [Image(each.metadata.container, each) for each in series if isinstance(each.metadata.container, Pyramid)]
    if images:
        return rewrite(images, folder.absolute())
    if problem := _obstacle_to_new([each.layout for each in series]):
        raise InputError(f"{ZARR.name} cannot hold {problem}: write TIFF instead")
    _write_new(series[0], folder)
    return []


def _write_new(series: Series, folder: Path) -> None:
    """The finest level comes first, then the smaller ones, and last what makes the folder an image."""
    levels = zarr_new.create_levels(series.layout, folder)
    fill(levels[0], series.pixels)
    for finer, coarser in pairwise(levels):
        fill_by_means(finer, coarser, zarr_new.halving(series.layout), series.no_data)
    metadata = series.metadata
    zarr_new.describe(folder, series.layout, levels, metadata.spacing, metadata.channel_names, series.no_data)


def _obstacle(header: Header) -> str | None:
    """A store is written again as it was laid out. Pixels from another format must make one OME image."""
    return None if header.format == ZARR else _obstacle_to_new(header.layouts)


def _obstacle_to_new(layouts: Sequence[Layout]) -> str | None:
    if len(ome_axes(layouts[0])) < len(layouts[0].axes):
        return f"the axes {layouts[0].axes}"
    if len(layouts) > 1:
        return f"{len(layouts)} separate images"
    return None


CODEC = Codec(
    open_image,
    write_image,
    Capacity(
        measures=True,
        dtypes=None,
        several_series=True,
        metadata=("spacing",),
        raw_data=RawData.VALUES,
        keeps_stored_order=True,
        own_obstacle=_obstacle,
    ),
    writes_stored=True,
    decodes_in_place=True,
    guesses_alpha=True,
    linked_places=linked_places,
)
