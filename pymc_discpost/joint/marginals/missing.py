"""The density of the cells that are seen: equation 8 of Salojärvi et al. (2008)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import reads
from pymc_discpost.graph.stability import logsumexp, safe_log
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.submatrices import (
    Patterns,
    find_patterns,
    normal_logp,
    student_logp,
)
from pymc_discpost.rows.structure import Distribution, Site


def seen_logp(site: Site, inputs: Inputs) -> tuple[TensorVariable, str | None]:
    """The site's log density without its gaps, and how they were removed."""
    seen, gaps = inputs.seen(site), inputs.gaps(site)
    if seen is None:
        return site.logp, None
    if site.is_cellwise:
        return pt.switch(seen, site.logp, 0.0), None if gaps is None else "their terms dropped"
    assert gaps is not None
    within = event_axes(site)
    if np.array_equal(gaps.any(axis=within), gaps.all(axis=within)):
        is_seen = seen.all(axis=within) if site.logp.ndim else seen.all()
        return pt.switch(is_seen, site.logp, 0.0), "their terms dropped"
    logp = _partly_seen(site.distribution, site.value, find_patterns(seen, gaps, inputs))
    if logp is None:
        raise ModelError(
            f'"{site.name}" has gaps in part of a row, and no exact margin is known for the rest '
            f"of its {site.distribution.name} distribution. Mark the whole row of it as missing, "
            "or use independent cells, MvNormal or MvStudentT. A Multinomial needs its n as one "
            "number or in pm.Data, and gaps in training too."
        )
    return logp, "exact margins of the seen cells, by pattern of gaps"


def event_axes(site: Site) -> tuple[int, ...]:
    """The trailing axes of the value that one term of its density covers."""
    terms = site.logp.type.shape
    if terms != site.value.type.shape[: len(terms)]:
        terms = ()
    return tuple(range(len(terms) - site.value.ndim, 0))


def _partly_seen(
    distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable | None:
    op, parameters, seen = distribution.op, distribution.parameters, patterns.seen
    if isinstance(op, pm.MvNormal):
        return normal_logp(value, parameters[0], parameters[1], patterns)
    if isinstance(op, pm.MvStudentT):
        return student_logp(value, parameters[0], parameters[1], parameters[2], patterns)
    if isinstance(op, pm.Mixture):
        return _mixture(distribution, value, patterns)
    if isinstance(op, pm.Dirichlet):
        shares, alpha = _lumped(value, 1.0, seen), _lumped(parameters[0], None, seen)
        cells = (alpha - 1) * safe_log(shares) - pt.gammaln(_or_one(alpha))
        return pt.gammaln(alpha.sum(axis=-1)) + pt.switch(alpha > 0, cells, 0.0).sum(axis=-1)
    if isinstance(op, pm.Multinomial | pm.DirichletMultinomial):
        n, weights = parameters
        if not reads(n, [value]):
            return _counts(op, _lumped(value, n, seen), n, _lumped(weights, None, seen))
    return None


def _mixture(
    distribution: Distribution, value: TensorVariable, patterns: Patterns
) -> TensorVariable | None:
    [weights], components = distribution.parameters, distribution.components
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
        cells, norm = counts * pt.log(_or_one(weights)), 0.0
    else:
        total = weights.sum(axis=-1)
        cells = pt.gammaln(counts + _or_one(weights)) - pt.gammaln(_or_one(weights))
        norm = pt.gammaln(total) - pt.gammaln(total + n)
    is_possible = pt.eq(counts, 0) | ((counts > 0) & (weights > 0))
    cells = pt.switch(is_possible, cells - pt.gammaln(abs(counts) + 1.0), -np.inf)
    return norm + pt.gammaln(n + 1.0) + cells.sum(axis=-1)
