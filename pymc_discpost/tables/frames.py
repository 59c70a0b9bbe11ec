"""Any table as a DataFrame, and its columns matched to those seen in training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import fold

Name = str | int


def as_frame(table: Any) -> pd.DataFrame:
    """Return `table` with a fresh row index, and unique names that JSON can hold."""
    frame = _construct(table).reset_index(drop=True)
    names = [plain_name(name) for name in frame.columns]
    repeated = pd.Index(names).duplicated()
    if repeated.any():
        raise DataError(
            f"Column {names[repeated.argmax()]!r} appears more than once. "
            "Drop the duplicate, or rename it."
        )
    return frame.set_axis(pd.Index(names, dtype=object), axis=1)


def plain_name(name: Any) -> Name:
    """Return a column's name as a built-in integer or string."""
    return int(name) if isinstance(name, int | np.integer) else str(name)


def select(
    frame: pd.DataFrame, trained: Sequence[Name], needed: Sequence[Name]
) -> dict[Name, pd.Series]:
    """Find the `needed` ones among the `trained` columns: by name, or failing names by position."""
    given = list(frame.columns)
    unnamed = given == list(range(len(given)))
    trained_unnamed = list(trained) == list(range(len(trained)))
    named = any(isinstance(name, str) for name in given)
    cleaned = given == list(needed) and (named or not unnamed or "kinds" in frame.attrs)
    if not cleaned and ((unnamed and given != list(trained)) or (trained_unnamed and named)):
        if len(given) != len(trained):
            raise DataError(
                f"The table has {len(given)} columns, but the training table had {len(trained)}. "
                "Pass the same columns in the same order, with NaN where a value is unknown."
            )
        frame = frame.set_axis(pd.Index(trained, dtype=object), axis=1)
    return {name: frame[_find(name, list(frame.columns), trained)] for name in needed}


def _find(name: Name, given: list[Name], trained: Sequence[Name]) -> Name:
    if name in given:
        return name
    respelt = [other for other in given if other not in trained and _alike(other, name)]
    if len(respelt) != 1:
        raise DataError(
            f"Column {name!r} is missing; the table has {given[:10]}"
            f"{' and more' if len(given) > 10 else ''}. If its values are unknown, add it as NaN."
        )
    return respelt[0]


def _alike(first: Name, second: Name) -> bool:
    return fold(str(first)) == fold(str(second))


def _construct(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):  # one row, as from frame.iloc[i]
        return table.to_frame().T
    if sparse.issparse(table):
        raise DataError(
            "A sparse matrix cannot be read as a table. Call .toarray(), or for word counts "
            "use mixture_of_unigrams or mixture_of_ldas."
        )
    if hasattr(table, "to_pandas"):
        return _construct(table.to_pandas())
    if isinstance(table, Mapping):
        one_row = all(np.ndim(value) == 0 for value in table.values())
        return pd.DataFrame([table] if one_row else table)
    if isinstance(table, list | tuple):
        if table and all(isinstance(row, Mapping) for row in table):
            return pd.DataFrame(table)
        # As objects, so that one text column does not turn every number into text.
        rows = [_unmask(row) for row in table]
        table = np.array(rows, dtype=object)
    array = np.asarray(_unmask(table))
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise DataError(
            f"A table needs rows of equal length, but this one has shape {array.shape}. "
            "Reshape your data: (-1, 1) for one column, or (1, -1) for one row."
        )
    return pd.DataFrame(array)


def _unmask(values: Any) -> Any:
    if not isinstance(values, np.ma.MaskedArray):
        return values
    dtype = float if values.dtype.kind in "fiu" else object
    return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(dtype))
