"""What this machine offers."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

TRAINER_GB = 2.0
"""The memory that is kept back for the trainer itself."""


def available_cores() -> int:
    """The cores that this process may run on, which under a scheduler are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def shares_of(size: int, parts: int) -> list[range]:
    """Split `range(size)` into at most `parts` consecutive ranges, as evenly as possible."""
    parts = min(parts, size)
    edges = [size * part // parts for part in range(parts + 1)]
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def total_memory() -> int:
    """In bytes: the machine's or, if that is less, the limit of this process's container or scheduler job."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _memory_limit_files():
        with contextlib.suppress(OSError, ValueError):  # this group has no limit
            limits.append(int(file.read_text()))
    return min(limits)


def _memory_limit_files() -> Iterator[Path]:
    """The memory limit files of this process's control group and of every group above it, in cgroups v1 or v2."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if controllers == "":
            root, file = "/sys/fs/cgroup", "memory.max"
        elif controllers == "memory":
            root, file = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        for group in (Path(name), *Path(name).parents):
            yield Path(root, str(group).lstrip("/"), file)
