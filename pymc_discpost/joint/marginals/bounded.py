"""A target that is known only to lie within bounds, as an unknown that ranges over just those.

The nodes lie between the bounds, so the integrand stays smooth, however far in a tail they are.
"""

from dataclasses import replace
from functools import singledispatch

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.target import Classes, Continuous, Count, Target
from pymc_discpost.graph.edit import constant, substitute
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.continuous import Rule, integrate
from pymc_discpost.joint.marginals.enumeration import enumerate_values
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.support import bounds


@singledispatch
def within_bounds(target: Target, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    """The target's value and log weight, over the values that `inputs.table.within` allows."""
    raise NotImplementedError(type(target))


@within_bounds.register
def _some_classes(target: Classes, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    choice = enumerate_values(site, inputs.known)
    is_possible = gather(inputs.per_row(inputs.table.within), choice.value - target.classes.start)
    return choice.weighted(choice.value, pt.switch(is_possible, 0.0, -np.inf))


@within_bounds.register
def _some_counts(target: Count, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    lower, upper = _bounds_of(site, inputs)
    least, most = bounds(site.distribution, inputs.known)
    if np.isfinite(most - least):  # A window could miss an atom at the end.
        choice = enumerate_values(site, inputs.known)
        is_possible = (lower <= choice.value) & (choice.value <= upper)
        return choice.weighted(choice.value, pt.switch(is_possible, 0.0, -np.inf))
    excess = Unknown(site.name, new_index(site.value.type.shape), "count")
    value = (pt.maximum(lower, least) + excess.index).astype(site.value.dtype)
    log_weight = pt.switch(value <= upper, substitute(site.logp, {site.value: value}), -np.inf)
    return Choice(value, log_weight, None, [excess])


@within_bounds.register
def _an_interval(target: Continuous, site: Site, inputs: Inputs, rule: Rule) -> Choice:
    lower, upper = _bounds_of(site, inputs)
    segments = tuple(segment.within(lower, upper) for segment in site.segments)
    return integrate(replace(site, segments=segments, is_narrowed=True), None, rule)


def _bounds_of(site: Site, inputs: Inputs) -> list[TensorVariable]:
    """An end that is open in every row is a constant, which spares the graph its cases."""
    assert inputs.table.within is not None
    ends = inputs.table.within.T.reshape(2, -1, *site.value.type.shape)
    return [
        constant(end[0]) if np.all(end == side) else inputs.per_row(end)
        for end, side in zip(ends, (-np.inf, np.inf), strict=True)
    ]
