"""The containers of a rewritten model, which take gaps on every backend."""

from copy import copy

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.integers import is_integer
from pymc_discpost.rows.arrays import with_nan
from pymc_discpost.rows.structure import RowModel


class GappyData(TensorSharedVariable):
    """Holds a gap as NaN, or as the least integer, and never as a mask, which Numba refuses."""

    def set_value(self, new_value: np.ndarray, borrow: bool = False) -> None:
        values = with_nan(np.asanyarray(new_value))
        if is_integer(self) and values.dtype.kind == "f":
            gaps = np.isnan(values)
            if (unusable := ~gaps & ~(values % 1 == 0)).any():
                raise DataError(
                    f'"{self.name}" was given the fractional value {values[unusable][0]}, but the '
                    "model uses it as a count, a code or a label. Pass whole numbers."
                )
            if gaps.any() and self.dtype == "bool":
                raise DataError(
                    f'"{self.name}" holds booleans that the model reads, so it can have no gaps.'
                )
            least = np.iinfo(self.dtype).min if gaps.any() else 0
            values = np.where(gaps, least, np.nan_to_num(values).astype(self.dtype)).astype(
                self.dtype
            )
        super().set_value(values, borrow)


def gappy_copy(container: SharedVariable, dtype: str) -> GappyData:
    """The container's name and value, in another of this type."""
    kind = container.type.clone(dtype=dtype)
    result = GappyData(
        kind, np.zeros([n or 0 for n in kind.shape], dtype), strict=False, name=container.name
    )
    result.set_value(container.get_value())
    result.tag = copy(container.tag)
    return result


def roomy_dtype(
    row: RowModel, placeholder: TensorSharedVariable, dtype: str, *, is_in_prior: bool
) -> str:
    """The widest type that a container of integers can have, given how the model reads it."""
    if dtype.startswith("float"):
        return dtype
    column = row.data_columns.get(placeholder)
    placeholders = {placeholder, column and column.value}
    counts = [x.observed for x in row.sites if x.is_discrete and hasattr(x.observed, "owner")]
    graphs = [*counts, *(x.graph for x in row.assertions), *(x.owner for x in row.observations)]
    if dtype == "bool":
        return dtype if is_in_prior or placeholders & row.inputs else "int64"
    is_read = bool(
        placeholders
        & (
            row.inputs
            | set(free_inputs(x.observed for x in row.sites if hasattr(x.observed, "owner")))
        )
    )
    return (
        "float64"
        if is_read and not is_in_prior and placeholders.isdisjoint(free_inputs(graphs))
        else "int64"
    )
