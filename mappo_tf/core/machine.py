"""What this machine offers."""

import contextlib
import ctypes
import itertools
import os
from pathlib import Path

TRAINER_GB = 2.0
"""The memory that is kept back for the trainer itself."""


def available_cores() -> int:
    """The cores that this process may run on, which under a scheduler are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It would hand each back to the system, and fault in its pages again."""
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    with contextlib.suppress(AttributeError):
        for option, megabytes in ((mmap_threshold, 32), (trim_threshold, 512), (top_pad, 64)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


def shares_of(size: int, parts: int) -> list[range]:
    """`range(size)` in at most this many stretches, as even as can be."""
    parts = min(parts, size)
    return list(itertools.starmap(range, itertools.pairwise(size * part // parts for part in range(parts + 1))))


def total_memory() -> int:
    """In bytes: the machine's or, if that is less, the limit of this process's container or scheduler job."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            root, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            for group in (Path(name), *Path(name).parents) if controllers in ("", "memory") else ():
                with contextlib.suppress(OSError, ValueError):
                    limits.append(int(Path("/sys/fs/cgroup", root, group.relative_to("/"), file).read_text()))
    return min(limits)
