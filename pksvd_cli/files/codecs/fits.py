"""FITS, through astropy. Each image becomes a series, and every other unit is written back byte for byte."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import BinaryIO, ClassVar, Self

import numpy as np
from astropy.io import fits

from pksvd_cli.files.capacity import Capacity, RawData
from pksvd_cli.files.codecs import Codec, InputFile, Opened
from pksvd_cli.files.codecs.fits_crop import Window, crop_copy, crop_header
from pksvd_cli.files.codecs.fits_extensions import DISTORTION_TABLES, choose_images, doubts_about_only_image
from pksvd_cli.files.codecs.fits_stripping import holds_text, stripped_copies, stripped_header
from pksvd_cli.files.codecs.fits_units import Copy, Unit, card_text, check_whole, encode_image, find_units, listed
from pksvd_cli.files.codecs.fits_values import Scaling, is_integer_of, move_off
from pksvd_cli.files.formats import FITS, Format
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.metadata import Container, Metadata
from pksvd_cli.files.series import Series
from pksvd_cli.volume.casting import scale_to

# EXIF's orientation for rows that are stored from the bottom up.
_BOTTOM_UP = 4

# The beginnings of notes, each with the names that complete it.
_Remarks = defaultdict[str, list[str]]
_DROPPED_CARDS = "left out, as they do not apply to the crop: the cards"
_NOT_CROPPED = "copied whole, so any pixel positions in them are those of the uncropped image:"
_OLD_SCALE = "not multiplied with the image, so any errors or weights in them are on its old scale:"
_STRIPPED = "left out, as their text may be personal:"


@dataclass(frozen=True, eq=False)
class FitsImage(Container):
    """An image's unit, with the copied units that come before it and after it.

    blanks: which pixels of an integer image were BLANK, if it declares that value.
    stripped: the names of the units that `without_descriptions` has dropped.
    """

    unit: Unit
    blanks: np.ndarray | None = None
    before: tuple[Copy, ...] = ()
    after: tuple[Copy, ...] = ()
    stripped: tuple[str, ...] = ()
    format: ClassVar[Format] = FITS
    content: ClassVar[str] = "FITS's cards, masks and tables"

    def without_descriptions(self) -> Self:
        return replace(
            self,
            unit=replace(self.unit, header=stripped_header(self.unit.header)),
            before=stripped_copies(self.before),
            after=stripped_copies(self.after),
            stripped=tuple(copy.unit.name for copy in self.before + self.after if holds_text(copy)),
        )

    def for_residual(self, format: Format) -> Self:
        """The row order and the coordinates, for floats that lie on the same pixels."""
        header = stripped_header(self.unit.header)
        for key in ("BSCALE", "BZERO", "BLANK"):
            header.remove(key, ignore_missing=True)
        header["BITPIX"] = -32
        needed = [copy for copy in self.before + self.after if copy.unit.name in DISTORTION_TABLES]
        primary = [copy for copy in self.before if copy.unit.number == 0 and not copy.unit.has_data]
        unit = replace(self.unit, header=header, compression=None)
        return type(self)(unit, before=stripped_copies(tuple(primary)), after=tuple(needed))


@dataclass(eq=False)
class _SeriesWithBlank(Series):
    """A series has one value for no data. When another replaces BLANK, the BLANK pixels take it, and stay missing.

    marker: the value that those pixels now have.
    """

    marker: float | None = None

    def __post_init__(self) -> None:
        if self.no_data == self.marker or self.pixels.dtype.kind == "f":
            return
        if self.no_data is not None and is_integer_of(self.pixels.dtype, self.no_data):
            self.pixels = np.where(self.pixels == self.marker, int(self.no_data), self.pixels)
            self.marker = self.no_data
        else:
            # No pixel can have the other value.
            self.no_data = self.marker


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    units = find_units(stream)
    primary = units[0].header
    images, notes = choose_images(units, stream)
    layouts = {unit: _layout(unit, primary) for unit in images}

    def load() -> list[Series]:
        if len(images) == 1:
            notes.extend(doubts_about_only_image(images[0], primary, stream))
        notes.extend(check_whole(units, stream))
        series = []
        copies: list[Copy] = []
        for unit in units[: images[-1].number + 1]:
            if unit not in layouts:
                copies.append(Copy(unit, unit.read(stream)))
                continue
            pixels = Scaling.of(unit.header).values(unit.decode(unit.read(stream)))
            rest = units[unit.number + 1 :] if unit is images[-1] else []
            after = tuple(Copy(each, each.read(stream)) for each in rest)
            series.append(_series(pixels, layouts[unit], FitsImage(unit, before=tuple(copies), after=after)))
            copies = []
        return series

    return Opened(list(layouts.values()), load, notes)


def _layout(unit: Unit, primary: fits.Header) -> Layout:
    shape = unit.shape
    dtype = Scaling.of(unit.header).dtype
    row_order = card_text(unit.header, "ROWORDER") or card_text(primary, "ROWORDER")
    orientation = _BOTTOM_UP if row_order == "BOTTOM-UP" else 1
    # Astrophotographers' programs store colour as three planes.
    if shape[:-2] == (3,):
        return Layout(shape, "SYX", dtype, "rgb", orientation=orientation)
    return Layout(shape, "ZYX"[-len(shape) :].rjust(len(shape), "C"), dtype, orientation=orientation)


def _series(pixels: np.ndarray, layout: Layout, image: FitsImage) -> Series:
    blank = Scaling.of(image.unit.header).no_data
    if blank is None:
        return Series(pixels, layout, Metadata(container=image))
    metadata = Metadata(container=replace(image, blanks=pixels == blank))
    return _SeriesWithBlank(pixels, layout, metadata, no_data=blank, marker=blank)


def write_image(series: list[Series], stream: BinaryIO) -> list[str]:
    images = [each.metadata.container for each in series if isinstance(each.metadata.container, FitsImage)]
    if not images:
        return _write_converted(series, stream)
    windows = [Window.of(each, image.unit.shape) for each, image in zip(series, images, strict=True)]
    remarks: _Remarks = defaultdict(list)
    for index, (each, image) in enumerate(zip(series, images, strict=True)):
        # A map follows its image as a rule, so the one before it is tried first.
        _write_copies(image.before, windows[:index][::-1] + windows[index:], stream, remarks)
        header = _with_history(image.unit.header, each)
        if window := windows[index]:
            remarks[_DROPPED_CARDS] += crop_header(header, window)
        scaling = Scaling.of(header)
        pixels = _with_blanks(each, image, window)
        if scaling.dtype != pixels.dtype:
            scaling = Scaling.for_type(pixels.dtype, scaling.no_data)
        stored = scaling.stored(pixels, each.no_data)
        stream.writelines(encode_image(stored, header, scaling, image.unit.compression, is_primary=not stream.tell()))
        _write_copies(image.after, windows[::-1], stream, remarks)
        remarks[_STRIPPED] += image.stripped
    if any(map(_is_rescaled, series, images, strict=False)):
        copied = [copy.unit for image in images for copy in image.before + image.after]
        remarks[_OLD_SCALE] += [unit.name for unit in copied if unit.shape and unit.name not in DISTORTION_TABLES]
    return [f"{remark} {listed(names)}" for remark, names in remarks.items() if names]


def _is_rescaled(series: Series, image: FitsImage) -> bool:
    return scale_to(series.layout.dtype, Scaling.of(image.unit.header).dtype) != 1


def _write_copies(copies: tuple[Copy, ...], windows: list[Window | None], stream: BinaryIO, remarks: _Remarks) -> None:
    crops = [window for window in windows if window]
    for copy in copies:
        if not crops:
            stream.write(copy.content)
        elif cropped := crop_copy(copy, crops):
            content, dropped = cropped
            stream.writelines(content)
            remarks[_DROPPED_CARDS] += dropped
        else:
            stream.write(copy.content)
            remarks[_NOT_CROPPED].append(copy.unit.name)


def _with_blanks(series: Series, image: FitsImage, window: Window | None) -> np.ndarray:
    """The pixels, where those that were BLANK and have not been filled are BLANK again, or NaN. No others are."""
    blank = Scaling.of(image.unit.header).no_data
    if image.blanks is None or blank is None:
        return series.pixels
    blanks = image.blanks[window.region(image.blanks.ndim)] if window else image.blanks
    missing = blanks & (series.pixels == series.no_data)
    pixels = series.pixels.copy()
    if pixels.dtype.kind == "f":
        pixels[missing] = np.nan
    elif is_integer_of(pixels.dtype, blank):
        move_off(pixels, blank)
        pixels[missing] = blank
    return pixels


def _write_converted(series: list[Series], stream: BinaryIO) -> list[str]:
    """Images of another format. Samples become the planes of a cube, wherever their axis was."""
    notes = []
    for each in series:
        trailing = [each.layout.axes.index(letter) for letter in "SYX" if letter in each.layout.axes]
        pixels = np.moveaxis(each.pixels, trailing, range(-len(trailing), 0))
        header = fits.Header()
        # FITS's first row is at the bottom where no card says otherwise.
        if each.metadata.container is None or not each.metadata.container.bottom_up:
            header["ROWORDER"] = "TOP-DOWN"
        scaling = Scaling.for_type(pixels.dtype, each.no_data)
        if each.no_data is not None and scaling.blank is None and (pixels == each.no_data).any():
            notes.append(f"pixels with no data keep the value {each.no_data:g}, which FITS cannot declare for floats")
        stored = scaling.stored(pixels, each.no_data)
        stream.writelines(
            encode_image(stored, _with_history(header, each), scaling, None, is_primary=not stream.tell())
        )
    return notes


def _with_history(header: fits.Header, series: Series) -> fits.Header:
    header = header.copy()
    if series.metadata.history:
        header.add_history(series.metadata.history)
    return header


CODEC = Codec(
    open_image, write_image, Capacity(measures=True, dtypes=None, several_series=True, raw_data=RawData.VALUES)
)
