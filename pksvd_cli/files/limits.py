"""Refusing, from the header alone, an image that is too large to read."""

from collections.abc import Sequence
from math import prod

from pksvd_cli.errors import InputError
from pksvd_cli.files.layout import Header
from pksvd_cli.machine import available_memory

# An hour at 1,000 frames a second is 3.6 million planes, and a long light-sheet recording about 10 million.
MAX_PLANES = 10**8
# This is 20 TB at 16 bits. Far beyond it, the mere list of blocks to denoise would not fit into memory.
MAX_VALUES = 10**13
MAX_CHUNKS = 10**8
# Below this, the system is not worth asking.
_SMALL_BYTES = 1 << 26
# The memory that reading takes, as a multiple of the pixels' size. Most decoders hold a copy of their own.
_IN_PLACE_OVERHEAD = 1.1
_DECODER_OVERHEAD = 2.5


def check_size(header: Header, max_pixels: int) -> None:
    """Raises InputError if the file declares no pixels, or more than can be real."""
    for layout in header.layouts:
        if min(layout.shape) < 1:
            raise InputError(f"it has no pixels: its shape is {layout.shape}")
        if layout.width * layout.height > max_pixels:
            raise InputError(
                f"it declares {layout.width}×{layout.height} pixels, above the limit of "
                f"{max_pixels:,} a plane: raise --max-pixels if that is right"
            )
    _check_count(sum(layout.planes * layout.parts for layout in header.layouts), "planes", MAX_PLANES)
    _check_count(sum(prod(layout.shape) for layout in header.layouts), "values", MAX_VALUES)


def check_chunks(shape: Sequence[int], chunks: Sequence[int], shards: Sequence[int] | None) -> None:
    """A shard's index lists all of its chunks, even those that lie beyond the array."""
    count = 1
    for size, chunk, shard in zip(shape, chunks, shards or chunks, strict=True):
        shards_along_axis = -(-size // shard)
        count *= shards_along_axis * (shard // chunk)
    _check_count(count, "chunks", MAX_CHUNKS)


def _check_count(count: int, things: str, limit: int) -> None:
    if count > limit:
        raise InputError(f"it declares {count:,} {things}, above the limit of {limit:,}: split it if that is right")


class TooLarge(InputError):
    """It does not fit into memory."""


def check_memory(header: Header) -> None:
    """Raises TooLarge unless the decoded pixels fit into the memory that is free."""
    overhead = _IN_PLACE_OVERHEAD if header.format.codec.decodes_in_place else _DECODER_OVERHEAD
    needed = header.nbytes * overhead
    if needed <= _SMALL_BYTES:
        return
    available = available_memory()
    if needed > available:
        raise TooLarge(
            f"reading it needs {needed / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is available"
        )
