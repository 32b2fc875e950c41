"""The bytes of a DNG file. tifffile can write neither EXIF, nor a mosaic as lossless JPEG of several components."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, SAMPLEFORMAT, TIFF

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.sensor import Sensor
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

_KIND = 254
_WIDTH = 256
_HEIGHT = 257
_BITS = 258
_COMPRESSION = 259
_PHOTOMETRIC = 262
_STRIP_OFFSETS = 273
_SAMPLES = 277
_STRIP_HEIGHT = 278
_STRIP_LENGTHS = 279
_PLANAR = 284
_PREDICTOR = 317
_TILE_WIDTH = 322
_TILE_HEIGHT = 323
_TILE_OFFSETS = 324
_TILE_LENGTHS = 325
_SUB_DIRECTORIES = 330
_SAMPLE_FORMAT = 339
_CHROMA_SUBSAMPLING = 530

_MAIN_IMAGE = 0
_PREVIEW = 1
_SRGB = 2
_CLASSIC_TYPES = range(1, 13)
_TILE_STEP = 16
_TILE_SIDE = 384
_PREVIEW_QUALITY = 80


class _Image(NamedTuple):
    """Coded pixels: one strip, or tiles if `directory` gives their size."""

    directory: Directory
    chunks: list[bytes | memoryview]


def plain_dng(sensor: Sensor) -> bytes:
    """Uncompressed and with no preview, for LibRaw to develop."""
    values = np.ascontiguousarray(sensor.values, sensor.values.dtype.newbyteorder("<"))
    directory = _raw_structure(sensor, values, COMPRESSION.NONE) | {_STRIP_HEIGHT: Tag(tags.LONG, (len(values),))}
    writer = _Writer("<")
    description = tags.only(sensor.directory, dng.FOR_DEVELOPING)
    return writer.finished(writer.add_image(_Image(description | directory, [values.data.cast("B")])))


def compressed_dng(sensor: Sensor, preview: np.ndarray) -> bytes:
    """As cameras lay it out: first a preview of 8-bit sRGB, with the tags of the shot, and below it the raw image."""
    raw = _deflated(sensor) if sensor.values.dtype.kind == "f" else _lossless_jpeg(sensor)
    # The byte order stays, because some blocks of EXIF depend on it.
    writer = _Writer(sensor.byteorder)
    raw_offset = writer.add_image(_Image(tags.only(sensor.directory, dng.RAW_IMAGE) | raw.directory, raw.chunks))
    first = _jpeg_preview(preview)
    directory = tags.without(sensor.directory, dng.RAW_IMAGE) | first.directory
    directory[_SUB_DIRECTORIES] = Tag(tags.LONG, (raw_offset,))
    return writer.finished(writer.add_image(_Image(directory, first.chunks)))


def _structure(values: np.ndarray, kind: int, photometric: int, compression: int) -> Directory:
    height, width, samples = np.atleast_3d(values).shape
    directory = {
        _KIND: Tag(tags.LONG, (kind,)),
        _WIDTH: Tag(tags.LONG, (width,)),
        _HEIGHT: Tag(tags.LONG, (height,)),
        _BITS: Tag(tags.SHORT, (8 * values.itemsize,) * samples),
        _COMPRESSION: Tag(tags.SHORT, (compression,)),
        _PHOTOMETRIC: Tag(tags.SHORT, (photometric,)),
        _SAMPLES: Tag(tags.SHORT, (samples,)),
        _PLANAR: Tag(tags.SHORT, (1,)),
    }
    if values.dtype.kind == "f":
        directory[_SAMPLE_FORMAT] = Tag(tags.SHORT, (SAMPLEFORMAT.IEEEFP,) * samples)
    return directory


def _raw_structure(sensor: Sensor, values: np.ndarray, compression: int) -> Directory:
    photometric = PHOTOMETRIC.LINEAR_RAW if sensor.pattern is None else PHOTOMETRIC.CFA
    return _structure(values, _MAIN_IMAGE, photometric, compression)


def _jpeg_preview(pixels: np.ndarray) -> _Image:
    directory = _structure(pixels, _PREVIEW, PHOTOMETRIC.YCBCR, COMPRESSION.JPEG) | {
        _STRIP_HEIGHT: Tag(tags.LONG, (len(pixels),)),
        _CHROMA_SUBSAMPLING: Tag(tags.SHORT, (2, 2)),
        dng.PREVIEW_COLOUR_SPACE: Tag(tags.LONG, (_SRGB,)),
    }
    jpeg = imagecodecs.jpeg8_encode(pixels, _PREVIEW_QUALITY, subsampling="420", optimize=True)
    return _Image(directory, [bytes(jpeg)])


def _lossless_jpeg(sensor: Sensor) -> _Image:
    """Each sample is predicted from the one to its left in its component, which is all that darktable can decode."""
    values = sensor.values
    components = _components(sensor.pattern, values.shape[1])
    tile = _tile_shape(values, components)
    chunks: list[bytes | memoryview] = []
    for part in _tiles(values, tile):
        samples = part.reshape(tile[0], tile[1] // components, -1)
        chunks.append(bytes(imagecodecs.jpeg8_encode(samples, lossless=True, predictor=1, bitspersample=16)))
    return _Image(_raw_structure(sensor, values, COMPRESSION.JPEG) | _tile_tags(tile), chunks)


def _components(pattern: np.ndarray | None, width: int) -> int:
    """The distance along a row at which most sites find their own colour: 2 for Bayer, and 3 for X-Trans."""
    if pattern is None:
        return 1
    distances = (1, 2, 3, 4) if width >= 6 * _TILE_STEP else (1, 2)
    return max(distances, key=lambda distance: np.count_nonzero(pattern == np.roll(pattern, distance, axis=1)))


def _deflated(sensor: Sensor) -> _Image:
    values = sensor.values.astype(np.float16) if sensor.half_floats else sensor.values
    tile = _tile_shape(values, 1)
    chunks: list[bytes | memoryview] = [
        zlib.compress(imagecodecs.floatpred_encode(part, axis=1).tobytes()) for part in _tiles(values, tile)
    ]
    directory = _raw_structure(sensor, values, COMPRESSION.ADOBE_DEFLATE) | _tile_tags(tile)
    directory[_PREDICTOR] = Tag(tags.SHORT, (PREDICTOR.FLOATINGPOINT,))
    return _Image(directory, chunks)


def _tile_shape(values: np.ndarray, components: int) -> tuple[int, int]:
    """The sides that need the least padding, among those that LibRaw decodes properly."""
    height, width = values.shape[:2]

    def best(length: int, sides: list[int]) -> int:
        large = [side for side in sides if 2 * side >= max(sides)]
        return min(reversed(large), key=lambda side: -length % side)

    heights = list(range(_TILE_STEP, min(max(height, _TILE_STEP), _TILE_SIDE) + 1, _TILE_STEP))
    # LibRaw scrambles a tile that is wider than the image, or whose width times its components is the image's.
    widths = [
        side
        for side in range(_TILE_STEP, min(width, _TILE_SIDE) + 1, _TILE_STEP)
        if side % components == 0 and (components == 1 or side * components != width)
    ]
    return best(height, heights), best(width, widths or [_TILE_STEP])


def _tiles(values: np.ndarray, tile: tuple[int, int]) -> Iterator[np.ndarray]:
    for top in range(0, values.shape[0], tile[0]):
        for left in range(0, values.shape[1], tile[1]):
            part = np.atleast_3d(values[top : top + tile[0], left : left + tile[1]])
            yield np.pad(part, [(0, tile[0] - part.shape[0]), (0, tile[1] - part.shape[1]), (0, 0)])


def _tile_tags(tile: tuple[int, int]) -> Directory:
    return {_TILE_HEIGHT: Tag(tags.LONG, tile[:1]), _TILE_WIDTH: Tag(tags.LONG, tile[1:])}


class _Writer:
    """A classic TIFF file, built from the leaves up, so that every offset is known when it is needed."""

    def __init__(self, byteorder: str) -> None:
        self._byteorder = byteorder
        self._blocks: list[bytes | memoryview] = []
        self._length = 8

    def add_image(self, image: _Image) -> int:
        """Returns the offset of its directory."""
        offsets = Tag(tags.LONG, tuple(map(self._add, image.chunks)))
        lengths = Tag(tags.LONG, tuple(map(len, image.chunks)))
        if _TILE_WIDTH in image.directory:
            return self._add_directory(image.directory | {_TILE_OFFSETS: offsets, _TILE_LENGTHS: lengths})
        return self._add_directory(image.directory | {_STRIP_OFFSETS: offsets, _STRIP_LENGTHS: lengths})

    def finished(self, first_directory: int) -> bytes:
        mark = b"II" if self._byteorder == "<" else b"MM"
        return b"".join([mark, self._packed("HI", 42, first_directory), *self._blocks])

    def _add(self, block: bytes | memoryview) -> int:
        offset = self._length
        padding = bytes(len(block) % 2)
        self._blocks += [block, padding]
        self._length += len(block) + len(padding)
        if self._length >= 2**32:
            raise InputError("it is too large for a DNG, which ends at 4 GiB")
        return offset

    def _add_directory(self, directory: Directory) -> int:
        entries = [
            self._entry(code, tag)
            for code, tag in sorted(directory.items())
            if tag.value and tag.datatype in _CLASSIC_TYPES
        ]
        return self._add(self._packed("H", len(entries)) + b"".join(entries) + bytes(4))

    def _entry(self, code: int, tag: Tag) -> bytes:
        datatype, value = tag
        if isinstance(value, dict):
            value = (self._add_directory(value),)
        item = TIFF.DATA_FORMATS[datatype]
        data = value if isinstance(value, bytes) else self._packed(f"{len(value)}{item[-1]}", *value)
        field = data.ljust(4, b"\0") if len(data) <= 4 else self._packed("I", self._add(data))
        return self._packed("HHI", code, datatype, len(data) // struct.calcsize(self._byteorder + item)) + field

    def _packed(self, layout: str, *values: float) -> bytes:
        return struct.pack(self._byteorder + layout, *values)
