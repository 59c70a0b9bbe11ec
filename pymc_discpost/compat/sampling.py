"""The internals of PyMC's and nutpie's samplers, and of PyTensor's backends."""

import ctypes
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends import arviz as conversion
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pymc.pytensorf import rewrite_pregrad
from pymc.sampling.mcmc import assign_step_methods
from pymc.stats.convergence import log_warnings, run_convergence_checks
from pytensor.graph.basic import Variable
from pytensor.link.numba.linker import NumbaLinker
from pytensor.link.vm import VMLinker

from pymc_discpost.compat.traces import ARVIZ_0
from pymc_discpost.types import Point, Trace

__all__ = [
    "CheckParameterValue",
    "RunningChain",
    "data_groups",
    "initial_values",
    "log_convergence",
    "or_minus_infinity",
    "python_linker",
    "rewrite_pregrad",
    "start_nutpie",
    "uses_nuts",
    "without_the_gil",
]

_GIL_WAS_HELD = 0  # PyGILState_LOCKED


def python_linker() -> VMLinker:
    """The linker that compiles nothing."""
    return VMLinker(use_cloop=False, c_thunks=False)


def initial_values(model: pm.Model, initvals: Point) -> list[Variable]:
    """A graph of each free variable's first value, transformed."""
    return make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values | convert_str_to_rv_dict(model, initvals),
        return_transformed=True,
    )


def or_minus_infinity(checked: Variable) -> Variable:
    """A `CheckParameterValue` as PyMC compiles it: its density, or -inf where the check fails."""
    return (local_check_parameter_to_ninf_switch.transform(None, checked.owner) or [checked])[0]


def uses_nuts(model: pm.Model) -> bool:
    """Whether `pm.sample` would give NUTS any of the variables."""
    return pm.NUTS in assign_step_methods(model)[1]


def without_the_gil(function: Callable) -> Callable[..., Sequence[np.ndarray]] | None:
    """A Numba function that has yet to be called, in a form that threads can run side by side."""
    if not isinstance(function.maker.linker, NumbaLinker):  # type: ignore[attr-defined]
        return None
    jitted = function.vm.jit_fn  # type: ignore[attr-defined]
    jitted.targetoptions["nogil"] = True
    return jitted


def data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    """The groups of a trace that hold the model's data, as `pm.sample` writes them."""
    coords, dims = conversion.coords_and_dims_for_inferencedata(model)
    unsampled: Mapping[str, list] = {"default_dims" if ARVIZ_0 else "sample_dims": []}
    groups = {
        "observed_data": conversion.find_observations(model),
        "constant_data": conversion.find_constants(model),
    }
    return {
        name: conversion.dict_to_dataset_drop_incompatible_coords(
            values, coords=coords, dims=dims, **unsampled
        )
        for name, values in groups.items()
        if values
    }


def log_convergence(trace: Trace, model: pm.Model) -> None:
    """Log what `pm.sample` would about divergences, tree depth, R-hat and effective draws."""
    log_warnings(run_convergence_checks(trace, model))


class RunningChain(Protocol):
    """A chain that nutpie runs on a thread of its own."""

    def wait(self, *, timeout: float) -> Trace:
        """The draws, or `TimeoutError` if there are more to come."""

    def cancel(self) -> None: ...


def start_nutpie(
    value_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    on_draw: Callable[[], None],
    *,
    tune: int,
    draws: int,
    **settings: object,
) -> RunningChain:
    """Start one chain, whose trace will hold the flat vector as "position"."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    numbers = itertools.count(1)

    def expand(position: np.ndarray) -> dict[str, np.ndarray]:
        # Python would make and destroy a state for nutpie's thread at each gradient, which takes
        # longer than a small one does. A second claim on the state keeps it for the whole chain.
        if (number := next(numbers)) == 1:
            ctypes.pythonapi.PyGILState_Ensure()
        if number == tune + draws:
            ctypes.pythonapi.PyGILState_Release(_GIL_WAS_HELD)
        on_draw()
        return {"position": position.copy()}

    compiled = from_pyfunc(
        start.size,
        lambda: value_and_gradient,
        lambda *seeds: expand,
        [np.dtype("float64")],
        [start.shape],
        ["position"],
        make_initial_point_fn=lambda seed: start,
    )
    # A blocking call would take Ctrl-C for a request to return the draws so far.
    return nutpie.sample(
        compiled,
        tune=tune,
        draws=draws,
        chains=1,
        cores=1,
        progress_bar=False,
        blocking=False,
        **settings,
    )
