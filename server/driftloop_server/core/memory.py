"""Finds how much memory this process may still take, within any container's limit."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# By controller: the file with a group's limit, and the statistics of what it cannot give back.
_VERSIONS = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def free_bytes() -> int:
    """Returns the least that the machine, a control group or `ulimit -v` leaves.

    The kernel counts mapped files as free, so those of this process are taken off: they are the
    weights of its other models.
    """
    process = psutil.Process()
    used = process.memory_info()
    free = min([psutil.virtual_memory().available, *_free_in_groups()])
    free -= getattr(used, "shared", 0)
    if sys.platform == "linux" and hasattr(process, "rlimit"):
        most, _ = process.rlimit(psutil.RLIMIT_AS)
        if most > 0:
            free = min(free, most - used.vms)
    return max(0, int(free))


def _free_in_groups() -> Iterator[int]:
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        limit_file, held = _VERSIONS[controller]
        group = PurePosixPath(path.lstrip("/"))
        for folder in (_GROUPS / controller / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # it is not mounted here, or its limit is "max"
                used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                limit = int((folder / limit_file).read_text())
                yield limit - sum(int(used.get(name, 0)) for name in held)
