"""The XMP by which a picture declares a video, a gain map or a depth map. A result declares only what it has."""

import re

from pksvd_cli.files.codecs import xmp

ADOBE_GAIN_MAP = b"http://ns.adobe.com/hdr-gain-map/1.0/"
APPLE_GAIN_MAP = b"http://ns.apple.com/HDRGainMap/1.0/"
APPLE_PIXEL_DATA = b"http://ns.apple.com/pixeldatainfo/1.0/"
CONTAINER = b"http://ns.google.com/photos/1.0/container/"
CONTAINER_ITEM = CONTAINER + b"item/"

# Namespaces, by their start, that describe data outside the XMP. The last are prefixes that were left undeclared.
_EXTERNAL = (
    ADOBE_GAIN_MAP,
    APPLE_GAIN_MAP,
    APPLE_PIXEL_DATA,
    CONTAINER,
    b"http://ns.apple.com/HDRToneMap/",
    b"http://ns.apple.com/depthData/",
    b"http://ns.google.com/photos/dd/",
    b"http://ns.xdm.org/photos/",
    b"hdrgm:",
    b"Container:",
    b"GContainer:",
)
# Google, OPPO, vivo and Xiaomi each have such fields, in a namespace that holds others too.
_VIDEO_FIELD = re.compile(rb"V?MotionPhoto|MicroVideo|OLivePhoto|VideoLength\Z")
_CAMERA_NAMESPACE_ENDS = (b"/photos/1.0/camera/", b"Camera:")
# Namespaces whose `Data` holds a depth map, a second view or a sound, in base64.
_EMBEDDED_PICTURES = (b"http://ns.google.com/photos/1.0/depthmap/", b"http://ns.google.com/photos/1.0/image/")
_EMBEDDED = (*_EMBEDDED_PICTURES, b"http://ns.google.com/photos/1.0/audio/")


def is_external(found: xmp.Property) -> bool:
    """Whether it describes something that lies elsewhere in the file, and is not carried over with the XMP."""
    if found.namespace.startswith(_EXTERNAL):
        return True
    return found.namespace.endswith(_CAMERA_NAMESPACE_ENDS) and _VIDEO_FIELD.match(found.name) is not None


def is_embedded_picture(found: xmp.Property) -> bool:
    return found.namespace in _EMBEDDED_PICTURES


def self_contained(packet: bytes) -> bytes:
    """Without whatever it says of data that it does not hold itself, such as that in a JPEG's extended XMP."""
    held = {found.namespace for found in xmp.properties(packet) if found.name == b"Data"}
    absent = set(_EMBEDDED) - held
    return xmp.without(
        packet, lambda found: is_external(found) or found.namespace in absent or found.name == b"HasExtendedXMP"
    )
