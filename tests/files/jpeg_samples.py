"""Small JPEG files as phones write them: with gain maps, videos and extended XMP."""

import hashlib
import struct

import imagecodecs
import numpy as np
from file_samples import gradient, pillow_bytes
from PIL import Image

PICTURE = gradient(48, 64)
# Unlike in both directions, so that a map that is moved or turned shows.
GAINS = (128 + 100 * np.outer(np.cos(np.arange(12) / 3), np.sin(np.arange(16) / 3))).astype(np.uint8)
VIDEO = b"\0\0\0\x18ftypmp42\0\0\0\0isommp42\0\0\0\x14mdatsecret video"
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
EXTENSION_PREFIX = b"http://ns.adobe.com/xmp/extension/\0"
NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "Renamed": "http://ns.google.com/photos/1.0/camera/",
    "OpCamera": "http://ns.oplus.com/photos/1.0/camera/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "GDepth": "http://ns.google.com/photos/1.0/depthmap/",
    "Device": "http://ns.google.com/photos/dd/1.0/device/",
}


def packet(attributes="", elements=""):
    attributes += ' dc:title="secret title"'
    used = {prefix: uri for prefix, uri in NAMESPACES.items() if f"{prefix}:" in attributes + elements}
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in used.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" {declarations} {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def directory(**lengths):
    items = "".join(
        f'<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="{name}" Item:Length="{length}"/></rdf:li>'
        for name, length in ({"Primary": 0} | lengths).items()
    )
    return f"<Container:Directory><rdf:Seq>{items}</rdf:Seq></Container:Directory>"


MOTION_XMP = {
    "old attributes": packet(f"GCamera:MicroVideo=\"1\" GCamera:MicroVideoOffset = '{len(VIDEO)}'"),
    "old elements": packet("", "<GCamera:MicroVideo>1</GCamera:MicroVideo><GCamera:MicroVideoOffset/>"),
    "new attributes": packet('GCamera:MotionPhoto="1"', directory(MotionPhoto=len(VIDEO))),
    "new elements": packet("", "<GCamera:MotionPhoto>1</GCamera:MotionPhoto>" + directory(MotionPhoto=len(VIDEO))),
    "another prefix": packet('Renamed:MotionPhoto="1" Renamed:MotionPhotoVersion="1"'),
    "another maker": packet('OpCamera:MotionPhotoOwner="oplus" OpCamera:VideoLength="44"'),
}


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def jpeg(pixels=PICTURE, xmp=None, extra=b"", **options):
    if xmp:
        extra = segment(0xE1, XMP_PREFIX + xmp) + extra
    return pillow_bytes(pixels, "JPEG", quality=98, extra=extra, **options)


def multi_picture(first, *others, gap=b""):
    """With a little-endian index at the very start, and `gap` after the first picture."""
    count = 1 + len(others)
    header = b"MPF\0II*\0" + struct.pack("<IH", 8, 3) + struct.pack("<HHI4s", 0xB000, 7, 4, b"0100")
    header += struct.pack("<HHIIHHIII", 0xB001, 4, 1, count, 0xB002, 7, 16 * count, 50, 0)
    size = len(first) + 4 + len(header) + 16 * count
    entries = struct.pack("<III4x", 0x30000, size, 0)
    offset = size + len(gap) - 10
    for other in others:
        entries += struct.pack("<III4x", 0, len(other), offset)
        offset += len(other)
    return first[:2] + segment(0xE2, header + entries) + first[2:] + gap + b"".join(others)


def adobe_gain_map(gains=GAINS, elements=""):
    fields = 'hdrgm:Version="1.0" hdrgm:HDRCapacityMax="2.5" hdrgm:OffsetSDR="0" hdrgm:OffsetHDR="0"'
    if not elements:
        fields += ' hdrgm:GainMapMax="2.5"'
    return jpeg(gains, packet(fields, elements), comment="secret comment")


def ultra_hdr(video=b"", **options):
    gain_map = adobe_gain_map()
    fields = 'hdrgm:Version="1.0"'
    lengths = {"GainMap": len(gain_map)}
    if video:
        fields += ' GCamera:MotionPhoto="1"'
        lengths["MotionPhoto"] = len(video)
    return multi_picture(jpeg(xmp=packet(fields, directory(**lengths)), **options), gain_map) + video


def iso_hdr():
    """Made by libultrahdr, with ISO 21496-1 segments and a map in colour."""
    brightness = np.asarray(Image.fromarray(GAINS).resize((64, 48), Image.Resampling.BICUBIC)) / 50
    linear = np.dstack([PICTURE / 255 * brightness[..., None], np.ones((48, 64))])
    return bytes(imagecodecs.ultrahdr_encode(linear.astype(np.float16), 98))


def apple_hdr():
    """With a depth map before the gain map."""
    fields = [(17, 2, 8, 56), (33, 10, 1, 64), (48, 10, 1, 72)]
    note = b"Apple iOS\0\0\x01MM\0\x03" + b"".join(struct.pack(">HHII", *field) for field in fields) + bytes(4)
    exif = Image.Exif()
    exif[271] = "Apple"
    exif[34665] = {37500: note + b"secret!\0" + struct.pack(">4i", 101, 100, 1, 8)}
    kind = "<apdi:AuxiliaryImageType>urn:com:apple:photo:%s</apdi:AuxiliaryImageType>"
    version = "<HDRGainMap:HDRGainMapVersion>65536</HDRGainMap:HDRGainMapVersion>"
    depth_map = jpeg(GAINS.T, packet("", kind % "2018:aux:portraiteffectsmatte"))
    gain_map = jpeg(GAINS, packet("", kind % "2020:aux:hdrgainmap" + version))
    return multi_picture(jpeg(xmp=packet('HDRGainMap:HDRGainMapHeadroom="3.5"'), exif=exif), depth_map, gain_map)


def samsung_motion_photo():
    """The video is in Samsung's own trailer, which ends in its index."""
    block = struct.pack("<HHI", 0, 0xA30, 16) + b"MotionPhoto_Data" + VIDEO
    index = b"SEFH" + struct.pack("<IIHHII", 106, 1, 0, 0xA30, len(block), len(block))
    return jpeg() + block + index + struct.pack("<I", len(index)) + b"SEFT"


def with_extended_xmp(attributes, extended, piece=65000):
    digest = hashlib.md5(extended).hexdigest().upper()
    header = EXTENSION_PREFIX + digest.encode()
    pieces = [
        segment(0xE1, header + struct.pack(">II", len(extended), start) + extended[start : start + piece])
        for start in range(0, len(extended), piece)
    ]
    return jpeg(xmp=packet(f'{attributes} xmpNote:HasExtendedXMP="{digest}"'), extra=b"".join(pieces))
