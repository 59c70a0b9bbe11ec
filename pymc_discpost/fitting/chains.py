"""Run chains in threads, so that a fault in one, or Ctrl-C, stops all and reaches the caller."""

import numbers
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeAlias, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.progress import progress

Result = TypeVar("Result")
# A chain calls it with the number of draws made since it last did. It raises if the fit is over.
Report: TypeAlias = Callable[[int], None]


@dataclass(frozen=True)
class Settings:
    """The settings of a fit.

    Attributes
    ----------
    progressbar
        With None, a bar appears only if the fit takes long.
    cores
        The most chains that run at once; by default, one for each core. It changes no draw.
    """

    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    target_accept: float = 0.9
    progressbar: bool | None = False
    max_treedepth: int = 10
    cores: int | None = None

    def __post_init__(self) -> None:
        counts = (self.draws, self.tune, self.chains)
        if not (
            all(map(_is_count, counts))
            and isinstance(self.target_accept, float | np.floating)
            and 0 < self.target_accept < 1
        ):
            raise ModelError(
                f"draws, tune and chains are {counts}, and target_accept is {self.target_accept!r}."
                " Use positive integers, and a number between 0 and 1."
            )
        if not (_is_count(self.max_treedepth) and (self.cores is None or _is_count(self.cores))):
            raise ModelError(
                f"The tree depth is {self.max_treedepth!r}, and cores is {self.cores!r}. Use "
                "positive integers."
            )


@dataclass(frozen=True)
class Chain:
    """All that decides one chain's draws, apart from the density and the settings."""

    start: np.ndarray
    seed: int


class _StoppedError(Exception):
    """Ends a chain whose draws are no longer wanted."""


def available_cores() -> int:
    """The cores that this process may use."""
    if find_spec("joblib"):
        import joblib

        return joblib.cpu_count()  # It reads a container's quota, and the process's affinity.
    return os.cpu_count() or 1


def run_chains(
    chains: Sequence[Callable[[Report], Result]],
    *,
    threads: int,
    draws: int,
    progressbar: bool | None,
) -> list[Result]:
    """The result of each chain, with a bar for so many `draws` in all."""
    counts = np.zeros(len(chains), int)
    is_over = threading.Event()

    def run(number: int) -> Result:
        def report(made: int) -> None:
            if is_over.is_set():
                raise _StoppedError
            counts[number] += made

        report(0)
        return chains[number](report)

    with (
        threadpool_limits(1),  # BLAS threads can change how a sum rounds, and so every later draw.
        progress("Sampling", counts, draws, progressbar),
        ThreadPoolExecutor(threads) as pool,
    ):
        try:
            running = futures = [pool.submit(run, number) for number in range(len(chains))]
            while running:  # On Windows, a wait without a timeout would not see Ctrl-C.
                done, waiting = wait(running, timeout=0.1, return_when=FIRST_EXCEPTION)
                running = list(waiting)
                for future in done:
                    future.result()
            return [future.result() for future in futures]
        finally:
            is_over.set()


def _is_count(number: object) -> bool:
    return isinstance(number, numbers.Integral) and int(number) > 0
