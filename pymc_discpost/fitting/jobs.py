"""Run independent fits through joblib, and so on any of its backends."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TypeVar

import cloudpickle
import numpy as np

from pymc_discpost.fitting.progress import progress

Result = TypeVar("Result")


class Portable(partial):
    """A call that travels by cloudpickle, as joblib's own pickler fails on a model."""

    def __reduce__(self) -> tuple:
        return pickle.loads, (cloudpickle.dumps(partial(self.func, *self.args)),)


def _by_joblib(calls: Sequence[Callable[[], Result]], n_jobs: int | None) -> Iterable[Result]:
    from joblib import Parallel, delayed
    from joblib.parallel import MultiprocessingBackend, get_active_backend

    tasks = (delayed(call)() for call in calls)
    backend, configured = get_active_backend()
    if isinstance(backend, MultiprocessingBackend):
        # It forks, and JAX hangs in a forked process. Loky's workers are spawned.
        return Parallel(n_jobs or configured, backend="loky", return_as="generator")(tasks)
    can_stream = getattr(backend, "supports_return_generator", False)
    return Parallel(n_jobs, return_as="generator" if can_stream else "list")(tasks)


def run_jobs(
    function: Callable[..., Result],
    jobs: Sequence[tuple],
    n_jobs: int | None,
    description: str | None,
    progressbar: bool | None = True,
) -> Iterator[Result]:
    """Yield `function(*job)` for each job, in order, with a progress bar if it is described.

    With `progressbar` None, the bar appears only if the jobs take long.
    """
    results: Iterable[Result]
    if n_jobs is None and find_spec("joblib") is None:
        results = (function(*job) for job in jobs)
    else:
        results = _by_joblib([Portable(function, *job) for job in jobs], n_jobs)
    done = np.zeros(1, int)
    with progress(description or "", done, len(jobs), progressbar if description else False):
        for result in results:
            done += 1
            yield result
