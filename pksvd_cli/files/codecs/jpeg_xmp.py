"""XMP in a JPEG file: a standard packet in one segment, and an extended one over many, which its MD5 digest names."""

import hashlib
import re
import struct
from collections.abc import Callable, Sequence

from pksvd_cli.files.codecs import xmp
from pksvd_cli.files.codecs.jpeg_segments import MAX_CONTENT, XMP_PREFIX

_EXTENSION_PREFIX = b"http://ns.adobe.com/xmp/extension/\0"
# The prefix, the digest, the packet's whole length, and this piece's offset in it.
_EXTENSION_HEADER = struct.Struct(f">{len(_EXTENSION_PREFIX)}s32sII")
_PIECE_BYTES = MAX_CONTENT - _EXTENSION_HEADER.size
_DIGEST = re.compile(rb"\b[0-9A-Fa-f]{32}\b")

Segments = Sequence[tuple[int, bytes]]


def without(segments: Segments, is_unwanted: Callable[[xmp.Property], bool]) -> list[tuple[int, bytes]]:
    """Application segments, as numbers and contents, with these properties taken out of every packet in them."""
    new_digests = {}
    new_segments = []
    for digest, packet in _extended_packets(segments).items():
        edited = xmp.without(packet, is_unwanted)
        if edited != packet:
            new_digests[digest] = hashlib.md5(edited, usedforsecurity=False).hexdigest().upper().encode()
            new_segments += _extension_segments(edited, new_digests[digest])
    kept = []
    for number, content in segments:
        if content.startswith(XMP_PREFIX):
            packet = xmp.without(content.removeprefix(XMP_PREFIX), is_unwanted)
            packet = _DIGEST.sub(lambda found: new_digests.get(found[0], found[0]), packet)
            kept.append((number, XMP_PREFIX + packet))
        elif _digest_of(content) not in new_digests:
            kept.append((number, content))
    return kept + new_segments


def has_extension(segments: Segments) -> bool:
    return any(_digest_of(content) for _, content in segments)


def _digest_of(content: bytes) -> bytes | None:
    """That of the extended packet of which this segment is a piece, if it is one."""
    if content.startswith(_EXTENSION_PREFIX) and len(content) >= _EXTENSION_HEADER.size:
        return _EXTENSION_HEADER.unpack_from(content)[1]
    return None


def _extended_packets(segments: Segments) -> dict[bytes, bytes]:
    pieces: dict[bytes, dict[int, bytes]] = {}
    for _, content in segments:
        if digest := _digest_of(content):
            offset = _EXTENSION_HEADER.unpack_from(content)[3]
            pieces.setdefault(digest, {})[offset] = content[_EXTENSION_HEADER.size :]
    return {digest: b"".join(found[offset] for offset in sorted(found)) for digest, found in pieces.items()}


def _extension_segments(packet: bytes, digest: bytes) -> list[tuple[int, bytes]]:
    return [
        (
            1,
            _EXTENSION_HEADER.pack(_EXTENSION_PREFIX, digest, len(packet), start)
            + packet[start : start + _PIECE_BYTES],
        )
        for start in range(0, len(packet), _PIECE_BYTES)
    ]
