"""Categorical cells: a product with their one-hot codes."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.kernels.feature import Feature

# With more levels, looking each one up is cheaper than multiplying by all the zeros.
_MOST_LEVELS = 64


def categorical(feature: Feature) -> list[TensorVariable] | None:
    """One product."""
    [p] = feature.parameters
    levels = p.type.shape[-1]
    value = feature.checked_value(lambda x: (x >= 0) & (x < levels), f"codes 0 to {levels - 1}")
    if levels > _MOST_LEVELS:
        return None
    value = pt.shape_padright(value)
    one_hot = pt.switch(pt.isnan(value), np.nan, pt.eq(value, np.arange(levels)))
    log_p, penalties = feature.log_shares(0)
    return [feature.product(one_hot, sum(map(pt.shape_padright, penalties), log_p))]
