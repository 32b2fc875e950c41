"""Cropping a label image as its image was cropped. Each level is cut from its own, so no label changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pksvd_cli.files.codecs.zarr_array import ZarrArray
from pksvd_cli.files.codecs.zarr_levels import downsampling, pieces
from pksvd_cli.files.codecs.zarr_pyramid import Pyramid, reduced_size


class Box(NamedTuple):
    """The part of one level that a crop keeps."""

    start: tuple[int, ...]
    shape: tuple[int, ...]


def crop_boxes(labels: Pyramid, image: Pyramid, crop: Box) -> list[Box] | None:
    """For each level, the box that is nearest to the image's `crop`. None unless the labels span the image."""
    axes = _matching_axes(labels, image, crop)
    if axes is None:
        return None
    whole = [image.shapes[0][axis] for axis in axes]
    base = np.array(downsampling(whole, labels.shapes[0]))
    boxes = []
    for shape, factors in zip(labels.shapes, labels.factors, strict=True):
        starts = []
        sizes = []
        for axis, fine, coarse, factor in zip(axes, whole, shape, (base * factors).tolist(), strict=True):
            sizes.append(reduced_size(crop.shape[axis], fine, coarse, factor))
            starts.append(min(round(crop.start[axis] / factor), coarse - sizes[-1]))
        boxes.append(Box(tuple(starts), tuple(sizes)))
    return boxes


def _matching_axes(labels: Pyramid, image: Pyramid, crop: Box) -> list[int] | None:
    """For each axis of the labels, the image's of the same name."""
    names = labels.axis_names
    if len(names) != len(labels.shapes[0]) or not set(names) <= set(image.axis_names[: len(crop.shape)]):
        return None
    axes = [image.axis_names.index(name) for name in names]
    for own, axis in enumerate(axes):
        if not 0 < labels.shapes[0][own] <= image.shapes[0][axis]:
            return None
        if crop.shape[axis] != image.shapes[0][axis] and not _spans(labels, own, image, axis):
            return None
    return axes


def _spans(labels: Pyramid, own: int, image: Pyramid, axis: int) -> bool:
    """Many writers give labels no true scale, so their size is asked first."""
    size = labels.shapes[0][own]
    if size == image.shapes[0][axis]:
        return True
    if not (labels.scale and image.scale):
        return any(size == shape[axis] for shape in image.shapes)
    step = labels.scale[own]
    starts_there = abs(labels.translation[own] - image.translation[axis]) < step
    return starts_there and abs(size * step - image.shapes[0][axis] * image.scale[axis]) < step


def copy_box(source: ZarrArray, target: ZarrArray, start: Sequence[int]) -> None:
    """Fill `target` with the box of `source` that begins at `start`."""
    for region in pieces(target):
        moved = tuple(slice(span.start + by, span.stop + by) for span, by in zip(region, start, strict=True))
        target.write(region, source.read(moved))
