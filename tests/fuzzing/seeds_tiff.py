"""TIFF files with each kind of tag that we read or rewrite, and a JPEG whose EXIF block becomes TIFF tags."""

import io

import numpy as np
import tifffile
from file_samples import GREEN_RAMP, IPTC, XMP, camera_exif, noise, pillow_bytes, rewritten, tiff_bytes
from test_tiff_pointers import PRIVATE, TVIPS, pointing_to, tvips_header

GEO_TAGS = [
    (33550, 12, 3, (0.5, 0.25, 0.0), True),
    (33922, 12, 6, (0, 0, 0, 500.0, 900.0, 0), True),
    (34264, 12, 16, tuple(np.eye(4).ravel()), True),
    (34735, 3, 8, (1, 1, 0, 1, 1024, 0, 1, 1), True),
    (42113, 2, 0, "-9999", True),
]
BLOCKS = [(700, 1, len(XMP), XMP, True), (33723, 7, len(IPTC), IPTC, True), (65000, 4, 1, 8, True)]
IMAGEJ = {"axes": "ZCYX", "unit": "um", "spacing": 2.0, "xorigin": 3, "Labels": list("abcd"), "Ranges": (0, 9, 0, 8)}
OME = {"axes": "TCYX", "PhysicalSizeX": 0.5, "SignificantBits": 12, "Channel": {"Name": ["DAPI", "GFP"]}}
JPEG = pillow_bytes(noise((8, 8)), "JPEG", exif=camera_exif())


def mixed_pages():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, bigtiff=True, byteorder=">") as writer:
        writer.write(noise((4, 4, 4)), photometric="rgb", extrasamples=["assocalpha"], subifds=1, metadata=None)
        writer.write(noise((2, 2, 4)), photometric="rgb", subfiletype=1, metadata=None)
        writer.write(noise((4, 4)) > 99, subfiletype=4, metadata=None)
    return stream.getvalue()


SEEDS = [
    JPEG,
    rewritten(JPEG, "tif"),
    tiff_bytes(noise((2, 2, 3, 4)), imagej=True, resolution=(4, 4), metadata=IMAGEJ),
    tiff_bytes(noise((2, 2, 3, 5), np.uint16, 4095), ome=True, metadata=OME),
    tiff_bytes(noise((3, 4), np.float32), extratags=GEO_TAGS, metadata=None),
    tiff_bytes(noise((2, 3, 5), top=15), bitspersample=4, photometric="miniswhite", extratags=BLOCKS),
    tiff_bytes(noise((3, 4, 3)), photometric="cielab", compression="lzw", tile=(16, 16), metadata=None),
    tiff_bytes(noise((3, 4)), colormap=GREEN_RAMP.T.astype(np.uint16) * 257, metadata=None),
    mixed_pages(),
    pointing_to(tvips_header(1, "<"), TVIPS),
    pointing_to(b"settings", PRIVATE),
]
