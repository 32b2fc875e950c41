"""Pictures that are not read, each with a line that says what to do."""

import re
from typing import NamedTuple


class _Kind(NamedTuple):
    """`extensions` have spaces between them, and `signature` is a regular expression for the start of a file."""

    advice: str
    extensions: str
    signature: bytes


_DICOM = _Kind(
    "DICOM is not supported: save it as a TIFF first (Fiji, or dcmj2pnm from DCMTK), and not for diagnosis",
    "dcm dicom ima",
    # Old files have no preamble, and start with the first elements of group 2 or 8.
    rb".{128}DICM|[\x02\x08]\0[\0\x01\x05\x08]\0(UL|OB|CS|[\x02-\x40]\0\0\0).{4,200}1\.2\.840\.10008",
)
_KINDS = (
    _DICOM,
    _Kind(
        "NIfTI is not supported: save it as a TIFF stack (Fiji) or as .npy (NiBabel) first",
        "nii",
        rb".{344}n[+i]1\0|....n[+i]2\0",
    ),
    _Kind(
        "HDF5 is not supported: export the image as OME-TIFF (Fiji, bfconvert) or as .npy (h5py) first",
        "ims emd",
        rb"\x89HDF\r\n",
    ),
    _Kind(
        "this electron microscope's format is not supported: convert it to MRC first (IMOD, HyperSpy, RELION)",
        "dm3 dm4 eer",
        rb"\0\0\0\x03....\0\0\0\x01[\0\x01]\0|\0\0\0\x04.{8}\0\0\0\x01[\0\x01]\0",
    ),
    _Kind(
        "this astronomical format is not supported: export it as FITS first (Siril, PixInsight)",
        "xisf",
        rb"XISF0100|LUCAM-RECORDER",
    ),
    _Kind(
        "this instrument's format is not supported: convert it to OME-TIFF first (Fiji, bfconvert)",
        "czi lif lsm nd2 ndpi oib oif oir scn stk svs vsi zvi",
        rb"ZISRAWFILE|\xda\xce\xbe\x0a|OLYMPUSRAWFORMAT|\x70\0\0\0....\x2a....<\0L\0M\0S",
    ),
    _Kind(
        "video is not supported: export its frames as a TIFF stack first (ffmpeg, Fiji)",
        "avi m4v mkv mov mp4 mpeg mpg mts webm wmv",
        rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3",
    ),
    _Kind(
        "this image format is not supported: convert it to TIFF or PNG first (ImageMagick, GIMP)",
        "exr hdr j2k jp2 jxl pam pbm pfm psb psd tga xcf",
        rb"8BPS|v/1\x01|\0\0\0\x0c(jP|JXL)|\xff\x0a|\xff\x4f\xff\x51|P[147Ff]\s|#\?RADIANCE|gimp xcf",
    ),
)
EXTENSIONS = {f".{extension}": kind.advice for kind in _KINDS for extension in kind.extensions.split()}


def advice_for(start: bytes, suffix: str) -> str | None:
    """By the file's first bytes, or else by its extension."""
    for kind in _KINDS:
        if re.match(kind.signature, start, re.DOTALL):
            return kind.advice
    return EXTENSIONS.get(suffix)


def is_dicom(start: bytes) -> bool:
    """Scanners write these with no extension."""
    return re.match(_DICOM.signature, start, re.DOTALL) is not None
