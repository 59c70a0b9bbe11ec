"""Write a continuous variable as a function of standard ones, which a rule then integrates."""

from dataclasses import replace
from functools import singledispatch
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import substitute
from pymc_discpost.joint.marginals.quadrature import real_number
from pymc_discpost.joint.marginals.submatrices import conditional_normal
from pymc_discpost.joint.marginals.unknown import Choice
from pymc_discpost.rows.structure import Distribution, Site, Unconstrained

Shape = tuple[int, ...]
_REACH = 30.0


class Rule(Protocol):
    """A way to integrate over the standard distributions."""

    @property
    def follows_posterior(self) -> bool: ...
    def normal(self, name: str, shape: Shape) -> Choice: ...
    def uniform(self, name: str, shape: Shape) -> Choice: ...
    def gamma(self, name: str, shape: Shape, alpha: TensorVariable) -> Choice: ...
    def beta(self, name: str, shape: Shape, a: TensorVariable, b: TensorVariable) -> Choice: ...
    def sticks(
        self, name: str, shape: Shape, a: TensorVariable, b: TensorVariable
    ) -> list[Choice]: ...


def integrate(site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """The variable's value and log weight in terms of unknowns, given the cells that are `seen`."""
    if site.unconstrained is not None and site.unconstrained.narrows:
        return _by_density(site, site.unconstrained, rule)
    return _integrate(site.distribution.op, site, seen, rule)


@singledispatch
def _integrate(op: Op | None, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    # A vector's cells may depend on each other, but only if each ranges over the whole line.
    is_free = (
        site.unconstrained is not None and site.unconstrained.value is site.value and seen is None
    )
    has_density = (site.is_cellwise or is_free) and not has_atoms(site.distribution)
    has_icdf = site.icdf is not None and site.is_cellwise
    if has_density and site.unconstrained and (rule.follows_posterior or not has_icdf):
        return _by_density(site, site.unconstrained, rule)
    if has_icdf:
        shape = site.value.type.shape
        standard = rule.uniform(site.name, shape)
        median = substitute(site.icdf, {site.value: pt.full(shape, 0.5, dtype=site.value.dtype)})
        is_valid = substitute(site.logp, {site.value: median}) > -np.inf
        value = substitute(site.icdf, {site.value: standard.value})
        return _where_valid(replace(standard, value=value), is_valid)
    what = "must be integrated out" if seen is None else "has gaps that must be integrated out"
    raise ModelError(
        f'"{site.name}" {what}, but no rule fits its {site.distribution.name} distribution, which '
        "has no inverse CDF, and no plain density on an interval. Write it as a function of "
        "Normal, Gamma, Beta, Dirichlet or discrete variables."
    )


def has_atoms(distribution: Distribution) -> bool:
    op = distribution.op
    is_mixed = (
        op is None or isinstance(op, pm.Censored | pm.DiracDelta) or "Hurdle" in distribution.name
    )
    return is_mixed or any(map(has_atoms, distribution.components))


def _by_density(site: Site, free: Unconstrained, rule: Rule) -> Choice:
    """Any density, on the scale on which a sampler would move."""
    number, choice = real_number(rule.normal(site.name, site.value.type.shape), free.start, 1.0)
    inside = number
    if free.value is not site.value:  # Further out, a bounded value rounds to its bound.
        inside = pt.clip(
            number, pt.minimum(free.start, 0) - _REACH, pt.maximum(free.start, 0) + _REACH
        )
    value, log_slope = (
        substitute(x, {site.value: inside.astype(x.dtype)}) for x in (free.value, free.log_slope)
    )
    density = substitute(site.logp, {site.value: value})
    if not site.is_cellwise:
        return replace(choice, value=value, log_weight=choice.log_weight.sum() + density.sum())
    density += log_slope
    if inside is not number:
        density = pt.switch(pt.eq(inside, number), density, -np.inf)
    return choice.weighted(value, density)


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


def _positive(parameter: TensorVariable) -> TensorVariable:
    return pt.switch(parameter > 0, parameter, 1.0)


def _where_valid(choice: Choice, is_valid: TensorVariable) -> Choice:
    return replace(choice, log_weight=pt.switch(is_valid, choice.log_weight, -np.inf))


@_integrate.register(pm.Dirichlet)
def _break_sticks(op: Op, site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """Share j is a Beta(α_j, Σ_{i>j} α_i) fraction of what the earlier shares leave."""
    [concentration] = site.distribution.parameters
    *cells, count = site.value.type.shape
    alpha = pt.expand_dims(_positive(concentration), -2)
    current = np.eye(count)[:-1]
    later = np.triu(np.ones((count, count)), 1)[:-1]
    sticks = rule.sticks(
        site.name, tuple(cells), (alpha * current).sum(-1), (alpha * later).sum(-1)
    )
    fractions = [pt.shape_padright(stick.value) for stick in sticks]
    value = pt.mul(
        *(
            pt.switch(current[j], fraction, pt.switch(later[j], 1 - fraction, 1.0))
            for j, fraction in enumerate(fractions)
        )
    )
    log_weight = pt.add(*(stick.log_weight for stick in sticks))
    choice = Choice(
        value, log_weight, sticks[0].how, list({u: 0 for s in sticks for u in s.unknowns})
    )
    return _where_valid(choice, pt.all(concentration > 0, axis=-1))
