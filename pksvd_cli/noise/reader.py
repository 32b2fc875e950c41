"""Reading windows of a volume as its noise is measured on them: scaled, without offsets, and with gaps filled in."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.noise.scale import Scale
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.volume import Region, Volume

# Under a CFA, the plane is read less its colour offsets over this width.
COLOUR_OFFSET_WIDTH = 2
# Values this many times the picture's own spread away mark missing data.
_MARKER_DISTANCE = 1e5

# What repeats over a plane and is taken out before its noise is measured.
type Offsets = Bands | CFAPattern | None


class Window(NamedTuple):
    """`planes` (C, height, width) are a grey plane or three opponent colours. `gaps` marks what was filled in."""

    planes: np.ndarray
    gaps: np.ndarray


def offsets_of(cfa: CFAPattern | None, bands: Bands | None, channel: int) -> Offsets:
    """Those of one channel. Under a CFA no bands are measured."""
    if cfa:
        return cfa
    return bands.of_channel(channel) if bands else None


def cell_grid(volume: Volume) -> tuple[int, ...]:
    """The shape (..., rows, columns) of the cells that cover a volume."""
    return (*volume.shape[:-2], ceil(volume.height / CELL), ceil(volume.width / CELL))


def pixels_of(cells: Region) -> Region:
    """The rows and columns of pixels that these rows and columns of cells cover."""
    return tuple(slice(span.start * CELL, span.stop * CELL) for span in cells)


@dataclass(frozen=True)
class Reader:
    """`volume` has one channel or three."""

    volume: Volume
    scale: Scale
    offsets: Offsets = None

    def read(self, index: tuple[int, ...], window: Region) -> Window:
        part = self.volume.plane(index).read(window)
        values = part.channels_first(part.values) - np.float64(self.scale.centre)
        if isinstance(self.offsets, Bands):
            values -= self.offsets.offsets(index, window)
        values /= self.scale.unit
        missing = ~(np.abs(values) < _MARKER_DISTANCE)
        gaps = part.gaps()
        if gaps is not None:
            missing |= part.channels_first(gaps)
        for channel in np.flatnonzero(missing.any(axis=(1, 2))):
            values[channel] = filled(values[channel], missing[channel])
        if isinstance(self.offsets, CFAPattern):
            values -= self.offsets.colour_offsets(values[0], part.corner, COLOUR_OFFSET_WIDTH)
        planes = np.einsum("oc,cyx->oyx", cosine_basis(len(values)), values.astype(np.float32))
        return Window(planes, missing.any(axis=0))
