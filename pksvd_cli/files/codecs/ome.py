"""Edits to OME-XML, which is otherwise kept as it is."""

from collections.abc import Sequence
from math import prod
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from pksvd_cli.errors import InputError

MISMATCH = "its OME description does not match its pages"
# The attribute of <Pixels> that gives the step along each axis. With "Unit" appended, it gives the unit.
SPACING_ATTRIBUTES = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
# OME's names for the types that a result may have in place of its input's.
_TYPE_NAMES = {"float32": "float", "float64": "double", "uint16": "uint16"}
# One file of a set may have fewer pages than the set has steps.
_MOST_MODULO_STEPS = 1 << 20
# The elements that stripping keeps, each with the beginnings of the names of the attributes that stay.
_STRUCTURE = {
    "OME": (),
    "Image": (),
    "Pixels": (
        "DimensionOrder",
        "Type",
        "Size",
        "PhysicalSize",
        "TimeIncrement",
        "Significant",
        "Interleaved",
    ),
    "Channel": ("SamplesPerPixel", "Color"),
    "TiffData": ("IFD", "PlaneCount"),
}


def for_this_file(xml: bytes, pages: int) -> bytes | None:
    """The description of only those planes that are in this file's `pages`, or None if it describes none.

    Readers follow the file names in it, and would show the noisy originals in place of the result.
    """
    root = ElementTree.fromstring(xml)
    identity = root.attrib.pop("UUID", None)
    owners = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    if identity is None and len(owners) == 1:
        (identity,) = owners
    for image in root.findall("{*}Image"):
        for pixels in image.findall("{*}Pixels"):
            if not _keep_own_blocks(pixels, identity, pages):
                root.remove(image)
    _check_modulo(root, pages)
    return None if root.find("{*}Image") is None else _serialised(root)


def _keep_own_blocks(pixels: Element, identity: str | None, pages: int) -> bool:
    """Drop the <TiffData> of other files than the one with this UUID. Returns whether any is left."""
    blocks = pixels.findall("{*}TiffData")
    own = [block for block in blocks if block.findtext("{*}UUID", identity) == identity]
    for block in blocks:
        # Its only child names a file.
        block[:] = []
        if block not in own:
            pixels.remove(block)
    if not own:
        return False
    if len(own) < len(blocks):
        _keep_planes(pixels, own, pages)
    _limit_planes(pixels, pages)
    return True


def check_plane_sizes(xml: bytes, page_sizes: Sequence[int]) -> None:
    """Raise if a plane has more samples than its page. tifffile would list the pages that it takes to be missing."""
    for pixels in _all_pixels(ElementTree.fromstring(xml)):
        samples = prod(_sizes(pixels, "XY")) * _samples(pixels)
        numbers = [int(block.get("IFD", 0)) for block in pixels.findall("{*}TiffData")]
        if any(number < len(page_sizes) and page_sizes[number] < samples for number in numbers):
            raise ValueError(MISMATCH)


def pixels_attributes(xml: bytes) -> list[dict[str, str]]:
    """For each image, the attributes of its <Pixels>."""
    return [pixels.attrib for pixels in _all_pixels(ElementTree.fromstring(xml))]


def channel_names(xml: bytes) -> list[tuple[str, ...]]:
    """For each image, those of its channels, or none unless all have one."""
    all_names = []
    for pixels in _all_pixels(ElementTree.fromstring(xml)):
        names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
        all_names.append(names if all(names) else ())
    return all_names


def significant_bits(xml: bytes) -> list[int]:
    """For each image, its declared depth, or 0."""
    return [max(0, int(attributes.get("SignificantBits", 0))) for attributes in pixels_attributes(xml)]


def for_pages(xml: bytes, images: Sequence[tuple[int, int, int, np.dtype]]) -> bytes:
    """The description of images written one after another, each given as (pages, height, width, dtype)."""
    root = ElementTree.fromstring(xml)
    first_page = 0
    for pixels, (pages, height, width, dtype) in zip(_all_pixels(root), images, strict=False):
        block, *others = pixels.findall("{*}TiffData")
        for other in others:
            pixels.remove(other)
        block.attrib = {"IFD": str(first_page), "PlaneCount": str(pages)}
        first_page += pages
        pixels.attrib |= {"SizeX": str(width), "SizeY": str(height)}
        name = _TYPE_NAMES.get(dtype.name)
        if name and pixels.get("Type") != name:
            pixels.set("Type", name)
            pixels.attrib.pop("SignificantBits", None)
    return _serialised(root)


def without_descriptions(xml: bytes) -> bytes:
    """Only the axes, pixel sizes and channel colours."""
    root = ElementTree.fromstring(xml)
    for element in root.iter():
        element[:] = [child for child in element if _name(child) in _STRUCTURE]
        wanted = ("ID", *_STRUCTURE[_name(element)])
        element.attrib = {name: value for name, value in element.items() if name.startswith(wanted)}
    return _serialised(root)


def _limit_planes(pixels: Element, pages: int) -> None:
    """tifffile makes lists as long as the counts that are declared, so none may exceed the file's pages."""
    if min(_samples(pixels), *_sizes(pixels, "XYZCT")) < 1:
        raise ValueError(MISMATCH)
    declared = prod(_sizes(pixels, "ZCT"))
    if declared > pages:
        raise EOFError(f"planes are missing: it holds {pages:,} of the {declared:,} that it declares")
    for block in pixels.findall("{*}TiffData"):
        for name in ("PlaneCount", "NumPlanes"):
            if int(block.get(name, 0)) > pages:
                block.set(name, str(pages))


def _check_modulo(root: Element, pages: int) -> None:
    """A modulo annotation folds another axis into Z, C or T, and tifffile lists every step along it."""
    for along in root.iterfind(".//{*}Modulo/*[@Start]"):
        steps = (float(along.attrib["End"]) - float(along.attrib["Start"])) / float(along.get("Step", 1))
        if steps > max(pages, _MOST_MODULO_STEPS):
            raise ValueError(MISMATCH)


def _keep_planes(pixels: Element, blocks: list[Element], pages: int) -> None:
    """Renumber the channels, depths and times so that the planes of `blocks` are the whole image."""
    # The slowest of Z, C and T comes first. DimensionOrder starts with X and Y, and ends with the slowest.
    order = pixels.attrib["DimensionOrder"][2:][::-1]
    channels = pixels.findall("{*}Channel")
    samples = _samples(pixels)
    places = _places(blocks, order, _sizes(pixels, order), pages)
    present = [sorted({int(place[axis]) for place in places}) for axis in range(3)]
    if prod(map(len, present)) != len(places):
        raise InputError("it is an uneven part of a multi-file OME set: join the set first (bfconvert)")
    for axis, kept in zip(order, present, strict=True):
        size = len(kept) * samples if axis == "C" else len(kept)
        pixels.set(f"Size{axis}", str(size))
        _renumber(pixels, "{*}TiffData", f"First{axis}", kept)
        _renumber(pixels, "{*}Plane", f"The{axis}", kept)
    for index, channel in enumerate(channels):
        if index not in present[order.index("C")]:
            pixels.remove(channel)


def _places(blocks: list[Element], order: str, sizes: list[int], pages: int) -> set[tuple[np.intp, ...]]:
    """The index, along the axes in `order`, of each plane of these blocks. A block's planes follow one another."""
    # A block that names neither a page nor a count stands for all of the file's pages.
    counts = [int(block.get("PlaneCount", 1 if "IFD" in block.attrib else pages)) for block in blocks]
    if min(counts) < 0 or sum(counts) > pages:
        raise EOFError("some of its planes are missing")
    places = set()
    for block, count in zip(blocks, counts, strict=True):
        start = [int(block.get(f"First{axis}", 0)) for axis in order]
        for step in range(count):
            places.add(np.unravel_index(np.ravel_multi_index(start, sizes) + step, sizes))
    return places


def _renumber(pixels: Element, tag: str, attribute: str, kept: list[int]) -> None:
    """Give each such element its place among the `kept` indices, or remove it if it has none."""
    for element in pixels.findall(tag):
        index = int(element.get(attribute, 0))
        if index in kept:
            element.set(attribute, str(kept.index(index)))
        else:
            pixels.remove(element)


def _samples(pixels: Element) -> int:
    channel = pixels.find("{*}Channel")
    return 1 if channel is None else int(channel.get("SamplesPerPixel", 1))


def _sizes(pixels: Element, axes: str) -> list[int]:
    """In pages, of which one may hold several channels."""
    return [int(pixels.attrib[f"Size{axis}"]) // (_samples(pixels) if axis == "C" else 1) for axis in axes]


def _all_pixels(root: Element) -> list[Element]:
    return root.findall("{*}Image/{*}Pixels")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _serialised(root: Element) -> bytes:
    # Readers look for a plain <OME>, where ElementTree would write <ns0:OME>.
    if namespace := root.tag.removesuffix("OME"):
        for element in root.iter():
            element.tag = element.tag.removeprefix(namespace)
        root.set("xmlns", namespace.strip("{}"))
    return b'<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root)
