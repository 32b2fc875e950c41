"""JPEG, through Pillow: it gets CMYK right."""

import io
import struct
from dataclasses import replace
from math import inf
from numbers import Real
from typing import BinaryIO

from PIL.JpegImagePlugin import JpegImageFile

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, jpeg_xmp, mpf, pillow, xmp_attachments
from pksvd_cli.files.codecs.gain_map import ISO_PREFIX, GainMap, is_gain_map
from pksvd_cli.files.codecs.jpeg_segments import ICC_PREFIX, MAX_CONTENT, XMP_PREFIX, application_segment, contents
from pksvd_cli.files.codecs.jpeg_stream import check_whole, with_picture_of
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series
from pksvd_cli.storage.failures import reading

_LEAST_QUALITY = 95
_RESOLUTIONS = (282, 283)
_RESOLUTION_UNIT = 296
# Where JFIF's two densities lie in a file that starts with that segment.
_DENSITIES = 14
_MOST_DENSITY = 65535
_PHOTOSHOP = 13
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
_IPTC_RESOURCE = 0x0404
# Segments that are written afresh, from the encoder's settings or from Metadata's own fields.
_REWRITTEN = (b"JFIF\0", b"JFXX\0", b"Adobe", ICC_PREFIX, pillow.EXIF_PREFIX, mpf.PREFIX, ISO_PREFIX)

_Segment = tuple[int, bytes]


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    image = JpegImageFile(stream)
    segments = [(int(name[3:]), content) for name, content in image.applist if name.startswith("APP")]
    notes = []
    if any(map(_is_credential, segments)):
        notes.append("its content credentials (C2PA) are left out, since they sign the original pixels")
    metadata = _metadata(image, segments)
    opened = pillow.opened(image, metadata)

    def load() -> list[Series]:
        stream.seek(0)
        content = stream.read()
        check_whole(content)
        gain_map, trailer_notes = _read_trailer(content, image.size, metadata.exif)
        notes.extend(trailer_notes)
        return [replace(series, metadata=replace(metadata, gain_map=gain_map)) for series in opened.load()]

    return Opened(opened.layouts, load, notes)


def _metadata(image: JpegImageFile, segments: list[_Segment]) -> Metadata:
    kept = [each for each in segments if not (each[1].startswith(_REWRITTEN) or _is_credential(each))]
    packet, kept = _split_xmp(jpeg_xmp.without(kept, xmp_attachments.is_external))
    metadata = pillow.common_metadata(image.info | {"xmp": packet})
    unit = image.info.get("jfif_unit")
    density = image.info.get("jfif_density", (1, 1))
    return replace(
        metadata,
        dpi=metadata.dpi if unit in (1, 2) else _exif_dpi(metadata.exif),
        aspect=density if unit == 0 and density[0] != density[1] else None,
        iptc=image.info.get("photoshop", {}).get(_IPTC_RESOURCE),
        comment=b"\n".join(content for name, content in image.applist if name == "COM") or None,
        quality=_quality_to_match(image.quantization[min(image.quantization)]),
        jpeg_segments=tuple(kept),
        jpeg_xmp=packet if jpeg_xmp.has_extension(kept) else None,
    )


def _split_xmp(segments: list[_Segment]) -> tuple[bytes | None, list[_Segment]]:
    """The main XMP packet, and the other segments. Some programs add a small packet beside the one that is there."""
    packets = [each for each in segments if each[1].startswith(XMP_PREFIX)]
    if not packets:
        return None, segments
    longest = max(packets, key=lambda each: len(each[1]))
    return longest[1].removeprefix(XMP_PREFIX), [each for each in segments if each is not longest]


def _read_trailer(content: bytes, size: tuple[int, int], exif: bytes | None) -> tuple[GainMap | None, list[str]]:
    """The gain map, and notes on whatever else follows the main picture."""
    trailer = mpf.trailer(content)
    others = list(trailer.pictures)
    gain_map = None
    notes = []
    if picture := next(filter(is_gain_map, others), None):
        others.remove(picture)
        try:
            with reading("gain map"):
                gain_map = GainMap.read(picture, size, contents(content, XMP_PREFIX), exif)
        except InputError:
            notes.append("its HDR gain map is damaged, and is left out")
    if others:
        notes.append("its second picture (a preview, depth map or 3D view) is left out")
    if trailer.is_cut_short:
        notes.append("its second picture (an HDR gain map or a preview) is cut short, and is left out")
    if trailer.has_other_data:
        notes.append("the data after the picture (a motion photo's video, or a maker's extras) is left out")
    return gain_map, notes


def _exif_dpi(exif: bytes | None) -> tuple[float, float] | None:
    """Pillow takes the horizontal figure for both, any unit for inches, and no figure for 72."""
    fields = pillow.exif_fields(exif)
    inches = {2: 1.0, 3: 2.54}.get(fields.get(_RESOLUTION_UNIT, 2), 0)
    across, down = (inches * float(dots) if isinstance(dots := fields.get(code), Real) else 0 for code in _RESOLUTIONS)
    return (across, down) if 0 < across < inf and 0 < down < inf else None


def _quality_to_match(luminance_table: list[int]) -> int:
    """Never coarser than the source. The standard table's mean step is 1.15 for each point below 100."""
    return max(_LEAST_QUALITY, min(100, round(100.5 - sum(luminance_table) / 64 / 1.15)))


def _is_credential(segment: _Segment) -> bool:
    return segment[0] == 11 and segment[1].startswith(b"JP")


def _is_photoshop(segment: _Segment) -> bool:
    return segment[0] == _PHOTOSHOP and segment[1].startswith(_PHOTOSHOP_PREFIX)


def write_image(series: list[Series], stream: BinaryIO) -> list[str]:
    layout = series[0].layout
    metadata = replace(series[0].metadata, xmp=series[0].metadata.jpeg_xmp or series[0].metadata.xmp)
    notes: list[str] = []
    if metadata.cropped:
        metadata, notes = _for_crop(metadata, (*metadata.cropped, layout.width, layout.height))
    if metadata.gain_map:
        metadata = _declaring(metadata, metadata.gain_map)
    main = io.BytesIO()
    pillow.save(
        series[0],
        main,
        "JPEG",
        quality=metadata.quality or _LEAST_QUALITY,
        subsampling="4:4:4",
        dpi=metadata.dpi if metadata.dpi and max(metadata.dpi) < _MOST_DENSITY else None,
        icc_profile=metadata.icc,
        comment=metadata.comment and _fitting(metadata.comment),
        extra=b"".join(application_segment(number, _fitting(content)) for number, content in _segments(metadata)),
    )
    if metadata.aspect and not metadata.dpi and layout.colour != "cmyk":
        main.seek(_DENSITIES)
        main.write(struct.pack(">HH", *metadata.aspect))
    stream.write(mpf.joined(main.getvalue(), metadata.gain_map.picture) if metadata.gain_map else main.getvalue())
    return notes


def _for_crop(metadata: Metadata, region: tuple[int, int, int, int]) -> tuple[Metadata, list[str]]:
    """With nothing that shows the whole picture, and a note if a picture had to go for that."""
    # Photoshop's segment holds a thumbnail and paths beside the IPTC records.
    segments = [each for each in metadata.jpeg_segments if not _is_photoshop(each)]
    if metadata.xmp:
        segments.insert(0, (1, XMP_PREFIX + metadata.xmp))
    edited = jpeg_xmp.without(segments, xmp_attachments.is_embedded_picture)
    notes = []
    if edited != segments:
        notes.append("the depth map or second picture in its XMP is left out, since it shows the whole picture")
    packet, edited = _split_xmp(edited)
    gain_map = metadata.gain_map and metadata.gain_map.cropped(*region)
    return replace(metadata, xmp=packet, jpeg_segments=tuple(edited), gain_map=gain_map), notes


def _declaring(metadata: Metadata, gain_map: GainMap) -> Metadata:
    """With all that viewers need in the main picture to find and apply the gain map."""
    metadata = replace(metadata, xmp=gain_map.declared_in(metadata.xmp))
    if declaration := gain_map.iso_declaration():
        metadata = replace(metadata, jpeg_segments=(*metadata.jpeg_segments, (2, declaration)))
    if gain_map.apple_maker_note:
        from pksvd_cli.files.codecs.apple_headroom import with_maker_note

        metadata = replace(metadata, exif=with_maker_note(metadata.exif, gain_map.apple_maker_note))
    return metadata


def _segments(metadata: Metadata) -> list[_Segment]:
    # Long EXIF goes on in further segments, as some phones write it.
    exif = metadata.exif or b""
    room = MAX_CONTENT - len(pillow.EXIF_PREFIX)
    segments = [(1, pillow.EXIF_PREFIX + exif[start : start + room]) for start in range(0, len(exif), room)]
    if metadata.xmp:
        segments.append((1, XMP_PREFIX + metadata.xmp))
    segments += metadata.jpeg_segments
    if metadata.iptc and not any(map(_is_photoshop, segments)):
        resource = struct.pack(">4sHHI", b"8BIM", _IPTC_RESOURCE, 0, len(metadata.iptc)) + metadata.iptc
        padding = bytes(len(resource) % 2)
        segments.append((_PHOTOSHOP, _PHOTOSHOP_PREFIX + resource + padding))
    return segments


def _fitting(content: bytes) -> bytes:
    if len(content) > MAX_CONTENT:
        raise InputError("its metadata is too long for JPEG: write PNG or TIFF, or use --strip-metadata")
    return content


def _stripped_copy(original: bytes, series: list[Series]) -> bytes:
    rewritten = io.BytesIO()
    write_image(series, rewritten)
    return with_picture_of(original, rewritten.getvalue())


CODEC = Codec(
    open_image,
    write_image,
    Capacity(
        metadata=("icc", "exif", "xmp", "iptc", "comment", "dpi", "aspect", "jpeg_segments", "gain_map"),
        colours=("grey", "rgb", "cmyk"),
        longest_side=65500,
        lossy=True,
    ),
    stripped_copy=_stripped_copy,
)
