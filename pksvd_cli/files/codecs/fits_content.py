"""What a sample of an array's values says about it: whether it holds measurements, flags, labels or a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Flags combine a few bits, and leave gaps in the histogram that noise would fill.
_FLAG_BITS = 4
_LEAST_FEW_BITS_SHARE = 0.8
_LEAST_ISOLATED_SHARE = 0.1
_LEAST_COUNT = 8
# Photon counts equal their neighbour less than half of the time, at any rate.
_LEAST_REPEATED_SHARE = 0.7
# White noise has second differences √3 times its first. Resampling lowers that, but not as far as a model has it.
_MOST_SMOOTH_RATIO = 0.25
_LEAST_NEGATIVE_SHARE = 0.02
_POISSON_DISPERSION = (0.8, 1.25)
_LEAST_SHARED_SIGNS = 0.9


@dataclass(frozen=True, eq=False)
class Content:
    """bands: (bands, rows, columns) float64, with NaN for whatever is not a number."""

    bands: np.ndarray

    @cached_property
    def _histogram(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.bands[~np.isnan(self.bands)], return_counts=True)

    @property
    def levels(self) -> int:
        """How many distinct values there are."""
        return len(self._histogram[0])

    @cached_property
    def is_whole(self) -> bool:
        values, _ = self._histogram
        return bool((values == np.rint(values)).all() and (np.abs(values) < 2**63).all())

    @cached_property
    def is_flags(self) -> bool:
        values, counts = self._histogram
        if self.levels < 2 or not self.is_whole:
            return False
        if self.levels == 2:
            # Where this many pixels hold one photon, some would hold two.
            return bool(counts[1] ** 2 / (2 * counts[0]) >= _LEAST_COUNT)
        integers = values.astype(np.int64)
        has_few_bits = np.bitwise_count(integers) <= _FLAG_BITS
        if counts[has_few_bits].sum() < _LEAST_FEW_BITS_SHARE * counts.sum():
            return False
        # A camera may fill only the upper bits, so the next possible value can be more than 1 away.
        gaps = np.diff(integers)
        is_adjacent = gaps == np.gcd.reduce(gaps)
        neighbours = np.r_[0, counts[:-1] * is_adjacent] + np.r_[counts[1:] * is_adjacent, 0]
        is_isolated = (counts >= _LEAST_COUNT) & (counts > _LEAST_COUNT * neighbours)
        is_foreground = np.arange(self.levels) != counts.argmax()
        isolated = counts[is_isolated & is_foreground].sum()
        return bool(isolated >= _LEAST_ISOLATED_SHARE * counts[is_foreground].sum())

    @cached_property
    def is_piecewise_constant(self) -> bool:
        """As labels, masks and coverage maps are. The commonest value is the background, and does not count."""
        if self.levels < 2:
            return False
        values, counts = self._histogram
        foreground = np.where(self.bands == values[counts.argmax()], np.nan, self.bands)
        for lines in (foreground, foreground.swapaxes(1, 2)):
            known = np.count_nonzero(~np.isnan(lines[..., 1:]))
            repeated = np.count_nonzero(lines[..., 1:] == lines[..., :-1])
            if repeated >= max(_LEAST_REPEATED_SHARE * known, _LEAST_COUNT):
                return True
        return False

    @cached_property
    def _second_differences(self) -> np.ndarray:
        return np.diff(self.bands, 2)

    @cached_property
    def noise_level(self) -> float:
        """In proportion to σ, for comparing two arrays."""
        return _typical_size(self._second_differences)

    @cached_property
    def is_noisy(self) -> bool:
        if self.is_flags or self.is_piecewise_constant:
            return False
        slope = max(_typical_size(np.diff(self.bands, axis=axis)) for axis in (1, 2))
        return self.noise_level > _MOST_SMOOTH_RATIO * slope

    @property
    def is_signed(self) -> bool:
        """Errors and weights are never negative, but for a value that marks bad pixels."""
        values, _ = self._histogram
        return bool(np.count_nonzero(values < 0) > max(1, _LEAST_NEGATIVE_SHARE * self.levels))

    @cached_property
    def is_photon_counts(self) -> bool:
        """Two Poisson counts of the same rate have E[(a − b)² / (a + b)] = 1."""
        if self.levels < 3 or not self.is_whole or self._histogram[0][0] < 0:
            return False
        totals = self.bands[..., 1:] + self.bands[..., :-1]
        lit = totals > 0
        # The edges of bright sources must not decide.
        dispersion = np.minimum(np.diff(self.bands)[lit] ** 2 / totals[lit], 10)
        low, high = _POISSON_DISPERSION
        return bool(dispersion.size and low < dispersion.mean() < high)

    def is_derived_from(self, other: Content) -> bool:
        """Whether it has the noise of `other` in other values, as an error map that was computed from it does."""
        if self.bands.shape != other.bands.shape or np.array_equal(self.bands, other.bands, equal_nan=True):
            return False
        agreement = np.sign(np.diff(self.bands)) * np.sign(np.diff(other.bands))
        agreement = agreement[np.abs(agreement) == 1]
        return bool(agreement.size >= _LEAST_COUNT and abs(agreement.mean()) > _LEAST_SHARED_SIGNS)


def _typical_size(differences: np.ndarray) -> float:
    """The median of those that are not zero, since empty margins may be most of a mosaic."""
    sizes = np.abs(differences)
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if sizes.size else 0.0
