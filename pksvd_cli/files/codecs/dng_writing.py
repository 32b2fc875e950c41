"""Writing a DNG with a preview, once LibRaw has seen the original's colours in it."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
import rawpy

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import colour_check, developing
from pksvd_cli.files.codecs.dng_encoding import compressed_dng
from pksvd_cli.files.codecs.sensor import Match, Sensor
from pksvd_cli.files.series import Series

_PREVIEW_SIDE = 1920
_HALF_FLOAT_MAX = float(np.finfo(np.float16).max)
_DIFFERS = "no DNG was written, since it would not develop to the colours of the original"
_UNCHECKED = "LibRaw cannot develop this kind of DNG properly, so the result's colours were not compared with it"
_WHOLE_FRAME = "the DNG still holds the whole frame, and the crop is what a developer shows by default"


def write_image(series: list[Series], stream: BinaryIO) -> list[str]:
    sensor = Sensor.of(series[0])
    if sensor.match is Match.DIFFERENT:
        raise InputError(f"{_DIFFERS}: {'use --format tif' if sensor.original else developing.ADVICE}")
    if sensor.half_floats:
        sensor = replace(sensor, values=sensor.values.clip(-_HALF_FLOAT_MAX, _HALF_FLOAT_MAX))
    with developing.failing_clearly():
        expected, preview = _colours_and_preview(sensor)
        content = compressed_dng(sensor, preview)
    try:
        is_faithful = colour_check.is_faithful(content, sensor, expected)
    except rawpy.LibRawError:
        is_faithful = False
    if not is_faithful:
        raise InputError(f"{_DIFFERS}: use --format tif")
    stream.write(content)

    notes = []
    if sensor.match is Match.UNKNOWN:
        notes.append(_UNCHECKED)
    if series[0].metadata.cropped:
        notes.append(_WHOLE_FRAME)
    return notes


def _colours_and_preview(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """One development gives both, unless LibRaw needs the values in another form to show them properly."""
    reference = replace(sensor, directory=sensor.compared)
    picture = colour_check.small_picture(reference)
    expected = colour_check.colours(picture)
    if (adapted := developing.adapted(reference)) is not reference:
        picture = colour_check.small_picture(adapted)
    return expected, _preview(developing.default_crop(picture, sensor), max(sensor.values.shape[:2]))


def _preview(linear: np.ndarray, sensor_side: int) -> np.ndarray:
    """8-bit sRGB. It is smaller than the raw image, since some programs take the largest image for the raw one."""
    scale = min(1, min(_PREVIEW_SIDE, sensor_side / 2) / max(linear.shape[:2]))
    height, width = (max(1, round(scale * side)) for side in linear.shape[:2])
    levels = np.rint(colour_check.resized(linear, height, width)).astype(np.uint16)
    light = np.linspace(0, 1, 2**16)
    # The transfer function of IEC 61966-2-1.
    curve = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[...] = np.rint(255 * curve).astype(np.uint8)[levels[..., :3]]
    return pixels
