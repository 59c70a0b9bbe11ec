"""Run nutpie's chains on a density, so that a fault in it or Ctrl-C reaches the caller as it is."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from pymc_discpost.compat.sampling import RunningChain, start_nutpie
from pymc_discpost.compat.traces import trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.protocol import LogDensity, value_and_gradient
from pymc_discpost.types import Trace

_STATISTICS = [
    *("depth", "diverging", "energy", "energy_error", "index_in_trajectory", "logp"),
    *("maxdepth_reached", "mean_tree_accept", "n_steps", "step_size", "step_size_bar"),
]
# ArviZ reads these statistics under the names that PyMC's own NUTS gives them.
_ARVIZ_NAMES = {
    "tree_depth": "depth",
    "lp": "logp",
    "reached_max_treedepth": "maxdepth_reached",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class Chain:
    """All that decides one chain's draws, apart from the density. `settings` are nutpie's."""

    number: int
    start: np.ndarray
    seed: int
    settings: Mapping[str, Any]


def run_chains(
    density: LogDensity, chains: Sequence[Chain], threads: int, counts: np.ndarray
) -> list[xr.Dataset]:
    """For each chain, the statistics and the "position" of every draw, those of tuning first.

    Each draw is counted, as it is made, in the chain's entry of `counts`.
    """
    faults: list[BaseException] = []

    def guarded(position: np.ndarray) -> tuple[float, np.ndarray]:
        # nutpie would panic at an exception, so it is kept for the waiting thread to raise.
        try:
            if not faults:
                return value_and_gradient(density, position)
        except BaseException as fault:
            faults.append(fault)
        return -np.inf, np.zeros(position.size)

    def start(chain: Chain) -> RunningChain:
        def count() -> None:
            counts[chain.number] += 1

        return start_nutpie(guarded, chain.start, count, seed=chain.seed, **chain.settings)

    waiting, traces = list(chains), {}
    running: dict[int, RunningChain] = {}
    # The number of BLAS threads can change how a sum rounds, and so every later draw.
    with threadpool_limits(1):
        try:
            while (waiting or running) and not faults:
                while waiting and len(running) < threads:
                    chain = waiting.pop(0)
                    running[chain.number] = start(chain)
                for number in list(running):
                    with suppress(TimeoutError):
                        traces[number] = running[number].wait(timeout=0.05)
                        del running[number]
        except RuntimeError as error:
            if not faults:
                raise ModelError(
                    "NUTS could not leave its starting point: the log density is flat or not "
                    "finite around it. Check the model with model.debug(), or set initval= on its "
                    "parameters."
                ) from error
        finally:
            for unfinished in running.values():
                with suppress(RuntimeError):
                    unfinished.cancel()
    if faults:
        raise faults[0]
    return [_with_arviz_names(every_draw(traces[chain.number], _STATISTICS)) for chain in chains]


def every_draw(trace: Trace, statistics: Sequence[str] | None = None) -> xr.Dataset:
    """A trace of "position" as one dataset, with its statistics and any draws of tuning."""
    stages = []
    for prefix in ("warmup_", ""):
        draws, found = (trace_group(trace, prefix + name) for name in ("posterior", "sample_stats"))
        if draws is not None and found is not None and "position" in draws:
            found = found if statistics is None else found[list(statistics)]
            stages.append(found.assign(position=draws["position"]).drop_attrs())
    return xr.concat(stages, "draw")


def _with_arviz_names(draws: xr.Dataset) -> xr.Dataset:
    return draws.assign({alias: draws[name] for alias, name in _ARVIZ_NAMES.items()})
