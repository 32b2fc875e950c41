"""What belongs to one image and not to its sensor: its variance map, its graphics, its bands and its clipping."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.frequencies import CELL

if TYPE_CHECKING:
    from pksvd_cli.noise.model import ChannelNoise

# The numbers of a plane, then arrays of rows and of columns that broadcast against each other.
PixelIndex = tuple[np.ndarray | int, ...]


@dataclass(frozen=True, eq=False)
class VarianceMap:
    """Noise that differs from place to place, for each square of `cell` pixels.

    logs: (C, ..., rows, columns), the log of the variance over what the channel's curve gives. None if it is even.
    """

    logs: np.ndarray | None = None
    cell: int = CELL

    @property
    def extent(self) -> tuple[float, float]:
        """The variance of the quietest and of the noisiest hundredth, against the curve's."""
        if self.logs is None:
            return 1.0, 1.0
        least, most = np.exp(np.quantile(self.logs, [0.01, 0.99])).tolist()
        return least, most

    def interpolated(self, plane: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """The variance (C, rows, columns), linear in its log between the middles of the cells."""
        if self.logs is None:
            return None
        logs = np.moveaxis(self.logs, 0, -3)[plane]
        logs = self._interpolated_along(logs, rows, axis=1)
        logs = self._interpolated_along(logs, columns, axis=2)
        return np.exp(logs)

    def _interpolated_along(self, logs: np.ndarray, pixels: np.ndarray, axis: int) -> np.ndarray:
        positions = ((pixels + 0.5) / self.cell - 0.5).clip(0, logs.shape[axis] - 1)
        before = positions.astype(int)
        fractions = (positions - before).astype(np.float32)
        if axis == 1:
            fractions = fractions[:, None]
        first = logs.take(before, axis, mode="clip")
        second = logs.take(before + 1, axis, mode="clip")
        return first + (second - first) * fractions


@dataclass(frozen=True, eq=False)
class ImageMaps:
    """Arrays have an entry for each channel that has noise, except `bands` and `clipping`, which have all channels.

    graphics: (C, ..., rows, columns), true for the cells that hold text, labels, dither or padding. None for nowhere.
    clipping: the model's channels, with the limits at which this image is clipped. Empty if they are the model's.
    """

    variance: VarianceMap = field(default_factory=VarianceMap)
    graphics: np.ndarray | None = None
    bands: Bands | None = None
    clipping: tuple[ChannelNoise, ...] = ()

    def variance_at(self, index: PixelIndex) -> np.ndarray | None:
        """(C, ...): the variance of the cells in which these pixels lie, or None if it is even."""
        logs = self.variance.logs
        return None if logs is None else np.exp(_cells_at(logs, self.variance.cell, index))

    def graphics_at(self, index: PixelIndex) -> np.ndarray | None:
        """(C, ...): whether these pixels lie in cells of graphics, or None if there are none."""
        return None if self.graphics is None else _cells_at(self.graphics, CELL, index)


def _cells_at(cells: np.ndarray, side: int, index: PixelIndex) -> np.ndarray:
    *plane, rows, columns = index
    return cells[:, *plane, rows // side, columns // side]
