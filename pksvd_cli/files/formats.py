"""Which formats exist, by extension and by content. Importing this does not load NumPy."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files import foreign

MAX_PIXELS = 1_000_000_000
"""The default limit on the pixels of one plane."""


@dataclass(frozen=True)
class Format:
    """A file format. `codec` names its module in `files.codecs`, which is imported on first use.

    extra: the optional part of the package that it needs, if any.
    measures: it holds arrays of any numbers, with any axes.
    """

    name: str
    extensions: tuple[str, ...]
    codec: str
    signature: bytes
    extra: str = ""
    measures: bool = False
    writable: bool = True
    lossy: bool = False
    is_folder: bool = False

    @property
    def extension(self) -> str:
        return self.extensions[0]


def _dotted(extensions: str) -> tuple[str, ...]:
    return tuple(f".{extension}" for extension in extensions.split())


PNG = Format("PNG", (".png",), "png", rb"\x89PNG\r\n\x1a\n")
TIFF = Format("TIFF", _dotted("tif tiff btf tf8"), "tiff", rb"II[*+]\0|MM\0[*+]", measures=True)
JPEG = Format("JPEG", _dotted("jpg jpeg jpe jfif mpo"), "jpeg", rb"\xff\xd8\xff", lossy=True)
WEBP = Format("WebP", (".webp",), "webp", rb"RIFF....WEBP", lossy=True)
BMP = Format("BMP", (".bmp",), "bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0")
GIF = Format("GIF", (".gif",), "gif", rb"GIF8[79]a", lossy=True)
PNM = Format("PGM/PPM", _dotted("pnm pgm ppm"), "pnm", rb"P[2356][\s#]")
NPY = Format("NumPy", (".npy",), "npy", rb"\x93NUMPY", measures=True)
AVIF = Format("AVIF", (".avif",), "avif", rb"....ftyp(avi[fs]|m[is]f1(....){1,6}?avi[fs])", lossy=True)
HEIC = Format("HEIC", _dotted("heic heif hif"), "heic", rb"....ftyp(hei|hev|m[is]f1)", "heic", writable=False)
FITS = Format("FITS", _dotted("fits fit fts fz"), "fits", rb"SIMPLE  =", "fits", measures=True)
MRC = Format("MRC", _dotted("mrc mrcs map ccp4 rec st ali"), "mrc", rb".{208}MAP[ \0]", "mrc", measures=True)
ZARR = Format("OME-Zarr", (".zarr",), "ome_zarr", rb"(?!)", "zarr", measures=True, is_folder=True)
# A DNG is a TIFF inside, as are many other raw files. Only their tags tell them apart.
DNG = Format("DNG", (".dng",), "dng", rb"(?!)", "raw")
RAW = Format(
    "camera RAW",
    _dotted("3fr arw cr2 cr3 crw dcr erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f"),
    "raw",
    rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|\0MRM|II.{4}HEAPCCDR|....ftypcrx "
    rb"|(II\*\0....)?IIII.waR|(MM\0\*....)?MMMMRaw",
    "raw",
    writable=False,
)

FORMATS = (PNG, RAW, TIFF, JPEG, WEBP, BMP, GIF, PNM, NPY, AVIF, HEIC, FITS, MRC, ZARR, DNG)
EXTENSIONS = {extension: format for format in FORMATS for extension in format.extensions}
SIGNATURE_LENGTH = 352
GZIP_SIGNATURE = b"\x1f\x8b\x08"
# Other kinds of documents have these too.
_VAGUE_EXTENSIONS = _dotted("map rec st ali fit fz")


def format_for_extension(extension: str) -> Format:
    """The format to write for "png", ".PNG" and the like. Raises UsageError for any other."""
    format = EXTENSIONS.get("." + extension.lower().removeprefix("."))
    if format is None or not format.writable:
        choices = "png, tif, jpg, webp, avif, bmp, gif, pgm, ppm, npy, fits, mrc, zarr or dng"
        raise UsageError(f"cannot write an image as '{extension}': use {choices}")
    return format


def image_suffix(name: str) -> str:
    """The extension in lower case. That of `a.fits.gz` is `.fits`."""
    return Path(name.lower().removesuffix(".gz")).suffix


def identify(start: bytes, name: str = "") -> Format:
    """The format of a file that begins with `start`. Raises InputError, with advice, if it is not read.

    Content decides, except that many instruments' formats are TIFF inside, and that old MRC files bear no mark.
    """
    suffix, found = image_suffix(name), _by_signature(start)
    # A DICOM file may start as a TIFF does.
    if found in (None, TIFF) and (advice := foreign.advice_for(start, suffix)):
        raise InputError(advice)
    if found is not None:
        return RAW if found == TIFF and suffix in RAW.extensions else found
    if not start:
        raise InputError("the file is empty")
    if suffix in MRC.extensions:
        return MRC
    raise InputError(f"not an image in a known format ({', '.join(format.name for format in FORMATS)})")


def _by_signature(start: bytes) -> Format | None:
    return next((format for format in FORMATS if re.match(format.signature, start, re.DOTALL)), None)


def is_zarr(path: str | Path) -> bool:
    """Such a folder is one image, and not a folder of them."""
    return any(os.path.isfile(Path(path, name)) for name in ("zarr.json", ".zgroup", ".zarray"))  # noqa: PTH113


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
