"""What HEIC and AVIF have in common: depths between 8 and 16 bits, and colour spaces that are given by number."""

from dataclasses import replace

import numpy as np

from pksvd_cli.files.layout import Layout
from pksvd_cli.files.metadata import Metadata

LOSSY_QUALITY = 95
# The primaries and the transfer curves of ITU-T H.273 that viewers show as sRGB. 2 is "unspecified".
_PLAIN_PRIMARIES, _PLAIN_CURVES = (1, 2), (1, 2, 6, 13, 14, 15)


def with_colour_codes(layout: Layout, metadata: Metadata, primaries: int, curve: int) -> tuple[Layout, Metadata]:
    """Wide gamuts and HDR go on as PNG's cICP chunk, for RGB of full range. A profile overrules the codes."""
    if metadata.icc or (primaries in _PLAIN_PRIMARIES and curve in _PLAIN_CURVES):
        return layout, metadata
    chunk = b"cICP", bytes([1 if primaries == 2 else primaries, 13 if curve == 2 else curve, 0, 1])
    return replace(layout, coded_colour=True), replace(metadata, png_chunks=(chunk,))


def stretched(pixels: np.ndarray, depth: int) -> np.ndarray:
    """Over all of 16 bits, so that white stays white."""
    if depth == 8:
        return pixels
    return np.rint(np.linspace(0, 65535, 2**depth)).astype(np.uint16).take(pixels, mode="clip")


def depth_notes(depth: int) -> list[str]:
    return [f"its {depth} bits are stretched over 16"] * (depth > 8)
