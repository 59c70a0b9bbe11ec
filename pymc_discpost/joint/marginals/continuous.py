"""Write a continuous variable as a function of standard ones, which a rule then integrates."""

from dataclasses import replace
from functools import singledispatch
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import AnyMixture
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import constant, substitute
from pymc_discpost.graph.ops.gather import pick
from pymc_discpost.graph.stability import safe_log
from pymc_discpost.joint.marginals.intervals import has_free_cells, over_segments
from pymc_discpost.joint.marginals.missing import dirichlet_margin
from pymc_discpost.joint.marginals.submatrices import conditional_normal, student_margin
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Site

Shape = tuple[int, ...]
_LARGEST_EXPONENT = 200.0


class Rule(Protocol):
    """A way to integrate over the standard distributions."""

    @property
    def follows_posterior(self) -> bool: ...
    @property
    def splits(self) -> bool: ...
    @property
    def is_differentiated(self) -> bool: ...
    def normal(self, name: str, shape: Shape) -> Choice: ...
    def uniform(self, name: str, shape: Shape) -> Choice: ...
    def gamma(self, name: str, shape: Shape, alpha: TensorVariable) -> Choice: ...
    def beta(self, name: str, shape: Shape, a: TensorVariable, b: TensorVariable) -> Choice: ...
    def sticks(
        self, name: str, shape: Shape, a: TensorVariable, b: TensorVariable
    ) -> list[Choice]: ...


def integrate(site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """The variable's value and log weight in terms of unknowns, given the cells that are `seen`.

    If a vector has one weight for all its cells, that holds the density of the seen ones too.
    """
    method = _by_density if site.is_narrowed else _integrate
    return method(site.distribution.op, site, seen, rule)


@singledispatch
def _integrate(op: Op | None, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """The rule of one distribution. Nodes that cannot move do best on an inverse CDF."""
    is_plain = len(site.segments) == 1
    by_icdf = not site.segments or (is_plain and not rule.follows_posterior)
    if site.icdf is None or not site.is_cellwise or not by_icdf:
        return _by_density(op, site, seen, rule)
    shape = site.value.type.shape
    standard = rule.uniform(site.name, shape)
    median = substitute(site.icdf, {site.value: pt.full(shape, 0.5, dtype=site.value.dtype)})
    is_valid = substitute(site.logp, {site.value: median}) > -np.inf
    value = substitute(site.icdf, {site.value: standard.value})
    return _where_valid(replace(standard, value=value), is_valid)


def _by_density(op: Op | None, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    if site.segments and (site.is_cellwise or has_free_cells(site)):
        return over_segments(site, rule.normal(site.name, site.value.type.shape), seen)
    what = "must be integrated out" if seen is None else "has gaps that must be integrated out"
    raise ModelError(
        f'"{site.name}" {what}, but no rule fits its {site.distribution.name} distribution, which '
        "has no inverse CDF, and no plain density on an interval. Write it as a function of "
        "Normal, Gamma, Beta, Dirichlet or discrete variables."
    )


@_integrate.register(pm.Normal | pm.LogNormal)
def _normal(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    mean, scale = site.distribution.parameters
    standard = rule.normal(site.name, site.value.type.shape)
    value = mean + scale * standard.value
    value = pt.exp(value) if isinstance(op, pm.LogNormal) else value
    return _where_valid(replace(standard, value=value), scale > 0)


@_integrate.register(pm.Gamma | pm.InverseGamma)
def _gamma(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    alpha, scale = site.distribution.parameters
    standard = rule.gamma(site.name, site.value.type.shape, _positive(alpha))
    value = _positive(scale) * (standard.value if isinstance(op, pm.Gamma) else 1 / standard.value)
    return _where_valid(replace(standard, value=value), (alpha > 0) & (scale > 0))


@_integrate.register(pm.Beta)
def _beta(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    a, b = site.distribution.parameters
    choice = rule.beta(site.name, site.value.type.shape, _positive(a), _positive(b))
    return _where_valid(choice, (a > 0) & (b > 0))


@_integrate.register(pm.MvNormal)
def _mvnormal(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    standard = rule.normal(site.name, site.value.type.shape)
    mean, covariance = site.distribution.parameters[:2]
    mean, factor, is_valid = conditional_normal(site.value, mean, covariance, seen)
    value = mean + (factor * pt.expand_dims(standard.value, -2)).sum(axis=-1)
    return _where_valid(replace(standard, value=value), pt.shape_padright(is_valid))


@_integrate.register(pm.MvStudentT)
def _mvstudent(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """A standard Normal vector, stretched so that its length has nearly the right tails.

    The stretch inverts Bartlett's approximation of an F by a χ², and the weight makes it exact.
    """
    nu, mean, scale = site.distribution.parameters[:3]
    d = site.value.type.shape[-1]
    standard = rule.normal(site.name, site.value.type.shape)
    centre, factor, is_valid = conditional_normal(site.value, mean, scale, seen)
    freedom = _positive(nu)
    scores = standard.value
    log_margin = 0.0
    if seen is not None:  # The gaps are a t of more freedom, and wider if the rest lie far out.
        log_margin, distance = student_margin(site.value, freedom, mean, scale, seen)
        size = seen.sum(axis=-1)
        factor *= pt.shape_padright(pt.sqrt((freedom + distance) / (freedom + size)), 2)
        freedom += size
        d -= size
        scores = pt.switch(seen, 0.0, scores)
    rate = 1 / pt.maximum(freedom + d / 2 - 1, 0.5)
    squares = (scores**2).sum(axis=-1)
    exponent = pt.clip(rate * squares, 1e-12, _LARGEST_EXPONENT)
    log_stretch = pt.log(freedom * rate * pt.expm1(exponent) / exponent) / 2
    moves = (factor * pt.expand_dims(scores, -2)).sum(axis=-1)
    value = centre + pt.shape_padright(pt.exp(log_stretch)) * moves
    log_jacobian = (d - 2) * log_stretch + pt.log(freedom * rate) + exponent
    norm = pt.gammaln((freedom + d) / 2) - pt.gammaln(freedom / 2) - d / 2 * pt.log(freedom / 2)
    log_weight = norm - (freedom + d) / 2 * exponent + log_jacobian + squares / 2
    choice = Choice(value, log_margin + log_weight, standard.how, standard.unknowns)
    return _where_valid(choice, is_valid & (nu > 0) & (exponent < _LARGEST_EXPONENT))


def _positive(parameter: TensorVariable) -> TensorVariable:
    return pt.switch(parameter > 0, parameter, 1.0)


def _where_valid(choice: Choice, is_valid: TensorVariable) -> Choice:
    return replace(choice, log_weight=pt.switch(is_valid, choice.log_weight, -np.inf))


@_integrate.register(pm.Dirichlet)
def _break_sticks(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """Share j is a Beta(α_j, Σ_{i>j} α_i) fraction of what the earlier and the seen ones leave."""
    [concentration] = site.distribution.parameters
    *cells, count = site.value.type.shape
    alpha = _positive(concentration)
    unseen = pt.expand_dims(alpha if seen is None else pt.switch(seen, 0.0, alpha), -2)
    current = np.eye(count)[:-1]
    later = np.triu(np.ones((count, count)), 1)[:-1]
    own, rest = ((unseen * mask).sum(-1) for mask in (current, later))
    sticks = rule.sticks(site.name, tuple(cells), _positive(own), _positive(rest))
    fractions = [pt.shape_padright(stick.value) for stick in sticks]
    if seen is not None:  # A seen share takes nothing, and the last gap all that is left.
        for j, fraction in enumerate(fractions):
            is_gap, has_more = (pick(x, constant(j))[..., None] > 0 for x in (own, rest))
            fractions[j] = is_gap * pt.switch(has_more, fraction, 1.0)
    value = pt.mul(
        *(
            pt.switch(current[j], fraction, pt.switch(later[j], 1 - fraction, 1.0))
            for j, fraction in enumerate(fractions)
        )
    )
    log_weight = pt.add(*(stick.log_weight for stick in sticks))
    if seen is not None:
        value *= pt.maximum(1 - pt.switch(seen, site.value, 0.0).sum(axis=-1, keepdims=True), 0)
        log_weight += dirichlet_margin(site.value, alpha, seen)
    choice = Choice(
        value, log_weight, sticks[0].how, list({u: 0 for s in sticks for u in s.unknowns})
    )
    return _where_valid(choice, pt.all(concentration > 0, axis=-1))


@_integrate.register(AnyMixture)
def _mixture(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """One of Dirichlets is a Dirichlet whose concentration is chosen. Others have segments."""
    components = site.distribution.components
    if not components or not all(isinstance(x.op, pm.Dirichlet) for x in components):
        return _integrate.dispatch(object)(op, site, seen, rule)
    [weights] = site.distribution.parameters
    each = [component.parameters[0] for component in components]
    options = pt.stack(pt.broadcast_arrays(*each), axis=-1) if each[1:] else each[0].mT
    cells = site.value.type.shape[:-1]
    which = Unknown(site.name, new_index(cells), states=weights.type.shape[-1])
    chosen = replace(components[0], parameters=(pick(options, pt.shape_padright(which.index)),))
    choice = _break_sticks(chosen.op, replace(site, distribution=chosen), seen, rule)
    choice = choice.weighted(choice.value, pick(safe_log(weights), which.index))
    return replace(choice, unknowns=[*choice.unknowns, which])
