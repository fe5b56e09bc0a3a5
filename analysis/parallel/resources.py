"""The cores and memory that this process may use, within its container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

WORKER_PROCESS_BYTES = 400_000_000  # A worker that has imported PyMC and loaded compiled code.
_FILESYSTEM_ROOT = Path("/")


class _MemoryFiles(NamedTuple):
    """The names under which one cgroup version reports memory."""

    limit: str
    usage: str
    page_cache_keys: tuple[str, ...]


_CGROUP_V1_MEMORY = _MemoryFiles(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_CGROUP_V2_MEMORY = _MemoryFiles("memory.max", "memory.current", ("active_file", "inactive_file"))


def count_available_cores(root: Path = _FILESYSTEM_ROOT) -> int:
    """Return the number of cores that the CPU affinity and every cgroup CPU quota allow."""
    limits = [os.process_cpu_count() or 1]
    for directory in _list_cgroup_directories("cpu", root):
        # A missing file, or the quota "max", means that this cgroup sets no limit.
        with suppress(OSError, ValueError):
            quota, period = _read_cpu_quota(directory)
            if quota > 0 and period > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def get_available_memory(root: Path = _FILESYSTEM_ROOT) -> int:
    """Return the bytes that can be allocated without swapping or exceeding a cgroup limit."""
    limits = [psutil.virtual_memory().available]
    for directory in _list_cgroup_directories("memory", root):
        for files in (_CGROUP_V2_MEMORY, _CGROUP_V1_MEMORY):
            # A missing file, or the limit "max", means that this cgroup sets no limit.
            with suppress(OSError, ValueError):
                limit = int((directory / files.limit).read_text())
                limits.append(limit - _read_unreclaimable_bytes(directory, files))
    return max(min(limits), 0)


def _read_cpu_quota(directory: Path) -> tuple[int, int]:
    """Return the quota and its period in microseconds, from cgroup v2 or v1."""
    if (directory / "cpu.max").exists():
        quota, period = (directory / "cpu.max").read_text().split()
    else:
        quota = (directory / "cpu.cfs_quota_us").read_text()
        period = (directory / "cpu.cfs_period_us").read_text()
    return int(quota), int(period)


def _read_unreclaimable_bytes(directory: Path, files: _MemoryFiles) -> int:
    """Return the cgroup's usage without the page cache, which the kernel frees on demand."""
    usage = 0
    with suppress(OSError, ValueError):
        usage = int((directory / files.usage).read_text())
        for line in (directory / "memory.stat").read_text().splitlines():
            key, value = line.split()
            if key in files.page_cache_keys:
                usage -= int(value)
    return max(usage, 0)


def _list_cgroup_directories(controller: str, root: Path) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, any of which may set the lowest limit.

    In a container the listed path may be the host's and not exist. The mount point, which is the
    last ancestor, is then the container's cgroup.
    """
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:
            mount_point = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount_point = root / "sys/fs/cgroup" / controller
        else:
            continue
        cgroup = Path(path.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            yield mount_point / ancestor
