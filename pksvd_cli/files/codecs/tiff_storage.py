"""How one series lay in a TIFF file, so that it can be written back the same way."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from tifffile import PHOTOMETRIC

from pksvd_cli.files.codecs import ome
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag

_IMAGEJ_STRUCTURE = re.compile(
    rb"^(?:ImageJ|images|channels|slices|frames|hyperstack|mode|order|loop|min|max"
    rb"|[yztv]?unit|spacing|finterval|fps|[xyz]origin|cf|c\d)=.*\n?",
    re.MULTILINE,
)
# The kind of page, a grey picture's colour map, the value for no data, the inks, and the meaning of YCbCr.
_PIXEL_MEANING = (tags.SUBFILE_TYPE, tags.NO_DATA, tags.COLOUR_MAP, 332, 333, 334, 529, 532)
_OME_SPACING = tuple(ome.SPACING_ATTRIBUTES.values())


def description_kind(description: bytes) -> str:
    """The kind of stack that readers would take this text to lay out, or "" if it is only a comment."""
    text = description.partition(b"\0")[0].strip()
    if text.startswith((b"ImageJ=", b"SCIFIO=")):
        return "imagej"
    if text.startswith(b"shape=") or (text.startswith(b"{") and b'"shape":' in text):
        return "shaped"
    return "ome" if text.endswith(b"OME>") else ""


@dataclass(frozen=True)
class TiffStorage:
    """The structure and tags of one series.

    page_axes: the trailing axes of the pixels, which one page holds.
    kind: "imagej", "ome" or "shaped" (tifffile's own) if the first description gives the stack's axes.
    pages: the tags of each page that do not concern how pixels are encoded. Later pages may have no entry.
    packed_bits: the depth, if it does not fill the dtype.
    imagej_colours: the tags of ImageJ's block, reduced to the channels' tables and display ranges.
    """

    page_axes: str
    photometric: int
    extrasamples: tuple[int, ...] = ()
    kind: str = ""
    pages: tuple[Directory, ...] = ({},)
    packed_bits: int | None = None
    compressed: bool = True
    tile: tuple[int, ...] | None = None
    byteorder: str = "<"
    bigtiff: bool = False
    imagej_colours: Directory | None = None

    @property
    def description(self) -> bytes:
        return tags.text(self.pages[0], tags.DESCRIPTION)

    @property
    def shaped_fields(self) -> dict[str, Any]:
        """The fields of tifffile's own description."""
        with suppress(ValueError):  # It is absent, or of the old form that has nothing but the shape.
            fields = json.loads(self.description)
            if isinstance(fields, dict):
                return fields
        return {}

    @property
    def has_own_content(self) -> bool:
        """Whether there is calibration or a private tag, which no other format has a place for."""
        private = {code for code in self.pages[0] if code >= tags.FIRST_PRIVATE} - tags.EXIF_MAIN - {tags.IPTC}
        return self.kind in ("imagej", "ome") or bool(private)

    def with_description(self, description: bytes) -> Self:
        first = self.pages[0] | {tags.DESCRIPTION: Tag(tags.ASCII, description)}
        return replace(self, pages=(first, *self.pages[1:]))

    def for_plain_values(self) -> Self:
        """For the same picture in another type, which fills its bits and has no colour map."""
        pages = tuple(tags.without(page, (tags.COLOUR_MAP, *tags.VALUE_RANGE)) for page in self.pages)
        photometric = PHOTOMETRIC.MINISBLACK if self.photometric == PHOTOMETRIC.PALETTE else self.photometric
        return replace(self, pages=pages, photometric=photometric, packed_bits=None)

    def without_descriptions(self) -> Self:
        """Only the axes, calibration, orientation and colours."""
        pages = [tags.for_display(page) | tags.only(page, (*tags.RESOLUTION, *_PIXEL_MEANING)) for page in self.pages]
        pages[0] |= self.imagej_colours or {}
        bare = replace(self, pages=tuple(pages))
        if self.kind == "imagej":
            return bare.with_description(b"".join(_IMAGEJ_STRUCTURE.findall(self.description)))
        if self.kind == "ome" and self.description:
            return bare.with_description(ome.without_descriptions(self.description))
        if self.kind == "shaped":
            spacing = {name: value for name, value in self.shaped_fields.items() if name.startswith(_OME_SPACING)}
            return bare.with_description(json.dumps(spacing).encode())
        return bare
