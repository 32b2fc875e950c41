"""Finding, removing and adding the properties of an XMP packet.

The packet is scanned and spliced, since an XML library would rewrite the rest of it, and would refuse the slightly
malformed packets that viewers accept.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_RDF = b"http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_ATTRIBUTE = re.compile(rb"""\s++(?P<name>[^\s<>=/]++)\s*+=\s*+(?P<value>"[^"<]*+"|'[^'<]*+')""")
_MARKUP = re.compile(
    rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)"
    rb"|<(?P<end>/)?(?P<tag>[^\s<>/!?]++)(?P<attributes>(?:%s)*+)\s*+(?P<empty>/)?>" % _ATTRIBUTE.pattern,
    re.DOTALL,
)


class Property(NamedTuple):
    """An attribute or an element, and the bytes that it spans.

    namespace: its URI, or its prefix and a colon if that was never declared.
    name: without the prefix. That of a namespace's declaration is empty.
    """

    namespace: bytes
    name: bytes
    start: int
    stop: int
    value: memoryview


def properties(packet: bytes) -> Iterator[Property]:
    """Every attribute and element, at any depth. An element's value is all that it encloses."""
    view = memoryview(packet)
    namespaces: dict[bytes, bytes] = {}
    open_elements: list[tuple[bytes, bytes, re.Match[bytes]]] = []
    for tag in _tags(packet):
        if tag["end"]:
            if open_elements and open_elements[-1][2]["tag"] == tag["tag"]:
                namespace, name, first = open_elements.pop()
                yield Property(namespace, name, first.start(), tag.end(), view[first.end() : tag.start()])
            continue
        attributes = list(_ATTRIBUTE.finditer(packet, *tag.span("attributes")))
        for attribute in attributes:
            if attribute["name"].startswith(b"xmlns:"):
                namespaces[attribute["name"].removeprefix(b"xmlns:")] = attribute["value"][1:-1]
        for attribute in attributes:
            value = memoryview(attribute["value"])[1:-1]
            yield Property(*_resolved(attribute["name"], namespaces), *attribute.span(), value)
        if tag["empty"]:
            yield Property(*_resolved(tag["tag"], namespaces), *tag.span(), view[:0])
        else:
            open_elements.append((*_resolved(tag["tag"], namespaces), tag))


def _tags(packet: bytes) -> Iterator[re.Match[bytes]]:
    return (markup for markup in _MARKUP.finditer(packet) if markup["tag"])


def _resolved(qualified_name: bytes, namespaces: dict[bytes, bytes]) -> tuple[bytes, bytes]:
    prefix, _, name = qualified_name.rpartition(b":")
    if prefix == b"xmlns":
        return namespaces[name], b""
    return namespaces.get(prefix, prefix + b":"), name


def values(found: Property) -> list[bytes]:
    """The one value of a simple property, or the items of an array."""
    text = bytes(found.value)
    items = [bytes(item.value[:256]).strip() for item in properties(text) if item.name == b"li"]
    return items or [text.strip()]


def without(packet: bytes, is_unwanted: Callable[[Property], bool]) -> bytes:
    pieces = []
    position = 0
    for start, stop in sorted((found.start, found.stop) for found in properties(packet) if is_unwanted(found)):
        pieces.append(packet[position:start])
        position = max(position, stop)
    return b"".join([*pieces, packet[position:]])


def description(namespaces: dict[bytes, bytes], fields: dict[bytes, list[bytes]], elements: bytes = b"") -> bytes:
    """An rdf:Description. `namespaces` go by prefix, and `fields` by qualified name. Values are not escaped."""
    attributes = b"".join(b' xmlns:%s="%s"' % pair for pair in namespaces.items())
    for name, items in fields.items():
        if len(items) == 1:
            attributes += b' %s="%s"' % (name, items[0])
        else:
            array = b"".join(b"<rdf:li>%s</rdf:li>" % item for item in items)
            elements += b"<%s><rdf:Seq>%s</rdf:Seq></%s>" % (name, array, name)
    return b'<rdf:Description rdf:about=""%s>%s</rdf:Description>' % (attributes, elements)


def with_description(packet: bytes | None, added: bytes) -> bytes:
    """The packet, or a new one, with `added` as its first description."""
    packet = packet or b""
    for tag in _tags(packet):
        if tag["tag"] == b"rdf:RDF" and not (tag["end"] or tag["empty"]):
            return packet[: tag.end()] + added + packet[tag.end() :]
    new = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="%s">%s</rdf:RDF></x:xmpmeta>' % (_RDF, added)
    return new + packet
