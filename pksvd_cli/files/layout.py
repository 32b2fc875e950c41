"""What a file's header says about its pixels: shape, axes, colour model and depth."""

from dataclasses import dataclass, replace
from math import prod
from typing import Literal, Self

import numpy as np

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files.formats import Format

Colour = Literal["grey", "rgb", "cmyk", "bands"]
_COLOUR_SAMPLES = {"grey": 1, "rgb": 3, "cmyk": 4}


@dataclass(frozen=True)
class Layout:
    """One array of a file.

    shape, axes: as stored, a letter for each axis. Y and X span a plane, S holds the samples of a pixel,
        which are denoised together, and C the independent channels. Every other axis counts planes.
    colour: what the leading samples are. "bands" are measurements of any number and meaning.
    extras: how many trailing samples are not denoised (alpha, masks), and `alpha` which sample is opacity.
    premultiplied: the colours have been multiplied by alpha.
    maximum: the largest value allowed, where the file declares less than the dtype holds.
    indexed: the values are shown through a lookup table.
    inverted: zero is white.
    profiled: the colours depend on an ICC profile that is not sRGB.
    coded_colour: the colours are not sRGB, and their space is given by the numbers of ITU-T H.273.
    raw: the values are a camera's raw data, which most formats can show only once it is developed.
    developed: the values are a camera's raw data developed to 16 bits, which a format of 8 bits may round.
    orientation: EXIF's number, from 1 to 8, for how the stored pixels are turned and mirrored to be displayed.
    """

    shape: tuple[int, ...]
    axes: str
    dtype: np.dtype
    colour: Colour = "grey"
    extras: int = 0
    alpha: int | None = None
    premultiplied: bool = False
    maximum: int | None = None
    indexed: bool = False
    inverted: bool = False
    profiled: bool = False
    coded_colour: bool = False
    raw: bool = False
    developed: bool = False
    orientation: int = 1

    def length(self, axis: str) -> int:
        """Along the axis with this letter, or 1 if there is none."""
        return prod(size for size, letter in zip(self.shape, self.axes, strict=True) if letter == axis)

    @property
    def height(self) -> int:
        return self.length("Y")

    @property
    def width(self) -> int:
        return self.length("X")

    @property
    def displayed_size(self) -> tuple[int, int]:
        """(width, height) after the orientation tag is applied."""
        return (self.height, self.width) if self.orientation > 4 else (self.width, self.height)

    @property
    def samples(self) -> int:
        """The samples of a pixel that are denoised."""
        return self.length("S") - self.extras

    @property
    def parts(self) -> int:
        """The length of C. Each place along it is denoised by itself."""
        return self.length("C")

    @property
    def plane_axes(self) -> str:
        """The letters of the axes that count planes."""
        return "".join(letter for letter in self.axes if letter not in "CYXS")

    @property
    def plane_shape(self) -> tuple[int, ...]:
        """The lengths of the `plane_axes`."""
        return tuple(size for size, letter in zip(self.shape, self.axes, strict=True) if letter not in "CYXS")

    @property
    def planes(self) -> int:
        """The planes of each part."""
        return prod(self.plane_shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def limits(self) -> tuple[int, int] | None:
        """The least and greatest value that can be stored, or None for floats."""
        if self.dtype.kind == "f":
            return None
        info = np.iinfo(self.dtype)
        return int(info.min), self.maximum or int(info.max)

    def as_type(self, dtype: np.dtype) -> Self:
        """For the same picture in another type, which has no declared maximum or lookup table, and is no raw data."""
        if dtype == self.dtype:
            return self
        return replace(self, dtype=dtype, maximum=None, indexed=False, raw=False, developed=False)

    def with_axes(self, axes: str) -> Self:
        """The same array under other axis letters. Colour and alpha stay only if S stays in its place."""
        if axes.find("S") == self.axes.find("S"):
            return replace(self, axes=axes)
        samples = self.shape[axes.index("S")] if "S" in axes else 1
        colour = plain_colour(samples)
        return replace(self, axes=axes, colour=colour, extras=0, alpha=None, premultiplied=False)


@dataclass(frozen=True)
class Header:
    """What is known of a file before its pixels are read.

    streams: they can be read a region at a time.
    shareable: a series that is left on disk can be pickled, so that other processes read their own regions.
    """

    format: Format
    layouts: tuple[Layout, ...]
    streams: bool = False
    shareable: bool = False

    @property
    def nbytes(self) -> int:
        """The memory that the decoded pixels take."""
        return sum(layout.nbytes for layout in self.layouts)

    @property
    def pixels(self) -> int:
        """The pixels of all planes, channels and series."""
        return sum(prod(layout.shape) // layout.length("S") for layout in self.layouts)


def plain_colour(samples: int) -> Colour:
    """The colour model to assume for samples that nothing describes."""
    if samples == 1:
        return "grey"
    if samples == 3:
        return "rgb"
    return "bands"


def flat_layout(
    height: int, width: int, colour: Colour, *, alpha: bool = False, dtype: type | np.dtype = np.uint8
) -> Layout:
    """The layout of a single plane: (H, W) for plain grey, and (H, W, samples) otherwise."""
    samples = _COLOUR_SAMPLES[colour]
    if alpha:
        return Layout((height, width, samples + 1), "YXS", np.dtype(dtype), colour, extras=1, alpha=samples)
    if samples == 1:
        return Layout((height, width), "YX", np.dtype(dtype))
    return Layout((height, width, samples), "YXS", np.dtype(dtype), colour)


def ome_axes(layout: Layout) -> dict[str, int]:
    """OME's names for the axes, in its order, with their numbers. An axis that finds no name of its own is missing."""
    named = {"c" if letter == "S" else letter.lower(): axis for axis, letter in enumerate(layout.axes)}
    unnamed = [axis for axis, letter in enumerate(layout.axes) if letter not in "TZCYXS"]
    # The last unnamed axis becomes depth, and the one before it time.
    unused = [name for name in "zt" if name not in named]
    named.update(zip(unused, reversed(unnamed), strict=False))
    return {name: named[name] for name in "tczyx" if name in named}


def checked_axes(axes: str) -> str:
    """The user's axis letters in upper case. Raises UsageError if they cannot describe any image."""
    letters = axes.upper()
    distinct = set(letters)
    if not set("YX") <= distinct <= set("TZCYXSIQ") or len(distinct) < len(letters):
        raise UsageError(
            f"axes '{axes}' must name Y, X and any of T (time), Z (depth), C (independent channels) "
            "and S (colour samples), each once, as in ZYX or TCYX"
        )
    return letters


def native_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in which stored values are held in memory. Raises InputError unless they are real numbers."""
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise InputError(f"its values are {dtype}, and only integers and floats of up to 64 bits are images")
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")
