"""A model's log density and gradient on a flat vector, compiled once for each form of model."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.sampling import initial_values
from pymc_discpost.fitting.backends import Backend, NoGradientError, compile_gradient
from pymc_discpost.fitting.open_shapes import OpenGraph, open_graph, with_known_shapes
from pymc_discpost.fitting.protocol import jittered_start
from pymc_discpost.fitting.recording import is_random, record
from pymc_discpost.graph.dims import as_plain_tensor, lowered
from pymc_discpost.graph.edit import constant, substitute
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rewriting.record import known_target
from pymc_discpost.types import Point

# PyTensor's configuration and the cache of programs are shared by all threads.
_building = threading.RLock()


class Density:
    """The log posterior of a model with continuous parameters, or another `objective` of them.

    With a `max_treedepth` it is meant for NUTS, and is compiled inside a kernel if it can be.

    Attributes
    ----------
    start, is_transformed
        For each entry of the vector: its initial value, and whether its variable is transformed.
    kernel
        That kernel, or None.
    """

    def __init__(
        self,
        model: pm.Model,
        objective: TensorVariable | None = None,
        *,
        backend: Backend | None = None,
        max_treedepth: int | None = None,
    ) -> None:
        if model.discrete_value_vars:
            raise NoGradientError(f'"{model.discrete_value_vars[0].name}" is a discrete parameter')
        self.model = model
        # Recording where each variable was made would take a quarter of the time.
        with _building, pytensor.config.change_flags(traceback__limit=0):
            with pytensor.config.change_flags(cxx=""):  # Or PyTensor 2 compiles C to find shapes.
                self._point = self._initial_point({}, np.random.default_rng(0))
                graph = self._opened(_log_density(model) if objective is None else objective)
            self.start = _flat(self._point)
            compiled = compile_gradient(graph, self.start, backend, max_treedepth)
        self._function = compiled.function
        self.kernel = compiled.kernel
        transforms = [model.rvs_to_transforms[rv] is not None for rv in model.free_RVs]
        self.is_transformed = np.repeat(transforms, [x.size for x in self._point.values()])

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        return self._function(position)

    def jittered_start(self, rng: np.random.Generator) -> np.ndarray:
        """A random point near the model's initial point, at which the density is finite."""
        return jittered_start(self, rng)

    def position_of(self, initvals: Point, rng: np.random.Generator) -> np.ndarray:
        """A chain's initial point, with some values changed as `pm.sample` takes them."""
        strategies = self.model.rvs_to_initial_values.values()
        if not initvals and all(strategy is None for strategy in strategies):
            return self.start
        point = self._initial_point(initvals, rng)
        return _flat({v: np.broadcast_to(x, self._point[v].shape) for v, x in point.items()})

    def constrained(
        self,
        positions: np.ndarray,
        names: Sequence[str] | None = None,
        *,
        rng: np.random.Generator | None = None,
    ) -> xr.Dataset:
        """The parameters and Deterministics at positions of shape (chains, draws, size)."""
        model = self.model
        named = [
            v for v in model.free_RVs + model.deterministics if names is None or v.name in names
        ]
        graphs = dict(zip([v.name for v in named], model.replace_rvs_by_values(named), strict=True))
        return record(model, graphs, self._point, positions, rng)

    def log_likelihood(self, positions: np.ndarray, names: Sequence[str]) -> xr.Dataset:
        """The terms of these observed variables at positions of shape (chains, draws, size)."""
        terms = self.model.logp([self.model[name] for name in names], sum=False)
        return record(self.model, dict(zip(names, terms, strict=True)), self._point, positions)

    def _initial_point(
        self, initvals: Point, rng: np.random.Generator
    ) -> dict[Variable, np.ndarray]:
        model = self.model
        evaluate = Interpreter(seed=rng)
        return {
            model.rvs_to_values[rv]: np.asarray(evaluate(lowered(start)))
            for rv, start in zip(model.free_RVs, initial_values(model, initvals), strict=True)
        }

    def _opened(self, objective: TensorVariable) -> OpenGraph:
        [objective], inputs = with_known_shapes([objective], self._point)
        if is_random(objective):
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


def _log_density(model: pm.Model) -> TensorVariable:
    """As `model.logp()`, which would simplify the conditional's L and not the margin's.

    The two copies could then no longer be merged.
    """
    target = model.named_vars.get(known_target(model))
    if target not in model.observed_RVs or not model.potentials:
        return model.logp()
    terms = [pm.logp(target, model.rvs_to_values[target], warn_rvs=False), *model.potentials]
    others = model.logp([rv for rv in model.basic_RVs if rv is not target])
    return pt.add(others, *(as_plain_tensor(x).sum() for x in model.replace_rvs_by_values(terms)))


def _flat(point: Mapping[Variable, np.ndarray]) -> np.ndarray:
    return np.concatenate([x.ravel() for x in point.values()]).astype(float)
