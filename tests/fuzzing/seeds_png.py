"""PNG files of each colour type, with every kind of chunk that we read or rewrite."""

import struct
import zlib

import numpy as np
from file_samples import GREEN_RAMP, IPTC, SRGB, XMP, camera_exif, noise, pillow_bytes, with_palette
from test_png_files import png_bytes, with_chunks


def raw_profile(name, block):
    return b"tEXt", b"Raw profile type %s\0\n%s\n%8d\n%s\n" % (name, name, len(block), block.hex().encode())


GREY = png_bytes(noise((3, 5), top=3), greyscale=True, bitdepth=2)
KEYED = png_bytes(noise((3, 5), top=3), greyscale=True, bitdepth=2, transparent=1)
DEEP = png_bytes(noise((3, 4, 4), np.uint16), greyscale=False, alpha=True, bitdepth=16, interlace=True)
PALETTE = png_bytes(noise((3, 4), top=1), palette=[(255, 0, 255, 0), (10, 200, 30, 128)], bitdepth=1)
RESOURCE = struct.pack(">4sHHI", b"8BIM", 0x404, 0, len(IPTC)) + IPTC
TEXT = [(b"tEXt", b"Comment\0plain"), (b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + XMP)]
COLOUR = [(b"gAMA", struct.pack(">I", 45455)), (b"cICP", b"\x09\x10\0\1"), (b"sBIT", b"\x0c" * 4)]

SEEDS = [
    with_chunks(GREY, [*TEXT, (b"pHYs", struct.pack(">IIB", 2835, 5670, 1))], 1),
    with_chunks(GREY, [raw_profile(b"exif", camera_exif()), raw_profile(b"iptc", RESOURCE)], 1),
    with_chunks(KEYED, [(b"sBIT", b"\2"), (b"bKGD", b"\0\2")], 1),
    with_chunks(DEEP, COLOUR, 1),
    with_chunks(PALETTE, [(b"bKGD", b"\1")], -2),
    pillow_bytes(with_palette(noise((3, 4)), GREEN_RAMP), "PNG"),
    pillow_bytes(noise((3, 4, 3)), "PNG", icc_profile=SRGB),
    pillow_bytes(noise((3, 4, 3)), "PNG", exif=camera_exif(), dpi=(300, 300)),
]


def repaired(content):
    """With right checksums, without which hardly any mutation would get past the first chunk."""
    content = bytearray(content)
    start = 8
    while (end := start + 8 + int.from_bytes(content[start : start + 4])) + 4 <= len(content):
        content[end : end + 4] = zlib.crc32(content[start + 4 : end]).to_bytes(4)
        start = end + 4
    return bytes(content)
