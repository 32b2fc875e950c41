"""The header and data units of a FITS file: finding, decoding and encoding them."""

import io
import warnings
from dataclasses import dataclass, replace
from math import prod
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from pksvd_cli.files.codecs.fits_values import Scaling

# We find damage ourselves, and cards that bend the standard are written back as they are.
warnings.filterwarnings("ignore", category=AstropyWarning, module=r"astropy\.(io\.fits|utils)")

_CUT_SHORT = "it is cut short"
_SAMPLE_BANDS = 12
_BAND_PIXELS = 2**13
_LEAST_BAND_ROWS = 4
# A sample is taken before the size of a file is checked, so it must never need much memory.
_MOST_SAMPLED_TILE_PIXELS = 2**25
_PLIO_MAXIMUM = 2**24 - 1
_MOST_NAMES = 6


def card_value(header: fits.Header, key: str, default: Any = None) -> Any:
    """`header.get`, for which a card that cannot be parsed is absent."""
    try:
        return header.get(key, default)
    except fits.VerifyError:
        return default


def card_text(header: fits.Header, key: str) -> str:
    return str(card_value(header, key) or "").strip().upper()


def listed(names: list[str]) -> str:
    """For a note. A mosaic camera has hundreds of extensions."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:_MOST_NAMES])
    return shown if len(distinct) <= _MOST_NAMES else f"{shown} and {len(distinct) - _MOST_NAMES} more"


class Compression(NamedTuple):
    method: str
    tile_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Unit:
    """One unit, without its data.

    number: its place in the file, where the primary unit is 0.
    header: for a compressed image, that of the image and not of the table that holds its tiles.
    shape: that of its image, or () if it is none.
    start, data_start, data_stop, stop: offsets in the file. Padding lies between the last two.
    """

    number: int
    header: fits.Header
    shape: tuple[int, ...]
    compression: Compression | None
    start: int
    data_start: int
    data_stop: int
    stop: int

    @property
    def name(self) -> str:
        """What a note calls it."""
        return self.given_name or (f"extension {self.number}" if self.number else "the primary image")

    @property
    def given_name(self) -> str:
        name = card_text(self.header, "EXTNAME")
        # astropy and fpack call any unnamed image this.
        return "" if name == "COMPRESSED_IMAGE" else name

    @property
    def has_data(self) -> bool:
        return self.data_stop > self.data_start

    def read(self, stream: BinaryIO) -> bytes:
        stream.seek(self.start)
        return stream.read(self.stop - self.start).ljust(self.stop - self.start, b"\0")

    def decode(self, content: bytes) -> np.ndarray:
        """The image in the unit's bytes, as it is stored: before BSCALE and BZERO."""
        if self.compression is not None:
            return np.asarray(_tiled_image(content).data)
        stored = np.frombuffer(content, self._big_endian_type(), prod(self.shape), self.data_start - self.start)
        return stored.reshape(self.shape)

    def sample(self, stream: BinaryIO) -> np.ndarray:
        """Stored values as (bands, rows, columns), from evenly spread places that depend only on the shape."""
        *leading, height, width = self.shape
        rows = min(height, max(_BAND_PIXELS // width, _LEAST_BAND_ROWS))
        tile_pixels = prod(self.compression.tile_shape) if self.compression else 0
        if max(tile_pixels, rows * width) > _MOST_SAMPLED_TILE_PIXELS:
            return np.zeros((0, 1, 1), self._big_endian_type())
        bands_per_plane = height // rows
        count = prod(leading) * bands_per_plane
        chosen = sorted({(2 * index + 1) * count // (2 * _SAMPLE_BANDS) for index in range(_SAMPLE_BANDS)})
        places = [(band // bands_per_plane, band % bands_per_plane * rows) for band in chosen]
        if self.compression is not None:
            section = _tiled_image(self.read(stream)).section
            bands = [section[*map(int, np.unravel_index(plane, leading)), top : top + rows] for plane, top in places]
        else:
            bands = [self._rows(stream, plane * height + top, rows) for plane, top in places]
        return np.stack(bands)

    def _rows(self, stream: BinaryIO, first: int, count: int) -> np.ndarray:
        dtype = self._big_endian_type()
        row_bytes = self.shape[-1] * dtype.itemsize
        stream.seek(self.data_start + first * row_bytes)
        content = stream.read(count * row_bytes)
        if len(content) < count * row_bytes:
            raise EOFError(_CUT_SHORT)
        return np.frombuffer(content, dtype).reshape(count, -1)

    def _big_endian_type(self) -> np.dtype:
        return Scaling.of(self.header).stored_type.newbyteorder(">")


@dataclass(frozen=True, eq=False)
class Copy:
    """A unit that is not denoised, with its bytes."""

    unit: Unit
    content: bytes

    def stored_header(self) -> fits.Header:
        return fits.Header.fromfile(io.BytesIO(self.content))

    def with_header(self, header: fits.Header) -> Self:
        """The same data under another `stored_header`."""
        data = self.content[self.unit.data_start - self.unit.start :]
        content = header.tostring().encode("ascii", "replace") + data
        content = b"".join(_with_checksums(_as_file(content)))
        unit = find_units(io.BytesIO(_as_file(content)))[-1]
        return type(self)(replace(unit, number=self.unit.number), content)


def find_units(stream: BinaryIO) -> list[Unit]:
    units = []
    stored_units = fits.open(stream, memmap=False, lazy_load_hdus=False, disable_image_compression=True)
    for number, stored in enumerate(stored_units):
        if not isinstance(stored, fits.PrimaryHDU | fits.hdu.base.ExtensionHDU):
            raise ValueError("one of its headers does not follow the standard")
        place = stored.fileinfo()
        start = place["hdrLoc"]
        data_start = place["datLoc"]
        stop = data_start + place["datSpan"]
        image = stored
        compression = None
        if isinstance(stored, fits.BinTableHDU) and card_value(stored.header, "ZIMAGE") is True:
            stream.seek(start)
            image = _tiled_image(stream.read(data_start - start))
            compression = Compression(image.compression_type, tuple(map(int, image.tile_shape)))
        shape = tuple(image.shape) if image.is_image else ()
        data_stop = data_start + stored.size
        units.append(Unit(number, image.header.copy(), shape, compression, start, data_start, data_stop, stop))
    return units


def check_whole(units: list[Unit], stream: BinaryIO) -> list[str]:
    """Raises EOFError for a truncated file, whose last units astropy would pass over. Returns notes on doubts."""
    last = units[-1]
    size = stream.seek(0, io.SEEK_END)
    may_go_on = len(units) > 1 or card_value(last.header, "EXTEND") is True
    # Some programs write no padding, but a part of it means that the file was cut there.
    if size < last.data_stop or (last.data_stop < size < last.stop and may_go_on):
        raise EOFError(_CUT_SHORT)
    notes = []
    stream.seek(min(size, last.stop))
    rest = stream.read(80)
    if rest and b"XTENSION".startswith(rest[:8]):
        raise EOFError(f"{_CUT_SHORT}, or one of its headers is broken")
    if rest.strip(b"\0 \r\n"):
        notes.append(f"left out: {size - last.stop:,} bytes after the last extension, which are not FITS")
    declared = card_value(units[0].header, "NEXTEND")
    if isinstance(declared, int) and declared > last.number:
        notes.append(f"it declares {declared} extensions and has {last.number}, so it may have been cut short")
    return notes


def encode_image(
    stored: np.ndarray, header: fits.Header, scaling: Scaling, compression: Compression | None, *, is_primary: bool
) -> list[bytes | memoryview]:
    """A unit's header and data, with new checksums. The old extremes would be untrue, and are dropped."""
    header = header.copy()
    for key in ("DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM"):
        header.remove(key, ignore_missing=True, remove_all=True)
    may_extend = card_value(header, "EXTEND", True)
    if compression is not None:
        made = fits.CompImageHDU(stored, header, do_not_scale_image_data=True, **_lossless(compression, stored))
    else:
        made = (fits.PrimaryHDU if is_primary else fits.ImageHDU)(stored, header, do_not_scale_image_data=True)
    scaling.declare(made.header)
    if is_primary and may_extend:
        made.header.set("EXTEND", True, after=f"NAXIS{stored.ndim}")
    content = io.BytesIO()
    fits.HDUList([made] if is_primary else [fits.PrimaryHDU(), made]).writeto(content, "ignore")
    return _with_checksums(content.getvalue())


def _lossless(compression: Compression, stored: np.ndarray) -> dict[str, Any]:
    """The same method and tiles, as far as they can hold these values exactly."""
    method = compression.method
    tile_shape = tuple(np.minimum(compression.tile_shape, stored.shape).tolist())
    if stored.dtype.kind == "f":
        # Every other method would quantise floats.
        return {"compression_type": "GZIP_2", "tile_shape": tile_shape, "quantize_level": 0}
    if method == "PLIO_1" and (stored.min() < 0 or stored.max() > _PLIO_MAXIMUM):
        method = "RICE_1"
    # HCOMPRESS needs four pixels along each side of a tile, in the last one too.
    last_tile = [size % side or side for size, side in zip(stored.shape[-2:], tile_shape[-2:], strict=True)]
    if method == "HCOMPRESS_1" and min(last_tile) < 4:
        method = "RICE_1"
    return {"compression_type": method, "tile_shape": tile_shape}


def _with_checksums(file: bytes) -> list[bytes | memoryview]:
    """The header and data of the file's last unit. The checksums are of the unit as it is stored."""
    unit = fits.open(io.BytesIO(file), disable_image_compression=True, do_not_scale_image_data=True)[-1]
    # astropy's own comments would hold the time, and vary.
    unit.add_checksum(when="renewed")
    return [unit.header.tostring().encode("ascii", "replace"), memoryview(file)[unit.fileinfo()["datLoc"] :]]


def _as_file(content: bytes) -> bytes:
    """A file whose last unit is this one."""
    if content.startswith(b"SIMPLE"):
        return content
    return bytes(fits.PrimaryHDU().header.tostring().encode()) + content


def _tiled_image(content: bytes) -> Any:
    return fits.open(io.BytesIO(_as_file(content)), do_not_scale_image_data=True)[1]
