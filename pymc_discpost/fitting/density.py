"""A model's log density and gradient on a flat vector, compiled once for each form of model."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.sampling import initial_values
from pymc_discpost.fitting.backends import Backend, NoGradientError, compile_gradient
from pymc_discpost.fitting.open_shapes import OpenGraph, open_graph, with_known_shapes
from pymc_discpost.fitting.protocol import jittered_start
from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.dims import lowered
from pymc_discpost.graph.edit import constant, free_inputs, substitute
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.types import Point

# The bytes that intermediate results may take while draws are transformed.
_WORKING_MEMORY = 2**26
# PyTensor's configuration and the cache of programs are shared by all threads.
_building = threading.RLock()


class Density:
    """The log posterior of a model with continuous parameters, or another `objective` of them.

    `gradients` is about how many will be needed, which decides the backend if none is given.

    Attributes
    ----------
    start, is_transformed
        For each entry of the vector: its initial value, and whether its variable is transformed.
    road
        In words, which backend compiled it and why.
    """

    def __init__(
        self,
        model: pm.Model,
        objective: TensorVariable | None = None,
        *,
        gradients: float = 0,
        backend: Backend | None = None,
    ) -> None:
        if model.discrete_value_vars:
            raise NoGradientError(f'"{model.discrete_value_vars[0].name}" is a discrete parameter')
        self.model = model
        # Recording where each variable was made would take a quarter of the time.
        with _building, pytensor.config.change_flags(traceback__limit=0):
            with pytensor.config.change_flags(cxx=""):  # Or PyTensor 2 compiles C to find shapes.
                self._point = self._initial_point({})
                graph = self._opened(model.logp() if objective is None else objective)
            self.start = _flat(self._point)
            compiled = compile_gradient(graph, self.start, gradients, backend)
        self._function, self.road = compiled.function, compiled.road
        self.gil_seconds = self._function.gil_seconds
        transforms = [model.rvs_to_transforms[rv] is not None for rv in model.free_RVs]
        self.is_transformed = np.repeat(transforms, [x.size for x in self._point.values()])

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        return self._function(position)

    def jittered_start(self, rng: np.random.Generator) -> np.ndarray:
        """A random point near the model's initial point, at which the density is finite."""
        return jittered_start(self, rng)

    def position_of(self, initvals: Point) -> np.ndarray:
        """The initial point with some values changed, as `pm.sample` takes them."""
        point = self._initial_point(initvals)
        return _flat({v: np.broadcast_to(x, self._point[v].shape) for v, x in point.items()})

    def constrained(self, positions: np.ndarray, names: Sequence[str] | None = None) -> xr.Dataset:
        """The parameters and Deterministics at positions of shape (chains, draws, size)."""
        model = self.model
        named = [
            v for v in model.free_RVs + model.deterministics if names is None or v.name in names
        ]
        graphs = model.replace_rvs_by_values(named)
        return self._at(positions, {v.name: x for v, x in zip(named, graphs, strict=True)})

    def log_likelihood(self, positions: np.ndarray, names: Sequence[str]) -> xr.Dataset:
        """The terms of these observed variables at positions of shape (chains, draws, size)."""
        terms = self.model.logp([self.model[name] for name in names], sum=False)
        return self._at(positions, dict(zip(names, terms, strict=True)))

    def _initial_point(self, initvals: Point) -> dict[Variable, np.ndarray]:
        model, evaluate = self.model, Interpreter()
        return {
            model.rvs_to_values[rv]: np.asarray(evaluate(lowered(start)))
            for rv, start in zip(model.free_RVs, initial_values(model, initvals), strict=True)
        }

    def _opened(self, objective: TensorVariable) -> OpenGraph:
        [objective], inputs = with_known_shapes([objective], self._point)
        if any(isinstance(leaf.type, RandomType) for leaf in free_inputs([objective])):
            raise NoGradientError("the density draws random numbers, as for a minibatch")
        sizes = [x.size for x in self._point.values()]
        flat = pt.tensor("flat", dtype="float64", shape=(sum(sizes),))
        pieces = pt.split(flat, constant(sizes), n_splits=len(inputs))
        pieces = pieces if isinstance(pieces, list) else [pieces]
        shaped = {
            x: piece.reshape(x.type.shape).astype(x.dtype)
            for x, piece in zip(inputs, pieces, strict=True)
        }
        return open_graph(substitute(objective, shaped), [flat])

    def _at(self, positions: np.ndarray, graphs: Mapping[str, Variable]) -> xr.Dataset:
        model, leading = self.model, positions.shape[:2]
        arrays = self._evaluate(list(graphs.values()), positions.reshape(-1, positions.shape[2]))
        variables = {}
        for name, values in zip(graphs, arrays, strict=True):
            named = dict(enumerate(model.named_vars_to_dims.get(name, ())))
            dims = [named.get(axis) or f"{name}_dim_{axis}" for axis in range(values.ndim - 1)]
            variables[name] = (
                ["chain", "draw", *dims],
                values.reshape(*leading, *values.shape[1:]),
            )
        dataset = xr.Dataset(variables)
        coords = {dim: model.coords.get(dim) or range(n) for dim, n in dataset.sizes.items()}
        return dataset.assign_coords({dim: _labels(values) for dim, values in coords.items()})

    def _evaluate(self, graphs: list[Variable], positions: np.ndarray) -> list[np.ndarray]:
        graphs, inputs = with_known_shapes(graphs, self._point)
        stacks = {x: stack_of(x) for x in inputs}
        graphs = batch_all(graphs, stacks)
        ends = np.cumsum([x.size for x in self._point.values()])
        results: list[np.ndarray] = []
        begin, step = 0, 1
        while len(block := positions[begin : begin + step]):
            pieces = zip(inputs, np.split(block, ends[:-1], axis=1), strict=True)
            evaluate = Interpreter(
                {stacks[x]: p.reshape(len(p), *x.type.shape).astype(x.dtype) for x, p in pieces}
            )
            values = [evaluate(graph) for graph in graphs]
            if not begin:
                results = [np.empty((len(positions), *x.shape[1:]), x.dtype) for x in values]
                each = sum(getattr(x, "nbytes", 0) for x in evaluate.values.values())
                step = max(1, _WORKING_MEMORY // each)
            for result, x in zip(results, values, strict=True):
                result[begin : begin + len(block)] = x
            begin += len(block)
        return results


def _flat(point: Mapping[Variable, np.ndarray]) -> np.ndarray:
    return np.concatenate([x.ravel() for x in point.values()]).astype(float)


def _labels(values: Sequence) -> Sequence:
    """A dim's labels in a form that xarray takes for one axis, even if each is a tuple."""
    is_nested = any(isinstance(label, tuple) for label in values)
    return pd.Index(values, tupleize_cols=False) if is_nested else list(values)
