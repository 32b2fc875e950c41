"""The colour filter array (CFA) of a sensor."""

from dataclasses import dataclass
from itertools import product
from math import isqrt, lcm
from typing import Self

import numpy as np

from pksvd_cli.errors import UsageError

GREEN = 1
_BAYER = np.array([[0, 1], [1, 2]])
_X_TRANS = np.array(
    [
        [1, 1, 0, 1, 1, 2],
        [1, 1, 2, 1, 1, 0],
        [2, 0, 1, 0, 2, 1],
        [1, 1, 2, 1, 1, 0],
        [1, 1, 0, 1, 1, 2],
        [0, 2, 1, 2, 0, 1],
    ]
)
PATTERNS = {
    "Bayer": _BAYER,
    "quad Bayer": np.kron(_BAYER, np.ones((2, 2), int)),
    "X-Trans": _X_TRANS,
}
NO_CFA = "none"
_COLOUR_LETTERS = "RGB"

# The rows and the columns of evenly spaced pixels.
Sites = tuple[slice, slice]
EVERY_SITE: Sites = (slice(None), slice(None))


@dataclass(frozen=True, eq=False)
class CFAPattern:
    """`pattern` is a square of each site's colour, counted from the plane's corner: 0 is red, 1 green and 2 blue.

    A pattern that was detected from the pixels may have red and blue swapped.
    """

    name: str
    pattern: np.ndarray

    @classmethod
    def of(cls, pattern: np.ndarray) -> Self:
        """From the rectangle that a file declares. It takes the name of a known one with as many of each colour."""
        period = lcm(*pattern.shape)
        square = np.tile(pattern, [period // size for size in pattern.shape]).astype(int)
        for name, known in PATTERNS.items():
            if np.array_equal(np.sort(known, axis=None), np.sort(square, axis=None)):
                return cls(name, square)
        return cls(f"{period}×{period}", square)

    @classmethod
    def named(cls, name: str) -> Self:
        """From the letters of a known pattern at any shift, row by row, or from "quad-RGGB" or "X-Trans"."""
        letters = name.upper()
        if letters == "X-TRANS":
            return cls.of(_X_TRANS)
        colours = np.array([_COLOUR_LETTERS.find(letter) for letter in letters.removeprefix("QUAD-")])
        side = isqrt(len(colours))
        square = colours[: side * side].reshape(side, side)
        if letters.startswith("QUAD-"):
            square = square.repeat(2, axis=0).repeat(2, axis=1)
        if side * side != len(colours) or not _is_known(square):
            raise UsageError(
                f"{name!r} is not a CFA pattern: give RGGB, BGGR, GRBG or GBRG, one of those after quad-, X-Trans, "
                f"the 16 or 36 letters of a shifted quad Bayer or X-Trans pattern, or {NO_CFA}"
            )
        return cls.of(square)

    @property
    def sites(self) -> list[Sites]:
        """Evenly spaced pixels, each set of which has one colour."""
        period = len(self.pattern)
        return [(slice(y, None, period), slice(x, None, period)) for y, x in np.ndindex(period, period)]

    def matches(self, other: CFAPattern) -> bool:
        """Whether the two are the same, but perhaps for which colour is called red."""
        return np.array_equal(self.pattern, other.pattern) or np.array_equal(self.pattern, 2 - other.pattern)

    def colours(self, corner: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
        """The colour of each pixel in a window that starts at this row and column."""
        period = len(self.pattern)
        rows = np.arange(corner[0], corner[0] + shape[0]) % period
        columns = np.arange(corner[1], corner[1] + shape[1]) % period
        return self.pattern.astype(np.int8)[rows][:, columns]

    def colour_offsets(self, plane: np.ndarray, corner: tuple[int, int], width: float) -> np.ndarray:
        """How far each pixel's own colour lies above the mean of all colours, over a Gaussian of this `width`.

        Less these offsets, the plane (height, width) looks like a grey picture. It starts at the row and column
        `corner` of the pattern. Each colour's local mean is a normalised convolution over its own sites.
        """
        # Commands that only read files must not load Numba.
        from pksvd_cli.volume.smoothing import blurred, gaussian_taps

        colours = self.colours(corner, plane.shape)
        taps = gaussian_taps(width)
        # The blur repeats the border, which must then hold every colour.
        margin = len(taps) // 2
        inner = np.s_[margin:-margin, margin:-margin]
        padded = np.pad(plane, margin, "reflect")
        padded_colours = np.pad(colours, margin, "reflect")
        own = np.empty(plane.shape, np.float32)
        overall = np.zeros(plane.shape, np.float32)
        for colour in range(3):
            mask = padded_colours == colour
            mean = blurred(padded * mask, taps)[inner] / blurred(mask, taps)[inner].clip(1e-6)
            np.copyto(own, mean, where=colours == colour)
            overall += mean * np.float32(np.mean(self.pattern == colour))
        return own - overall


def _is_known(square: np.ndarray) -> bool:
    """Whether it is one of `PATTERNS`, turned or shifted in any way."""
    for known in PATTERNS.values():
        for turns, shift in product(range(4), np.ndindex(known.shape)):
            if np.array_equal(square, np.roll(np.rot90(known, turns), shift, (0, 1))):
                return True
    return False


def site_sets(cfa: CFAPattern | None) -> list[Sites]:
    """The sets of pixels that measure one colour, and so may stand in for each other or trade brightness."""
    return cfa.sites if cfa else [EVERY_SITE]
