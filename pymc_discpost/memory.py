"""Refuse a job that cannot fit in memory, before it allocates."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """The bytes that this process may use; infinite where the system does not say."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits + _process_limits())


def _process_limits() -> list[float]:
    """What `ulimit -v` and `ulimit -d` allow, as a batch scheduler sets them."""
    if sys.platform == "win32":
        return []
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


def require_memory(doubles: float, job: str, remedy: str, error: type[Exception]) -> None:
    """Raise `error` unless this many numbers fit."""
    if (needed := 8 * doubles) > (limit := memory_limit()):
        raise error(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this process may use "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )
