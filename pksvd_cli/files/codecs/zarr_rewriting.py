"""A result that is laid out like the store it came from, with metadata that is true of the new pixels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pksvd_cli.files.codecs import ngff, zarr_labels, zarr_ome_xml
from pksvd_cli.files.codecs import zarr_links as links
from pksvd_cli.files.codecs.zarr_array import ZarrArray
from pksvd_cli.files.codecs.zarr_copy import StoreCopy
from pksvd_cli.files.codecs.zarr_labels import Box
from pksvd_cli.files.codecs.zarr_levels import fill, fill_by_means
from pksvd_cli.files.codecs.zarr_nodes import Node, node_at
from pksvd_cli.files.codecs.zarr_ome_xml import Revision
from pksvd_cli.files.codecs.zarr_pyramid import Pyramid
from pksvd_cli.files.codecs.zarr_storage import NewArray, create_like
from pksvd_cli.files.formats import ZARR
from pksvd_cli.files.series import Series
from pksvd_cli.storage.failures import reading
from pksvd_cli.storage.permissions import allowed_mode, folder_mode, made_from

_OTHER_PYRAMID = "left out, since only an image's first pyramid is rebuilt"
_NOT_CROPPED = "left out, since these labels do not span the image, and cannot be cropped with it"
_NOT_OME_XML = "left out, since it is not readable OME-XML"
# Set-user-ID, set-group-ID and sticky.
_SPECIAL_BITS = 0o7000


class Image(NamedTuple):
    """A pyramid of the input, and the series that replaces it."""

    pyramid: Pyramid
    series: Series

    @property
    def crop(self) -> Box | None:
        if self.series.metadata.cropped is None:
            return None
        starts = dict(zip("XY", self.series.metadata.cropped, strict=True))
        return Box(tuple(starts.get(axis, 0) for axis in self.series.layout.axes), self.series.layout.shape)

    @property
    def old_type(self) -> np.dtype:
        return ZarrArray.at(self.pyramid.levels[0].path).dtype


def rewrite(images: Sequence[Image], folder: Path) -> list[str]:
    """Write the images into `folder`, with the rest of their store around them. Returns notes for the user."""
    first = images[0]
    copy = StoreCopy(first.pyramid.root, folder, first.pyramid.stripped, cropped=first.crop is not None)
    with _blaming_the_input(folder):
        levels = [_create_levels(image, copy) for image in images]
        notes = [note for each in levels for level in each for note in level.notes]
        for image in images:
            notes += _revise(image, copy)
        notes += _revise_ome_xml(images, copy)
        notes += copy.carry()
    if copy.outside:
        notes.append(
            f"metadata, labels or other arrays were copied through links, from {links.common_folder(copy.outside)}"
        )
    _restrict(folder, copy.outside | {place for image in images for place in image.pyramid.outside()})
    for image, each in zip(images, levels, strict=True):
        fill(each[0].array, image.series.pixels)
        for (finer, coarser), factors in zip(pairwise(each), image.pyramid.steps, strict=True):
            fill_by_means(finer.array, coarser.array, factors, image.series.no_data)
        for level in each:
            level.finish()
    with _blaming_the_input(folder):
        copy.describe()
    return notes


@contextmanager
def _blaming_the_input(folder: Path) -> Iterator[None]:
    """As `reading`, except for the system's errors about the result, such as a full disk."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and (error.filename is None or folder.name in str(error)):
            raise
        with reading(ZARR.name):
            raise


def _create_levels(image: Image, copy: StoreCopy) -> list[NewArray]:
    layout = image.series.layout
    return [
        _create(level, shape, layout.dtype, image.series.no_data, copy)
        for level, shape in zip(image.pyramid.levels, image.pyramid.shapes_for(layout.shape), strict=True)
    ]


def _create(level: Node, shape: tuple[int, ...], dtype: np.dtype, no_data: float | None, copy: StoreCopy) -> NewArray:
    copy.written.add(level.path)
    return create_like(level.path, copy.target(level.path), shape, dtype, copy.kept(level.attributes), no_data)


def _revise(image: Image, copy: StoreCopy) -> list[str]:
    """Say how the smaller levels were made, which values to show, and where a crop lies."""
    pyramid = image.pyramid
    if pyramid.group is None:
        return []
    attributes = _first_pyramid(pyramid, copy)
    multiscale = ngff.multiscale_of(attributes)
    if "type" in multiscale or "metadata" in multiscale:
        multiscale["type"] = "local mean"
        multiscale["metadata"] = {"description": "rebuilt by pksvd"}
    if image.series.layout.dtype != image.old_type:
        ngff.convert_windows(attributes, image.old_type, image.series.layout.dtype)
    if image.crop is None:
        return []
    notes = _crop_labels(pyramid.group.path / "labels", pyramid, image.crop, copy)
    if pyramid.scale is None:
        return [*notes, "the result does not say where the crop lies, since the input has no scales"]
    for dataset in multiscale["datasets"]:
        ngff.move(dataset, np.multiply(image.crop.start, pyramid.scale).tolist())
    return notes


def _first_pyramid(pyramid: Pyramid, copy: StoreCopy) -> dict[str, Any]:
    """The attributes that its group will get. Any other pyramid would still show the input."""
    assert pyramid.group is not None
    copy.unwanted |= dict.fromkeys(pyramid.other_levels(), _OTHER_PYRAMID)
    return copy.attributes.setdefault(pyramid.group.path, pyramid.first_only())


def _crop_labels(path: Path, image: Pyramid, crop: Box, copy: StoreCopy) -> list[str]:
    """Those at `path` or in the groups below it."""
    if not path.is_dir() or links.is_loop(path):
        return []
    node = node_at(copy.root, path)
    if node and not node.is_array and not ngff.multiscale_of(node.attributes):
        return [note for entry in node.entries() for note in _crop_labels(entry, image, crop, copy)]
    labels = Pyramid.of(node) if node and not node.is_array else None
    boxes = zarr_labels.crop_boxes(labels, image, crop) if labels else None
    if labels is None or boxes is None:
        copy.unwanted[path] = _NOT_CROPPED
        return []
    notes = []
    datasets = ngff.multiscale_of(_first_pyramid(labels, copy))["datasets"]
    for level, dataset, box in zip(labels.levels, datasets, boxes, strict=True):
        copy.outside.update(chunk.outside for chunk in level.chunk_files() if chunk.outside)
        source = ZarrArray.at(level.path)
        result = _create(level, box.shape, source.dtype, None, copy)
        zarr_labels.copy_box(source, result.array, box.start)
        result.finish()
        notes += result.notes
        if scale := ngff.transformation(dataset, "scale"):
            ngff.move(dataset, np.multiply(box.start, scale).tolist())
    return notes


def _revise_ome_xml(images: Sequence[Image], copy: StoreCopy) -> list[str]:
    """Early versions of bioformats2raw put it at the top."""
    notes = []
    for path in (copy.root / "OME" / zarr_ome_xml.FILE_NAME, copy.root / zarr_ome_xml.FILE_NAME):
        if not path.is_file():
            continue
        xml = path.read_bytes()
        if not zarr_ome_xml.is_ome_xml(xml):
            copy.unwanted[path] = _NOT_OME_XML
            continue
        revisions = _revisions(images, node_at(copy.root, path.parent))
        copy.documents[path], remarks = zarr_ome_xml.revised(xml, revisions, stripped=copy.stripped)
        notes += remarks
    return notes


def _revisions(images: Sequence[Image], group: Node | None) -> list[Revision]:
    """In the order of the XML's images, which its group lists unless they are simply numbered."""
    by_name = {image.pyramid.group.name: _revision(image) for image in images if image.pyramid.group}
    names = ngff.ome(group.attributes).get("series") if group else None
    return [by_name.get(str(name), Revision()) for name in names or by_name]


def _revision(image: Image) -> Revision:
    layout = image.series.layout
    start = image.series.metadata.cropped
    return Revision(
        dtype=None if layout.dtype == image.old_type else layout.dtype,
        crop=None if start is None else (*start, layout.width, layout.height),
    )


def _restrict(folder: Path, sources: set[Path]) -> None:
    """What links led to may be more private than the store itself."""
    if sources:
        with made_from(sources):
            mode = allowed_mode(folder)
        folder.chmod(folder.stat().st_mode & (_SPECIAL_BITS | folder_mode(mode)))
