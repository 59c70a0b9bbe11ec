"""Refuse a job that cannot fit in memory, before it allocates."""

import os
import sys
from contextlib import suppress
from math import inf
from mmap import PAGESIZE
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _physical_limit() -> float:
    """The bytes of the machine, or of its container; infinite where the system does not say."""
    limits = [inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _in_use() -> tuple[int, int]:
    """The bytes that this process holds, and those of data that it has reserved; 0 if unknown."""
    try:
        pages = Path("/proc/self/statm").read_text().split()
    except OSError:
        return 0, 0
    return int(pages[1]) * PAGESIZE, int(pages[5]) * PAGESIZE


def _process_limits() -> list[float]:
    """What `ulimit -v` and `ulimit -d` allow, as a batch scheduler sets them."""
    if sys.platform == "win32":
        return []
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


def require_memory(
    doubles: float, job: str, remedy: str, error: type[Exception], *, reserved: float = 0
) -> None:
    """Raise `error` unless this many numbers fit.

    Room that is `reserved` for more, and never written, counts only against the process's limits.
    """
    resident, taken = _in_use()
    demands = [(8 * doubles, _physical_limit() - resident)]
    demands += [(8 * (doubles + reserved), limit - taken) for limit in _process_limits()]
    for needed, free in demands:
        if needed > free:
            raise error(
                f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this process may use "
                f"{max(free, 0) / 1e9:,.1f} GB more. {remedy}"
            )
