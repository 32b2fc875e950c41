"""Which formats exist, by extension and by content. Importing this does not load NumPy."""

import re
from dataclasses import dataclass
from pathlib import Path

from pksvd_cli.errors import InputError, UsageError

MAX_PIXELS = 1_000_000_000
"""The default limit on the pixels of one plane."""


@dataclass(frozen=True)
class Format:
    """A file format. `codec` names its module in `files.codecs`, which is imported on first use."""

    name: str
    extensions: tuple[str, ...]
    codec: str
    signature: bytes

    @property
    def extension(self) -> str:
        return self.extensions[0]


PNG = Format("PNG", (".png",), "png", rb"\x89PNG\r\n\x1a\n")
TIFF = Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), "tiff", rb"II[*+]\0|MM\0[*+]")
JPEG = Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), "jpeg", rb"\xff\xd8\xff")
WEBP = Format("WebP", (".webp",), "webp", rb"RIFF....WEBP")
BMP = Format("BMP", (".bmp",), "bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0")
GIF = Format("GIF", (".gif",), "gif", rb"GIF8[79]a")
PNM = Format("PGM/PPM", (".pnm", ".pgm", ".ppm"), "pnm", rb"P[2356][\s#]")
NPY = Format("NumPy", (".npy",), "npy", rb"\x93NUMPY")

FORMATS = (PNG, TIFF, JPEG, WEBP, BMP, GIF, PNM, NPY)
EXTENSIONS = {extension: format for format in FORMATS for extension in format.extensions}
SIGNATURE_LENGTH = 32

RAW_ADVICE = "camera RAW is not supported: develop it to a 16-bit TIFF first (darktable, RawTherapee)"
_HEIF_ADVICE = "HEIC and AVIF are not supported: convert it to PNG or TIFF first (heif-convert, avifdec)"
_VIDEO_ADVICE = "video is not supported: export its frames as PNG or TIFF first (ffmpeg)"
_MICROSCOPE_ADVICE = "this instrument's format is not supported: convert it to OME-TIFF first (Fiji, bfconvert)"
_OTHER_ADVICE = "this image format is not supported: convert it to TIFF or PNG first (ImageMagick, GIMP)"

UNSUPPORTED_EXTENSIONS = {
    f".{extension}": advice
    for advice, extensions in {
        RAW_ADVICE: "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl "
        "sr2 srf srw x3f",
        _HEIF_ADVICE: "avif heic heif hif",
        _VIDEO_ADVICE: "avi m4v mkv mov mp4 mpeg mpg mts webm wmv",
        _MICROSCOPE_ADVICE: "czi dcm dm3 dm4 ims lif lsm mrc nd2 ndpi nii oib oif oir scn stk svs vsi zvi",
        _OTHER_ADVICE: "exr fit fits hdr j2k jp2 jxl pam pbm pfm psb psd tga xcf",
    }.items()
    for extension in extensions.split()
}
"""Pictures that are not read, each with a line that says what to convert it to."""

_UNSUPPORTED_SIGNATURES = {
    rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|....ftypcrx ": RAW_ADVICE,
    rb"....ftyp(hei|hev|mif1|msf1|avi[fs])": _HEIF_ADVICE,
    rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3": _VIDEO_ADVICE,
    rb"ZISRAWFILE|\xda\xce\xbe\x0a": _MICROSCOPE_ADVICE,
    rb"8BPS|v/1\x01|SIMPLE  =|\0\0\0\x0c(jP|JXL)|\xff\x0a|P[147Ff]\s": _OTHER_ADVICE,
}


def format_for_extension(extension: str) -> Format:
    """The format to write for "png", ".PNG" and the like. Raises UsageError for any other."""
    format = EXTENSIONS.get("." + extension.lower().removeprefix("."))
    if format is None:
        choices = "png, tif, jpg, webp, bmp, gif, pgm, ppm or npy"
        raise UsageError(f"cannot write an image as '{extension}': use {choices}")
    return format


def identify(start: bytes, name: str = "") -> Format:
    """The format of a file that begins with `start`. Raises InputError, with advice, if it is not read.

    Content decides, except that many RAW and instrument formats are TIFF inside and differ only by name.
    """
    if advice := UNSUPPORTED_EXTENSIONS.get(Path(name).suffix.lower()):
        raise InputError(advice)
    for signature, advice in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(advice)
    for format in FORMATS:
        if re.match(format.signature, start, re.DOTALL):
            return format
    if not start:
        raise InputError("the file is empty")
    raise InputError(f"not an image in a known format ({', '.join(format.name for format in FORMATS)})")


def looks_like_image(path: Path) -> bool:
    """Whether a file met in a folder is a picture, supported or not, rather than some other document.

    The extension decides if it is an image's. Otherwise the first bytes must be those of a supported format.
    """
    if path.suffix.lower() in EXTENSIONS or path.suffix.lower() in UNSUPPORTED_EXTENSIONS:
        return True
    try:
        with path.open("rb") as stream:
            identify(stream.read(SIGNATURE_LENGTH))
    except (OSError, InputError):
        return False
    return True
