"""JPEG, through Pillow: it gets CMYK right."""

import os
import re
import struct
from dataclasses import replace
from math import inf
from numbers import Real
from typing import BinaryIO

from PIL.JpegImagePlugin import JpegImageFile

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened, pillow
from pksvd_cli.files.codecs.jpeg_stream import check_whole
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series

_LEAST_QUALITY = 95
_SEGMENT_BYTES = 65533
_RESOLUTIONS, _RESOLUTION_UNIT = (282, 283), 296
# Where JFIF's two densities lie in a file that starts with that segment.
_DENSITIES = 14
_PHOTOSHOP, _PHOTOSHOP_PREFIX, _IPTC_RESOURCE = 13, b"Photoshop 3.0\0", 0x0404
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"

# Segments that are written afresh, from the encoder's settings or from Metadata's own fields.
_REWRITTEN = (b"JFIF\0", b"JFXX\0", b"Adobe", b"ICC_PROFILE\0", pillow.EXIF_PREFIX, _XMP_PREFIX)
_EXTRA_PICTURES = (b"MPF\0", b"urn:iso:std:iso:ts:21496")
# XMP that would send a viewer looking for a gain map or a video after the picture.
_XMP_POINTERS = re.compile(
    rb"<(G?Container:Directory|hdrgm:\w+)\b.*?</\1>"
    rb"""|\s(hdrgm:\w+|G?Camera:(MotionPhoto|MicroVideo)\w*)=("[^"]*"|'[^']*')""",
    re.DOTALL,
)


def open_image(stream: BinaryIO) -> Opened:
    image = JpegImageFile(stream)
    segments = [(int(name[3:]), content) for name, content in image.applist if name.startswith("APP")]
    notes = []
    if any(content.startswith(_EXTRA_PICTURES) for _, content in segments):
        notes.append("only the main picture is kept: its second picture (preview, gain map or 3D view) is left out")
    elif _has_trailer(stream):
        notes.append("the data after the picture (a motion photo's video, or a maker's extras) is left out")
    if any(_is_credential(*segment) for segment in segments):
        notes.append("its content credentials (C2PA) are left out, since they sign the original pixels")
    metadata = pillow.common_metadata(image.info)
    unit, density = image.info.get("jfif_unit"), image.info.get("jfif_density", (1, 1))
    metadata = replace(
        metadata,
        dpi=metadata.dpi if unit in (1, 2) else _exif_dpi(metadata.exif),
        aspect=density if unit == 0 and density[0] != density[1] else None,
        xmp=metadata.xmp and _XMP_POINTERS.sub(b"", metadata.xmp),
        iptc=image.info.get("photoshop", {}).get(_IPTC_RESOURCE),
        comment=b"\n".join(content for name, content in image.applist if name == "COM") or None,
        quality=_quality_to_match(image.quantization[min(image.quantization)]),
        jpeg_segments=tuple(
            (number, content)
            for number, content in segments
            if not content.startswith(_REWRITTEN + _EXTRA_PICTURES) and not _is_credential(number, content)
        ),
    )
    opened = pillow.opened(image, metadata)

    def load() -> list[Series]:
        stream.seek(0)
        check_whole(stream.read())
        return opened.load()

    return Opened(opened.layouts, load, notes)


def _exif_dpi(exif: bytes | None) -> tuple[float, float] | None:
    """Pillow takes the horizontal figure for both, any unit for inches, and no figure for 72."""
    fields = pillow.exif_fields(exif)
    inches = {2: 1.0, 3: 2.54}.get(fields.get(_RESOLUTION_UNIT, 2), 0)
    across, down = (inches * float(dots) if isinstance(dots := fields.get(code), Real) else 0 for code in _RESOLUTIONS)
    return (across, down) if 0 < across < inf and 0 < down < inf else None


def write_image(series: list[Series], stream: BinaryIO) -> None:
    metadata = series[0].metadata
    pillow.save(
        series[0],
        stream,
        "JPEG",
        quality=metadata.quality or _LEAST_QUALITY,
        subsampling="4:4:4",
        dpi=metadata.dpi if metadata.dpi and max(metadata.dpi) < 65535 else None,
        icc_profile=metadata.icc,
        comment=metadata.comment and _fitting(metadata.comment),
        extra=b"".join(
            struct.pack(">BBH", 0xFF, 0xE0 + number, len(content) + 2) + content
            for number, content in _segments(metadata)
        ),
    )
    if metadata.aspect and not metadata.dpi and series[0].layout.colour != "cmyk":
        stream.seek(_DENSITIES)
        stream.write(struct.pack(">HH", *metadata.aspect))


def _is_photoshop(segment: tuple[int, bytes]) -> bool:
    return segment[0] == _PHOTOSHOP and segment[1].startswith(_PHOTOSHOP_PREFIX)


def _segments(metadata: Metadata) -> list[tuple[int, bytes]]:
    # Long EXIF goes on in further segments, as some phones write it.
    exif, room = metadata.exif or b"", _SEGMENT_BYTES - len(pillow.EXIF_PREFIX)
    segments = [(1, pillow.EXIF_PREFIX + exif[start : start + room]) for start in range(0, len(exif), room)]
    segments += [(1, _fitting(_XMP_PREFIX + metadata.xmp))] if metadata.xmp else []
    # Photoshop's segment holds a thumbnail and paths of the whole picture beside the IPTC records.
    segments += [kept for kept in metadata.jpeg_segments if not (metadata.cropped and _is_photoshop(kept))]
    if metadata.iptc and not any(map(_is_photoshop, segments)):
        resource = struct.pack(">4sHHI", b"8BIM", _IPTC_RESOURCE, 0, len(metadata.iptc)) + metadata.iptc
        segments.append((_PHOTOSHOP, _fitting(_PHOTOSHOP_PREFIX + resource + b"\0" * (len(resource) % 2))))
    return segments


def _fitting(content: bytes) -> bytes:
    if len(content) > _SEGMENT_BYTES:
        raise InputError("its metadata is too long for JPEG: write PNG or TIFF, or use --strip-metadata")
    return content


def _quality_to_match(luminance_table: list[int]) -> int:
    """Never coarser than the source. The standard table's mean step is 1.15 for each point below 100."""
    return max(_LEAST_QUALITY, min(100, round(100.5 - sum(luminance_table) / 64 / 1.15)))


def _is_credential(number: int, content: bytes) -> bool:
    return number == 11 and content.startswith(b"JP")


def _has_trailer(stream: BinaryIO) -> bool:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - 4096))
    tail = stream.read().rstrip(b"\0\xff\r\n")
    return bool(tail) and not tail.endswith(b"\xff\xd9")
