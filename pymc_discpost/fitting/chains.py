"""Run nutpie's chains on a density, so that a fault in it or Ctrl-C reaches the caller as it is."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pymc_discpost.compat.sampling import start_nutpie
from pymc_discpost.compat.traces import trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.protocol import LogDensity, value_and_gradient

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
    """All that decides one chain's draws, apart from the density."""

    start: np.ndarray
    seed: int
    settings: Mapping[str, object]

    def run(self, density: LogDensity, on_draw: Callable[[], None]) -> xr.Dataset:
        """The sampler's statistics, and the flat vector as "position", for each draw."""
        faults: list[BaseException] = []

        def guarded(position: np.ndarray) -> tuple[float, np.ndarray]:
            # nutpie would panic at an exception, so it is kept for the waiting thread to raise.
            try:
                if not faults:
                    return value_and_gradient(density, position)
            except BaseException as fault:
                faults.append(fault)
            return -np.inf, np.zeros(position.size)

        running = start_nutpie(guarded, self.start, on_draw, seed=self.seed, **self.settings)
        trace = None
        try:
            while trace is None and not faults:
                with suppress(TimeoutError):
                    trace = running.wait(timeout=0.1)
        except RuntimeError as error:
            if not faults:
                raise ModelError(
                    "NUTS could not leave its starting point: the log density is flat or not "
                    "finite around it. Check the model with model.debug(), or set initval= on its "
                    "parameters."
                ) from error
        finally:
            if trace is None:
                with suppress(RuntimeError):
                    running.cancel()
        if faults:
            raise faults[0]
        statistics, posterior = trace_group(trace, "sample_stats"), trace_group(trace, "posterior")
        assert statistics is not None and posterior is not None
        statistics = statistics[_STATISTICS].drop_attrs()
        aliases = {alias: statistics[name] for alias, name in _ARVIZ_NAMES.items()}
        return statistics.assign(**aliases, position=posterior["position"])
