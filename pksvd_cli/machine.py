"""The cores and the memory that this process may use, within any container, Slurm job or systemd unit."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in both versions of Linux's control groups."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (_GROUPS / controllers / each for each in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Empty if a file is absent, or says that there is no limit."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def available_cores() -> int:
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _control_groups("cpu"):
        if quota := _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            cores.append(math.ceil(quota[0] / quota[1]))
    return min(cores)


def available_memory() -> int:
    """In bytes."""
    import psutil

    process, room = psutil.Process(), [psutil.virtual_memory().available]
    usage = process.memory_info()
    with suppress(OSError, RuntimeError):  # Windows has no figure for swap if its performance counters are off.
        room[0] += psutil.swap_memory().free
    for folder in _control_groups("memory"):
        room += [cap - usage.rss for cap in _numbers(folder, "memory.max") or _numbers(folder, "memory.limit_in_bytes")]
    if hasattr(psutil, "RLIMIT_AS"):
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - used)
    return max(0, min(room))
