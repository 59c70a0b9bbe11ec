"""The values that a discrete distribution can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce, singledispatch
from math import prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import AnyMixture
from pymc_discpost.graph.axes import carriers
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import constant, free_inputs
from pymc_discpost.rows.structure import Distribution, RowModel, Site
from pymc_discpost.rows.table import Table

# A parameter's values over all the rows, or None if it is not known from the data alone.
Known = Callable[[TensorVariable], np.ndarray | None]
Bounds = tuple[float, float]
# Past this many values a row, a bound that reads other variables counts as not known.
_MOST_TRIED = 10_000


def known_from(row: RowModel, table: Table) -> Known:
    """What the table says of a parameter. The target and any gaps take each value that they can."""
    hidden = [x for x in row.sites if x is row.target or x.value in table.gaps]

    def known(graph: TensorVariable) -> np.ndarray | None:
        leaves = free_inputs([graph])
        site = next((x for x in hidden if x.value in leaves), None)
        if site is None:
            return table.evaluate(graph)
        values = finite_support(site.distribution, known) if site.is_discrete else None
        if not values or not _reads_one_cell_each(graph, site):
            return None
        if len(values) * prod(filter(None, graph.type.shape)) > _MOST_TRIED:
            return None
        each = np.add.outer(values, np.zeros(site.value.type.shape, int))
        return known(batch(graph, {site.value: constant(each, site.value.dtype)}))

    return known


def _reads_one_cell_each(graph: TensorVariable, site: Site) -> bool:
    axes = [axis for axis, n in enumerate(site.value.type.shape) if n > 1]
    return all(graph in carriers([graph], site.value, axis) for axis in axes)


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
