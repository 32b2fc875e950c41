"""Which pixels of a picture `inpaint` fills."""

from dataclasses import replace

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.picture import Part, Picture


def with_holes(parts: list[Part], mask: Picture | None) -> list[Part]:
    """Their NaN and no-data pixels, and those where the mask is not 0.

    A mask has the planes and channels of the picture, or only one of either, which then serves for all.
    """
    marks = [None] if mask is None else [_marked(part, mask) for part in mask.parts(upright=True)]
    if len(marks) not in (1, len(parts)):
        raise InputError(f"the mask has {len(marks)} channels, and the image {len(parts)}")
    marked = [_with_marks(part, marks[number % len(marks)]) for number, part in enumerate(parts)]
    if all(part.volume.holes is not None and part.volume.holes.all() for part in marked):
        raise InputError(
            "every pixel is to be filled, so there is nothing to fill from: the mask must be 0 where pixels are good"
        )
    return marked


def _marked(part: Part, mask: Picture) -> np.ndarray:
    """(..., height, width, 1)"""
    values, hidden = part.volume.values, part.volume.missing
    if hidden is not None and not values[~hidden[..., 0]].any():
        # Black strokes on a transparent layer.
        return ~hidden
    # Lossy compression leaves faint ripples around the marks.
    is_lossy = mask.series[0].metadata.quality is not None
    marks = (values > values.max() / 2 if is_lossy else values != 0).any(axis=-1, keepdims=True)
    return np.asarray(marks if hidden is None else marks & ~hidden)


def _with_marks(part: Part, marks: np.ndarray | None) -> Part:
    volume = part.volume
    # What lies under transparent pixels is not ours to fill.
    holes = replace(volume, missing=None).gaps()
    if marks is not None:
        planes = marks.size // (marks.shape[-3] * marks.shape[-2])
        if marks.shape[-3:-1] != volume.shape[-2:] or planes not in (1, part.layout.planes):
            sizes = [(marks.shape[-2], marks.shape[-3], planes), (volume.width, volume.height, part.layout.planes)]
            own, wanted = (f"{wide}×{tall}" + f" in {count} planes" * (count > 1) for wide, tall, count in sizes)
            raise InputError(f"the mask is {own}, and the image {wanted}")
        marks = np.broadcast_to(
            marks.reshape(marks.shape[-3:] if planes == 1 else (*volume.shape, 1)), (*volume.shape, 1)
        )
        holes = marks if holes is None else holes | marks
    return part._replace(volume=replace(volume, holes=holes))
