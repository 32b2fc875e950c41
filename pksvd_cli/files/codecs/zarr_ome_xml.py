"""The OME-XML that bioformats2raw puts beside a store's images."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.dom import minidom
from xml.dom.minidom import Element
from xml.parsers.expat import ExpatError

import numpy as np

from pksvd_cli.files.codecs import ome

FILE_NAME = "METADATA.ome.xml"
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class Revision(NamedTuple):
    """What changed in an image. `dtype` is the new type, and `crop` is (x, y, width, height)."""

    dtype: np.dtype | None = None
    crop: tuple[int, int, int, int] | None = None


def is_ome_xml(xml: bytes) -> bool:
    try:
        root = minidom.parseString(xml).documentElement
    except ExpatError:
        return False
    return root is not None and root.localName == "OME"


def revised(xml: bytes, revisions: Sequence[Revision], *, stripped: bool) -> tuple[bytes, list[str]]:
    """The description of the results, given a revision for each of its images in turn, and any notes."""
    if not stripped and all(revision == Revision() for revision in revisions):
        return xml, []
    document = minidom.parseString(ome.without_descriptions(xml) if stripped else xml)
    for pixels, revision in zip(document.getElementsByTagNameNS("*", "Pixels"), revisions, strict=False):
        _revise_pixels(pixels, revision)
    for pixels in document.getElementsByTagNameNS("*", "Pixels"):
        if stripped:
            # The schema asks where the pixels are.
            pixels.appendChild(document.createElement("MetadataOnly"))
    notes = []
    # Every image of a store gets the same crop.
    if crop := next((revision.crop for revision in revisions if revision.crop), None):
        for union in document.getElementsByTagNameNS("*", "Union"):
            for shape in union.childNodes:
                if isinstance(shape, Element):
                    _move_shape(shape, -crop[0], -crop[1])
        if any(plane.hasAttribute("PositionX") for plane in document.getElementsByTagNameNS("*", "Plane")):
            notes.append("the stage positions in its OME-XML are still those of the whole image")
    return document.toxml("UTF-8"), notes


def _revise_pixels(pixels: Element, revision: Revision) -> None:
    if revision.crop:
        pixels.setAttribute("SizeX", str(revision.crop[2]))
        pixels.setAttribute("SizeY", str(revision.crop[3]))
    if revision.dtype is not None:
        pixels.setAttribute("Type", _TYPE_NAMES.get(revision.dtype.name, revision.dtype.name))
        pixels.setAttribute("SignificantBits", str(8 * revision.dtype.itemsize))
        pixels.setAttribute("BigEndian", "true" if revision.dtype.str.startswith(">") else "false")


def _move_shape(shape: Element, right: int, down: int) -> None:
    """A region of interest is in pixels. Its own transform comes after its coordinates."""
    if transforms := shape.getElementsByTagNameNS("*", "Transform"):
        _add(transforms[0], {"A02": right, "A12": down})
        return
    _add(shape, dict.fromkeys(("X", "X1", "X2"), right) | dict.fromkeys(("Y", "Y1", "Y2"), down))
    if shape.hasAttribute("Points"):
        points = np.array(shape.getAttribute("Points").replace(",", " ").split(), float).reshape(-1, 2)
        shape.setAttribute("Points", " ".join(f"{x + right},{y + down}" for x, y in points.tolist()))


def _add(element: Element, amounts: dict[str, int]) -> None:
    for name, amount in amounts.items():
        if element.hasAttribute(name):
            element.setAttribute(name, str(float(element.getAttribute(name)) + amount))
