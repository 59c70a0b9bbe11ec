"""Write a continuous variable as a function of standard ones, which a rule then integrates."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import substitute
from pymc_discpost.joint.marginals.submatrices import conditional_normal
from pymc_discpost.joint.marginals.unknown import Choice
from pymc_discpost.rows.structure import Site

Shape = tuple[int, ...]


class Rule(Protocol):
    """A way to integrate over the standard distributions."""

    def normal(self, name: str, shape: Shape) -> Choice: ...
    def uniform(self, name: str, shape: Shape) -> Choice: ...
    def gamma(self, name: str, shape: Shape, alpha: TensorVariable) -> Choice: ...
    def beta(self, name: str, shape: Shape, a: TensorVariable, b: TensorVariable) -> Choice: ...
    def sticks(
        self, name: str, shape: Shape, a: TensorVariable, b: TensorVariable
    ) -> list[Choice]: ...


def integrate(site: Site, seen: TensorVariable | None, rule: Rule) -> Choice:
    """The variable's value and log weight at the rule's nodes, given the cells that are `seen`."""
    op, parameters = site.distribution.op, site.distribution.parameters
    name, shape = site.name, site.value.type.shape
    if isinstance(op, pm.Normal | pm.LogNormal):
        standard = rule.normal(name, shape)
        value = parameters[0] + parameters[1] * standard.value
        value = pt.exp(value) if isinstance(op, pm.LogNormal) else value
        return _where_valid(replace(standard, value=value), parameters[1] > 0)
    if isinstance(op, pm.Gamma | pm.InverseGamma):
        alpha, scale = parameters
        standard = rule.gamma(name, shape, _positive(alpha))
        value = standard.value if isinstance(op, pm.Gamma) else 1 / standard.value
        return _where_valid(
            replace(standard, value=_positive(scale) * value), (alpha > 0) & (scale > 0)
        )
    if isinstance(op, pm.Beta):
        a, b = parameters
        return _where_valid(rule.beta(name, shape, _positive(a), _positive(b)), (a > 0) & (b > 0))
    if isinstance(op, pm.Dirichlet):
        return _break_sticks(site, rule)
    if isinstance(op, pm.MvNormal):
        standard = rule.normal(name, shape)
        mean, factor, is_valid = conditional_normal(site.value, parameters[0], parameters[1], seen)
        value = mean + (factor * pt.expand_dims(standard.value, -2)).sum(axis=-1)
        return _where_valid(replace(standard, value=value), pt.shape_padright(is_valid))
    if site.icdf is not None and site.is_cellwise:
        standard = rule.uniform(name, shape)
        median = substitute(site.icdf, {site.value: pt.full(shape, 0.5, dtype=site.value.dtype)})
        is_valid = substitute(site.logp, {site.value: median}) > -np.inf
        value = substitute(site.icdf, {site.value: standard.value})
        return _where_valid(replace(standard, value=value), is_valid)
    what = "is a per-row latent" if seen is None else "has gaps that other variables read"
    raise ModelError(
        f'"{name}" {what}, but no rule integrates its {site.distribution.name} distribution, which '
        "has no inverse CDF. Write it as a function of Normal, Gamma, Beta, Dirichlet or discrete "
        "variables."
    )


def _positive(parameter: TensorVariable) -> TensorVariable:
    return pt.switch(parameter > 0, parameter, 1.0)


def _where_valid(choice: Choice, is_valid: TensorVariable) -> Choice:
    return replace(choice, log_weight=pt.switch(is_valid, choice.log_weight, -np.inf))


def _break_sticks(site: Site, rule: Rule) -> Choice:
    """Share j is a Beta(α_j, Σ_{i>j} α_i) fraction of what the earlier shares leave."""
    [concentration], (*cells, count) = site.distribution.parameters, site.value.type.shape
    alpha = pt.expand_dims(_positive(concentration), -2)
    own, later = np.eye(count)[:-1], np.triu(np.ones((count, count)), 1)[:-1]
    sticks = rule.sticks(site.name, tuple(cells), (alpha * own).sum(-1), (alpha * later).sum(-1))
    fractions = [pt.shape_padright(stick.value) for stick in sticks]
    value = pt.mul(
        *(
            pt.switch(own[j], fraction, pt.switch(later[j], 1 - fraction, 1.0))
            for j, fraction in enumerate(fractions)
        )
    )
    log_weight = pt.add(*(stick.log_weight for stick in sticks))
    choice = Choice(value, log_weight, sticks[0].how, sticks[0].unknowns)
    return _where_valid(choice, pt.all(concentration > 0, axis=-1))
