"""A model's log density and gradient on a flat vector, compiled once for each form of model."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.gradient import NullTypeGradError
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.variables import lowered
from pymc_discpost.compat.sampling import make_initial_point_expression, rewrite_pregrad
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.open_shapes import OpenGraph, open_graph, with_known_shapes
from pymc_discpost.fitting.protocol import jittered_start
from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.edit import constant, substitute
from pymc_discpost.graph.interpret import Interpreter

_MOST_KEPT = 32
_compiled: OrderedDict[Hashable, Any] = OrderedDict()
# A compiled function keeps its arguments in storage of its own.
_lock = threading.Lock()


class NoGradientError(ModelError):
    """The model has a discrete parameter, or an op without a gradient."""


class Density:
    """The log posterior of a model with continuous parameters, or another `objective` of them."""

    def __init__(self, model: pm.Model, objective: TensorVariable | None = None) -> None:
        if model.discrete_value_vars:
            raise NoGradientError(
                f'"{model.discrete_value_vars[0].name}" is a discrete parameter, which has no '
                "gradient. Sample this model with pm.sample."
            )
        self.model = model
        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        self._point = {
            model.rvs_to_values[rv]: np.asarray(Interpreter()(lowered(start)))
            for rv, start in zip(model.free_RVs, starts, strict=True)
        }
        self.start = np.concatenate([x.ravel() for x in self._point.values()]).astype(float)
        sizes = [x.size for x in self._point.values()]
        transforms = [model.rvs_to_transforms[rv] is not None for rv in model.free_RVs]
        self.is_transformed, self._ends = np.repeat(transforms, sizes), np.cumsum(sizes)

        objective = model.logp() if objective is None else objective
        [objective], inputs = with_known_shapes([objective], self._point)
        flat = pt.tensor("flat", dtype="float64", shape=self.start.shape)
        pieces = pt.split(flat, constant(sizes), n_splits=len(inputs))
        pieces = pieces if isinstance(pieces, list) else [pieces]
        shaped = {
            x: piece.reshape(x.type.shape).astype(x.dtype)
            for x, piece in zip(inputs, pieces, strict=True)
        }
        graph = open_graph(substitute(objective, shaped), [flat])
        self._function, self._arguments = _compile(graph, self.start), graph.values

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        with _lock:
            value, gradient = self._function(position, *self._arguments)
        return float(value), gradient

    def jittered_start(self, rng: np.random.Generator) -> np.ndarray:
        """A random point near the model's initial point, at which the density is finite."""
        return jittered_start(self, rng)

    def constrained(self, positions: np.ndarray) -> xr.Dataset:
        """The parameters and Deterministics at positions of shape (chains, draws, size)."""
        model, leading = self.model, positions.shape[:2]
        named = [*model.free_RVs, *model.deterministics]
        graphs, inputs = with_known_shapes(model.replace_rvs_by_values(named), self._point)
        stacks = {x: stack_of(x) for x in inputs}
        pieces = np.split(positions.reshape(-1, positions.shape[2]), self._ends[:-1], axis=1)
        evaluate = Interpreter(
            {stacks[x]: p.reshape(-1, *x.type.shape) for x, p in zip(inputs, pieces, strict=True)}
        )
        variables = {}
        for variable, graph in zip(named, batch_all(graphs, stacks), strict=True):
            values = evaluate(graph)
            values = np.broadcast_to(values, (leading[0] * leading[1], *values.shape[1:]))
            dims = model.named_vars_to_dims.get(variable.name, [None] * variable.ndim)
            dims = [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(dims)]
            values = values.reshape(*leading, *values.shape[1:]).copy()
            variables[variable.name] = (["chain", "draw", *dims], values)
        dataset = xr.Dataset(variables)
        coords = {dim: model.coords.get(dim) or range(n) for dim, n in dataset.sizes.items()}
        return dataset.assign_coords({dim: list(values) for dim, values in coords.items()})


def _compile(graph: OpenGraph, position: np.ndarray) -> Any:
    key = (graph.key, str(pytensor.config.mode), pytensor.config.linker, pytensor.config.optimizer)
    with _lock:
        if key not in _compiled:
            output = rewrite_pregrad(graph.output)
            try:
                gradient = pytensor.grad(output, graph.inputs[0], disconnected_inputs="ignore")
            except (NotImplementedError, NullTypeGradError) as error:
                raise NoGradientError(
                    "An op in the model has no gradient. Sample this model with pm.sample."
                ) from error
            inputs = [*graph.inputs, *graph.arguments]
            # With fast math, code from Numba's cache rounds differently from code just compiled,
            # and one seed would give two results. Numba compiles at the first call.
            with pytensor.config.change_flags(numba__fastmath=False):
                function = pytensor.function(inputs, [output, gradient], on_unused_input="ignore")
                function.trust_input = True
                with suppress(ValueError, ArithmeticError):
                    function(position, *graph.values)
            _compiled[key] = function
        _compiled.move_to_end(key)
        if len(_compiled) > _MOST_KEPT:
            _compiled.popitem(last=False)
        return _compiled[key]
