"""Taking a sensor's fixed pattern out of an image, as far as that image bears it out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pksvd_cli.noise.fixed_pattern import FixedPattern
from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.volume import Region, Volume

# The regression reads up to this many windows of this side, and weights squares of this side by their error.
_MOST_WINDOWS = 64
_WINDOW = 128
_CELL = 8
_REWEIGHTINGS = 2
# A coefficient counts from this many standard errors on.
_SIGNIFICANCE = 3
# Differences of neighbours overlap, so their sums vary this many times as much as those of independent values would.
_OVERLAP = 2.25
# A dead pixel has no signal to amplify.
_RESPONSE_LIMITS = (0.5, 2.0)


@dataclass(frozen=True, eq=False)
class PatternCorrection:
    """Undoes value = brightness + offset_weight × offset + gain_weight × gain × (brightness − level).

    Frames of one brightness do not tell offsets from gains. Their offsets then stand for both, and the weights decide.

    offset_weights, gain_weights: (C,), how much of the pattern one image has.
    rms: the size of the correction in that image, in pixel values.
    """

    pattern: FixedPattern
    offset_weights: np.ndarray
    gain_weights: np.ndarray
    rms: float = 0.0

    @classmethod
    def fit(cls, pattern: FixedPattern, blocks: Iterable[Volume], share: float = 1.0) -> Self | None:
        """Take out this `share` of what a regression finds in blocks of one image. None if it finds nothing."""
        windows = _windows(list(blocks))
        channels = range(len(pattern.levels))
        offset_weights, gain_weights = share * np.transpose([_weights(pattern, windows, each) for each in channels])
        if not (offset_weights.any() or gain_weights.any()):
            return None
        correction = cls(pattern, offset_weights, gain_weights)
        changes = [np.nan_to_num(correction.apply(each).values - each.values.astype(np.float64)) for each in windows]
        return replace(correction, rms=float(np.sqrt(np.mean([np.mean(np.square(each)) for each in changes]))))

    def apply(self, volume: Volume) -> Volume:
        """Any region of the image, as floats. What is no measurement, such as padding, stays as it is."""
        offsets, gains = _maps_under(volume, self.pattern)
        shift = self.pattern.levels + self.offset_weights * offsets
        response = (1 + self.gain_weights * gains).clip(*_RESPONSE_LIMITS)
        values = volume.values.astype(np.promote_types(volume.dtype, np.float32))
        for index in volume.plane_indices():
            corrected = self.pattern.levels + (values[index] - shift) / response
            np.copyto(values[index], corrected, where=_measurements(volume.plane(index)), casting="same_kind")
        return replace(volume, values=values)


def _maps_under(volume: Volume, pattern: FixedPattern) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the gains (height, width, C) of the pixels that this region of an image has."""
    top, left = volume.corner
    window = np.s_[top : top + volume.height, left : left + volume.width]
    gains = pattern.offsets if pattern.gains is None else pattern.gains
    return pattern.offsets[window], gains[window]


def _measurements(plane: Volume) -> np.ndarray:
    """(height, width, C): false for gaps, and for protected, saturated and flat areas, which have no pattern."""
    from scipy import ndimage

    values = np.nan_to_num(plane.values.astype(np.float64))
    square = (3, 3, 1)
    is_flat = ndimage.maximum_filter(values, square) == ndimage.minimum_filter(values, square)
    excluded = ndimage.maximum_filter(is_flat, square)
    for mask in (plane.gaps(), plane.protected):
        if mask is not None:
            excluded |= mask
    if plane.saturation is not None:
        excluded |= values >= plane.saturation
    return ~excluded


def _windows(blocks: list[Volume]) -> list[Volume]:
    """Windows of single planes, spread over blocks of one shape."""
    first = blocks[0]
    grid = (len(blocks), *first.shape[:-2], -(-first.height // _WINDOW), -(-first.width // _WINDOW))
    windows = []
    for number, *index, row, column in zip(*spread_over(grid, _MOST_WINDOWS), strict=True):
        window: Region = (_span(row, first.height), _span(column, first.width))
        windows.append(blocks[number].plane(tuple(index)).read(window))
    return windows


def _span(cell: int, length: int) -> slice:
    stop = min((cell + 1) * _WINDOW, length)
    return slice(max(0, stop - _WINDOW), stop)


def _weights(pattern: FixedPattern, windows: list[Volume], channel: int) -> tuple[float, float]:
    """Weighted least squares of the image's fine detail on the pattern's, with both weights 0 or more."""
    cells = np.concatenate([_detail_in_cells(pattern, window, channel) for window in windows], axis=1)
    cells = cells[:, cells[2].any(axis=1)]
    if cells.size == 0:
        return 0.0, 0.0
    scales = np.abs(cells).max(axis=(1, 2))
    scales[scales == 0] = 1
    cells /= scales[:, None, None]
    # (cells, 3, 3): the inner products of the offsets' detail, the gains' and the image's.
    products = np.einsum("icn,jcn->cij", cells, cells)

    weights = np.zeros(2)
    for _ in range(1 + _REWEIGHTINGS):
        # Edges and texture count for little, since the pattern leaves them unexplained.
        coefficients = np.r_[-weights, 1]
        errors = np.einsum("i,cij,j->c", coefficients, products, coefficients)
        errors = errors.clip(1e-12 * products[:, 2, 2]) / np.count_nonzero(cells[2], axis=1)
        weights = _significant_solution(np.einsum("cij,c->ij", products, 1 / (_OVERLAP * errors)))
    offset_weight, gain_weight = weights * scales[2] / scales[:2]
    return float(offset_weight), float(gain_weight)


def _significant_solution(products: np.ndarray) -> np.ndarray:
    """Solve normal equations whose errors have unit variance: first for the gains, and then for the offsets."""
    (offset_power, overlap, offset_match), (_, gain_power, gain_match), _ = products
    explained = overlap / offset_power if offset_power else 0.0
    gain_weight = _garrote(gain_match - explained * offset_match, gain_power - explained * overlap)
    offset_weight = _garrote(offset_match - gain_weight * overlap, offset_power)
    return np.array([offset_weight, gain_weight])


def _garrote(match: float, power: float) -> float:
    """The non-negative garrote of match / power, whose variance is 1 / power."""
    if match <= 0 or power <= 0:
        return 0.0
    return max(0.0, match / power - _SIGNIFICANCE**2 / match)


def _detail_in_cells(pattern: FixedPattern, window: Volume, channel: int) -> np.ndarray:
    """(3, cells, values): the detail that the offsets would give, that the gains would, and that the image has."""
    from scipy import ndimage

    usable = _measurements(window)[..., channel]
    values = np.where(usable, window.values[..., channel], pattern.levels[channel]).astype(np.float64)
    offsets, gains = (each[..., channel] for each in _maps_under(window, pattern))
    # A pixel's own value holds the pattern, and would make the two regressors alike at hot pixels.
    brightness = ndimage.median_filter(values, footprint=np.kron(np.ones((3, 3)), [[1, 0], [0, 0]])[:5, :5])
    planes = np.stack([offsets, gains * (brightness - pattern.levels[channel]), values])
    # Neighbours two pixels away have the same colour under a Bayer CFA.
    around = (np.s_[..., :-4, 2:-2], np.s_[..., 4:, 2:-2], np.s_[..., 2:-2, :-4], np.s_[..., 2:-2, 4:])
    detail = planes[:, 2:-2, 2:-2] - sum(planes[each] for each in around) / 4
    detail *= ndimage.minimum_filter(usable, 5)[2:-2, 2:-2]
    rows, columns = (length // _CELL for length in detail.shape[1:])
    cells = detail[:, : rows * _CELL, : columns * _CELL].reshape(3, rows, _CELL, columns, _CELL)
    return cells.swapaxes(2, 3).reshape(3, -1, _CELL**2)
