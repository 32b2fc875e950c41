"""Which pixels of a picture `inpaint` fills."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.volume.lazy import AnyVolume, in_blocks, is_all_holes, reshaped, transformed
from pksvd_cli.volume.volume import Region, Volume

# Gives the marked pixels in a region of the image, as an array that broadcasts to (..., height, width, 1).
Marks = Callable[[Region], np.ndarray]


def with_holes(parts: Sequence[Part], mask: Picture | None) -> list[Part]:
    """Their NaN and no-data pixels, and those where the mask is not 0.

    A mask has the planes and channels of the picture, or only one of either, which then serves for all.
    """
    marks: list[Marks | None] = [None] * len(parts)
    if mask is not None:
        mask_parts = list(mask.parts(upright=True))
        if len(mask_parts) not in (1, len(parts)):
            raise InputError(f"the mask has {len(mask_parts)} channels, and the image {len(parts)}")
        is_lossy = mask.series[0].metadata.quality is not None
        for number, part in enumerate(parts):
            marks[number] = _marks_for(part.volume, mask_parts[number % len(mask_parts)].volume, is_lossy)
    marked = [
        part._replace(volume=transformed(part.volume, partial(_with_marks, own)))
        for part, own in zip(parts, marks, strict=True)
    ]
    if all(is_all_holes(part.volume) for part in marked):
        raise InputError(
            "every pixel is to be filled, so there is nothing to fill from: the mask must be 0 where pixels are good"
        )
    return marked


def _marks_for(image: AnyVolume, mask: AnyVolume, is_lossy: bool) -> Marks:
    if mask.shape[-2:] != image.shape[-2:] or mask.planes not in (1, image.planes):
        raise InputError(f"the mask is {_size_in_words(mask)}, and the image {_size_in_words(image)}")
    is_marked = _rule_for(mask, is_lossy)
    if mask.planes == 1:
        plane = reshaped(mask, (), "")
        return lambda region: is_marked(plane.read(region[-2:]))
    stack = reshaped(mask, image.shape[:-2], image.axes)
    return lambda region: is_marked(stack.read(region))


def _rule_for(mask: AnyVolume, is_lossy: bool) -> Callable[[Volume], np.ndarray]:
    def opaque(block: Volume) -> np.ndarray:
        return np.ones((*block.shape, 1), bool) if block.missing is None else ~block.missing

    def bright(block: Volume, threshold: float | None = None) -> np.ndarray:
        above = block.values != 0 if threshold is None else block.values > threshold
        return np.asarray(above.any(axis=-1, keepdims=True) & opaque(block))

    is_black = not any(bright(block).any() for block in in_blocks(mask))
    if is_black and any(block.missing is not None for block in in_blocks(mask)):
        # Black strokes on a transparent layer.
        return opaque
    if is_lossy:
        # Lossy compression leaves faint ripples around the marks.
        return partial(bright, threshold=max(block.values.max() for block in in_blocks(mask)) / 2)
    return bright


def _with_marks(marks: Marks | None, volume: Volume, region: Region) -> Volume:
    # What lies under transparent pixels is not ours to fill.
    holes = replace(volume, missing=None).gaps()
    if marks is not None:
        marked = np.broadcast_to(marks(region), (*volume.shape, 1))
        holes = marked if holes is None else holes | marked
    return replace(volume, holes=holes)


def _size_in_words(volume: AnyVolume) -> str:
    size = f"{volume.width}×{volume.height}"
    return size if volume.planes == 1 else f"{size} in {volume.planes} planes"
