"""Scoring a picture against its clean reference."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pksvd_cli import metrics
from pksvd_cli.errors import InputError
from pksvd_cli.files.picture import Part, Picture, finite_extent


class Score(NamedTuple):
    mse: float
    psnr: float
    ssim: float


class Reference:
    """A clean picture, on the scale of the pictures that are scored against it.

    `peak` is the reference's full range on that scale, unless `data_range` gives it.
    If `matched`, each of its channels takes the scale and the offset of `like`, whose full range is then the peak.
    """

    def __init__(
        self,
        clean: Picture,
        like: Picture,
        name: str,
        data_range: float | None = None,
        crop: tuple[int, int, int, int] | None = None,
        *,
        matched: bool = False,
    ) -> None:
        if _shapes(clean) != _shapes(like):
            raise InputError(f"the reference {name} is {_size_in_words(clean)}, not {_size_in_words(like)}")
        scale = 1.0 if matched else _scale_between(clean, like)
        self.name = name
        self.peak = data_range or (like if matched else clean).full_range() * scale
        self.notes = [f"the reference has another depth, and was scaled by {scale:.6g}"] * (scale != 1)
        self._parts = list((clean.cropped(*crop) if crop else clean).parts(upright=True))
        self._values = [c.values if scale == 1 else c.values * np.float32(scale) for c in self._parts]
        if matched:
            targets = (like.cropped(*crop) if crop else like).parts(upright=True)
            lines = [_line_between(own, target.values) for own, target in zip(self._values, targets, strict=True)]
            self._values = [own * slope + offset for own, (slope, offset) in zip(self._values, lines, strict=True)]
            slope, offset = (each[0] for each in lines[0])
            more = ", and likewise in the other channels" * (len(lines) > 1 or len(lines[0][0]) > 1)
            self.notes.append(f"the reference was matched to the image as {slope:.4g} × value {offset:+.4g}{more}")

    def score(self, picture: Picture, scale: int = 1) -> Score:
        """`scale` is what the picture's values have been multiplied by since."""
        values = (
            part.values if scale == 1 else part.values / np.float32(scale) for part in picture.parts(upright=True)
        )
        pairs = list(zip(self._values, values, strict=True))
        mse = mean_over_parts(self._parts, [metrics.mean_squared_error(*pair) for pair in pairs])
        ssim = mean_over_parts(self._parts, [metrics.ssim(*pair, self.peak) for pair in pairs])
        return Score(mse, metrics.psnr_from_mse(mse, self.peak), ssim)


def _line_between(clean: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's slope and offset by least squares. With the noise on the image's side, it does not bias them."""
    lines = []
    for own, target in zip(np.moveaxis(clean, -1, 0), np.moveaxis(image, -1, 0), strict=True):
        known = np.isfinite(own) & np.isfinite(target)
        x, y = (each[known].astype(np.float64) for each in (own, target))
        if not (len(x) and np.ptp(x)):
            raise InputError("the reference is flat, so its intensities cannot be matched")
        slope = np.mean((x - x.mean()) * y) / x.var()
        lines.append((slope, y.mean() - slope * x.mean()))
    slopes, offsets = np.array(lines).T
    return slopes, offsets


def mean_over_parts(parts: Sequence[Part], values: Sequence[float]) -> float:
    """Weighted by each part's size, and leaving out NaN."""
    known = [(value, c.values.size) for c, value in zip(parts, values, strict=True) if not math.isnan(value)]
    total = sum(size for _, size in known)
    return float(sum(value * (size / total) for value, size in known)) if known else math.nan


def _shapes(picture: Picture) -> list[tuple[int, ...]]:
    return [part.values.shape for part in picture.parts(upright=True)]


def _size_in_words(picture: Picture) -> str:
    shapes = _shapes(picture)
    planes, height, width, samples = shapes[0]
    extras = [f" in {planes} planes"] * (planes > 1) + [f" and {len(shapes)} channels"] * (len(shapes) > 1)
    return f"{width}×{height}×{samples}{''.join(extras)}"


def _scale_between(clean: Picture, picture: Picture) -> float:
    """1, or the ratio of the full ranges if the values show that the two are on different scales.

    The dtypes alone cannot tell: floats may hold 0–1 or 0–255, and 16 bits may hold 8-bit values.
    """
    pair = (clean, picture)
    layouts = [each.series[0].layout for each in pair]
    if layouts[0].limits == layouts[1].limits:
        return 1.0
    ranges = [each.full_range() for each in pair]
    if any(layout.limits is None and span != 1 for layout, span in zip(layouts, ranges, strict=True)):
        return 1.0
    clean_top, top = (max(map(abs, finite_extent(next(each.parts()).values))) for each in pair)
    if not (clean_top and top):
        return 1.0
    return min(1.0, ranges[1] / ranges[0], key=lambda scale: abs(math.log(clean_top * scale / top)))
