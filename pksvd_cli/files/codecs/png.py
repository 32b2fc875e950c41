"""PNG. Pixels go through libpng, which is exact at every depth, and the other chunks through Pillow."""

import io
import logging
import os
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, palette, pillow
from pksvd_cli.files.layout import Layout, flat_layout
from pksvd_cli.files.metadata import PNG_COLOUR_CHUNKS, Metadata
from pksvd_cli.files.series import Series

Chunk = tuple[bytes, bytes]

# Printers' profiles and edit histories exceed Pillow's 1 MiB.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# libpng remarks on interlacing and on profiles, neither of which harms the pixels.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_IHDR = struct.Struct(">IIBB3x")
_GREY = 0
_COLOUR = 2
_PALETTE = 3
_ALPHA = 4
_METRES_PER_INCH = 0.0254
_XMP_KEYWORD = b"XML:com.adobe.xmp"
# ImageMagick and ExifTool keep blocks that have no chunk of their own as hexadecimal text.
_RAW_PROFILE = "Raw profile type "
_RAW_BLOCKS = ("exif", "iptc", "xmp")
_REWRITTEN_TEXT = (_XMP_KEYWORD, *(f"{_RAW_PROFILE}{block}".encode() for block in _RAW_BLOCKS))
# These stay true when the pixels change, though their names do not say so.
_STILL_TRUE = (*PNG_COLOUR_CHUNKS, b"tIME", b"sPLT", b"pCAL", b"sCAL", b"sTER")
# These are written anew, or say only how the old pixels were stored. Apple's iDOT is an index of the compressed rows.
_REPLACED = (b"IHDR", b"PLTE", b"tRNS", b"iCCP", b"hIST", b"acTL", b"fcTL", b"iDOT")


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    chunks = list(_chunks(stream, skip_pixels=True))
    width, height, depth, kind = _IHDR.unpack(chunks[0][1])
    # Pillow stops at the pixels until it decodes them, so it is shown a copy with every other chunk first.
    summary = PngImagePlugin.PngImageFile(_assembled([*chunks, (b"IDAT", b"")], io.BytesIO()))
    pillow.refuse_animation(summary)
    metadata = _metadata(summary.info, chunks)
    notes = _notes_on_chunks(chunks)
    stream.seek(0)
    if kind == _PALETTE:
        indexed = pillow.opened_with_palette(PngImagePlugin.PngImageFile(stream), metadata)
        (layout,) = indexed.layouts
        metadata = _in_new_depth(metadata, layout, depth, dict(chunks)[b"PLTE"])
        return Opened([layout], lambda: [replace(indexed.load()[0], metadata=metadata)], notes)

    # A colour key becomes an alpha channel, because denoised pixels may land on the key or leave it.
    alpha = bool(kind & _ALPHA) or b"tRNS" in dict(chunks)
    colour: Any = "rgb" if kind & _COLOUR else "grey"
    layout = flat_layout(height, width, colour, alpha=alpha, dtype=np.uint16 if depth == 16 else np.uint8)
    layout = replace(pillow.described(layout, metadata), maximum=2**depth - 1 if depth < 8 and not alpha else None)
    metadata = _in_new_depth(metadata, layout, depth)

    def load() -> list[Series]:
        pixels = imagecodecs.png_decode(stream.read()).reshape(layout.shape)
        if layout.maximum is not None:
            pixels //= 255 // layout.maximum  # libpng has stretched them to 8 bits.
        return [Series(pixels, layout, metadata)]

    return Opened([layout], load, notes)


def write_image(series: list[Series], stream: BinaryIO) -> None:
    (plane,) = series
    layout = plane.layout
    pixels = np.ascontiguousarray(plane.pixels)
    depth = 8 * pixels.itemsize
    if depth == 8 and layout.maximum is not None:
        # Filters work on bytes, so packed rows compress exactly as a narrower 8-bit picture does.
        depth = layout.maximum.bit_length()
        packed = imagecodecs.packints_encode(pixels, depth, runlen=layout.width)
        pixels = np.frombuffer(packed, np.uint8).reshape(layout.height, -1)
    kind = _COLOUR if layout.colour == "rgb" else _GREY
    if layout.alpha is not None:
        kind |= _ALPHA
    before, after = _metadata_chunks(plane.metadata)
    if plane.lookup_table is not None:
        kind = _PALETTE
        before.append((b"PLTE", palette.table_bytes(plane.lookup_table)))
    # On photographs, run-length coding is as small as a full search for matches, and many times faster.
    paeth = imagecodecs.PNG.FILTER.PAETH
    encoded = io.BytesIO(imagecodecs.png_encode(pixels, level=1, strategy=zlib.Z_RLE, filter=paeth))
    _assembled([(b"IHDR", _IHDR.pack(layout.width, layout.height, depth, kind)), *before, *after], stream)
    stream.seek(0, os.SEEK_END)
    for name, content in _chunks(encoded, skip_pixels=False):
        if name == b"IDAT":
            PngImagePlugin.putchunk(stream, name, content)
    PngImagePlugin.putchunk(stream, b"IEND", b"")


def _chunks(stream: BinaryIO, *, skip_pixels: bool) -> Iterator[Chunk]:
    stream.seek(len(_SIGNATURE))
    reader = PngImagePlugin.ChunkStream(stream)
    while True:
        try:
            name, _, length = reader.read()
        except struct.error:
            raise EOFError("it is cut short") from None
        if name == b"IEND":
            return
        if skip_pixels and name in (b"IDAT", b"fdAT"):
            stream.seek(length + 4, os.SEEK_CUR)
        else:
            content = stream.read(length)
            reader.crc(name, content)
            yield name, content


def _assembled(chunks: list[Chunk], stream: BinaryIO) -> BinaryIO:
    stream.write(_SIGNATURE)
    for name, content in chunks:
        PngImagePlugin.putchunk(stream, name, content)
    stream.seek(0)
    return stream


def _metadata(info: dict[Any, Any], chunks: list[Chunk]) -> Metadata:
    raw = {
        block: bytes.fromhex(info[_RAW_PROFILE + block].split("\n", 3)[-1])
        for block in _RAW_BLOCKS
        if _RAW_PROFILE + block in info
    }
    metadata = pillow.common_metadata(raw | info)
    iptc = raw.get("iptc")
    if iptc and iptc.startswith(b"8BIM\x04\x04\0\0"):
        iptc = iptc[12 : 12 + int.from_bytes(iptc[8:12])]  # ExifTool wraps the records as Photoshop does.
    kept = tuple(chunk for chunk in chunks if _is_copied(*chunk, has_dpi=metadata.dpi is not None))
    comment = info.get("Comment", "").encode() or None
    return replace(metadata, iptc=iptc, comment=comment, png_chunks=kept)


def _is_copied(name: bytes, content: bytes, *, has_dpi: bool) -> bool:
    if name in (b"tEXt", b"zTXt", b"iTXt"):
        return content.partition(b"\0")[0] not in _REWRITTEN_TEXT
    if name == b"eXIf" or (name == b"pHYs" and has_dpi):
        return False
    return _is_safe_to_copy(name)


def _is_safe_to_copy(name: bytes) -> bool:
    # The standard marks an ancillary chunk by a lower-case first letter, and one that outlasts edits by the last.
    return bool(re.fullmatch(rb"[a-z][A-Za-z]{2}[a-z]", name)) or name in _STILL_TRUE


def _notes_on_chunks(chunks: list[Chunk]) -> list[str]:
    names = sorted({name.decode() for name, _ in chunks if not _is_safe_to_copy(name) and name not in _REPLACED})
    return [f"chunks that may not hold for new pixels are left out: {', '.join(names)}"] if names else []


def _in_new_depth(metadata: Metadata, layout: Layout, depth: int, colours: bytes | None = None) -> Metadata:
    """Restate the significant bits and the background for a picture whose palette or key was expanded."""
    if layout.indexed:
        return metadata
    chunks = []
    for name, content in metadata.png_chunks:
        if name == b"sBIT":
            content = content[: layout.length("S") if colours is None else layout.samples]
            content = content.ljust(layout.length("S"), bytes([8 * layout.dtype.itemsize]))
        elif name == b"bKGD" and colours is not None:
            content = np.array(list(colours[3 * content[0] :][: layout.samples]), ">u2").tobytes()
        elif name == b"bKGD" and depth < 8 and layout.maximum is None:
            content = struct.pack(">H", int.from_bytes(content) * 255 // (2**depth - 1))
        chunks.append((name, content))
    return replace(metadata, png_chunks=tuple(chunks))


def _metadata_chunks(metadata: Metadata) -> tuple[list[Chunk], list[Chunk]]:
    """The chunks that must come before a palette, and the others."""
    chunks = list(metadata.png_chunks)
    if metadata.icc:
        chunks.insert(0, (b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.dpi:
        per_metre = [round(value / _METRES_PER_INCH) for value in metadata.dpi]
        if max(per_metre) < 2**31:
            chunks.append((b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    text = PngImagePlugin.PngInfo()
    if metadata.xmp:
        text.add(b"iTXt", _XMP_KEYWORD + b"\0" * 5 + metadata.xmp)
    if metadata.iptc:
        block = f"\niptc\n{len(metadata.iptc):8}\n{metadata.iptc.hex(chr(10), -36)}\n"
        text.add_text(_RAW_PROFILE + "iptc", block, zip=True)
    if metadata.comment and not any(content.startswith(b"Comment\0") for _, content in chunks):
        text.add_text("Comment", metadata.comment.decode(errors="replace").replace("\0", ""))
    chunks += [chunk[:2] for chunk in text.chunks]
    before = [chunk for chunk in chunks if chunk[0] != b"bKGD"]
    after = [chunk for chunk in chunks if chunk[0] == b"bKGD"]
    return before, after


CODEC = Codec(
    open_image,
    write_image,
    Capacity(
        dtypes=("uint8", "uint16"),
        metadata=("icc", "exif", "xmp", "iptc", "comment", "dpi", "png_chunks"),
        alpha=True,
        lookup_table=True,
        low_depths=(1, 3, 15),
        longest_side=1_000_000,  # This is libpng's default limit.
        coded_colour=True,
    ),
)
