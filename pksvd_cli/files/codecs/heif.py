"""What HEIC and AVIF have in common: depths between 8 and 16 bits, colour spaces given by number, and further items."""

import struct
from dataclasses import replace

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs.heif_items import Contents, Item
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.metadata import Metadata

LOSSY_QUALITY = 95
# The primaries and the transfer curves of ITU-T H.273.
UNSPECIFIED = 2
_SRGB_PRIMARIES = 1
_SRGB_CURVE = 13
# Viewers show these as sRGB.
_PLAIN_PRIMARIES = (_SRGB_PRIMARIES, UNSPECIFIED)
_PLAIN_CURVES = (1, UNSPECIFIED, 6, _SRGB_CURVE, 14, 15)

_FEW_PIXELS = 2**24
_MOST_CODED_PER_SHOWN = 64

_PICTURE_KINDS = (b"hvc1", b"av01", b"avc1", b"vvc1", b"jpeg", b"j2k1", b"unci", b"grid", b"iovl", b"iden")
_ALPHA_TYPES = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
_DEPTH_TYPES = (b"urn:mpeg:hevc:2015:auxid:2", b"urn:mpeg:mpegB:cicp:systems:auxiliary:depth")


def with_colour_codes(layout: Layout, metadata: Metadata, primaries: int, curve: int) -> tuple[Layout, Metadata]:
    """Wide gamuts and HDR go on as PNG's cICP chunk, for RGB of full range. A profile overrules the codes."""
    if metadata.icc or (primaries in _PLAIN_PRIMARIES and curve in _PLAIN_CURVES):
        return layout, metadata
    if primaries == UNSPECIFIED:
        primaries = _SRGB_PRIMARIES
    if curve == UNSPECIFIED:
        curve = _SRGB_CURVE
    chunk = (b"cICP", bytes([primaries, curve, 0, 1]))
    return replace(layout, coded_colour=True), replace(metadata, png_chunks=(chunk,))


def check_margins(contents: Contents, layout: Layout) -> None:
    """The limits on size see only what the file's crop shows, but the hidden margins are decoded too."""
    width, height = struct.unpack_from(">4xII", contents.primary_property(b"ispe") or bytes(12))
    if width * height > max(_FEW_PIXELS, _MOST_CODED_PER_SHOWN * layout.width * layout.height):
        raise InputError(
            f"it shows only {layout.width}×{layout.height} of its {width}×{height} pixels, below the limit of "
            f"1 in {_MOST_CODED_PER_SHOWN}: convert it to PNG or TIFF first"
        )


def stretched(pixels: np.ndarray, depth: int) -> np.ndarray:
    """Over all of 16 bits, so that white stays white."""
    if (depth == 8) != (pixels.dtype == np.uint8):
        raise ValueError("its pixels do not match its header")
    if depth == 8:
        return pixels
    return np.rint(np.linspace(0, 65535, 2**depth)).astype(np.uint16).take(pixels, mode="clip")


def notes(contents: Contents, depth: int) -> list[str]:
    """On what the file has beside its main picture, and on a depth that no result has."""
    lines = []
    if left_out := _left_out(contents):
        lines.append(f"only the main picture is kept, and not its {', '.join(left_out)}")
    if contents.has_other_data:
        lines.append("the data after the picture (a motion photo's video, or a maker's extras) is left out")
    if depth > 8:
        lines.append(f"its {depth} bits are stretched over 16")
    return lines


def _left_out(contents: Contents) -> list[str]:
    items = contents.items
    names = sorted({name for item in items.values() if (name := _auxiliary_name(item))})
    inputs = {number for item in items.values() for number in item.references.get(b"dimg", [])}
    pictures = {number for number, item in items.items() if _stands_alone(item)}
    if others := pictures - inputs - {contents.primary}:
        names.append(f"{len(others)} other picture(s)")
    return names


def _stands_alone(item: Item) -> bool:
    return item.kind in _PICTURE_KINDS and not (item.is_hidden or item.references.keys() & {b"auxl", b"thmb"})


def _auxiliary_name(item: Item) -> str | None:
    if item.kind == b"tmap":
        return "HDR gain map"
    if b"auxl" not in item.references:
        return None
    auxiliary_type = (item.property(b"auxC") or b"")[4:].partition(b"\0")[0]
    if auxiliary_type in _ALPHA_TYPES:
        return None
    if auxiliary_type in _DEPTH_TYPES:
        return "depth map"
    return "HDR gain map" if b"gainmap" in auxiliary_type else "mattes and other auxiliary images"
