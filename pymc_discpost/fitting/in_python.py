"""One chain on a density that XLA cannot run: by nutpie, or else by PyMC's own NUTS.

nutpie calls the density with so little ado that `TableClassifier` fits in a fraction of the time.
"""

import itertools
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from pymc_discpost.compat.sampling import python_linker, start_nutpie
from pymc_discpost.compat.traces import trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.chains import Chain, Report, Settings
from pymc_discpost.fitting.protocol import LogDensity, value_and_gradient
from pymc_discpost.types import Trace

# The statistics that are kept, by PyMC's names and nutpie's.
_STATISTICS = {
    **{name: name for name in ("diverging", "energy", "energy_error", "n_steps")},
    **{name: name for name in ("index_in_trajectory", "step_size", "step_size_bar")},
    "acceptance_rate": "mean_tree_accept",
    "lp": "logp",
    "reached_max_treedepth": "maxdepth_reached",
    "tree_depth": "depth",
}
# Quicker gradients than this hold the interpreter's lock so much that threads slow them down.
_THREADS_PAY_SECONDS = 1e-3


def gains_from_threads(density: LogDensity, position: np.ndarray) -> bool:
    """Whether chains should run side by side, which changes no draw."""

    def seconds() -> float:
        began = time.perf_counter()
        value_and_gradient(density, position)
        return time.perf_counter() - began

    return bool(find_spec("nutpie")) and min(seconds() for _ in range(3)) > _THREADS_PAY_SECONDS


def run_in_python(
    density: LogDensity, settings: Settings, chain: Chain, positions: np.ndarray, report: Report
) -> dict[str, np.ndarray]:
    """Write the draws after tuning into `positions`, and return their statistics."""
    run = _by_nutpie if find_spec("nutpie") else _by_pymc
    return run(density, settings, chain, positions, report)


def _by_nutpie(
    density: LogDensity, settings: Settings, chain: Chain, positions: np.ndarray, report: Report
) -> dict[str, np.ndarray]:
    # nutpie would panic at an exception in its own thread, so it is kept for this one to raise.
    faults: list[BaseException] = []
    numbers = itertools.count(-settings.tune)

    def guarded(position: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            if not faults:
                return value_and_gradient(density, position)
        except BaseException as fault:
            faults.append(fault)
        return -np.inf, np.zeros(position.size)

    def keep(position: np.ndarray) -> None:
        try:
            if (number := next(numbers)) >= 0:
                positions[number] = position
            report(1)
        except Exception as fault:
            faults.append(fault)

    running = start_nutpie(
        guarded,
        chain.start,
        keep,
        seed=chain.seed,
        tune=int(settings.tune),
        draws=int(settings.draws),
        target_accept=float(settings.target_accept),
        maxdepth=int(settings.max_treedepth),
    )
    trace = None
    try:
        while trace is None and not faults:
            with suppress(TimeoutError):
                trace = running.wait(timeout=0.05)
    except RuntimeError as error:
        if not faults:
            raise ModelError(
                "NUTS could not leave its starting point: the log density is flat or not finite "
                "around it. Check the model with model.debug(), or set initval= on its parameters."
            ) from error
    if faults:
        with suppress(RuntimeError):
            running.cancel()
        raise faults[0]
    found = _statistics(trace)
    return {name: found[theirs].to_numpy() for name, theirs in _STATISTICS.items()}


def _by_pymc(
    density: LogDensity, settings: Settings, chain: Chain, positions: np.ndarray, report: Report
) -> dict[str, np.ndarray]:
    with pm.Model(model=None):
        position = pm.Flat("position", shape=density.start.size).astype("float64")
        pm.Potential("density", _ValueAndGradient(density)(position)[0])
        trace = pm.sample(
            settings.draws,
            tune=settings.tune,
            chains=1,
            nuts_sampler="pymc",
            nuts={"target_accept": settings.target_accept, "max_treedepth": settings.max_treedepth},
            init="adapt_diag",
            initvals={"position": chain.start},
            random_seed=chain.seed,
            callback=lambda **_: report(1),
            compile_kwargs={"mode": Mode(python_linker(), "merge")},
            compute_convergence_checks=False,
            quiet=True,
        )
    positions[:] = trace.posterior["position"][0]
    found = _statistics(trace)
    return {name: found[name].to_numpy() for name in _STATISTICS}


def _statistics(trace: Trace) -> xr.Dataset:
    statistics = trace_group(trace, "sample_stats")
    assert statistics is not None
    return statistics.isel(chain=0)


class _ValueAndGradient(Op):
    def __init__(self, density: LogDensity) -> None:
        self.density = density

    def make_node(self, position: Variable) -> Apply:
        return Apply(self, [position], [pt.dscalar(), position.type()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        value, outputs[1][0] = value_and_gradient(self.density, inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        return [gradients[0] * outputs[1]]

    L_op = pullback  # Its name in PyTensor 2.
