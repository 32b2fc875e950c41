"""Refusing, from the header alone, an image that is too large to read."""

from contextlib import suppress
from pathlib import Path

from pksvd_cli.errors import InputError
from pksvd_cli.files.formats import NPY, TIFF
from pksvd_cli.files.layout import Header

# Below this, the system is not worth asking.
_SMALL_BYTES = 1 << 26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_size(header: Header, max_pixels: int) -> None:
    for layout in header.layouts:
        if min(layout.shape) < 1:
            raise InputError(f"it has no pixels: its shape is {layout.shape}")
        if layout.width * layout.height > max_pixels:
            raise InputError(
                f"it declares {layout.width}×{layout.height} pixels, above the limit of "
                f"{max_pixels:,} a plane: raise --max-pixels if that is right"
            )
    # TIFF and NumPy decode straight into the array. The other decoders hold a copy of their own.
    needed = header.nbytes * (1.1 if header.format in (TIFF, NPY) else 2.5)
    if needed > _SMALL_BYTES and needed > (available := available_memory()):
        raise InputError(
            f"reading it needs {needed / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is available"
        )


def available_memory() -> int:
    """The bytes that this process can still take, within the machine, its container and its `ulimit`."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()
    room = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no container, or its limit is "max".
            room.append(int(Path(limit).read_text()) - usage.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - used)
    return max(0, min(room))
