"""Reading the camera makers' own raw formats, through LibRaw. What it knows of a camera becomes DNG's tags."""

from dataclasses import replace
from typing import Any

import numpy as np
import rawpy

from pksvd_cli.files.codecs import Codec, InputFile, Opened, colour_check, developing, libraw, raw_levels
from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.raw_containers import check_length, check_whole, is_phase_one
from pksvd_cli.files.codecs.raw_exif import exposure_details, shot_details
from pksvd_cli.files.codecs.sensor import Match, Sensor, raw_layout
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.formats import DNG, RAW, TIFF, Format
from pksvd_cli.files.layout import Header, flat_layout
from pksvd_cli.files.limits import check_size
from pksvd_cli.files.series import Series

_DEVELOPED = "we cannot make a DNG of this camera's data, so LibRaw developed it to sRGB before it was denoised"
_UNKNOWN_COLOURS = "LibRaw does not know this camera's colours, so they may be dull or wrong: a newer rawpy may help"
_LEFT_OUT = "the camera's previews are left out, as are any further frames, corrections and settings in its own format"
# The EXIF orientation for each of LibRaw's flips.
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
_D65 = 21
_SECOND_GREEN = 3


def open_image(source: InputFile) -> Opened:
    """rawpy says what kind of sensor a file is from only once it has unpacked the values."""
    content = source.stream.read()
    check_length(content)
    with libraw.opened(content) as raw:
        # Asking for anything but its sizes decodes the file.
        declared = flat_layout(raw.sizes.raw_height, raw.sizes.raw_width, "grey", dtype=np.uint16)
        check_size(Header(RAW, (declared,)), source.max_pixels)
        check_whole(content, raw.sizes.raw_height * raw.sizes.raw_width)
        details, byteorder = shot_details(content)
        details = _with_exposure(details, raw)
        details[tags.ORIENTATION] = Tag(tags.SHORT, (_ORIENTATIONS[raw.sizes.flip % 8],))
        if not _fits_dng(raw):
            return _as_picture(content, raw, details)
        area = _active_area(raw)
    layout = raw_layout(area, 1, np.uint16, details)

    def load() -> list[Series]:
        return [_sensor(content, details, byteorder).series(layout)]

    return Opened([layout], load, [_LEFT_OUT])


def _with_exposure(details: Directory, raw: Any) -> Directory:
    """LibRaw also finds the exposure where a maker keeps it outside EXIF."""
    own = details[tags.EXIF].value if tags.EXIF in details else {}
    return details | {tags.EXIF: Tag(tags.LONG, exposure_details(raw) | own)}


def _active_area(raw: Any) -> tuple[slice, slice]:
    sizes = raw.sizes
    rows = slice(sizes.top_margin, sizes.top_margin + sizes.height)
    columns = slice(sizes.left_margin, sizes.left_margin + sizes.width)
    return rows, columns


def _is_diagonal(raw: Any) -> bool:
    """Fujifilm's old sensors give a picture that is larger than their data."""
    rows, columns = _active_area(raw)
    return bool(rows.stop > raw.sizes.raw_height or columns.stop > raw.sizes.raw_width)


def _fits_dng(raw: Any) -> bool:
    """Whether it is an upright mosaic of red, green and blue, whose colours LibRaw knows."""
    is_mosaic = raw.raw_type == rawpy.RawType.Flat and len(raw.raw_pattern) > 1
    return is_mosaic and raw.color_desc == b"RGBG" and not _is_diagonal(raw) and bool(raw.rgb_xyz_matrix.any())


def _as_picture(content: bytes, raw: Any, details: Directory) -> Opened:
    def pixels() -> np.ndarray:
        with libraw.opened(content) as again:
            return libraw.develop(again, gamma=libraw.SRGB_CURVE, output_bps=16)[..., :3]

    shape: tuple[int, ...] = (raw.sizes.height, raw.sizes.width, raw.num_colors)
    if _is_diagonal(raw) or raw.sizes.pixel_aspect != 1:
        shape = pixels().shape
    layout = developing.picture_layout(shape, np.dtype(np.uint16), details[tags.ORIENTATION].value[0])
    layout = replace(layout, developed=True)
    notes = [_DEVELOPED]
    if raw.num_colors > 1 and not (raw.rgb_xyz_matrix.any() or raw.color_matrix.any()):
        notes.append(_UNKNOWN_COLOURS)

    def load() -> list[Series]:
        return [Series(np.array(pixels()).reshape(layout.shape), layout, developing.picture_metadata(details))]

    return Opened([layout], load, notes)


def _sensor(content: bytes, details: Directory, byteorder: str) -> Sensor:
    names = _names(details)
    with libraw.opened(content) as raw:
        area = _active_area(raw)
        sites = _sites(raw, area)
        directory = details | names | _geometry(raw, area, sites)
        if is_phase_one(content):
            values, black, white = raw_levels.corrected_by_libraw(raw, area, sites)
        else:
            values = raw.raw_image.copy()
            black = np.take(raw.black_level_per_channel, sites)
            white = raw_levels.white_level(raw, values[area], tags.text(names, dng.CAMERA_MODEL))
        # LibRaw is given the better white level too, which it counts from the least black.
        colours = colour_check.colours(libraw.develop_small(raw, user_sat=white - int(black.min())))
        directory |= _levels(black, white) | _colour(raw)
    sensor = colour_check.checked(Sensor(values, area, directory, byteorder), colours)
    if sensor.match is Match.DIFFERENT and not is_phase_one(content):
        return replace(sensor, original=content)
    return sensor


def _sites(raw: Any, area: tuple[slice, slice]) -> np.ndarray:
    """LibRaw's colours, with 3 for the second green. DNG counts the pattern from the active area's corner."""
    rows, columns = (range(span.start, span.start + len(raw.raw_pattern)) for span in area)
    return np.array([[raw.raw_color(row, column) for column in columns] for row in rows])


def _geometry(raw: Any, area: tuple[slice, slice], sites: np.ndarray) -> Directory:
    sizes = raw.sizes
    rows, columns = area
    directory = {
        dng.PATTERN_SIZE: Tag(tags.SHORT, sites.shape),
        dng.PATTERN: Tag(tags.BYTE, np.where(sites == _SECOND_GREEN, 1, sites).astype(np.uint8).tobytes()),
        dng.ACTIVE_AREA: Tag(tags.LONG, (rows.start, columns.start, rows.stop, columns.stop)),
    }
    if sizes.pixel_aspect != 1:
        directory[dng.DEFAULT_SCALE] = dng.rationals([max(sizes.pixel_aspect, 1), max(1 / sizes.pixel_aspect, 1)])
    left = sizes.crop_left_margin - columns.start
    top = sizes.crop_top_margin - rows.start
    if 0 <= left < left + sizes.crop_width <= sizes.width and 0 <= top < top + sizes.crop_height <= sizes.height:
        directory[dng.CROP_ORIGIN] = Tag(tags.LONG, (left, top))
        directory[dng.CROP_SIZE] = Tag(tags.LONG, (sizes.crop_width, sizes.crop_height))
    return directory


def _levels(black: np.ndarray, white: int) -> Directory:
    if not np.ptp(black):
        black = black[:1, :1]
    return {
        dng.BLACK_SIZE: Tag(tags.SHORT, black.shape),
        dng.BLACK: Tag(tags.LONG, tuple(black.ravel().tolist())),
        dng.WHITE: Tag(tags.LONG, (white,)),
    }


def _colour(raw: Any) -> Directory:
    """Of a file that has just been developed. Only then are the gains known that some cameras leave to a developer."""
    gains = np.array(raw.auto_whitebalance[:3])
    if not (np.isfinite(gains).all() and gains.min() > gains.max() / 1000):
        raise ValueError("its white balance is damaged")
    return {
        dng.COLOUR_MATRIX: dng.rationals(raw.rgb_xyz_matrix[:3], tags.SIGNED_RATIONAL),
        dng.ILLUMINANT: Tag(tags.SHORT, (_D65,)),
        dng.NEUTRAL: dng.rationals(gains[1] / gains, unit=1_000_000),
    }


def _names(details: Directory) -> Directory:
    make = tags.text(details, dng.MAKE).strip()
    model = tags.text(details, dng.MODEL).strip()
    brand = make.partition(b" ")[0]
    name = model if model.lower().startswith(brand.lower()) else brand + b" " + model
    return {
        dng.VERSION: Tag(tags.BYTE, bytes([1, 4, 0, 0])),
        dng.OLDEST_READER: Tag(tags.BYTE, bytes([1, 1, 0, 0])),
        dng.CAMERA_MODEL: Tag(tags.ASCII, (name or b"Unknown camera") + b"\0"),
    }


def _stand_in(header: Header) -> Format:
    return TIFF if header.layouts[0].developed else DNG


CODEC = Codec(open_image, stand_in=_stand_in)
