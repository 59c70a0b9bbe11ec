"""Categorical cells: a product with their one-hot codes."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import SHORTEST_LOOKUP
from pymc_discpost.graph.ops.contract import contract
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.kernels.feature import Feature, flat

# With more levels a cell, looking each one up is cheaper than multiplying by all the zeros.
_MOST_LEVELS = 64


def categorical(feature: Feature) -> list[TensorVariable] | None:
    """One product, over the pairs of a cell and a level that occur."""
    site = feature.site
    inputs = feature.inputs
    levels = feature.parameters[0].type.shape[-1]
    value = feature.checked_value(lambda x: (x >= 0) & (x < levels), f"codes 0 to {levels - 1}")
    shape = site.value.type.shape
    codes = inputs.rows[site.value]
    cells = codes[0].size
    occurs = np.full((cells, levels), site in inputs.live)
    occurs[np.arange(cells), codes.reshape(len(codes), cells)] = True
    if occurs.sum() > _MOST_LEVELS * cells:
        return None
    occurs[0, :SHORTEST_LOOKUP] = True
    cell, level = map(inputs.shared, np.nonzero(occurs))
    if (seen := inputs.seen(site)) is not None:
        value = pt.switch(seen, value, -1)
    value = gather(flat(value, shape), cell)
    one_hot = pt.switch(pt.isnan(value), np.nan, pt.eq(value, level)).astype("float64")
    log_p, penalties = feature.log_probabilities(0)
    log_p = flat(sum(map(pt.shape_padright, penalties), log_p), (*shape, levels))
    return [contract(one_hot, gather(log_p, cell * levels + level))]
