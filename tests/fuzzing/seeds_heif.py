"""AVIF and HEIC files with each kind of box that we parse."""

import numpy as np
from file_samples import SRGB, XMP, camera_exif, gradient
from heif_samples import as_grid, avif_bytes, box, clap, heic_bytes, with_properties

PICTURE = gradient(16, 24)
DEEP = PICTURE.astype(np.uint16) * 257
TRANSPARENT = np.dstack([PICTURE, PICTURE[..., 0]])
TRANSFORMS = [clap(12, 8, (2, 1), (-2, 1)), box(b"irot", b"\x01"), box(b"imir", b"\0")]
BLOCKS = {"exif": camera_exif(), "xmp": XMP, "icc_profile": SRGB}

SEEDS = [
    avif_bytes(PICTURE, **BLOCKS),
    avif_bytes(TRANSPARENT),
    avif_bytes(DEEP, primaries=9, transfer=16, matrix=9),
    avif_bytes(DEEP[..., :2]),
    with_properties(avif_bytes(PICTURE), TRANSFORMS),
    as_grid(avif_bytes(np.zeros((64, 64, 3), np.uint8))),
    heic_bytes(PICTURE, **BLOCKS) + box(b"mpvd", b"a video"),
    heic_bytes(TRANSPARENT, count=2),
    heic_bytes(DEEP, color_primaries=9, transfer_characteristics=16, matrix_coefficients=9),
    with_properties(heic_bytes(gradient(64, 64)), TRANSFORMS),
]
