"""What denoising removed, as a picture that can be written."""

from pksvd_cli.files.formats import NPY, TIFF, Format
from pksvd_cli.files.layout import Header, Layout, flat_layout
from pksvd_cli.files.picture import Picture


def residual_header(header: Header, format: Format) -> Header:
    """The header that `residual` will give, for `check_writable` before any work."""
    raise NotImplementedError


def residual(before: Picture, after: Picture, format: Format) -> Picture:
    """`before` minus `after`: signed floats for TIFF and NumPy, and otherwise 8 bits about mid-grey.

    The 8-bit form is amplified to be seen, and its note gives the scale.
    """
    raise NotImplementedError
