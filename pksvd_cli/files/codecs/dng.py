"""DNG. LibRaw decodes the sensor's values, and every tag that describes them is written back."""

from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened, sensor
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff import RAW_PHOTOMETRICS, all_pages
from pksvd_cli.files.codecs.tiff_damage import check_pages
from pksvd_cli.files.codecs.tiff_series import NOT_COPIED
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.picture import Series

# What was true only of the old file: its previews, digests and identity, its noise, its JPEG XL settings, and the
# offsets of further colour profiles.
_OUTDATED = {*range(50966, 50974), 50781, 51111, 51114, 51041, 52553, 52554, 52555, 50933, 529, 532}
_INTERLEAVING = (50974, 50975, 52547)
_PREVIEW, _MASK = 1, 4


def open_image(stream: BinaryIO) -> Opened:
    with tags.quietly():
        file = TiffFile(stream)
        pages = all_pages(file)
        notes = check_pages(file, pages)
    raws = [page for page in pages if page.photometric in RAW_PHOTOMETRICS and page.subfiletype == 0]
    if not raws:
        raise ValueError("it holds no raw image")
    page = raws[0]
    if page.samplesperpixel not in (1, 3) or any(np.max(page.tags.valueof(code, 1)) > 1 for code in _INTERLEAVING):
        raise InputError(
            "this kind of DNG is not supported: develop it to a 16-bit TIFF first (darktable, RawTherapee)"
        )
    if any(each is not page and each.subfiletype != _PREVIEW for each in pages):
        notes.append("only the main raw image is kept, and not its masks, depth map or further frames")
    directory = _directory(file, page)
    top, left, bottom, right = page.tags.valueof(sensor.ACTIVE_AREA, (0, 0, page.imagelength, page.imagewidth))
    area = slice(top, min(bottom, page.imagelength)), slice(left, min(right, page.imagewidth))
    is_float = page.dtype is not None and page.dtype.kind == "f"
    layout = sensor.raw_layout(area, page.samplesperpixel, np.float32 if is_float else np.uint16, directory)

    def load() -> list[Series]:
        values = _stored_values(page, layout.dtype) if is_float or _is_recent(page) else _by_libraw(stream, page)
        return [sensor.Sensor(values, area, directory, file.byteorder).series(layout)]

    return Opened([layout], load, notes)


def write_image(series: list[Series], stream: BinaryIO) -> None:
    sensor.write_dng(series[0], stream)


def _directory(file: TiffFile, page: TiffPage) -> Directory:
    """The first directory describes the shot, and the raw image's own describes its values."""
    directory = tags.read_directory(file.pages.first) | tags.read_directory(page)
    if sensor.WHITE not in directory and page.dtype is not None and page.dtype.kind == "u":
        # The default goes by the depth, which changes.
        directory[sensor.WHITE] = Tag(tags.LONG, (2**page.bitspersample - 1,) * page.samplesperpixel)
    if sensor.WHITE in directory:
        directory[sensor.WHITE] = Tag(tags.LONG, tuple(map(round, tags.numbers(directory[sensor.WHITE]))))
    directory = tags.without(directory, NOT_COPIED | _OUTDATED | {sensor.LINEARISATION})
    return sensor.with_movable_maker_note(directory, tags.maker_note_offset(file), file.byteorder)


def _is_recent(page: TiffPage) -> bool:
    """LibRaw cannot read JPEG XL, and it applies the opcodes of lossy JPEG, which would then count twice."""
    lossless = COMPRESSION.NONE, COMPRESSION.JPEG
    return page.compression not in lossless or (page.photometric == PHOTOMETRIC.LINEAR_RAW and page.bitspersample == 8)


def _stored_values(page: TiffPage, dtype: np.dtype) -> np.ndarray:
    values, table = page.asarray(), page.tags.valueof(sensor.LINEARISATION)
    values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else values
    return np.array(values if table is None else np.take(table, values, mode="clip"), dtype, order="C")


def _by_libraw(stream: BinaryIO, page: TiffPage) -> np.ndarray:
    """They come linearised."""
    with sensor.opened_in_libraw(stream) as raw:
        values = np.atleast_3d(raw.raw_image)[: page.imagelength, : page.imagewidth, : page.samplesperpixel]
        return (values[..., 0] if page.samplesperpixel == 1 else values).copy()
