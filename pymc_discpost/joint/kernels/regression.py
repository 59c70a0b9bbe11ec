"""Normal cells whose means are linear in a target: a polynomial in it, from two products."""

from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import constant, reads, substitute
from pymc_discpost.graph.quadratic import linear_parts
from pymc_discpost.joint.kernels.centring import centre
from pymc_discpost.joint.kernels.feature import Feature
from pymc_discpost.joint.kernels.normal import normal


def regression_on(target: TensorVariable, feature: Feature) -> list[TensorVariable] | None:
    """The density at a typical target, which cancels, and what the target's departure adds."""
    if not isinstance(feature.site.distribution.op, pm.Normal) or feature.analysis.target.classes:
        return None
    mean, sigma = feature.parameters
    linear = linear_parts([mean], [target])[mean] if not reads(sigma, [target]) else None
    if linear is None or (typical := centre(feature)) is None:
        return None
    labels = feature.analysis.labels(feature.analysis.table)
    shape = target.type.shape
    middle = np.nanmedian(labels) if not np.isnan(labels).all() else 0.0
    origin = feature.inputs.shared(np.full(shape, middle), any_length=False)
    mean = substitute(mean, {target: origin})
    slope = substitute(linear, {target: constant(np.ones(shape))})
    pull = slope / sigma**2
    departure = (target - origin).squeeze()
    first = feature.product(feature.site.value - typical, pull)
    first += feature.sum_over_seen(pull * (typical - mean)).sum()
    second = feature.sum_over_seen(pull * slope).sum()
    terms = normal(replace(feature, parameters=(mean, sigma)))
    return terms and [*terms, first * departure - second / 2 * departure**2]
