"""The physical size of a voxel, as ImageJ, OME-XML and tifffile's JSON description state it.

Units go by their names in OME-NGFF, and "" stands for one that is unknown.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from math import inf, prod
from typing import Any

import tifffile

from pksvd_cli.files.codecs import ome
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_storage import TiffStorage
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.layout import Layout
from pksvd_cli.volume.volume import Spacing

_SI_PREFIXES = {
    **{"yocto": "y", "zepto": "z", "atto": "a", "femto": "f", "pico": "p", "nano": "n", "micro": "µ", "milli": "m"},
    **{"centi": "c", "deci": "d", "": "", "hecto": "h", "kilo": "k", "mega": "M", "giga": "G", "tera": "T"},
    **{"peta": "P", "exa": "E", "zetta": "Z", "yotta": "Y"},
}
# OME-XML's symbol for each of OME-NGFF's units.
_SYMBOLS = {
    **{name + "meter": prefix + "m" for name, prefix in _SI_PREFIXES.items()},
    **{name + "second": prefix + "s" for name, prefix in _SI_PREFIXES.items()},
    **{"angstrom": "Å", "inch": "in", "foot": "ft", "yard": "yd", "mile": "mi", "parsec": "pc"},
    **{"minute": "min", "hour": "h", "day": "d"},
}
# ImageJ takes any text as a unit. These are the usual spellings, and the last is the angstrom sign.
_UNITS = {
    **{name: name for name in _SYMBOLS},
    **{symbol: name for name, symbol in _SYMBOLS.items()},
    **dict.fromkeys(["um", "micron", "\N{GREEK SMALL LETTER MU}m"], "micrometer"),
    **{"sec": "second", "msec": "millisecond", "us": "microsecond", "hr": "hour", "inches": "inch"},
    **dict.fromkeys(["A", "\N{ANGSTROM SIGN}"], "angstrom"),
}
_IMAGEJ_SYMBOLS = _SYMBOLS | {"micrometer": "um", "microsecond": "us", "second": "sec"}
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_OME_TYPES = (*_IMAGEJ_TYPES, "int8", "uint32", "int32", "float64")
# A resolution tag holds these sizes to nine digits or more.
_IMAGEJ_SIZES = (1e-4, 1e4)
_NO_UNIT = 1
_CENTIMETRES = 3


def read_spacing(storage: TiffStorage) -> Spacing:
    """The spacing that a series' description states. A plain resolution is a size on paper, and gives none."""
    if storage.kind == "imagej":
        return _from_imagej(storage.pages[0])
    if storage.kind == "ome" and storage.description:
        return ome_spacings(storage.description)[0]
    if storage.kind == "shaped":
        return _from_ome(storage.shaped_fields, default_units=False)
    return {}


def ome_spacings(xml: bytes) -> list[Spacing]:
    """The spacing of each image. The first series of a file holds the description of them all."""
    return [_from_ome(attributes) for attributes in ome.pixels_attributes(xml)]


def with_spacing(
    storage: TiffStorage, layout: Layout, spacing: Spacing, *, alone: bool = True, as_ome: bool = False
) -> TiffStorage:
    """A new series' storage, with a description that states its axes and spacing.

    That is ImageJ's if it can hold them, or else OME-XML. Other types and axes get tifffile's JSON, and so does a
    series that is not `alone` in its file. Any text that the description held becomes a field of the new one.
    `as_ome` asks for OME-XML wherever that can hold the series, even with no spacing.
    """
    spacing = {axis: step for axis, step in spacing.items() if axis in ome.SPACING_ATTRIBUTES and 0 < step[0] < inf}
    if not (spacing or as_ome):
        return storage
    comment = storage.description.decode(errors="replace")
    sizes = _named_sizes(layout)
    if alone and sizes and not storage.packed_bits:
        if not as_ome and _fits_imagej(layout, sizes, spacing):
            first = storage.pages[0] | _imagej_tags(sizes, spacing, comment)
            return replace(storage, kind="imagej", pages=(first,))
        if layout.dtype.name in _OME_TYPES:
            return replace(storage, kind="ome").with_description(_ome_description(layout, sizes, spacing, comment))
    fields = {"shape": layout.shape, "axes": layout.axes, **_ome_attributes(spacing)}
    if comment:
        fields["Description"] = comment
    return replace(storage, kind="shaped").with_description(json.dumps(fields).encode())


def _from_ome(attributes: Mapping[str, Any], *, default_units: bool = True) -> Spacing:
    spacing = {}
    for axis, name in ome.SPACING_ATTRIBUTES.items():
        default = "s" if axis == "T" else "µm"
        unit = attributes.get(name + "Unit", default if default_units else "")
        if size := _positive(attributes.get(name)):
            spacing[axis] = (size, _unit_name(str(unit)))
    return spacing


def _from_imagej(directory: Directory) -> Spacing:
    description = tags.text(directory, tags.DESCRIPTION)
    try:
        text = description.decode()
    except UnicodeDecodeError:
        text = description.decode("latin-1")
    text = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda escape: chr(int(escape[1], 16)), text)
    fields = dict(re.findall(r"(?m)^(\w+)=(.*)$", text))
    spacing = _imagej_lengths(directory, fields)
    if interval := _positive(fields.get("finterval")):
        spacing["T"] = (interval, _unit_name(fields.get("tunit", "sec")))
    return spacing


def _imagej_lengths(directory: Directory, fields: dict[str, str]) -> dict[str, tuple[float, str]]:
    unit = fields.get("unit")
    # ImageJ turns any picture's dots per inch into a size in inches.
    if unit is None or _unit_name(unit) == "inch":
        return {}
    # ImageJ takes a resolution per centimetre at its word if the description's unit is "um".
    is_per_centimetre = tags.resolution_unit(directory) == _CENTIMETRES and unit == "um"
    sizes = {}
    for axis, code in (("X", tags.X_RESOLUTION), ("Y", tags.Y_RESOLUTION)):
        if ratio := tags.positive_ratio(directory, code):
            pixels, length = ratio
            sizes[axis] = length * (10_000 if is_per_centimetre else 1) / pixels
    if depth := _positive(fields.get("spacing", "").lstrip("-")):
        sizes["Z"] = depth
    elif _positive(fields.get("slices")) > 1:
        sizes["Z"] = 1.0  # ImageJ does not write its default.
    spacing = {axis: (size, _unit_name(fields.get(f"{axis.lower()}unit", unit))) for axis, size in sizes.items()}
    return {} if set(spacing.values()) == {(1.0, "")} else spacing


def _positive(value: Any) -> float:
    """The value as a finite positive number, or else 0."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return 0.0
    return number if 0 < number < inf else 0.0


def _unit_name(text: str) -> str:
    text = text.strip()
    return _UNITS.get(text) or _UNITS.get(text.lower().removesuffix("s").replace("metre", "meter"), "")


def _named_sizes(layout: Layout) -> dict[str, int]:
    """The length of each axis that matters, with Z and T for unnamed ones. Empty if the names do not suffice."""
    axes = [(axis, size) for axis, size in zip(layout.axes, layout.shape, strict=True) if size > 1 or axis in "YX"]
    unused = [name for name in "TZ" if name not in dict(axes)]
    sizes = {}
    for axis, size in reversed(axes):
        if axis not in "TZCYXS":
            if not unused:
                return {}
            axis = unused.pop()
        sizes[axis] = size
    return dict(reversed(sizes.items())) if len(sizes) == len(axes) else {}


def _fits_imagej(layout: Layout, sizes: dict[str, int], spacing: Spacing) -> bool:
    if "S" in sizes and (layout.colour != "rgb" or layout.extras or layout.dtype.name != "uint8" or "C" in sizes):
        return False
    # ImageJ has either all of a stack's lengths or none, and inches would be taken for a size on paper.
    lengths = spacing.keys() - {"T"}
    if lengths and not lengths >= {"X", "Y"} | ({"Z"} & sizes.keys()):
        return False
    smallest, largest = _IMAGEJ_SIZES
    if any(not smallest <= spacing[axis][0] <= largest or spacing[axis][1] == "inch" for axis in lengths - {"Z"}):
        return False
    return layout.dtype.name in _IMAGEJ_TYPES and list(sizes) == sorted(sizes, key="TZCYXS".index)


def _imagej_tags(sizes: dict[str, int], spacing: Spacing, comment: str) -> Directory:
    fields: dict[str, Any] = {}
    directory: Directory = {}
    if "X" in spacing:
        for axis, code in (("X", tags.X_RESOLUTION), ("Y", tags.Y_RESOLUTION)):
            length, pixels = tags.rational(spacing[axis][0])
            directory[code] = Tag(tags.RATIONAL, (pixels, length))
        directory[tags.RESOLUTION_UNIT] = Tag(tags.SHORT, (_NO_UNIT,))
        for axis, key in (("X", "unit"), ("Y", "yunit"), ("Z", "zunit")):
            if axis == "X" or (axis in spacing and spacing[axis][1] != spacing["X"][1]):
                fields[key] = _IMAGEJ_SYMBOLS.get(spacing[axis][1], "pixel")
    if "Z" in spacing:
        fields["spacing"] = float(spacing["Z"][0])
    if "T" in spacing:
        fields["finterval"] = float(spacing["T"][0])
        fields["tunit"] = _IMAGEJ_SYMBOLS.get(spacing["T"][1], "frame")
    description = tifffile.imagej_description(tuple(sizes.values()), "".join(sizes), rgb="S" in sizes, **fields)
    # ImageJ escapes what is not ASCII. Only newer versions of tifffile have done so already.
    description = re.sub(r"[^\0-\x7f]", lambda character: f"\\u{ord(character[0]):04X}", description)
    directory[tags.DESCRIPTION] = Tag(tags.ASCII, description.encode())
    if comment:
        directory |= tags.imagej_block({"Info": comment}, "<")
    return directory


def _ome_attributes(spacing: Spacing) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for axis, (size, unit) in spacing.items():
        name = ome.SPACING_ATTRIBUTES[axis]
        attributes[name] = float(size)
        attributes[name + "Unit"] = _SYMBOLS.get(unit, "frame" if axis == "T" else "pixel")
    return attributes


def _ome_description(layout: Layout, sizes: dict[str, int], spacing: Spacing, comment: str) -> bytes:
    if "T" in spacing and spacing["T"][1] not in _SYMBOLS:
        # The schema has no unknown unit of time, and its default would claim seconds.
        spacing = {axis: step for axis, step in spacing.items() if axis != "T"}
    attributes = _ome_attributes(spacing)
    if comment:
        attributes["Description"] = re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", comment)  # XML forbids these.
    pages = prod(size for axis, size in sizes.items() if axis not in "YXS")
    stored_shape = (pages, 1, 1, layout.height, layout.width, layout.length("S"))
    # tifffile's own UUID would hold the machine's network address.
    document = tifffile.OmeXml(Creator="pksvd", UUID="none")
    document.addimage(layout.dtype, tuple(sizes.values()), stored_shape, axes="".join(sizes), **attributes)
    return document.tostring(declaration=True).replace(' UUID="urn:uuid:none"', "", 1).encode()
