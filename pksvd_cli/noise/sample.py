"""Windows from all over a volume, on which a reading of its noise is tested."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np

from pksvd_cli.noise.features import in_cells
from pksvd_cli.noise.floor import Energies
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.noise.reader import Reader, pixels_of
from pksvd_cli.volume.sampling import sorted_values, spread_over

_SAMPLE_CELLS = 1024
# This many times as many windows are looked at, and those with the most measured cells are kept.
_CANDIDATES = 4
# A cell is clipped if more than this many of its pixels have a channel's least or greatest value.
_MOST_EXTREMES = 2
_MOST_GAPS = 16
_SAME_VALUE = 1e-5


@dataclass(frozen=True)
class Sample:
    """N windows of one size.

    planes: (C, N, height, width).
    places: the index of their (N, rows, columns) cells, among those of the volume.
    intact: (N, rows, columns), the measured cells that are not clipped, and have few gaps.
    """

    reader: Reader
    planes: np.ndarray
    places: tuple[np.ndarray, ...]
    intact: np.ndarray

    @classmethod
    def of(cls, reader: Reader, measured: np.ndarray, longest_side: int = 8) -> Self:
        """`measured` is the mask of the cells that are worth a look. `longest_side` counts cells."""
        volume = reader.volume
        extents = np.array([volume.height, volume.width]) // CELL
        sides = extents // -(-extents // longest_side)
        count = ceil(_SAMPLE_CELLS / sides.prod())
        *indices, rows, columns = spread_over((*volume.shape[:-2], *(extents // sides)), _CANDIDATES * count)
        rows = (rows[:, None] * sides[0] + np.arange(sides[0]))[:, :, None]
        columns = (columns[:, None] * sides[1] + np.arange(sides[1]))[:, None]
        places = np.broadcast_arrays(*(index[:, None, None] for index in indices), rows, columns)

        shares = measured[places].mean(axis=(1, 2))
        (useful,) = np.nonzero(shares >= shares.max() / 2)
        kept = useful[spread_over(useful.shape, count)]
        windows = []
        for *index, top, left in zip(*(each[kept, 0, 0].tolist() for each in places), strict=True):
            window = pixels_of((slice(top, top + sides[0]), slice(left, left + sides[1])))
            windows.append(reader.read(tuple(index), window))
        planes = np.stack([window.planes for window in windows], axis=1)
        gap_counts = _in_cells(np.array([window.gaps for window in windows])).sum(axis=-1)
        intact = (_in_cells(_at_extremes(planes)).sum(axis=-1) <= _MOST_EXTREMES) & (gap_counts <= _MOST_GAPS)
        places = tuple(each[kept] for each in places)
        return cls(reader, planes, places, intact & measured[places])

    def cells(self, channel: int) -> np.ndarray:
        """(N, rows, columns, 64): the pixels of each cell."""
        return _in_cells(self.planes[channel])

    @cached_property
    def energies(self) -> Energies:
        """Those of the mix of the channels that has the least detail. What another band has too is not noise."""
        steps = np.diff(self.planes, axis=3).reshape(len(self.planes), -1)
        emptiest = np.linalg.eigh(np.einsum("ai,bi->ab", steps, steps)).eigenvectors[:, 0]
        return Energies.of(np.einsum("c,cnyx->nyx", emptiest, self.planes), self.intact.all(axis=(1, 2)))

    def step(self) -> float:
        """The least difference between two of the volume's values, to which they were rounded."""
        steps = np.concatenate([np.diff(values) for values in sorted_values(self.reader.volume)])
        return float(steps.min(where=steps > 0, initial=np.inf)) / self.reader.scale.unit


def _in_cells(windows: np.ndarray) -> np.ndarray:
    cells = in_cells(windows.reshape(-1, windows.shape[2]))
    return cells.reshape(len(windows), -1, *cells.shape[1:])


def _at_extremes(planes: np.ndarray) -> np.ndarray:
    """(N, height, width): the pixels at which one of the original channels has its least or its greatest value."""
    channels = np.einsum("oc,onyx->cnyx", cosine_basis(len(planes)), planes)
    least, greatest = (extreme(channels, axis=(1, 2, 3), keepdims=True) for extreme in (np.min, np.max))
    return ((channels < least + _SAME_VALUE) | (channels > greatest - _SAME_VALUE)).any(axis=0)
