"""A camera's raw data in the terms of DNG 1.4: all that the sensor read, and the tags that a developer needs."""

import io
import struct
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
import rawpy
import tifffile

from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs import tiff_writing
from pksvd_cli.files.codecs.tiff_storage import TiffStorage
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.formats import DNG, Format
from pksvd_cli.files.layout import Layout, flat_layout
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series

MAKE, MODEL, PATTERN_SIZE, PATTERN = 271, 272, 33421, 33422
VERSION, OLDEST_READER, CAMERA_MODEL, LINEARISATION = 50706, 50707, 50708, 50712
BLACK_SIZE, BLACK, WHITE, DEFAULT_SCALE, CROP_ORIGIN, CROP_SIZE = 50713, 50714, 50717, 50718, 50719, 50720
COLOUR_MATRIX, NEUTRAL, PRIVATE_DATA, ILLUMINANT, ACTIVE_AREA = 50721, 50728, 50740, 50778, 50829
# Serial number, lens, private data, and the name and bytes of the original file.
_PERSONAL_DNG_TAGS = (50735, 50736, PRIVATE_DATA, 50827, 50828)
_COLOUR_SPACE = 40961


@dataclass(frozen=True)
class Sensor:
    """`values` includes the masked margins. `area` is the part that saw the scene, which is denoised."""

    values: np.ndarray
    area: tuple[slice, slice]
    directory: Directory
    byteorder: str = "<"
    format: ClassVar[Format] = DNG
    content: ClassVar[str] = "the camera's levels, colour matrices and EXIF"

    def without_descriptions(self) -> Self:
        needed = {code for code in self.directory if code >= VERSION} - set(_PERSONAL_DNG_TAGS)
        needed |= {tags.ORIENTATION, MAKE, MODEL, PATTERN_SIZE, PATTERN}
        return replace(self, directory=tags.only(self.directory, needed))

    def series(self, layout: Layout) -> Series:
        white = min(self.directory[WHITE].value) if WHITE in self.directory else None
        # Floats have no ceiling, and their white level is only a scale.
        saturation = white if layout.dtype.kind == "u" else None
        return Series(self.values[self.area], layout, Metadata(container=self), saturation=saturation)


def raw_layout(area: tuple[slice, slice], samples: int, dtype: type | np.dtype, directory: Directory) -> Layout:
    height, width = (span.stop - span.start for span in area)
    orientation = directory[tags.ORIENTATION].value[0] if tags.ORIENTATION in directory else 1
    layout = flat_layout(height, width, "grey" if samples == 1 else "rgb", dtype=dtype)
    return replace(layout, raw=True, orientation=orientation if orientation in range(1, 9) else 1)


def opened_in_libraw(stream: BinaryIO) -> Any:
    stream.seek(0)
    raw = rawpy.RawPy()
    raw.open_buffer(stream)
    return raw


def rationals(values: Any, datatype: int = tags.RATIONAL, unit: int = 10_000) -> Tag:
    return Tag(datatype, tuple(part for value in np.ravel(values) for part in (round(float(value) * unit), unit)))


def with_movable_maker_note(directory: Directory, offset: int | None, byteorder: str) -> Directory:
    """Many maker notes count from the start of their file. DNG's private data can say where they used to lie."""
    details = directory[tags.EXIF].value if tags.EXIF in directory else {}
    if offset is None or tags.MAKER_NOTE not in details or PRIVATE_DATA in directory:
        return directory
    note = (b"II" if byteorder == "<" else b"MM") + struct.pack(">I", offset) + details[tags.MAKER_NOTE].value
    return directory | {
        tags.EXIF: Tag(tags.LONG, tags.without(details, [tags.MAKER_NOTE])),
        PRIVATE_DATA: Tag(tags.BYTE, b"Adobe\0MakN" + struct.pack(">I", len(note)) + note),
    }


def write_dng(series: Series, stream: BinaryIO) -> None:
    """One uncompressed image and no preview, which every reader of DNG takes."""
    sensor = series.metadata.container
    assert isinstance(sensor, Sensor)
    values, directory = sensor.values, sensor.directory | {254: Tag(tags.LONG, (0,))}
    if series.pixels.base is not values:
        values = values.copy()
        values[sensor.area][_place(series)] = series.pixels
    if series.metadata.cropped:
        # The rest stays, since the lens corrections count on the whole frame.
        size = series.layout.width, series.layout.height
        directory |= {CROP_ORIGIN: Tag(tags.LONG, series.metadata.cropped), CROP_SIZE: Tag(tags.LONG, size)}
    photometric = tifffile.PHOTOMETRIC.CFA if PATTERN in directory else tifffile.PHOTOMETRIC.LINEAR_RAW
    axes = "YXS"[: values.ndim]
    storage = TiffStorage(axes, photometric, pages=(directory,), compressed=False, byteorder=sensor.byteorder)
    tiff_writing.write_image([Series(values, Layout(values.shape, axes, values.dtype), Metadata(tiff=storage))], stream)


def _place(series: Series) -> tuple[slice, slice]:
    left, top = series.metadata.cropped or (0, 0)
    return slice(top, top + series.layout.height), slice(left, left + series.layout.width)


def developed(series: Series, dtype: np.dtype) -> Series:
    """In sRGB, with the camera's white balance. The exposure stays, so that no highlight is lost."""
    sensor, content = series.metadata.container, io.BytesIO()
    assert isinstance(sensor, Sensor)
    write_dng(series, content)
    with opened_in_libraw(content) as raw:
        del content
        pixels = raw.postprocess(
            use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92), user_flip=0, output_bps=8 * dtype.itemsize
        )
    pixels = pixels[_place(series) if series.metadata.cropped else _default_crop(sensor.directory)]
    pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    layout = flat_layout(pixels.shape[0], pixels.shape[1], "rgb" if pixels.ndim == 3 else "grey", dtype=dtype)
    directory = tags.for_crop(sensor.directory)
    if tags.EXIF in directory:
        details = tags.without(directory[tags.EXIF].value, [tags.MAKER_NOTE, tags.INTEROPERABILITY])
        directory[tags.EXIF] = Tag(tags.LONG, details | {_COLOUR_SPACE: Tag(tags.SHORT, (1,))})
    metadata = Metadata(exif=tags.exif_block(directory), xmp=tags.text(directory, tags.XMP) or None)
    return Series(pixels, replace(layout, orientation=series.layout.orientation), metadata)


def _default_crop(directory: Directory) -> tuple[slice, ...]:
    if CROP_ORIGIN not in directory or CROP_SIZE not in directory:
        return ()
    (left, top), (width, height) = (map(round, tags.numbers(directory[code])) for code in (CROP_ORIGIN, CROP_SIZE))
    return (slice(top, top + height), slice(left, left + width)) if width and height else ()
