"""Refusing, from the header alone, an image that is too large to read."""

from pksvd_cli.errors import InputError
from pksvd_cli.files.formats import MRC, NPY, TIFF, ZARR
from pksvd_cli.files.layout import Header
from pksvd_cli.machine import available_memory

# Below this, the system is not worth asking.
_SMALL_BYTES = 1 << 26


def check_size(header: Header, max_pixels: int) -> None:
    for layout in header.layouts:
        if min(layout.shape) < 1:
            raise InputError(f"it has no pixels: its shape is {layout.shape}")
        if layout.width * layout.height > max_pixels:
            raise InputError(
                f"it declares {layout.width}×{layout.height} pixels, above the limit of "
                f"{max_pixels:,} a plane: raise --max-pixels if that is right"
            )


class TooLarge(InputError):
    """It does not fit into memory."""


def check_memory(header: Header) -> None:
    # These formats decode straight into the array. The other decoders hold a copy of their own.
    needed = header.nbytes * (1.1 if header.format in (TIFF, NPY, MRC, ZARR) else 2.5)
    if needed > _SMALL_BYTES and needed > (available := available_memory()):
        raise TooLarge(
            f"reading it needs {needed / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is available"
        )
