"""The internals of PyMC's and nutpie's samplers, and of PyTensor's backends."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.backends import arviz as conversion
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pymc.sampling.mcmc import assign_step_methods
from pymc.stats.convergence import log_warnings, run_convergence_checks
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.vm import VMLinker
from pytensor.tensor.rewriting import math as math_rewrites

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
    "shape_graphs",
    "start_nutpie",
    "trace_attributes",
    "uses_nuts",
    "with_treedepth",
]

_PYMC_5 = pm.__version__.startswith("5.")
_LIBRARY = "library" if ARVIZ_0 else "inference_library"
_TREEDEPTH_NAMES = {
    "nutpie": "maxdepth",
    "numpyro": "max_tree_depth",
    "blackjax": "max_num_doublings",
}


def python_linker() -> VMLinker:
    """The linker that compiles nothing."""
    return VMLinker(use_cloop=False, c_thunks=False)


def rewrite_pregrad(graph: Variable) -> Variable:
    """The graph in its stable form, whose gradient is then stable too."""
    stable = pm.pytensorf.rewrite_pregrad(graph)
    if not _PYMC_5:
        return stable
    # PyTensor 2 leaves log1p(-1 * sigmoid(x)) until after the gradient is taken.
    for late in (math_rewrites.local_mul_specialize, math_rewrites.log1p_neg_sigmoid):
        stable = rewrite_graph(stable, include=(), custom_rewrite=in2out(late))
    return stable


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


def with_treedepth(options: Mapping[str, object], model: pm.Model) -> dict[str, object]:
    """The arguments of `pm.sample`, with any `max_treedepth` where its sampler will read it."""
    given: dict = dict(options)
    nuts = dict(given.pop("nuts", {}))
    depth = given.pop("max_treedepth", None) or nuts.pop("max_treedepth", None)
    if depth is None or "step" in given:
        return dict(options)
    sampler = given.get("nuts_sampler", "pymc")
    setting = {_TREEDEPTH_NAMES.get(sampler, "max_treedepth"): depth}
    if sampler == "pymc" or not _PYMC_5:
        nuts |= setting if uses_nuts(model) else {}
    else:
        settings = dict(given.get("nuts_sampler_kwargs", {}))
        if sampler != "nutpie":
            setting = {"nuts_kwargs": settings.get("nuts_kwargs", {}) | setting}
        given["nuts_sampler_kwargs"] = settings | setting
    return given | ({"nuts": nuts} if nuts else {})


def trace_attributes() -> dict[str, object]:
    """What PyMC writes on each group of a trace: when it was made, and by which libraries."""
    unlabelled = conversion.dict_to_dataset({"x": np.zeros((1, 1))}, **{_LIBRARY: pm})
    return dict(unlabelled.attrs)


def shape_graphs(node: Apply) -> list[Variable] | None:
    """The lengths of a node's outputs, given its inputs' as unknowns; None if the op cannot say."""
    shapes = [
        tuple(pt.lscalar() for _ in range(x.ndim)) if hasattr(x, "ndim") else None
        for x in node.inputs
    ]
    try:
        found = node.op.infer_shape(*([None] if _PYMC_5 else []), node, shapes)
    except Exception:  # A missing method, a ShapeError, or whatever else a foreign op raises.
        return None
    return [length for shape in found for length in shape or () if isinstance(length, Variable)]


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
    on_draw: Callable[[np.ndarray], None],
    **settings: object,
) -> RunningChain:
    """Start one chain, whose positions go to `on_draw` alone: a trace would copy them thrice."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def expand(position: np.ndarray) -> dict[str, np.ndarray]:
        on_draw(position)
        return {"unused": np.zeros(1)}

    compiled = from_pyfunc(
        start.size,
        lambda: value_and_gradient,
        lambda *seeds: expand,
        [np.dtype("float64")],
        [(1,)],
        ["unused"],
        make_initial_point_fn=lambda seed: start,
    )
    # A blocking call would take Ctrl-C for a request to return the draws so far.
    return nutpie.sample(
        compiled,
        chains=1,
        cores=1,
        progress_bar=False,
        blocking=False,
        **settings,
    )
