"""The values that a discrete distribution can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce, singledispatch

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import AnyMixture
from pymc_discpost.rows.structure import Distribution

# A parameter's values over all the rows, or None if it is not known from the data alone.
Known = Callable[[TensorVariable], np.ndarray | None]
Bounds = tuple[float, float]


@dataclass(frozen=True)
class _Extremes:
    known: Known

    def least(self, parameter: TensorVariable) -> float:
        values = self.known(parameter)
        return -np.inf if values is None or not values.size else np.ceil(values.min())

    def most(self, parameter: TensorVariable) -> float:
        values = self.known(parameter)
        return np.inf if values is None or not values.size else np.floor(values.max())


def finite_support(distribution: Distribution, known: Known) -> range | None:
    """A range that holds every possible value, if there is a finite one."""
    lower, upper = bounds(distribution, known)
    return range(int(lower), int(upper) + 1) if np.isfinite([lower, upper]).all() else None


def bounds(distribution: Distribution, known: Known) -> Bounds:
    """The least and the greatest value, over all the rows."""
    return _bounds(distribution.op, distribution, _Extremes(known))


@singledispatch
def _bounds(op: Op | None, distribution: Distribution, of: _Extremes) -> Bounds:
    values = distribution.values
    return (values[0], values[-1]) if values else (-np.inf, np.inf)


_bounds.register(pm.Bernoulli, lambda op, distribution, of: (0, 1))
_bounds.register(
    pm.Categorical, lambda op, distribution, of: (0, distribution.parameters[-1].type.shape[-1] - 1)
)
_bounds.register(
    pm.Binomial | pm.BetaBinomial | pm.Multinomial | pm.DirichletMultinomial,
    lambda op, distribution, of: (0, of.most(distribution.parameters[0])),
)
_bounds.register(
    pm.HyperGeometric, lambda op, distribution, of: (0, of.most(distribution.parameters[2]))
)
_bounds.register(pm.Poisson | pm.NegativeBinomial | pm.DiscreteWeibull, lambda *_: (0, np.inf))
_bounds.register(pm.Geometric, lambda *_: (1, np.inf))


@_bounds.register(pm.DiscreteUniform | pm.DiracDelta)
def _between_parameters(op: Op, distribution: Distribution, of: _Extremes) -> Bounds:
    return of.least(distribution.parameters[0]), of.most(distribution.parameters[-1])


@_bounds.register(pm.Truncated | pm.Censored)
def _cut_off(op: Op, distribution: Distribution, of: _Extremes) -> Bounds:
    lower, upper = distribution.parameters
    [base] = distribution.components
    inner_lower, inner_upper = _bounds(base.op, base, of)
    return max(inner_lower, of.least(lower)), min(inner_upper, of.most(upper))


@_bounds.register(AnyMixture)
def _mixture(op: Op, distribution: Distribution, of: _Extremes) -> Bounds:
    lowers, uppers = zip(*(_bounds(c.op, c, of) for c in distribution.components), strict=True)
    return min(lowers), max(uppers)


def least_value(distribution: Distribution) -> TensorVariable | None:
    """A graph of the least value, for a distribution that takes it from a parameter."""
    op = distribution.op
    if isinstance(op, pm.DiscreteUniform | pm.DiracDelta):
        return distribution.parameters[0]
    inner = [least_value(component) for component in distribution.components]
    if (
        not inner
        or any(x is None for x in inner)
        or (len(inner) == 1 and isinstance(op, AnyMixture))
    ):
        return None
    return reduce(pt.minimum, inner)
