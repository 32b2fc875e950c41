"""The items of a HEIC or AVIF file, with their properties and references (ISO/IEC 23008-12)."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_PLAIN_BOXES = (b"ftyp", b"meta", b"mdat", b"moov", b"free", b"skip")
_HIDDEN = 1
_WIDE_INDICES = 1


class Box(NamedTuple):
    kind: bytes
    content: memoryview


@dataclass
class Item:
    """properties: in the file's order. references: the numbers of the items that it refers to, by kind."""

    kind: bytes
    is_hidden: bool
    properties: list[Box] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)

    def property(self, kind: bytes, prefix: bytes = b"") -> bytes | None:
        """The first property of this kind whose content starts with `prefix`."""
        found = (box for box in self.properties if box.kind == kind and box.content[: len(prefix)] == prefix)
        return next((bytes(box.content) for box in found), None)


@dataclass(frozen=True)
class Contents:
    """items: by number. has_other_data: the file holds more than its items, such as a motion photo's video."""

    items: dict[int, Item]
    primary: int
    has_other_data: bool

    def primary_property(self, kind: bytes, prefix: bytes = b"") -> bytes | None:
        """The primary item's, or if that is a grid without one, its first tile's."""
        item = self.items[self.primary]
        tiles = [self.items[number] for number in item.references.get(b"dimg", [])[:1] if number in self.items]
        return next(filter(None, (each.property(kind, prefix) for each in (item, *tiles))), None)


class _Fields:
    """Reads big-endian fields in turn."""

    def __init__(self, content: memoryview) -> None:
        self._stream = io.BytesIO(content)

    def take(self, size: int) -> bytes:
        taken = self._stream.read(size)
        if len(taken) < size:
            raise EOFError("its header is cut short")
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))


def read(content: bytes) -> Contents:
    """Raises EOFError or ValueError if the file's header is damaged."""
    boxes: dict[bytes, memoryview] = {}
    has_other_data = False
    try:
        for box in _boxes(memoryview(content)):
            boxes.setdefault(box.kind, box.content)
    except EOFError:
        # Makers append data that is in no box. If the picture itself is cut short, its decoder says so.
        has_other_data = True
    if any(kind not in _PLAIN_BOXES and any(rest) for kind, rest in boxes.items()):
        has_other_data = True
    if b"meta" not in boxes:
        raise EOFError("its header is missing or cut short")
    meta = dict(_boxes(boxes[b"meta"][4:]))
    if not meta.keys() >= {b"pitm", b"iinf", b"iprp"}:
        raise ValueError("it has no main picture")
    items = _items(meta[b"iinf"])
    _add_properties(items, meta[b"iprp"])
    if b"iref" in meta:
        _add_references(items, meta[b"iref"])
    primary = _Fields(meta[b"pitm"][4:]).number(_number_size(meta[b"pitm"]))
    if primary not in items:
        raise ValueError("it has no main picture")
    return Contents(items, primary, has_other_data)


def _boxes(content: memoryview) -> Iterator[Box]:
    while content:
        fields = _Fields(content[:16])
        size = fields.number(4)
        kind = fields.take(4)
        header_size = 8
        if size == 1:
            size = fields.number(8)
            header_size = 16
        elif size == 0:
            size = len(content)
        if not header_size <= size <= len(content):
            raise EOFError("its header is cut short")
        yield Box(kind, content[header_size:size])
        content = content[size:]


def _number_size(box: memoryview) -> int:
    """Item numbers and counts have two bytes in version 0 of most boxes, and four after that."""
    return 2 if box[:1] == b"\0" else 4


def _items(iinf: memoryview) -> dict[int, Item]:
    items = {}
    for box in _boxes(iinf[4 + _number_size(iinf) :]):
        fields = _Fields(box.content)
        version = fields.number(1)
        flags = fields.number(3)
        # Earlier versions cannot describe a picture.
        if box.kind == b"infe" and version >= 2:
            number = fields.number(2 if version == 2 else 4)
            fields.take(2)
            items[number] = Item(fields.take(4), bool(flags & _HIDDEN))
    return items


def _add_properties(items: dict[int, Item], iprp: memoryview) -> None:
    boxes = list(_boxes(iprp))
    properties = [each for box in boxes if box.kind == b"ipco" for each in _boxes(box.content)]
    for box in boxes:
        if box.kind == b"ipma":
            for number, index in _associations(box.content):
                # Indices count from 1, and 0 stands for no property.
                if number in items and 0 < index <= len(properties):
                    items[number].properties.append(properties[index - 1])


def _associations(ipma: memoryview) -> Iterator[tuple[int, int]]:
    fields = _Fields(ipma)
    index_size = 2 if fields.number(4) & _WIDE_INDICES else 1
    # The top bit says whether the property is essential.
    index_mask = (1 << (8 * index_size - 1)) - 1
    for _ in range(fields.number(4)):
        number = fields.number(_number_size(ipma))
        for _ in range(fields.number(1)):
            yield number, fields.number(index_size) & index_mask


def _add_references(items: dict[int, Item], iref: memoryview) -> None:
    size = _number_size(iref)
    for box in _boxes(iref[4:]):
        fields = _Fields(box.content)
        number = fields.number(size)
        targets = [fields.number(size) for _ in range(fields.number(2))]
        if number in items:
            items[number].references.setdefault(box.kind, []).extend(targets)
