"""Which formats exist, and how their files are recognised. Importing this does not load NumPy.

All else about a format is declared by its module in `files.codecs`, which is imported on first use.
"""

import os
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.extras import missing_extra
from pksvd_cli.files import foreign

if TYPE_CHECKING:
    from pksvd_cli.files.capacity import Capacity
    from pksvd_cli.files.codecs import Codec

MAX_PIXELS = 1_000_000_000
"""The default limit on the pixels of one plane."""
SIGNATURE_LENGTH = 352
GZIP_SIGNATURE = b"\x1f\x8b\x08"


@dataclass(frozen=True)
class Format:
    """A file format.

    module: its module in `files.codecs`, which declares a `CODEC`.
    extensions: with their dots. The first is the one that results get.
    signature: a regular expression for the start of its files, or nothing if that cannot tell them from others.
    may_be_unmarked: a file without the signature is taken for this format if it has one of the extensions.
    markers: if an image is a folder, the names of files of which it holds at least one.
    extra: the optional part of the package that it needs, if any.
    """

    name: str
    module: str
    extensions: tuple[str, ...]
    signature: bytes = b""
    may_be_unmarked: bool = False
    markers: tuple[str, ...] = ()
    extra: str = ""
    writable: bool = True

    @property
    def extension(self) -> str:
        return self.extensions[0]

    @property
    def is_folder(self) -> bool:
        return bool(self.markers)

    @property
    def codec(self) -> Codec:
        """Raises InputError, with the command that installs it, if the format's extra is missing."""
        if self.extra and (problem := missing_extra(self.extra, self.name)):
            raise InputError(problem)
        codec: Codec = import_module(f"pksvd_cli.files.codecs.{self.module}").CODEC
        return codec

    @property
    def capacity(self) -> Capacity:
        return self.codec.capacity

    @property
    def measures(self) -> bool:
        """Whether it holds arrays of measurements, with any axes, rather than one picture."""
        return self.capacity.measures

    @property
    def lossy(self) -> bool:
        """Whether the pixels that are read back may differ from those that were written."""
        return self.capacity.lossy


FORMATS: list[Format] = []
"""In the order in which their signatures are tried."""
EXTENSIONS: dict[str, Format] = {}


def _dotted(extensions: str) -> tuple[str, ...]:
    return tuple(f".{extension}" for extension in extensions.split())


def register(name: str, module: str, extensions: str, signature: bytes = b"", **fields: Any) -> Format:
    """Add a `Format` to the table. Its `extensions` are given without dots, and with spaces between them."""
    format = Format(name, module, _dotted(extensions), signature, **fields)
    FORMATS.append(format)
    EXTENSIONS.update(dict.fromkeys(format.extensions, format))
    return format


_RAW_EXTENSIONS = "3fr arw cr2 cr3 crw dcr erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f"
_RAW_SIGNATURE = (
    rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|\0MRM|II.{4}HEAPCCDR|....ftypcrx "
    rb"|(II\*\0....)?IIII.waR|(MM\0\*....)?MMMMRaw"
)

PNG = register("PNG", "png", "png", rb"\x89PNG\r\n\x1a\n")
RAW = register("camera RAW", "raw", _RAW_EXTENSIONS, _RAW_SIGNATURE, extra="raw", writable=False)
TIFF = register("TIFF", "tiff", "tif tiff btf tf8", rb"II[*+]\0|MM\0[*+]")
JPEG = register("JPEG", "jpeg", "jpg jpeg jpe jfif mpo", rb"\xff\xd8\xff")
WEBP = register("WebP", "webp", "webp", rb"RIFF....WEBP")
BMP = register("BMP", "bmp", "bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0")
GIF = register("GIF", "gif", "gif", rb"GIF8[79]a")
PNM = register("PGM/PPM", "pnm", "pnm pgm ppm", rb"P[2356][\s#]")
NPY = register("NumPy", "npy", "npy", rb"\x93NUMPY")
AVIF = register("AVIF", "avif", "avif", rb"....ftyp(avi[fs]|m[is]f1(....){1,6}?avi[fs])")
HEIC = register("HEIC", "heic", "heic heif hif", rb"....ftyp(hei|hev|m[is]f1)", extra="heic", writable=False)
FITS = register("FITS", "fits", "fits fit fts fz", rb"SIMPLE  =", extra="fits")
MRC = register("MRC", "mrc", "mrc mrcs map ccp4 rec st ali", rb".{208}MAP[ \0]", may_be_unmarked=True, extra="mrc")
ZARR = register("OME-Zarr", "ome_zarr", "zarr", markers=("zarr.json", ".zgroup", ".zarray"), extra="zarr")
# A DNG is a TIFF inside, as are many other raw files. TIFF's reader tells them apart by their tags.
DNG = register("DNG", "dng", "dng", extra="raw")

COMMON_FORMATS = (PNG, TIFF)
"""What is written, or advised, if a format cannot hold a picture. If these cannot either, `LAST_RESORT` is."""
LAST_RESORT = NPY
# Other kinds of documents have these too.
_VAGUE_EXTENSIONS = _dotted("map rec st ali fit fz")


def format_for_extension(extension: str) -> Format:
    """The format to write for "png", ".PNG" and the like. Raises UsageError for any other."""
    format = EXTENSIONS.get("." + extension.lower().removeprefix("."))
    if format is None or not format.writable:
        choices = [each.extension.removeprefix(".") for each in FORMATS if each.writable]
        raise UsageError(f"cannot write an image as '{extension}': use {', '.join(choices[:-1])} or {choices[-1]}")
    return format


def image_suffix(name: str) -> str:
    """The extension in lower case. That of `a.fits.gz` is `.fits`."""
    return Path(name.lower().removesuffix(".gz")).suffix


def identify(start: bytes, name: str = "") -> Format:
    """The format of a file that begins with `start`. Raises InputError, with advice, if it is not read."""
    if found := _by_signature(start):
        return found
    suffix = image_suffix(name)
    if advice := foreign.advice_for(start, suffix):
        raise InputError(advice)
    if not start:
        raise InputError("the file is empty")
    if suffix in EXTENSIONS and EXTENSIONS[suffix].may_be_unmarked:
        return EXTENSIONS[suffix]
    raise InputError(f"not an image in a known format ({', '.join(format.name for format in FORMATS)})")


def _by_signature(start: bytes) -> Format | None:
    for format in FORMATS:
        if format.signature and re.match(format.signature, start, re.DOTALL):
            return format
    return None


def folder_format(path: str | Path) -> Format | None:
    """The format of a folder that is one image, and not a folder of them. None for any other path."""
    for format in FORMATS:
        # Unlike `Path.is_file`, this raises nothing for a name that is too long or not allowed.
        if any(os.path.isfile(Path(path, name)) for name in format.markers):  # noqa: PTH113
            return format
    return None


def looks_like_image(path: Path) -> bool:
    """Whether a file met in a folder is a picture, supported or not, rather than some other document.

    The extension decides if it is an image's. Otherwise the first bytes must be those of an image.
    """
    suffix = image_suffix(path.name)
    if (suffix in EXTENSIONS and suffix not in _VAGUE_EXTENSIONS) or suffix in foreign.EXTENSIONS:
        return True
    try:
        with path.open("rb") as stream:
            start = stream.read(SIGNATURE_LENGTH)
    except OSError:
        return False
    is_packed_image = start.startswith(GZIP_SIGNATURE) and suffix in EXTENSIONS
    return is_packed_image or _by_signature(start) is not None or foreign.is_dicom(start)
