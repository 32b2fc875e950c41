"""JPEG files with each kind of segment and trailer that we parse."""

import jpeg_samples as samples
from file_samples import IPTC, SRGB, camera_exif, pillow_bytes
from PIL import Image

PHOTOSHOP = samples.segment(0xED, b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC)
DEPTH = samples.packet('GDepth:Data="AAAA"', "<Device:Container><rdf:Seq/></Device:Container>")

SEEDS = [
    samples.jpeg(exif=camera_exif(), icc_profile=SRGB, dpi=(300, 300), comment="a comment", extra=PHOTOSHOP),
    samples.jpeg(samples.GAINS, progressive=True),
    pillow_bytes(Image.new("CMYK", (8, 8)), "JPEG"),
    samples.ultra_hdr(),
    samples.ultra_hdr(samples.VIDEO, exif=camera_exif()),
    samples.iso_hdr(),
    samples.apple_hdr(),
    samples.samsung_motion_photo(),
    samples.jpeg(xmp=samples.MOTION_XMP["new elements"]) + samples.VIDEO,
    samples.with_extended_xmp('GDepth:Near="1"', DEPTH, piece=200),
]
