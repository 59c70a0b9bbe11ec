"""The values that a discrete distribution can take."""

from collections.abc import Callable

import numpy as np
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.rows.structure import Distribution

# A parameter's values over all the rows, or None if it is not known from the data alone.
Known = Callable[[TensorVariable], np.ndarray | None]


def finite_support(distribution: Distribution, known: Known) -> range | None:
    """A range that holds every possible value, if there is a finite one."""
    lower, upper = _bounds(distribution, known)
    return range(int(lower), int(upper) + 1) if np.isfinite([lower, upper]).all() else None


def _bounds(distribution: Distribution, known: Known) -> tuple[float, float]:
    op, parameters = distribution.op, distribution.parameters

    def least(parameter: TensorVariable) -> float:
        values = known(parameter)
        return -np.inf if values is None else np.ceil(values.min())

    def most(parameter: TensorVariable) -> float:
        values = known(parameter)
        return np.inf if values is None else np.floor(values.max())

    if isinstance(op, pm.Bernoulli):
        return 0, 1
    if isinstance(op, pm.Categorical):
        return 0, parameters[0].type.shape[-1] - 1
    if isinstance(op, pm.DiscreteUniform):
        return least(parameters[0]), most(parameters[1])
    if isinstance(op, pm.Binomial | pm.BetaBinomial):
        return 0, most(parameters[0])
    if isinstance(op, pm.HyperGeometric):
        return 0, most(parameters[2])
    if isinstance(op, pm.DiracDelta):
        return least(parameters[0]), most(parameters[0])
    if isinstance(op, pm.Poisson | pm.NegativeBinomial | pm.Geometric | pm.DiscreteWeibull):
        return 0, np.inf
    if isinstance(op, pm.Truncated | pm.Censored):
        *inner, lower, upper = parameters
        base = distribution.components or [Distribution(op.base_rv_op, tuple(inner))]
        inner_lower, inner_upper = _bounds(base[0], known)
        return max(inner_lower, least(lower)), min(inner_upper, most(upper))
    if isinstance(op, pm.Mixture):
        lowers, uppers = zip(*(_bounds(c, known) for c in distribution.components), strict=True)
        return min(lowers), max(uppers)
    return -np.inf, np.inf
