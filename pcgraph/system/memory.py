"""How much memory this process may use, inside a container too."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_ROOT = Path("/")
# By the controller that /proc/self/cgroup names, which is none in cgroup v2: the mount point, the
# files of the limit and of the usage, and the entry of memory.stat for cache that can be dropped.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


class UsableMemory(NamedTuple):
    total: int
    free: int


def usable_memory() -> UsableMemory:
    """In bytes: the least that the machine, the process's cgroup and those above it allow."""
    machine = psutil.virtual_memory()
    total, free = machine.total, machine.available
    for folder, limit_file, usage_file, cache in _cgroups():
        with suppress(OSError, ValueError):  # no such cgroup in this container, or a limit of "max"
            limit = int((folder / limit_file).read_text())
            if limit < machine.total:
                total, free = min(total, limit), min(free, limit)
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = int((folder / usage_file).read_text()) - int(stat.get(cache, 0))
                free = min(free, max(limit - used, 0))
    return UsableMemory(total, free)


def _cgroups() -> list[tuple[Path, str, str, str]]:
    found = []
    with suppress(OSError):  # not Linux
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in _CGROUPS.keys() & controllers.split(","):
                mount, limit, usage, cache = _CGROUPS[controller]
                own = PurePosixPath(path.lstrip("/"))
                found += [(_ROOT / mount / up, limit, usage, cache) for up in (own, *own.parents)]
    return found
