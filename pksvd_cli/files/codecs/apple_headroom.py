"""The two numbers in an iPhone's maker note from which viewers work out how strongly to apply its gain map."""

import struct

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.storage.failures import reading

# A big-endian TIFF directory follows this, with offsets that count from the start of the note.
_HEADER = b"Apple iOS\0\0\x01MM"
_FIELD = struct.Struct(">HHII")
_HEADROOM_FIELDS = (33, 48)


def reduced_maker_note(exif: bytes | None) -> bytes | None:
    """A maker note with only those numbers, or None if this EXIF block does not have them."""
    if not exif or _HEADER not in exif:
        return None
    try:
        with reading("EXIF"):
            fractions = _headroom(tags.exif_directory(exif)[tags.EXIF].value[tags.MAKER_NOTE].value)
    except InputError:
        return None
    if not fractions:
        return None
    first_value = len(_HEADER) + 2 + _FIELD.size * len(fractions) + 4
    fields = [_FIELD.pack(code, tags.SIGNED_RATIONAL, 1, first_value + 8 * n) for n, code in enumerate(fractions)]
    return b"".join([_HEADER, struct.pack(">H", len(fields)), *fields, bytes(4), *fractions.values()])


def _headroom(note: bytes) -> dict[int, bytes]:
    fractions = {}
    (count,) = struct.unpack_from(">H", note, len(_HEADER))
    for number in range(count):
        code, datatype, _, offset = _FIELD.unpack_from(note, len(_HEADER) + 2 + _FIELD.size * number)
        if code in _HEADROOM_FIELDS and datatype == tags.SIGNED_RATIONAL:
            (fractions[code],) = struct.unpack_from("8s", note, offset)
    return fractions


def with_maker_note(exif: bytes | None, note: bytes) -> bytes | None:
    """The EXIF block with this maker note, unless it still has the iPhone's own."""
    if exif and _HEADER in exif:
        return exif
    directory = tags.exif_directory(exif) if exif else {}
    details = directory[tags.EXIF].value if tags.EXIF in directory else {}
    directory[tags.EXIF] = tags.Tag(tags.LONG, details | {tags.MAKER_NOTE: tags.Tag(tags.UNDEFINED, note)})
    return tags.exif_block(directory)
