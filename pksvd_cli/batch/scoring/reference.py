"""Scoring a picture against its clean reference. Either may be on disk."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pksvd_cli import metrics
from pksvd_cli.errors import InputError
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.files.series import finite_extent
from pksvd_cli.volume.blocks import is_large
from pksvd_cli.volume.casting import scale_to
from pksvd_cli.volume.lazy import AnyVolume, in_blocks, pass_regions, reshaped


class Score(NamedTuple):
    mse: float
    psnr: float
    ssim: float


class _Line(NamedTuple):
    """For each channel."""

    slope: np.ndarray
    offset: np.ndarray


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
        self.name = name
        self._scale = 1.0 if matched else _scale_between(clean, like)
        self.peak = data_range or (like if matched else clean).full_range() * self._scale
        self.notes = []
        if self._scale != 1:
            self.notes.append(f"the reference has another depth, and was scaled by {self._scale:.6g}")
        self._parts = list((clean.cropped(*crop) if crop else clean).parts(upright=True))
        self._lines: list[_Line] = []
        if matched:
            targets = (like.cropped(*crop) if crop else like).parts(upright=True)
            self._lines = [
                _line_between(own.volume, each.volume) for own, each in zip(self._parts, targets, strict=True)
            ]
            self.notes.append(_matching_note(self._lines))

    def score(self, picture: Picture, scale: int = 1) -> Score:
        """`scale` is what the picture's values have been multiplied by since."""
        scores = [self._score_part(number, part, scale) for number, part in enumerate(picture.parts(upright=True))]
        mse = mean_over_parts(self._parts, [mse for mse, _ in scores])
        ssim = mean_over_parts(self._parts, [ssim for _, ssim in scores])
        return Score(mse, metrics.psnr_from_mse(mse, self.peak), ssim)

    def _score_part(self, number: int, part: Part, scale: int) -> tuple[float, float]:
        """The MSE and the SSIM."""
        errors = []
        similarities = []
        weights = []
        is_in_blocks = is_large(part.volume)
        for clean, values in _paired_blocks(self._parts[number].volume, part.volume):
            if self._scale != 1:
                clean = clean * np.float32(self._scale)
            if self._lines:
                clean = clean * self._lines[number].slope + self._lines[number].offset
            if scale != 1:
                values = values / np.float32(scale)
            errors.append(metrics.mean_squared_error(clean, values))
            similarities.append(metrics.ssim(clean, values, self.peak))
            weights.append(int(np.count_nonzero(np.isfinite(clean) & np.isfinite(values))) if is_in_blocks else 1)
        return _weighted_mean(errors, weights), _weighted_mean(similarities, weights)


class Comparison(NamedTuple):
    """A reference, with the score and the type of the noisy picture."""

    reference: Reference
    before: Score
    dtype: np.dtype

    def score(self, result: Picture) -> Score:
        return self.reference.score(result, scale_to(result.series[0].layout.dtype, self.dtype))


def _paired_blocks(clean: AnyVolume, image: AnyVolume) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The same pixels of each, as (planes, height, width, channels)."""
    clean = reshaped(clean, image.shape[:-2], image.axes)
    for region in pass_regions(image) if is_large(image) else [image.whole]:
        first = clean.read(region).values
        second = image.read(region).values
        yield first.reshape(-1, *first.shape[-3:]), second.reshape(-1, *second.shape[-3:])


def _line_between(clean: AnyVolume, image: AnyVolume) -> _Line:
    """By least squares. With the noise on the image's side, it does not bias them."""
    # For each channel: the count, and the sums of x, y, x² and xy, where x is counted from its first value.
    sums = np.zeros((image.channels, 5))
    starts: dict[int, float] = {}
    for own, target in _paired_blocks(clean, image):
        for channel in range(image.channels):
            known = np.isfinite(own[..., channel]) & np.isfinite(target[..., channel])
            x = own[..., channel][known].astype(np.float64)
            y = target[..., channel][known].astype(np.float64)
            if len(x):
                x -= starts.setdefault(channel, x[0])
                sums[channel] += len(x), x.sum(), y.sum(), np.square(x).sum(), (x * y).sum()
    if not sums[:, 3].all():
        raise InputError("the reference is flat, so its intensities cannot be matched")
    mean_x, mean_y, mean_xx, mean_xy = sums[:, 1:].T / sums[:, 0]
    slope = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2)
    mean_x += [starts[channel] for channel in range(image.channels)]
    return _Line(slope, mean_y - slope * mean_x)


def _matching_note(lines: Sequence[_Line]) -> str:
    slope, offset = lines[0]
    note = f"the reference was matched to the image as {slope[0]:.4g} × value {offset[0]:+.4g}"
    return f"{note}, and likewise in the other channels" if len(lines) > 1 or len(slope) > 1 else note


def mean_over_parts(parts: Sequence[Part], values: Sequence[float]) -> float:
    """Weighted by each part's size, and leaving out NaN."""
    return _weighted_mean(values, [part.volume.pixels * part.volume.channels for part in parts])


def _weighted_mean(values: Sequence[float], weights: Sequence[int]) -> float:
    known = [(value, weight) for value, weight in zip(values, weights, strict=True) if not math.isnan(value)]
    total = sum(weight for _, weight in known)
    return float(sum(value * (weight / total) for value, weight in known)) if total else math.nan


def _shapes(picture: Picture) -> list[tuple[int, ...]]:
    volumes = (part.volume for part in picture.parts(upright=True))
    return [(volume.planes, volume.height, volume.width, volume.channels) for volume in volumes]


def _size_in_words(picture: Picture) -> str:
    shapes = _shapes(picture)
    planes, height, width, samples = shapes[0]
    words = f"{width}×{height}×{samples}"
    if planes > 1:
        words += f" in {planes} planes"
    if len(shapes) > 1:
        words += f" and {len(shapes)} channels"
    return words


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
    clean_top, top = map(_greatest_magnitude, pair)
    if not (clean_top and top):
        return 1.0
    return min(1.0, ranges[1] / ranges[0], key=lambda scale: abs(math.log(clean_top * scale / top)))


def _greatest_magnitude(picture: Picture) -> float:
    """In its first part."""
    extent = finite_extent(block.values for block in in_blocks(next(picture.parts()).volume))
    return max(map(abs, extent))
