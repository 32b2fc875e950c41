"""What a file says about its picture, in a form that any format's writer can take."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Self

from pksvd_cli.files.formats import Format

if TYPE_CHECKING:
    from pksvd_cli.files.codecs.gain_map import GainMap
    from pksvd_cli.files.codecs.tiff_storage import TiffStorage
    from pksvd_cli.volume.volume import Spacing

# The chunks that decide how a PNG's values are displayed.
PNG_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI", b"sBIT", b"bKGD")


class Container:
    """The headers of a `format`, which no other can take.

    content: what they hold, for the note that says that they are left out.
    warning: a further note for a result in another format, if any.
    bottom_up: the format's programs show the first row at the bottom, though no tag says so.
    """

    format: ClassVar[Format]
    content: ClassVar[str]
    warning: ClassVar[str] = ""
    bottom_up: ClassVar[bool] = False

    def without_descriptions(self) -> Self:
        """Without any text that may be personal."""
        return self

    def shown_window(self) -> tuple[slice, slice] | None:
        """The stored rows and columns that viewers show, if they hide a margin."""
        return None

    def unnamed_spacing(self) -> Spacing:
        """The steps that the headers state, but which hold only if the user names such an axis."""
        return {}

    def for_residual(self, format: Format) -> Container | None:
        """The headers that a residual in `format` needs to lie over the result, if any."""
        return None


@dataclass(frozen=True)
class Metadata:
    """Everything beside the pixels and their layout.

    exif: the TIFF-structured block, byte for byte, since maker notes break when they are moved.
    xmp: a packet that declares nothing outside itself, and so is true in any format.
    jpeg_xmp: the packet for a JPEG that gets `jpeg_segments`. It also declares the extended XMP among those.
    iptc: the bare IIM records.
    png_chunks, jpeg_segments, tiff, container: the rest, which only the same format can take back.
    gain_map: what brightens a JPEG on an HDR screen. It covers the whole picture, even after a crop.
    quality: the least JPEG or WebP quality to write at, or None if the source was lossless.
    cropped: the stored column and row at which a crop starts. Thumbnails and sizes then no longer describe the pixels.
    channel_names: what the file calls its channels, for reports.
    history: what was done to the pixels, for the formats that keep a record of that. The others ignore it.
    spacing: the voxel size, as the step and its unit for each axis letter that has one.
    aspect: JFIF's densities across and down, where they have no unit and differ.
    """

    icc: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    comment: bytes | None = None
    dpi: tuple[float, float] | None = None
    aspect: tuple[int, int] | None = None
    spacing: Spacing = field(default_factory=dict)
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()
    jpeg_segments: tuple[tuple[int, bytes], ...] = ()
    jpeg_xmp: bytes | None = None
    gain_map: GainMap | None = None
    tiff: TiffStorage | None = None
    container: Container | None = None
    channel_names: tuple[str, ...] = ()
    history: str | None = None
    quality: int | None = None
    cropped: tuple[int, int] | None = None

    def without_descriptions(self) -> Metadata:
        """Only what the picture needs to look and measure the same. The caller reduces `exif`."""
        return replace(
            self,
            xmp=None,
            iptc=None,
            comment=None,
            png_chunks=tuple(chunk for chunk in self.png_chunks if chunk[0] in (*PNG_COLOUR_CHUNKS, b"pHYs")),
            jpeg_segments=(),
            jpeg_xmp=None,
            gain_map=self.gain_map and self.gain_map.without_descriptions(),
            tiff=self.tiff and self.tiff.without_descriptions(),
            container=self.container and self.container.without_descriptions(),
        )


def needs_profile(icc: bytes | None) -> bool:
    """Whether the colours would change without this profile. Untagged pictures are shown as sRGB."""
    # A profile's description is ASCII in version 2 and UTF-16 in version 4.
    return icc is not None and b"sRGB" not in icc and "sRGB".encode("utf-16-be") not in icc
