"""A picture from a camera's raw data, for the formats that hold no raw data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import numpy as np
import rawpy
from scipy import ndimage

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import libraw
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.dng_encoding import plain_dng
from pksvd_cli.files.codecs.sensor import Match, Sensor
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.formats import RAW, Format
from pksvd_cli.files.layout import Layout, flat_layout
from pksvd_cli.files.metadata import Container, Metadata
from pksvd_cli.files.series import Series

ADVICE = "develop it to a 16-bit TIFF first (darktable, RawTherapee)"
_COLOUR_SPACE = 40961
_SRGB = 1
_TOP = 65535


class _LeftBehind(Container):
    """What only raw data has a use for. No format that we write takes it, so each picture gets a note on it."""

    format: ClassVar[Format] = RAW
    content: ClassVar[str] = "any maker note, previews and lens corrections of the raw file"


def developed(series: Series, dtype: np.dtype) -> Series:
    """In sRGB, with the camera's white balance. The exposure stays, so that no highlight is lost."""
    if series.layout.developed:
        if dtype == series.layout.dtype:
            return series
        return series.with_pixels(((series.pixels + np.uint32(128)) // 257).astype(dtype))
    sensor = Sensor.of(series)
    if sensor.match is Match.DIFFERENT and sensor.original is None:
        raise InputError(f"nothing was written, since it would not have the colours of the original: {ADVICE}")
    with failing_clearly(), libraw.opened(sensor.original or plain_dng(adapted(sensor))) as raw:
        if sensor.original:
            raw.raw_image[...] = sensor.values
        pixels = libraw.develop(raw, gamma=libraw.SRGB_CURVE, output_bps=8 * dtype.itemsize)
    pixels = default_crop(pixels, sensor)
    layout = picture_layout(pixels.shape, dtype, series.layout.orientation)
    return Series(pixels.reshape(layout.shape), layout, picture_metadata(sensor.directory))


@contextmanager
def failing_clearly() -> Iterator[None]:
    try:
        yield
    except rawpy.LibRawError as error:
        raise InputError(f"LibRaw cannot develop it: {ADVICE}") from error


def picture_layout(shape: tuple[int, ...], dtype: np.dtype, orientation: int) -> Layout:
    """For LibRaw's (H, W, colours)."""
    layout = flat_layout(shape[0], shape[1], "grey" if shape[2] == 1 else "rgb", dtype=dtype)
    return replace(layout, orientation=orientation)


def picture_metadata(directory: Directory) -> Metadata:
    """What is still true of the shot once it is developed."""
    directory = tags.for_crop(directory)
    if tags.EXIF in directory:
        details = tags.without(directory[tags.EXIF].value, [tags.MAKER_NOTE, tags.INTEROPERABILITY])
        details[_COLOUR_SPACE] = Tag(tags.SHORT, (_SRGB,))
        directory[tags.EXIF] = Tag(tags.LONG, details)
    return Metadata(
        exif=tags.exif_block(directory),
        xmp=tags.text(directory, tags.XMP) or None,
        iptc=directory[tags.IPTC].value if tags.IPTC in directory else None,
        container=_LeftBehind(),
    )


def default_crop(picture: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Of a picture of the active area, which LibRaw may have halved, or stretched to square pixels."""
    sides = sensor.values[sensor.area].shape[:2]
    region = []
    for span, side, length in zip(dng.default_crop(sensor.directory, *sides), sides, picture.shape, strict=False):
        # LibRaw drops a row or a column of some mosaics, which is no change of scale.
        scale = 1 if abs(length - side) <= 2 else length / side
        start = min(round(span.start * scale), length - 1)
        region.append(slice(start, max(round(span.stop * scale), start + 1)))
    return picture[tuple(region)]


def adapted(sensor: Sensor) -> Sensor:
    """In a form that LibRaw develops properly. Most sensors are returned as they are."""
    if sensor.values.dtype.kind == "f":
        sensor = _as_integers(sensor)
    if sensor.cfa is not None and sensor.cfa.shape not in ((2, 2), (6, 6)):
        sensor = _interpolated(sensor, sensor.cfa)
    return sensor


def _as_integers(sensor: Sensor) -> Sensor:
    """LibRaw would scale floats by the brightest of them."""
    white = dng.numbers_of(sensor.directory, dng.WHITE, 1)
    scale = _TOP / max(white.max(), 1)
    values = np.rint(np.nan_to_num(sensor.values).clip(0, _TOP / scale) * np.float32(scale)).astype(np.uint16)
    black = dng.numbers_of(sensor.directory, dng.BLACK, 0)
    directory = tags.without(sensor.directory, dng.BLACK_DELTAS)
    directory[dng.BLACK] = dng.rationals((black * scale).clip(0, _TOP))
    directory[dng.WHITE] = dng.rationals((white * scale).clip(1, _TOP))
    return replace(sensor, values=values, directory=directory)


def _interpolated(sensor: Sensor, cfa: np.ndarray) -> Sensor:
    """LibRaw misreads patterns such as quad Bayer. Each colour becomes a weighted mean of its nearest sites."""
    mosaic = sensor.values[sensor.area]
    sites = np.pad(cfa, [(0, side) for side in mosaic.shape], "wrap")[: mosaic.shape[0], : mosaic.shape[1]]
    sigma = max(cfa.shape) / 6
    values = np.empty((*mosaic.shape, 3), np.uint16)
    for colour in range(3):
        is_own = sites == colour
        sums = ndimage.gaussian_filter(mosaic * is_own, sigma, output=np.float32)
        weights = ndimage.gaussian_filter(is_own, sigma, output=np.float32)
        values[..., colour] = np.where(is_own, mosaic, np.rint(sums / weights.clip(1e-9)).clip(0, _TOP))
    of_mosaic = (dng.PATTERN, dng.PATTERN_SIZE, dng.PLANE_COLOURS, dng.ACTIVE_AREA, dng.BLACK_SIZE, *dng.BLACK_DELTAS)
    directory = tags.without(sensor.directory, of_mosaic)
    directory[dng.BLACK] = dng.rationals(dng.numbers_of(directory, dng.BLACK, 0).mean().clip(0, _TOP))
    return replace(sensor, values=values, directory=directory)
