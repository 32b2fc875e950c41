"""The tags of DNG that we read or write, and which group each belongs to."""

import struct
from typing import Any

import numpy as np

from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

MAKE = 271
MODEL = 272
PATTERN_SIZE = 33421
PATTERN = 33422
VERSION = 50706
OLDEST_READER = 50707
CAMERA_MODEL = 50708
PLANE_COLOURS = 50710
PATTERN_LAYOUT = 50711
LINEARISATION = 50712
BLACK_SIZE = 50713
BLACK = 50714
BLACK_DELTAS = (50715, 50716)
WHITE = 50717
DEFAULT_SCALE = 50718
CROP_ORIGIN = 50719
CROP_SIZE = 50720
COLOUR_MATRIX = 50721
NEUTRAL = 50728
PRIVATE_DATA = 50740
ILLUMINANT = 50778
ACTIVE_AREA = 50829
PREVIEW_COLOUR_SPACE = 50970
OPCODES_ON_STORED = 51008
OPCODES_ON_LINEAR = 51009
USER_CROP = 51125

RAW_IMAGE = {PATTERN_SIZE, PATTERN, *range(PLANE_COLOURS, CROP_SIZE + 1), 50733, 50737, 50738, 50780, ACTIVE_AREA}
RAW_IMAGE |= {50830, 50935, OPCODES_ON_STORED, OPCODES_ON_LINEAR, 51022, USER_CROP, 52525}
"""What belongs in the raw image's own directory. The rest describes the shot, and goes into the first."""

# Calibrations, white balance and baselines, then the camera profile's tables, then those that DNG 1.6 and 1.7 added.
_COLOUR = {*range(COLOUR_MATRIX, 50735), 50739, ILLUMINANT, 50779, *range(50831, 50835), 50879, 50931, 50932}
_COLOUR |= {*range(50937, 50942), 50964, 50965, 50981, 50982, *range(51107, 51111)}
_COLOUR |= {*range(52529, 52536), 52537, 52538, 52543, 52544, 52551}
FOR_DEVELOPING = RAW_IMAGE | _COLOUR | {tags.ORIENTATION, MAKE, MODEL, VERSION, OLDEST_READER, CAMERA_MODEL}
"""What decides how the picture looks. Any other tag may be personal."""


def rationals(values: Any, datatype: int = tags.RATIONAL, unit: int = 10_000) -> Tag:
    return Tag(datatype, tuple(part for value in np.ravel(values) for part in (round(float(value) * unit), unit)))


def numbers_of(directory: Directory, code: int, default: float) -> np.ndarray:
    return np.array(tags.numbers(directory[code]) if code in directory else [default], float)


def default_crop(directory: Directory, height: int, width: int) -> tuple[slice, slice]:
    """What a developer shows of an active area of this size."""
    if CROP_ORIGIN in directory and CROP_SIZE in directory:
        left, top = map(round, tags.numbers(directory[CROP_ORIGIN]))
        across, down = map(round, tags.numbers(directory[CROP_SIZE]))
        if 0 <= left < width and 0 <= top < height and across > 0 and down > 0:
            return slice(top, min(top + down, height)), slice(left, min(left + across, width))
    return slice(0, height), slice(0, width)


def with_movable_maker_note(directory: Directory, offset: int | None, byteorder: str) -> Directory:
    """Many maker notes count from the start of their file. DNG's private data can say where they used to lie."""
    details = directory[tags.EXIF].value if tags.EXIF in directory else {}
    if offset is None or tags.MAKER_NOTE not in details or PRIVATE_DATA in directory:
        return directory
    mark = b"II" if byteorder == "<" else b"MM"
    note = mark + struct.pack(">I", offset) + details[tags.MAKER_NOTE].value
    return directory | {
        tags.EXIF: Tag(tags.LONG, tags.without(details, [tags.MAKER_NOTE])),
        PRIVATE_DATA: Tag(tags.BYTE, b"Adobe\0MakN" + struct.pack(">I", len(note)) + note),
    }
