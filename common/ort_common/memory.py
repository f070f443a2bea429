"""How much memory this machine, or the container that this runs in, has to spare."""

from contextlib import suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
CGROUP_FILES = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)
"""For each version of cgroups: the limit, and where to read the memory that cannot be dropped as a cache can."""


def free_memory() -> int:
    """In bytes."""
    free = int(psutil.virtual_memory().available)
    for limit, statistics, key in CGROUP_FILES:
        with suppress(OSError, ValueError, KeyError):
            used = dict(map(str.split, (CGROUP / statistics).read_text().splitlines()))[key]
            free = min(free, int((CGROUP / limit).read_text()) - int(used))
    return free
