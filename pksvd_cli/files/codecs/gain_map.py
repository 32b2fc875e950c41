"""A JPEG's HDR gain map: a second JPEG picture that says how much to brighten each pixel on an HDR screen.

Its parameters are in its own metadata, as Adobe's XMP (Ultra HDR), as an ISO 21496-1 segment, as Apple's XMP, or as
several of these. The main picture declares the map in the same ways.
"""

import io
import re
from dataclasses import dataclass, replace
from typing import Self

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from pksvd_cli.files.codecs import jpeg_segments, xmp
from pksvd_cli.files.codecs.jpeg_segments import ICC_PREFIX, XMP_PREFIX, application_segment
from pksvd_cli.files.codecs.jpeg_stream import check_whole
from pksvd_cli.files.codecs.xmp_attachments import (
    ADOBE_GAIN_MAP,
    APPLE_GAIN_MAP,
    APPLE_PIXEL_DATA,
    CONTAINER,
    CONTAINER_ITEM,
)

ISO_PREFIX = b"urn:iso:std:iso:ts:21496:-1\0"

_APPLE_TYPE = b"urn:com:apple:photo:2020:aux:hdrgainmap"
_NAMESPACES = {
    b"hdrgm": ADOBE_GAIN_MAP,
    b"HDRGainMap": APPLE_GAIN_MAP,
    b"apdi": APPLE_PIXEL_DATA,
}
_PREFIXES = {namespace: prefix for prefix, namespace in _NAMESPACES.items()}
_PARAMETERS = re.compile(
    rb"hdrgm:(Version|BaseRenditionIsHDR|GainMap(Min|Max)|Gamma|Offset[SH]DR|HDRCapacity(Min|Max))"
    rb"|HDRGainMap:HDRGainMap(Version|Headroom)"
    rb"|apdi:(AuxiliaryImageType|(Native|Stored)Format|(Int|Float)(Min|Max)Value)"
)
_PARAMETER_VALUE = re.compile(rb"[-+.\deE]{1,32}|(?i:true|false)|" + re.escape(_APPLE_TYPE))
# ISO 21496-1 has two version numbers, a byte of flags, two headrooms, and five fractions for each channel.
_ISO_VERSION_BYTES = 4
_ISO_HEADER_BYTES = 21
_ISO_CHANNEL_BYTES = 40
_ISO_MULTICHANNEL = 0x80
_CROP_QUALITY = 98
# A map seldom has more pixels than its picture. One with many more could exhaust the memory.
_MOST_PIXELS_PER_PIXEL = 4

_Parameters = dict[bytes, list[bytes]]


@dataclass(frozen=True)
class GainMap:
    """picture: the map, as a whole JPEG file.
    covers: the stored width and height of the main picture, over which it is stretched.
    apple_fields: what the main picture's XMP said of Apple's kind of map.
    apple_maker_note: a maker note with only the numbers that Apple's kind needs.
    """

    picture: bytes
    covers: tuple[int, int]
    apple_fields: _Parameters
    apple_maker_note: bytes | None

    @classmethod
    def read(cls, picture: bytes, covers: tuple[int, int], main_xmp: list[bytes], exif: bytes | None) -> Self:
        """Raises what the decoders raise if the map is damaged."""
        image = JpegImageFile(io.BytesIO(picture))
        if image.width * image.height > _MOST_PIXELS_PER_PIXEL * covers[0] * covers[1]:
            raise ValueError("the gain map is far larger than the picture")
        check_whole(picture)
        image.load()
        fields = {name: items for name, items in _parameters(main_xmp).items() if name.startswith(b"HDRGainMap:")}
        maker_note = None
        if _is_apples(_own_parameters(picture)):
            # Imported late, since it needs tifffile.
            from pksvd_cli.files.codecs.apple_headroom import reduced_maker_note

            maker_note = reduced_maker_note(exif)
        return cls(picture, covers, fields, maker_note)

    def without_descriptions(self) -> Self:
        return replace(self, picture=jpeg_segments.with_metadata(self.picture, _rendering_segments(self.picture)))

    def cropped(self, x: int, y: int, width: int, height: int) -> Self:
        """The map of a region of the stored picture. It gets a pixel for each one there, so that the two align."""
        image = JpegImageFile(io.BytesIO(self.picture))
        full_width, full_height = self.covers
        box = (
            x * image.width / full_width,
            y * image.height / full_height,
            (x + width) * image.width / full_width,
            (y + height) * image.height / full_height,
        )
        region = image.resize((width, height), Image.Resampling.BILINEAR, box)
        stream = io.BytesIO()
        region.save(stream, "JPEG", quality=_CROP_QUALITY, subsampling="4:4:4")
        picture = jpeg_segments.with_metadata(stream.getvalue(), _rendering_segments(self.picture))
        return replace(self, picture=picture, covers=(width, height))

    def declared_in(self, packet: bytes | None) -> bytes | None:
        """The main picture's XMP, with what tells a viewer to look for this map."""
        if self.apple_fields:
            packet = xmp.with_description(packet, _description(self.apple_fields))
        if not _is_adobes(_own_parameters(self.picture)):
            return packet
        item = b'<rdf:li rdf:parseType="Resource"><Container:Item Item:Mime="image/jpeg" %s/></rdf:li>'
        items = item % b'Item:Semantic="Primary"'
        items += item % b'Item:Semantic="GainMap" Item:Length="%d"' % len(self.picture)
        directory = b"<Container:Directory><rdf:Seq>%s</rdf:Seq></Container:Directory>" % items
        namespaces = {b"hdrgm": ADOBE_GAIN_MAP, b"Container": CONTAINER, b"Item": CONTAINER_ITEM}
        return xmp.with_description(packet, xmp.description(namespaces, {b"hdrgm:Version": [b"1.0"]}, directory))

    def iso_declaration(self) -> bytes | None:
        """The content of the main picture's ISO 21496-1 segment, which has only the version numbers."""
        parameters = _iso_parameters(self.picture)
        return parameters and ISO_PREFIX + parameters[:_ISO_VERSION_BYTES]


def is_gain_map(picture: bytes) -> bool:
    parameters = _own_parameters(picture)
    return _is_adobes(parameters) or _is_apples(parameters) or _iso_parameters(picture) is not None


def _is_adobes(parameters: _Parameters) -> bool:
    # The version alone marks a main picture.
    return b"hdrgm:GainMapMax" in parameters


def _is_apples(parameters: _Parameters) -> bool:
    return b"HDRGainMap:HDRGainMapVersion" in parameters or parameters.get(b"apdi:AuxiliaryImageType") == [_APPLE_TYPE]


def _own_parameters(picture: bytes) -> _Parameters:
    return _parameters(jpeg_segments.contents(picture, XMP_PREFIX))


def _parameters(packets: list[bytes]) -> _Parameters:
    """The fields that say how to apply a map. Only known names and plain values pass, so nothing personal does."""
    fields: dict[bytes, xmp.Property] = {}
    for packet in packets:
        for found in xmp.properties(packet):
            name = _PREFIXES.get(found.namespace, b"") + b":" + found.name
            if _PARAMETERS.fullmatch(name):
                fields.setdefault(name, found)
    parameters = {name: xmp.values(found)[:3] for name, found in fields.items()}
    return {name: items for name, items in parameters.items() if all(map(_PARAMETER_VALUE.fullmatch, items))}


def _description(parameters: _Parameters) -> bytes:
    prefixes = [name.partition(b":")[0] for name in parameters]
    return xmp.description({prefix: _NAMESPACES[prefix] for prefix in prefixes}, parameters)


def _iso_parameters(picture: bytes) -> bytes | None:
    for content in jpeg_segments.contents(picture, ISO_PREFIX):
        if len(content) > _ISO_VERSION_BYTES:
            channels = 3 if content[_ISO_VERSION_BYTES] & _ISO_MULTICHANNEL else 1
            return content[: _ISO_HEADER_BYTES + channels * _ISO_CHANNEL_BYTES]
    return None


def _rendering_segments(picture: bytes) -> list[bytes]:
    """Of a map's metadata, the parameters, and the profile that gives the colour space in which they apply."""
    segments = []
    if parameters := _own_parameters(picture):
        segments.append((1, XMP_PREFIX + xmp.with_description(None, _description(parameters))))
    if iso_parameters := _iso_parameters(picture):
        segments.append((2, ISO_PREFIX + iso_parameters))
    segments += [(2, ICC_PREFIX + piece) for piece in jpeg_segments.contents(picture, ICC_PREFIX)]
    return [application_segment(*segment) for segment in segments]
