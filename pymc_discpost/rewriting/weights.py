"""How many times each row counts in the likelihood."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import DataError
from pymc_discpost.rows.table import Table

_STALE = CheckAndRaise(
    DataError,
    "The number of rows has changed, but not that of the labels, weights, masks or bounds, so the "
    "model can predict but not be fitted. Set the labels too, with NaN where they are unknown; for "
    "the others, rewrite a model of the new rows.",
)


def row_weights(table: Table, name: str) -> TensorVariable:
    """A vector, or the number 1; or False, for rows that can be drawn for but have no density."""
    if table.is_stale:
        return pytensor.shared(np.array(False), f"{name}_is_labelled")
    if table.weights is None:
        return pt.constant(1.0)
    return pytensor.shared(table.weights, f"{name}_weights")


def weighted(weights: TensorVariable, log_density: TensorVariable) -> TensorVariable:
    """The log density of rows with these `row_weights`. An impossible row may count 0 times."""
    if weights.dtype == "bool":
        return _STALE(log_density, pt.all(weights))
    if all(weights.type.broadcastable):
        return weights * log_density
    return weights * pt.switch(pt.eq(weights, 0), 0.0, log_density)
