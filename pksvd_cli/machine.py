"""The cores and the memory that this process may use, within any container, Slurm job or systemd unit."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """The cores that this process may run on, or fewer if its control group has a CPU quota."""
    limits = [_cores_in_affinity()]
    for folder in _cgroup_folders("cpu"):
        version_2 = _read_limits(folder, "cpu.max")
        quota_and_period = version_2 or _read_limits(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota_and_period:
            quota, period = quota_and_period
            limits.append(math.ceil(quota / period))
    return min(limits)


def available_memory() -> int:
    """The bytes that this process can still take: the least that the system, its control groups and `ulimit` allow."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()

    free_in_system = psutil.virtual_memory().available
    with suppress(OSError, RuntimeError):  # Windows has no figure for swap if its performance counters are off.
        free_in_system += psutil.swap_memory().free
    headrooms = [free_in_system]

    for folder in _cgroup_folders("memory"):
        version_2 = _read_limits(folder, "memory.max")
        for limit in version_2 or _read_limits(folder, "memory.limit_in_bytes"):
            headrooms.append(limit - usage.rss)

    if hasattr(psutil, "RLIMIT_AS"):
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            soft_limit, _ = process.rlimit(resource)
            if soft_limit != psutil.RLIM_INFINITY:
                headrooms.append(soft_limit - used)
    return max(0, min(headrooms))


def _cores_in_affinity() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cgroup_folders(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, in both versions of Linux's control groups."""
    try:
        lines = _CGROUP_MEMBERSHIP.read_text().splitlines()
    except OSError:
        return []
    folders = []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        is_version_2 = controllers == ""  # It has one tree for all the controllers.
        if is_version_2 or controller in controllers.split(","):
            own_group = PurePosixPath(path.lstrip("/"))
            for group in (own_group, *own_group.parents):
                folders.append(_CGROUP_ROOT / controllers / group)
    return folders


def _read_limits(folder: Path, *names: str) -> list[int]:
    """The numbers in these files. Empty if a file is absent, or says with "max" or −1 that there is no limit."""
    numbers: list[int] = []
    try:
        for name in names:
            numbers += map(int, (folder / name).read_text().split())
    except OSError, ValueError:
        return []
    return numbers if all(number > 0 for number in numbers) else []
