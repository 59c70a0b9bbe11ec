"""Sum a discrete variable over its values."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import constant, substitute
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.support import Known, bounds, least_value


def enumerate_values(site: Site, known: Known, seen: TensorVariable | None = None) -> Choice:
    """One state for each value; for a count without an upper bound, its excess over the lower.

    A vector keeps the cells that are `seen`, and its weight holds their probability too.
    """
    lower, upper = bounds(site.distribution, known)
    first = constant(int(lower)) if np.isfinite(lower) else least_value(site.distribution)
    # A vector's cells each take every value, and its density rules out what they cannot share.
    if first is None or not (site.is_cellwise or np.isfinite(upper - lower)):
        what = "is a latent" if site.observed is None else "has gaps that must be summed out"
        raise ModelError(
            f'"{site.name}" {what}, but the values of its {site.distribution.name} distribution '
            "cannot be listed. Give it fixed bounds with pm.Truncated, or write it with "
            "Categorical variables."
        )
    index = new_index(site.value.type.shape)
    how = None
    unknown = Unknown(site.name, index, "count")
    if np.isfinite(upper - lower):
        unknown = Unknown(site.name, index, states=int(upper - lower) + 1)
        how = f"summed over {unknown.states} values"
    value = (index + first if lower else index).astype(site.value.dtype)
    if seen is not None and not site.is_cellwise:
        value = pt.switch(seen, site.value, value)
    return Choice(value, substitute(site.logp, {site.value: value}), how, [unknown])
