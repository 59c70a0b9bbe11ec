"""A target that is known only to lie within bounds, as an unknown that ranges over just those.

The nodes lie between the bounds, so the integrand stays smooth, however far in a tail they are.
"""

from functools import singledispatch

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.target import Classes, Continuous, Count, Target
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import substitute
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.continuous import Rule, has_atoms
from pymc_discpost.joint.marginals.enumeration import enumerate_values
from pymc_discpost.joint.marginals.quadrature import real_number
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.support import bounds

# A transform takes this number to an end of the support, which is open if it lies past `_OPEN`.
_FAR = 700.0
_OPEN = 1e300
# Further from the start, on the unbounded scale, a value rounds to its bound.
_REACH = 30.0


@singledispatch
def within_bounds(target: Target, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    """The target's value and log weight, over the values that `inputs.table.within` allows."""
    raise NotImplementedError(type(target))


@within_bounds.register
def _some_classes(target: Classes, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    choice = enumerate_values(site, inputs.table.evaluate)
    is_possible = gather(inputs.per_row(inputs.table.within), choice.value - target.classes.start)
    return choice.weighted(choice.value, pt.switch(is_possible, 0.0, -np.inf))


@within_bounds.register
def _some_counts(target: Count, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    lower, upper = _bounds_of(site, inputs)
    least, _ = bounds(site.distribution, inputs.table.evaluate)
    excess = Unknown(site.name, new_index(site.value.type.shape), "count")
    value = (pt.maximum(lower, least) + excess.index).astype(site.value.dtype)
    log_weight = pt.switch(value <= upper, substitute(site.logp, {site.value: value}), -np.inf)
    return Choice(value, log_weight, None, [excess])


@within_bounds.register
def _an_interval(target: Continuous, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    free = site.unconstrained
    if free is None or has_atoms(site.distribution):
        raise ModelError(
            f"Bounds need a plain density on an interval, which the {site.distribution.name} "
            f'distribution of "{site.name}" lacks. Give the target the distribution of the true, '
            "uncensored value."
        )

    def at(graph: TensorVariable, number: TensorVariable) -> TensorVariable:
        return substitute(graph, {site.value: number.astype(site.value.dtype)})

    lower, upper = _bounds_of(site, inputs)
    if free.value is not site.value:
        ends = [at(free.value, pt.full(site.value.type.shape, x)) for x in (-_FAR, _FAR)]
        lower = pt.maximum(lower, pt.minimum(*ends))
        upper = pt.minimum(upper, pt.maximum(*ends))
    interval = _Interval(lower, upper)

    # The search for the mode starts at a typical value, or just inside the nearest bound.
    scale = disconnected_grad(pt.exp(at(free.log_slope, free.start)))
    start = disconnected_grad(interval.number_near(at(free.value, free.start), scale))
    width = pt.minimum(scale * pt.exp(-interval.log_slope(start)), 1.0)
    number, choice = real_number(rule.normal(site.name, site.value.type.shape), start, width)
    reach = pt.switch(interval.is_open, np.inf, _REACH)
    inside = pt.clip(number, pt.minimum(start, 0) - reach, pt.maximum(start, 0) + reach)
    value = interval.value(inside)
    density = at(site.logp, value) + interval.log_slope(inside)
    is_allowed = pt.eq(inside, number) & (lower < upper)
    return choice.weighted(value, pt.switch(is_allowed, density, -np.inf))


def _bounds_of(site: Site, inputs: Inputs) -> list[TensorVariable]:
    assert inputs.table.within is not None
    return [inputs.per_row(x.reshape(-1, *site.value.type.shape)) for x in inputs.table.within.T]


class _Interval:
    """A map from the whole line to an interval, either end of which may be open in any row."""

    def __init__(self, lower: TensorVariable, upper: TensorVariable) -> None:
        self._has_lower = lower > -_OPEN
        self._has_upper = upper < _OPEN
        self._is_closed = self._has_lower & self._has_upper & (lower < upper)
        self.is_open = ~(self._has_lower | self._has_upper)
        # Finite throughout, since a gradient passes through the branches that are not taken too.
        self._anchor = pt.switch(self._has_lower, lower, pt.switch(self._has_upper, upper, 0.0))
        self._sign = pt.switch(self._has_lower, 1.0, -1.0)
        self._length = pt.switch(self._is_closed, upper, self._anchor + 1) - self._anchor

    def value(self, number: TensorVariable) -> TensorVariable:
        bounded = pt.switch(self.is_open, 0.0, number)
        distance = pt.switch(self._is_closed, self._length * pt.sigmoid(bounded), pt.exp(bounded))
        return pt.switch(self.is_open, number, self._anchor + self._sign * distance)

    def log_slope(self, number: TensorVariable) -> TensorVariable:
        of_closed = pt.log(self._length) - pt.softplus(number) - pt.softplus(-number)
        return pt.switch(self.is_open, 0.0, pt.switch(self._is_closed, of_closed, number))

    def number_near(self, value: TensorVariable, margin: TensorVariable) -> TensorVariable:
        """The number of the nearest value that is at least about `margin` from both ends."""
        distance = pt.maximum(self._sign * (value - self._anchor), margin)
        least = pt.minimum(margin / self._length, 0.5)
        fraction = pt.clip(distance / self._length, least, 1 - least)
        bounded = pt.switch(self._is_closed, pt.log(fraction / (1 - fraction)), pt.log(distance))
        return pt.switch(self.is_open, value, bounded)
