"""The probability of a target's bounds in closed form, where its posterior is (log-)Normal."""

from collections.abc import Collection

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import reads
from pymc_discpost.graph.stability import safe_log
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.banded import Banded
from pymc_discpost.joint.marginals.reduction import Reduction
from pymc_discpost.joint.marginals.unknown import Choice
from pymc_discpost.rows.structure import Site

# The normal score of an open end. An infinite one would make the gradient NaN.
_OPEN = 1e10
# From this score on, erfc nears underflow, and a tail's asymptotic series is good to 1e-9.
_SERIES_FROM = 25.0


def log_normal_mass(
    site: Site,
    choice: Choice,
    reduction: Reduction,
    inputs: Inputs,
    unknown_values: Collection[Variable],
) -> TensorVariable | None:
    """log p(bounds | x), given how the target's `choice` was removed; None if that was inexact.

    `unknown_values` are the placeholders of the other variables that had to be removed.
    """
    op = site.distribution.op
    if not isinstance(op, pm.Normal | pm.LogNormal) or reduction.removals or reduction.chains:
        return None
    [standard] = choice.unknowns
    gaussian = next((x for x in reduction.gaussians if standard in x.group), None)
    if gaussian is None or isinstance(gaussian, Banded):
        return None
    if any(reads(x, unknown_values) for x in site.distribution.parameters):
        return None

    assert inputs.table.within is not None
    ends = inputs.table.within.T.reshape(2, -1, *site.value.type.shape)
    if isinstance(op, pm.LogNormal):
        with np.errstate(divide="ignore"):
            ends = np.log(np.maximum(ends, 0))
    location, scale = site.distribution.parameters
    mean, sd = gaussian.moments(standard)

    def score(end: np.ndarray) -> TensorVariable:
        finite = inputs.per_row(np.where(np.isfinite(end), end, 0.0))
        side = inputs.per_row(np.isinf(end) * np.sign(end))
        return pt.switch(pt.eq(side, 0), ((finite - location) / scale - mean) / sd, side * _OPEN)

    if np.isposinf(ends[1]).all():  # As under right-censoring, where one tail is all the work.
        return _log_tail(score(ends[0])).sum()
    return _log_between(*map(score, ends)).sum()


def _log_between(low: TensorVariable, high: TensorVariable) -> TensorVariable:
    """log(Φ(high) - Φ(low)), from whichever tail is the nearer."""
    is_below = low + high < 0
    near = _log_tail(pt.switch(is_below, -high, low))
    far = _log_tail(pt.switch(is_below, -low, high))
    return near + safe_log(-pt.expm1(far - near))


def _log_tail(score: TensorVariable) -> TensorVariable:
    """log(1 - Φ(score))."""
    near = pt.clip(score, -_SERIES_FROM, _SERIES_FROM)
    far = pt.maximum(score, _SERIES_FROM)
    inverse = far**-2
    series = (1 + inverse * (-1 + inverse * (3 - 15 * inverse))) / (far * np.sqrt(2 * np.pi))
    is_far = score > _SERIES_FROM
    tail = pt.switch(is_far, series, pt.erfc(near / np.sqrt(2)) / 2)
    return pt.log(tail) - pt.switch(is_far, far**2 / 2, 0.0)
