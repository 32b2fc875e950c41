"""The tone curves of lossy DNG, which are opcodes. Most developers apply them only to lossy files, so we apply them."""

import struct
from typing import NamedTuple

import numpy as np

from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

MAP_TABLE = 7
MAP_POLYNOMIAL = 8
# These two, the gain map, and the offsets and scales of rows and columns.
ON_VALUES = range(MAP_TABLE, 14)
_HEADER = struct.Struct(">4I")
# Top, left, bottom, right, first plane, planes, row pitch and column pitch, then the table's size or the degree.
_MAP = struct.Struct(">4i5I")
_TOP = 65535


class Opcode(NamedTuple):
    """`block` is all of it, with its header."""

    kind: int
    block: bytes


def opcodes(directory: Directory, code: int) -> list[Opcode]:
    content = directory[code].value if code in directory else bytes(4)
    (count,) = struct.unpack_from(">I", content)
    found = []
    start = 4
    for _ in range(count):
        kind, _, _, length = _HEADER.unpack_from(content, start)
        end = start + _HEADER.size + length
        found.append(Opcode(kind, content[start:end]))
        start = end
    return found


def has_tone_curves(directory: Directory) -> bool:
    return any(each.kind in (MAP_TABLE, MAP_POLYNOMIAL) for each in opcodes(directory, dng.OPCODES_ON_LINEAR))


def with_tone_curves_applied(
    values: np.ndarray, active_shape: tuple[int, int], directory: Directory
) -> tuple[np.ndarray, Directory]:
    """Linear 16-bit values, and their tags. Raises NotImplementedError unless each plane has one curve throughout."""
    samples = np.atleast_3d(values).shape[2]
    black = dng.numbers_of(directory, dng.BLACK, 0)
    white = dng.numbers_of(directory, dng.WHITE, _TOP)
    by_site = black.reshape(-1, samples) if black.size > 1 else black[None]
    if np.ptp(by_site, axis=0).any() or any(code in directory for code in dng.BLACK_DELTAS):
        raise NotImplementedError
    if (white <= by_site[0]).any():
        raise ValueError("its white level is not above its black level")
    # The opcodes see 0 at black and 1 at white.
    curves = (np.arange(int(values.max()) + 1)[:, None] - by_site[0]) / (white - by_site[0]) * np.ones(samples)
    curves = curves.clip(-1, 1)

    remaining = opcodes(directory, dng.OPCODES_ON_LINEAR)
    while remaining and remaining[0].kind in (MAP_TABLE, MAP_POLYNOMIAL):
        _apply(remaining.pop(0), curves, active_shape)
    if any(each.kind in (MAP_TABLE, MAP_POLYNOMIAL) for each in remaining):
        raise NotImplementedError

    # The new black level leaves room for the noise below it.
    lowest = min(float(curves.min()), 0)
    new_black = int(np.ceil(_TOP * lowest / (lowest - 1)))
    tables = np.rint(new_black + curves * (_TOP - new_black)).clip(0, _TOP).astype(np.uint16)
    linear = np.empty(values.shape, np.uint16)
    for plane in range(samples):
        np.atleast_3d(linear)[..., plane] = tables[:, plane][np.atleast_3d(values)[..., plane]]

    directory = tags.without(directory, (dng.BLACK_SIZE, dng.OPCODES_ON_LINEAR))
    directory[dng.BLACK] = Tag(tags.LONG, (new_black,) * samples)
    directory[dng.WHITE] = Tag(tags.LONG, (_TOP,) * samples)
    if remaining:
        blocks = b"".join(each.block for each in remaining)
        directory[dng.OPCODES_ON_LINEAR] = Tag(tags.UNDEFINED, struct.pack(">I", len(remaining)) + blocks)
    return linear, directory


def _apply(opcode: Opcode, curves: np.ndarray, shape: tuple[int, int]) -> None:
    """Pass `curves`, which is (stored values, planes), through one map, in place."""
    top, left, bottom, right, first, planes, *pitches, size = _MAP.unpack_from(opcode.block, _HEADER.size)
    # An empty area stands for the whole image.
    is_whole = bottom <= top or right <= left or (top <= 0 and left <= 0 and bottom >= shape[0] and right >= shape[1])
    if not is_whole or pitches != [1, 1]:
        raise NotImplementedError
    own = curves[:, first : first + planes]
    start = _HEADER.size + _MAP.size
    if opcode.kind == MAP_TABLE:
        table = np.frombuffer(opcode.block, ">u2", size, start)
        own[...] = table.take(np.rint(own * _TOP).astype(int), mode="clip") / _TOP
        return
    coefficients = np.frombuffer(opcode.block, ">f8", size + 1, start)
    if size > 8 or not (np.abs(coefficients) < 1e30).all():
        raise ValueError("its tone curve is damaged")
    # Below black, the curve is mirrored through its value at black.
    rise = np.polynomial.polynomial.polyval(np.abs(own), coefficients) - coefficients[0]
    own[...] = (coefficients[0] + np.sign(own) * rise).clip(-1, 1)
