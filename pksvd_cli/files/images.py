"""Reading and writing images. Errors about a file that is read do not repeat its name: callers add it."""

import os

import numpy as np

from pksvd_cli.files.formats import MAX_PIXELS, Format
from pksvd_cli.files.layout import Header
from pksvd_cli.files.picture import Picture

Source = str | os.PathLike[str] | bytes


def probe(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Header:
    """The header of a path, or of a file's bytes, without decoding pixels. Raises InputError as `read` does."""
    raise NotImplementedError


def read(source: Source, *, axes: str | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a path, or a file's bytes. Raises InputError for a missing, damaged, unsupported or huge file."""
    raise NotImplementedError


def from_array(array: np.ndarray, *, axes: str | None = None) -> Picture:
    """A picture around `array`, whose axes are taken as those of a `.npy` file are."""
    raise NotImplementedError


def default_format(header: Header) -> Format:
    """The file's own format if that can hold the result, else PNG, else TIFF."""
    raise NotImplementedError


def check_writable(header: Header, extension: str) -> Format:
    """The format for `extension` ("png", ".pgm"). Raises InputError if it cannot hold the data."""
    raise NotImplementedError


def write(
    picture: Picture, path: str | os.PathLike[str], *, overwrite: bool = False, strip_metadata: bool = False
) -> list[str]:
    """Write atomically, in the format of the path's extension. Returns notes on what that format left out."""
    raise NotImplementedError


def encode(picture: Picture, extension: str, *, strip_metadata: bool = False) -> tuple[bytes, list[str]]:
    """The bytes that `write` would put in a file, and its notes."""
    raise NotImplementedError
