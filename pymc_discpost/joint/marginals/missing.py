"""The density of the cells that are seen: equation 8 of Salojärvi et al. (2008)."""

from functools import singledispatch

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.addends import addends
from pymc_discpost.graph.dependence import Dependence
from pymc_discpost.graph.edit import reads, substitute
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.stability import logsumexp, safe_log
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.banded import ALWAYS_DENSE
from pymc_discpost.joint.marginals.intervals import chosen
from pymc_discpost.joint.marginals.reduction import NoMargin
from pymc_discpost.joint.marginals.submatrices import (
    Patterns,
    find_patterns,
    normal_logp,
    student_logp,
)
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Distribution, Site


def seen_logp(site: Site, inputs: Inputs) -> tuple[TensorVariable, str | None] | None:
    """The site's log density without its gaps, and how they went; None if no rule is known."""
    seen = inputs.seen(site)
    gaps = inputs.gaps(site)
    if seen is None:
        return site.logp, None
    if site.is_cellwise:
        return pt.switch(seen, site.logp, 0.0), None if gaps is None else "their terms dropped"
    assert gaps is not None
    if are_whole_events(site, gaps):
        return complete_logp(site, seen), "their terms dropped"
    logp = _partly_seen(site.distribution, site.value, find_patterns(seen, gaps, inputs))
    return None if logp is None else (logp, "exact margins of the seen cells, by pattern of gaps")


def complete_logp(site: Site, seen: TensorVariable) -> TensorVariable:
    """The log density of the vectors that have no gap, and 0 for the others."""
    is_seen = seen.all(axis=site.event_axes)
    return pt.switch(pt.shape_padright(is_seen, site.logp.ndim - is_seen.ndim), site.logp, 0.0)


def are_whole_events(site: Site, gaps: np.ndarray) -> bool:
    """Whether the cells that depend on each other are all missing, or none."""
    return np.array_equal(gaps.any(axis=site.event_axes), gaps.all(axis=site.event_axes))


def gaps_as_unknown(site: Site, inputs: Inputs) -> Choice:
    """A state for each gap, or a number that a closed form removes if the density is Gaussian."""
    gaps = inputs.gaps(site)
    seen = inputs.seen(site)
    shape = site.value.type.shape
    assert gaps is not None and seen is not None
    by_row = gaps.reshape(len(gaps), -1)
    counts = by_row.sum(axis=1)
    if site.is_discrete:
        if not (values := site.distribution.values):
            raise NoMargin(site.name)
        unknown = Unknown(site.name, new_index(shape), states=len(values), seen=seen, gaps=gaps)
        value = pt.switch(seen, site.value, unknown.index).astype(site.value.dtype)
    elif counts.max() > ALWAYS_DENSE and _is_chain(site):
        unknown = Unknown(site.name, new_index(shape, "float64"), "normal", flat=~seen)
        value = site.value + pt.switch(seen, 0.0, unknown.index)
    else:
        flat = np.arange(counts.max()) < inputs.per_row(counts)
        unknown = Unknown(site.name, new_index(flat.type.shape, "float64"), "normal", flat=flat)
        ranks = np.maximum(by_row.cumsum(axis=1) - 1, 0)
        moves = gather(unknown.index, inputs.per_row(ranks.reshape(-1, *shape)))
        value = site.value + pt.switch(seen, 0.0, moves)
    logp, components = _by_component(site)
    return Choice(value, substitute(logp, {site.value: value}), None, [unknown, *components])


def _by_component(site: Site) -> tuple[TensorVariable, list[Unknown]]:
    """The density of one vector given its component, which may be Gaussian where the sum is not."""
    parts = [x.log_weight + x.log_density for x in site.segments if x.log_density is not None]
    is_one_vector = site.present is None and np.prod(site.logp.type.shape) == 1
    if not (is_one_vector and 1 < len(parts) == len(site.segments)):
        return site.logp, []
    which = Unknown(site.name, new_index(()), states=len(parts))
    return chosen(which.index, parts), [which]


def _is_chain(site: Site) -> bool:
    """Whether its density is a sum of terms that each read a few cells, as a time series' is."""
    dependence = Dependence([site.value])
    return all(dependence.width(x) <= ALWAYS_DENSE / 2 for x in addends(site.logp, dependence))


def _partly_seen(
    distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable | None:
    return _margin(distribution.op, distribution, value, patterns)


@singledispatch
def _margin(
    op: Op | None, distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable | None:
    """The rule of one distribution: the density of a vector's seen cells."""
    return None


@_margin.register(pm.MvNormal)
def _normal(
    op: Op, distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable:
    mean, covariance = distribution.parameters[:2]
    return normal_logp(value, mean, covariance, patterns)


@_margin.register(pm.MvStudentT)
def _student(
    op: Op, distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable:
    nu, mean, scale = distribution.parameters[:3]
    return student_logp(value, nu, mean, scale, patterns)


@_margin.register(pm.Dirichlet)
def _dirichlet(
    op: Op, distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable:
    return dirichlet_margin(value, distribution.parameters[0], patterns.seen)


def dirichlet_margin(
    value: TensorVariable, concentration: TensorVariable, seen: TensorVariable
) -> TensorVariable:
    """The density of the shares that are seen."""
    proportions = _lumped(value, 1.0, seen)
    alpha = _lumped(concentration, None, seen)
    cells = (alpha - 1) * safe_log(proportions) - pt.gammaln(_or_one(alpha))
    return pt.gammaln(alpha.sum(axis=-1)) + pt.switch(alpha > 0, cells, 0.0).sum(axis=-1)


@_margin.register(pm.Multinomial | pm.DirichletMultinomial)
def _multinomial(
    op: Op, distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable | None:
    n, weights = distribution.parameters
    seen = patterns.seen
    if reads(n, [value]):
        return None
    return _counts(op, _lumped(value, n, seen), n, _lumped(weights, None, seen))


@_margin.register(pm.Mixture)
def _mixture(
    op: Op, distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable | None:
    [weights] = distribution.parameters
    components = distribution.components
    if len(components) == 1:
        vectors = pt.expand_dims(value, -2)
        logp = _partly_seen(components[0], vectors, patterns.with_component_axis())
    else:
        each = [_partly_seen(component, value, patterns) for component in components]
        logp = None if any(x is None for x in each) else pt.stack(each, axis=-1)
    return None if logp is None else logsumexp(safe_log(weights) + logp, -1)


def _lumped(cells: TensorVariable, total: object, seen: TensorVariable) -> TensorVariable:
    """The seen cells, zeros for the gaps, and one more cell for the gaps together."""
    kept = pt.switch(seen, cells, 0)
    rest = pt.switch(seen, 0, cells).sum(axis=-1) if total is None else total - kept.sum(axis=-1)
    return pt.concatenate([kept, pt.shape_padright(rest)], axis=-1)


def _or_one(x: TensorVariable) -> TensorVariable:
    return pt.switch(x > 0, x, 1.0)


def _counts(
    op: object, counts: TensorVariable, n: TensorVariable, weights: TensorVariable
) -> TensorVariable:
    if isinstance(op, pm.Multinomial):
        cells = counts * pt.log(_or_one(weights))
        norm = 0.0
    else:
        total = weights.sum(axis=-1)
        cells = pt.gammaln(counts + _or_one(weights)) - pt.gammaln(_or_one(weights))
        norm = pt.gammaln(total) - pt.gammaln(total + n)
    is_possible = pt.eq(counts, 0) | ((counts > 0) & (weights > 0))
    cells = pt.switch(is_possible, cells - pt.gammaln(abs(counts) + 1.0), -np.inf)
    return norm + pt.gammaln(n + 1.0) + cells.sum(axis=-1)
