"""Run independent fits through joblib, and so on any of its backends."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from rich.progress import track


def run_jobs(
    function: Callable, jobs: Sequence[tuple], n_jobs: int | None, description: str | None
) -> Iterator[Any]:
    """Yield `function(*job)` for each job, in order, with a progress bar if it is described."""
    if n_jobs is None and find_spec("joblib") is None:
        results: Any = (function(*job) for job in jobs)
    else:
        from joblib import Parallel, delayed

        results = Parallel(n_jobs, return_as="generator")(delayed(function)(*job) for job in jobs)
    yield from track(results, description or "", total=len(jobs), disable=description is None)
