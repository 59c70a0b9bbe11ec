"""Spread chains over cores: by threads or by processes, whichever helps, and never by forking.

A fork can deadlock once JAX has started. joblib's workers are spawned, and do not run the caller's
script again, so it needs no `__main__` guard. No choice made here changes a draw.
"""

import multiprocessing
import os
import pickle
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr

from pymc_discpost.fitting.chains import Chain, run_chains
from pymc_discpost.fitting.jobs import Portable
from pymc_discpost.fitting.progress import progress
from pymc_discpost.fitting.protocol import LogDensity, value_and_gradient

# The seconds that workers must save, to be worth starting: each has to import PyMC.
_PROCESSES_PAY = 8.0


def available_cores() -> int:
    """The cores that this process may use."""
    if find_spec("joblib"):
        import joblib

        return joblib.cpu_count()  # It reads a container's quota, and the process's affinity.
    return os.cpu_count() or 1


def run_on_cores(
    density: LogDensity,
    chains: Sequence[Chain],
    cores: int,
    *,
    draws: int,
    gradients: float,
    progressbar: bool | None,
) -> list[xr.Dataset]:
    """The results of `run_chains`, for so many `draws` and about so many `gradients` in all."""
    cores, threads = min(cores, len(chains)), 1
    if cores > 1:
        seconds = _gradient_seconds(density, chains[0].start)
        held = getattr(density, "gil_seconds", np.inf)
        threads = cores if seconds > held else 1
        in_threads = np.clip(held, seconds / threads, seconds)
        if (in_threads - seconds / cores) * gradients > _PROCESSES_PAY and _can_start_workers():
            # A density that cannot be sent to a worker, or read there, is sampled here.
            with suppress(pickle.PicklingError, BrokenExecutor):
                return _in_processes(density, chains, cores, draws, progressbar)
    counts = np.zeros(len(chains), int)
    with progress("Sampling", counts, draws, progressbar):
        return run_chains(density, chains, threads, counts)


def _gradient_seconds(density: LogDensity, position: np.ndarray) -> float:
    def once() -> float:
        start = time.perf_counter()
        value_and_gradient(density, position)
        return time.perf_counter() - start

    return min(once() for _ in range(5))


def _can_start_workers() -> bool:
    """A worker's own cores are taken by its siblings."""
    return find_spec("joblib") is not None and multiprocessing.parent_process() is None


def _in_processes(
    density: LogDensity, chains: Sequence[Chain], cores: int, draws: int, progressbar: bool | None
) -> list[xr.Dataset]:
    from joblib import Parallel, delayed

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # joblib sends a memory map by name, so the workers count where the bar reads.
        counts = np.memmap(Path(folder, "counts"), int, "w+", shape=len(chains))
        with progress("Sampling", counts, draws, progressbar):
            results = Parallel(cores, backend="loky", max_nbytes=None)(
                delayed(Portable(run_chains, density))([chain], 1, counts) for chain in chains
            )
    return [draws for [draws] in results]
