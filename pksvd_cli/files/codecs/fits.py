"""FITS, through astropy. Each image becomes a series, and every other unit is written back byte for byte."""

import io
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened
from pksvd_cli.files.codecs.fits_values import Scaling
from pksvd_cli.files.formats import FITS, Format
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series

# We find damage ourselves, and cards that bend the standard are written back as they are.
warnings.filterwarnings("ignore", category=AstropyWarning, module=r"astropy\.io\.fits")

# The words by which observatories name what describes an image, and is not one.
_COMPANION = re.compile(
    r"(^|[^A-Z])(DQ|.*MASK|MSK|BPM|BADPIX.*|FLAGS?|QUAL.*|ERR.*|STAT|I?VAR.*|INVVAR|UNC.*|SIGMA|STDD?EV|RMS|NOISE"
    r"|WHT|WEIGHTS?|WGT|CON|CTX|CONTEXT|COV.*|SAMP|TIME|EXP|EXPMAP|EXPOSURE|SEG.*|AREA|WAVE.*|PSF|WCSDVARR|D2IMARR)"
    r"($|[^A-Z])"
)
_STRUCTURE = re.compile(
    r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|[PG]COUNT|EXT(NAME|VER)|B(SCALE|ZERO|LANK|UNIT)|BAYERPAT|[XY]BAYROFF"
    r"|ROWORDER|(C(TYPE|UNIT|RPIX|RVAL|DELT|ROTA|D)|P[CVS]|WCSAXES|L[OA][NT]POLE|RADESYS|EQUINOX|[AB]P?_)[\d_]*\w*"
)
_ORIGINS = re.compile(r"(CRPIX|LTV)([12])[A-Z]?")


@dataclass(frozen=True)
class Unit:
    """An image's header, with the bytes of the other units that come before it and after it."""

    header: fits.Header
    scaling: Scaling
    compression: dict[str, Any] | None = None
    before: tuple[bytes, ...] = ()
    after: tuple[bytes, ...] = ()
    format: ClassVar[Format] = FITS
    content: ClassVar[str] = "FITS's cards, masks and tables"

    def without_descriptions(self) -> Self:
        """An empty primary unit holds nothing else."""
        before = [_blank_primary() if _is_empty_primary(each) else each for each in self.before]
        cards = [card for card in self.header.cards if _STRUCTURE.fullmatch(card.keyword)]
        return replace(self, header=fits.Header(cards), before=tuple(before))


def open_image(stream: BinaryIO) -> Opened:
    units = list(fits.open(stream, memmap=False, do_not_scale_image_data=True, lazy_load_hdus=False))
    images = [unit for unit in units if unit.is_image and len(unit.shape) >= 2 and min(unit.shape[-2:]) > 1]
    # A file of nothing but an error map was given on purpose.
    chosen = [unit for unit in images if not _is_companion(unit)] or images[: len(images) == 1]
    if not chosen:
        raise InputError("it holds no image, but only tables, spectra or masks")
    scalings = [Scaling.of(unit.header) for unit in chosen]
    layouts = [_layout(unit.shape, scaling.dtype) for unit, scaling in zip(chosen, scalings, strict=True)]

    def load() -> list[Series]:
        series: list[Series] = []
        copied: list[bytes] = []
        for unit, (start, stop) in zip(units, _extents(units, stream), strict=True):
            if len(series) < len(chosen) and unit is chosen[len(series)]:
                scaling, layout = scalings[len(series)], layouts[len(series)]
                container = Unit(unit.header.copy(), scaling, _compression(unit), tuple(copied))
                pixels, copied = scaling.values(unit.data), []
                series.append(Series(pixels, layout, Metadata(container=container), no_data=scaling.no_data))
            else:
                stream.seek(start)
                copied.append(stream.read(stop - start).ljust(stop - start, b"\0"))
        series[-1].metadata = Metadata(container=replace(container, after=tuple(copied)))
        return series

    others = [unit.name or "the primary image" for unit in images if not any(unit is each for each in chosen)]
    return Opened(layouts, load, [f"not denoised, but copied: {', '.join(dict.fromkeys(others))}"] * bool(others))


def _is_companion(unit: Any) -> bool:
    names = (str(unit.header.get(key, "")).upper() for key in ("EXTNAME", "EXTTYPE", "HDUCLAS2"))
    return any(map(_COMPANION.search, names)) or getattr(unit, "compression_type", "") == "PLIO_1"


def _layout(shape: tuple[int, ...], dtype: np.dtype) -> Layout:
    """Astrophotographers' programs store colour as three planes."""
    if shape[:-2] == (3,):
        return Layout(shape, "SYX", dtype, "rgb")
    return Layout(shape, "ZYX"[-len(shape) :].rjust(len(shape), "C"), dtype)


def _extents(units: list[Any], stream: BinaryIO) -> list[tuple[int, int]]:
    """Where each unit lies. astropy passes over one that is cut short. Only the last padding may be missing."""
    places = [unit.fileinfo() for unit in units]
    extents = [(place["hdrLoc"], place["datLoc"] + place["datSpan"]) for place in places]
    size = stream.seek(0, io.SEEK_END)
    stream.seek(places[-1]["hdrLoc"])
    if size < places[-1]["datLoc"] + fits.Header.fromfile(stream).data_size:
        raise EOFError("it is cut short")
    stream.seek(extents[-1][1])
    if (rest := stream.read(8)) and b"XTENSION".startswith(rest):
        raise EOFError("it is cut short, or one of its headers is broken")
    return extents


def _compression(unit: Any) -> dict[str, Any] | None:
    """The same tiles, with no loss."""
    if not isinstance(unit, fits.CompImageHDU):
        return None
    return {"compression_type": unit.compression_type, "tile_shape": unit.tile_shape}


def write_image(series: list[Series], stream: BinaryIO) -> None:
    for each in series:
        unit = each.metadata.container
        if not isinstance(unit, Unit):
            unit = Unit(fits.Header(), Scaling.for_type(each.layout.dtype))
        stream.writelines(_kept(unit.before, each))
        stream.writelines(_encoded(each, unit, is_first=stream.tell() == 0))
        stream.writelines(_kept(unit.after, each))


def _kept(copies: tuple[bytes, ...], series: Series) -> list[bytes]:
    """The masks of the whole image would be wrong beside a crop."""
    if not series.metadata.cropped:
        return list(copies)
    kept = (_blank_primary() if each.startswith(b"SIMPLE") and not _is_empty_primary(each) else each for each in copies)
    return [each for each in kept if not (each.startswith(b"XTENSION= 'IMAGE") or _header_of(each).get("ZIMAGE"))]


def _header_of(content: bytes) -> fits.Header:
    return fits.Header.fromfile(io.BytesIO(content))


def _is_empty_primary(content: bytes) -> bool:
    return content.startswith(b"SIMPLE") and _header_of(content).data_size == 0


def _blank_primary() -> bytes:
    return bytes(fits.PrimaryHDU().header.tostring().encode())


def _encoded(series: Series, unit: Unit, *, is_first: bool) -> list[bytes | memoryview]:
    pixels, header = series.pixels, unit.header.copy()
    if not isinstance(series.metadata.container, Unit) and "S" in series.layout.axes:
        pixels = np.moveaxis(pixels, -1, -3)
    scaling = unit.scaling if unit.scaling.dtype == pixels.dtype else Scaling.for_type(pixels.dtype, series.no_data)
    stored = scaling.stored(pixels, series.no_data)
    _revise(header, series)
    if unit.compression is not None:
        # Every other method would quantise floats.
        lossless = {"compression_type": "GZIP_2", "quantize_level": 0} if stored.dtype.kind == "f" else {}
        tiles = {"tile_shape": tuple(np.minimum(unit.compression["tile_shape"], stored.shape).tolist())}
        made = fits.CompImageHDU(stored, header, do_not_scale_image_data=True, **unit.compression | tiles | lossless)
    else:
        made = (fits.PrimaryHDU if is_first else fits.ImageHDU)(stored, header, do_not_scale_image_data=True)
    scaling.declare(made.header)
    if is_first and unit.header.get("EXTEND", True):
        made.header.set("EXTEND", True, after=f"NAXIS{stored.ndim}")
    content = io.BytesIO()
    fits.HDUList([made] if is_first else [fits.PrimaryHDU(), made]).writeto(content, "ignore")
    # The checksums are of the unit as it is stored. astropy's own comments would hold the time, and vary.
    content.seek(0)
    written = fits.open(content, disable_image_compression=True, do_not_scale_image_data=True)[-1]
    written.add_checksum(when="renewed")
    return [written.header.tostring().encode("ascii"), content.getbuffer()[written.fileinfo()["datLoc"] :]]


def _revise(header: fits.Header, series: Series) -> None:
    """Whatever the new pixels have made untrue."""
    for key in ("DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM"):
        header.remove(key, ignore_missing=True, remove_all=True)
    if shifts := series.metadata.cropped:
        for found in filter(None, map(_ORIGINS.fullmatch, set(header))):
            header[found[0]] -= shifts[int(found[2]) - 1]
        if "BAYERPAT" in header:
            for key, shift in zip(("XBAYROFF", "YBAYROFF"), shifts, strict=True):
                header[key] = (header.get(key, 0) + shift) % 2
    if series.metadata.history:
        header.add_history(series.metadata.history)
