"""Reading the camera makers' own raw formats, through LibRaw. What it knows of a camera becomes DNG's tags."""

from typing import Any, BinaryIO

import numpy as np
import rawpy

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened, sensor
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.raw_containers import check_whole, shot_details
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.picture import Series

_NO_DNG = (
    "this camera's sensor cannot be described in a DNG: develop it to a 16-bit TIFF first (darktable, RawTherapee)"
)
# The EXIF orientation for each of LibRaw's flips.
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
_D65 = 21


def open_image(stream: BinaryIO) -> Opened:
    raw = sensor.opened_in_libraw(stream)
    sizes = raw.sizes
    area = (
        slice(sizes.top_margin, sizes.top_margin + sizes.height),
        slice(sizes.left_margin, sizes.left_margin + sizes.width),
    )
    # Fujifilm's old diagonal sensors give a picture that is larger than their data.
    if area[0].stop > sizes.raw_height or area[1].stop > sizes.raw_width:
        raise InputError(_NO_DNG)
    turned = {tags.ORIENTATION: Tag(tags.SHORT, (_ORIENTATIONS[sizes.flip % 8],))}
    layout = sensor.raw_layout(area, 1, np.uint16, turned)

    def load() -> list[Series]:
        stream.seek(0)
        check_whole(content := stream.read())
        details, byteorder = shot_details(content)
        with raw:
            if raw.raw_type != rawpy.RawType.Flat or raw.color_desc != b"RGBG":
                raise InputError(_NO_DNG)
            directory = details | turned | _geometry(raw, area) | _levels(raw, area) | _colour(raw) | _names(details)
            return [sensor.Sensor(raw.raw_image.copy(), area, directory, byteorder).series(layout)]

    return Opened([layout], load)


def _sites(raw: Any, area: tuple[slice, slice]) -> np.ndarray:
    """LibRaw's colours, with 3 for the second green. DNG counts the pattern from the active area's corner."""
    rows, columns = (range(span.start, span.start + len(raw.raw_pattern)) for span in area)
    return np.array([[raw.raw_color(row, column) for column in columns] for row in rows])


def _geometry(raw: Any, area: tuple[slice, slice]) -> Directory:
    sizes, sites, (rows, columns) = raw.sizes, _sites(raw, area), area
    directory = {
        sensor.PATTERN_SIZE: Tag(tags.SHORT, sites.shape),
        sensor.PATTERN: Tag(tags.BYTE, np.where(sites == 3, 1, sites).astype(np.uint8).tobytes()),
        sensor.ACTIVE_AREA: Tag(tags.LONG, (rows.start, columns.start, rows.stop, columns.stop)),
    }
    if sizes.pixel_aspect != 1:
        directory[sensor.DEFAULT_SCALE] = sensor.rationals([max(sizes.pixel_aspect, 1), max(1 / sizes.pixel_aspect, 1)])
    left, top = sizes.crop_left_margin - columns.start, sizes.crop_top_margin - rows.start
    if 0 <= left < left + sizes.crop_width <= sizes.width and 0 <= top < top + sizes.crop_height <= sizes.height:
        directory[sensor.CROP_ORIGIN] = Tag(tags.LONG, (left, top))
        directory[sensor.CROP_SIZE] = Tag(tags.LONG, (sizes.crop_width, sizes.crop_height))
    return directory


def _levels(raw: Any, area: tuple[slice, slice]) -> Directory:
    black = np.take(raw.black_level_per_channel, _sites(raw, area))
    black = black if np.ptp(black) else black[:1, :1]
    # Some sensors saturate below LibRaw's level, and their highlights would turn pink. The camera's own level is safe.
    white, own = raw.white_level, min(raw.camera_white_level_per_channel or [0])
    if 0.75 * white < own <= raw.raw_image[area].max():
        white = min(white, own)
    return {
        sensor.BLACK_SIZE: Tag(tags.SHORT, black.shape),
        sensor.BLACK: Tag(tags.LONG, tuple(black.ravel().tolist())),
        sensor.WHITE: Tag(tags.LONG, (white,)),
    }


def _colour(raw: Any) -> Directory:
    matrix = raw.rgb_xyz_matrix[:3]
    if not matrix.any():
        raise InputError("LibRaw does not know this camera's colours: upgrade rawpy, or convert the file to DNG first")
    gains = next(
        np.array(each[:3]) for each in (raw.camera_whitebalance, raw.daylight_whitebalance) if min(each[:3]) > 0
    )
    return {
        sensor.COLOUR_MATRIX: sensor.rationals(matrix, tags.SIGNED_RATIONAL),
        sensor.ILLUMINANT: Tag(tags.SHORT, (_D65,)),
        sensor.NEUTRAL: sensor.rationals(gains[1] / gains, unit=1_000_000),
    }


def _names(details: Directory) -> Directory:
    make, model = (tags.text(details, code).strip() for code in (sensor.MAKE, sensor.MODEL))
    brand = make.partition(b" ")[0]
    name = model if model.lower().startswith(brand.lower()) else brand + b" " + model
    return {
        sensor.VERSION: Tag(tags.BYTE, bytes([1, 4, 0, 0])),
        sensor.OLDEST_READER: Tag(tags.BYTE, bytes([1, 1, 0, 0])),
        sensor.CAMERA_MODEL: Tag(tags.ASCII, (name or b"Unknown camera") + b"\0"),
    }
