"""Cropping a FITS file, so that its coordinates and its other arrays still belong to the pixels."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from astropy.io import fits

from pksvd_cli.files.codecs.fits_extensions import DISTORTION_TABLES
from pksvd_cli.files.codecs.fits_units import Copy, card_text, card_value, encode_image
from pksvd_cli.files.codecs.fits_values import Scaling
from pksvd_cli.files.series import Series

# A card of a world coordinate system, with the letter of an alternate one.
_WCS_CARD = re.compile(r"(?:CTYPE|CRPIX|CRVAL|CDELT|(?:CD|PC)\d_)\d([A-Z]?)")
_PRIOR_DISTORTION = re.compile(r"CPDIS(\d[A-Z]?)")
# IRAF's sections, with a letter or a digit where there are several amplifiers.
_IMAGE_SECTION = re.compile(r"(DATA|TRIM|BIAS|PRE|POST)SEC(\w?)")
_DETECTOR_SECTION = re.compile(r"(CCD|DET|AMP)SEC(\w?)")
_SECTION = re.compile(r"\[(\d+):(\d+),(\d+):(\d+)\]")
_BAYER_OFFSETS = {1: ("XBAYROFF", "BAYOFFX"), 2: ("YBAYROFF", "BAYOFFY")}
_XTRANS_SIDE = 6

# The first and the last pixel along each of two axes, counted from 1. They descend along a flipped axis.
Section = list[tuple[int, int]]


class Span(NamedTuple):
    """What a crop keeps of an axis that had `full` pixels."""

    start: int
    length: int
    full: int


@dataclass(frozen=True)
class Window:
    """spans: by FITS's axis numbers, where 1 is the last axis of the array."""

    spans: dict[int, Span]
    is_bottom_up: bool

    @classmethod
    def of(cls, series: Series, full_shape: tuple[int, ...]) -> Self | None:
        if series.metadata.cropped is None:
            return None
        layout = series.layout
        starts = dict(zip("XY", series.metadata.cropped, strict=True))
        axes = zip(layout.axes[::-1], layout.shape[::-1], full_shape[::-1], strict=True)
        spans = {axis: Span(starts.get(letter, 0), *sizes) for axis, (letter, *sizes) in enumerate(axes, 1)}
        cut = {axis: span for axis, span in spans.items() if axis <= 2 or span.length < span.full}
        return cls(cut, is_bottom_up=layout.orientation != 1)

    def suits(self, shape: tuple[int, ...]) -> bool:
        return all(axis <= len(shape) and shape[-axis] == span.full for axis, span in self.spans.items())

    def region(self, dimensions: int) -> tuple[slice, ...]:
        slices = {axis: slice(span.start, span.start + span.length) for axis, span in self.spans.items()}
        return tuple(slices.get(axis, slice(None)) for axis in range(dimensions, 0, -1))


def crop_header(header: fits.Header, window: Window) -> list[str]:
    """Make an image's header that of the crop, in place. Returns the keywords that had to go."""
    for axis in window.spans:
        # As after IRAF's own crops, the physical coordinates stay those of the whole image.
        if f"LTV{axis}" not in header:
            header[f"LTV{axis}"] = 0.0
            header.setdefault(f"LTM{axis}_{axis}", 1.0)
    _shift_coordinates(header, window)
    _shift_bayer_pattern(header, window)
    return _crop_sections(header, window)


def crop_copy(copy: Copy, windows: list[Window]) -> tuple[list[bytes | memoryview], list[str]] | None:
    """A copied unit for the first window that suits it and the keywords that had to go, or None if none does."""
    unit = copy.unit
    # Hubble stores a constant array as a header alone.
    constant_shape = (card_value(unit.header, "NPIX2"), card_value(unit.header, "NPIX1"))
    window = next((each for each in windows if each.suits(unit.shape or constant_shape)), None)
    header = unit.header.copy()
    if unit.name in DISTORTION_TABLES:
        # A table's world coordinates are the image's pixels.
        header = copy.stored_header()
        for axis in (1, 2):
            _add(header, f"CRVAL{axis}", -windows[0].spans[axis].start, default=0.0)
        return [copy.with_header(header).content], []
    if not unit.has_data:
        return [_crop_empty_unit(copy, window, windows[0])], []
    if window is None:
        return None
    dropped = crop_header(header, window)
    stored = unit.decode(copy.content)[window.region(len(unit.shape))]
    scaling = Scaling.of(header)
    stored = stored.astype(scaling.stored_type)
    return encode_image(stored, header, scaling, unit.compression, is_primary=unit.number == 0), dropped


def _crop_empty_unit(copy: Copy, own: Window | None, nearest: Window) -> bytes:
    """Extensions may inherit their coordinates from an empty primary unit."""
    header = copy.stored_header()
    if own is not None:
        for axis, span in own.spans.items():
            header[f"NPIX{axis}"] = span.length
    if own is not None or copy.unit.number == 0:
        _shift_coordinates(header, own or nearest)
        _shift_bayer_pattern(header, own or nearest)
    is_unchanged = header.tostring() == copy.stored_header().tostring()
    return copy.content if is_unchanged else copy.with_header(header).content


def _shift_coordinates(header: fits.Header, window: Window) -> None:
    """SIP, TPV, TNX and tabulated coordinates all count from the reference pixel, and so move with it."""
    systems = sorted({found[1] for found in map(_WCS_CARD.fullmatch, header) if found})
    for axis, span in window.spans.items():
        for letter in systems:
            _add(header, f"CRPIX{axis}{letter}", -span.start, default=0.0)
        _add(header, f"OCRPIX{axis}", -span.start)
        _add(header, f"LTV{axis}", -span.start)
        # The corner of a Digitized Sky Survey image on its plate.
        _add(header, f"CNPIX{axis}", span.start)
    for found in filter(None, map(_PRIOR_DISTORTION.fullmatch, list(header))):
        if card_text(header, found[0]) != "LOOKUP":
            _shift_polynomial(header, f"DP{found[1]}", window)


def _shift_polynomial(header: fits.Header, record: str, window: Window) -> None:
    """A polynomial of the FITS distortion paper takes each pixel coordinate less an offset."""
    for variable in range(1, int(card_value(header, f"{record}.NAXES", 0)) + 1):
        axis = int(card_value(header, f"{record}.AXIS.{variable}", variable))
        if axis in window.spans:
            _add(header, f"{record}.OFFSET.{variable}", -window.spans[axis].start, default=0.0)


def _shift_bayer_pattern(header: fits.Header, window: Window) -> None:
    """The pattern starts at the top left of the image as it is displayed."""
    pattern = card_text(header, "BAYERPAT")
    if not pattern:
        return
    period = _XTRANS_SIDE if len(pattern) == _XTRANS_SIDE**2 else 2
    for axis, keys in _BAYER_OFFSETS.items():
        span = window.spans[axis]
        shift = span.full - span.start - span.length if axis == 2 and window.is_bottom_up else span.start
        for key in [key for key in keys if key in header] or keys[:1]:
            header[key] = (int(_number(header, key) or 0) + shift) % period


def _crop_sections(header: fits.Header, window: Window) -> list[str]:
    spans = [window.spans[1], window.spans[2]]
    whole = [(1, span.full) for span in spans]
    sections = {key: section for key in header if "SEC" in key and (section := _section(header, key))}
    cropped: dict[str, Section | None] = {}
    for key, section in sections.items():
        if _IMAGE_SECTION.fullmatch(key):
            shifted = [(a - span.start, b - span.start) for (a, b), span in zip(section, spans, strict=True)]
            cropped[key] = _share_in_crop(shifted, section, spans)
        elif found := _DETECTOR_SECTION.fullmatch(key):
            # It says where on the detector the data section lies.
            cropped[key] = _share_in_crop(section, sections.get(f"DATASEC{found[2]}", whole), spans)
    for key, kept in cropped.items():
        if kept is None:
            header.remove(key, remove_all=True)
        else:
            header[key] = "[" + ",".join(f"{first}:{last}" for first, last in kept) + "]"
    return [key for key, kept in cropped.items() if kept is None]


def _share_in_crop(section: Section, pixels: Section, spans: list[Span]) -> Section | None:
    """The part of a `section` that the crop keeps, if it maps to these `pixels`, perhaps binned or flipped."""
    kept = []
    for (first, last), ends, span in zip(section, pixels, spans, strict=True):
        length = abs(ends[1] - ends[0]) + 1
        binning, remainder = divmod(abs(last - first) + 1, length)
        lost_below = max(span.start + 1 - min(ends), 0)
        lost_above = max(max(ends) - span.start - span.length, 0)
        if remainder or lost_below + lost_above >= length:
            return None
        lost = (lost_below, lost_above) if ends[0] <= ends[1] else (lost_above, lost_below)
        step = binning if first <= last else -binning
        kept.append((first + step * lost[0], last - step * lost[1]))
    return kept


def _section(header: fits.Header, key: str) -> Section | None:
    found = _SECTION.fullmatch(card_text(header, key).replace(" ", ""))
    if found is None:
        return None
    return [(int(found[1]), int(found[2])), (int(found[3]), int(found[4]))]


def _number(header: fits.Header, key: str, default: float | None = None) -> float | None:
    """Some programs write their numbers as text."""
    value = card_value(header, key, default)
    try:
        return value if isinstance(value, int) else float(value)
    except TypeError, ValueError:
        return None


def _add(header: fits.Header, key: str, amount: int, default: float | None = None) -> None:
    """`default` is what the card's absence means. Without one, an absent card stays so."""
    value = _number(header, key, default)
    if value is not None and amount:
        header[key] = value + amount
