"""Any table as a DataFrame, and its columns matched to those seen in training."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import fold
from pymc_discpost.tables.checks import warn_of_data

Name = str | int
# Anything with a `to_pandas` method, such as a Polars or Arrow table, is read as well.
RawTable: TypeAlias = pd.DataFrame | pd.Series | Mapping | Sequence | ArrayLike | sparse.spmatrix


def as_frame(table: RawTable) -> pd.DataFrame:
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


def plain_name(name: object) -> Name:
    """Return a column's name as a built-in integer or string."""
    return int(name) if isinstance(name, int | np.integer) else str(name)


def row_names(table: RawTable) -> pd.Index | None:
    """Return the rows' own names, if the table is of a type that has any."""
    if isinstance(table, pd.Series):
        return None if table.name is None else pd.Index([table.name], tupleize_cols=False)
    if isinstance(table, Mapping) and any(isinstance(v, pd.Series) for v in table.values()):
        table = _construct(table)
    return table.index if isinstance(table, pd.DataFrame) else None


def has_names(table: RawTable) -> bool:
    """Tell whether the columns are named by text, as scikit-learn's feature names are."""
    if sparse.issparse(table) or (isinstance(table, np.ndarray) and not table.dtype.names):
        return False
    return all(isinstance(name, str) for name in _construct(table).columns)


def in_order_of(table: RawTable, values: ArrayLike, what: str) -> ArrayLike:
    """Match one value for each row to the table's rows: by index, where both have one."""
    rows = row_names(table)
    if rows is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if len(rows) != len(values) or rows.equals(values.index):
        return values
    positions = pd.RangeIndex(len(rows))
    is_numbered = rows.equals(positions) or values.index.equals(positions)
    if rows.is_unique and rows.isin(values.index).all():
        if is_numbered:  # Either was shuffled, or was numbered afresh after both were.
            warn_of_data(
                f"The {what} are in another order than the rows, and were matched by index. If "
                f"they belong together by position, pass the {what} with .to_numpy()."
            )
        return values.reindex(rows)
    if is_numbered:
        return values
    first = next(pair for pair in zip(rows, values.index, strict=True) if pair[0] != pair[1])
    raise DataError(
        f"The index of the {what} does not match the table's: {first[1]!r} stands beside "
        f"{first[0]!r}. Align them, or pass the {what} with .to_numpy() to match by position."
    )


def select(
    table: RawTable, trained: Sequence[Name], needed: Sequence[Name]
) -> dict[Name, pd.Series]:
    """Find the `needed` ones among the `trained` columns: by name, or failing names by position."""
    frame = as_frame(table)
    given = list(frame.columns)
    unnamed = given == list(range(len(given)))
    trained_unnamed = list(trained) == list(range(len(trained)))
    if unnamed and _has_columns(table):
        cleaned = given == list(needed) and "kinds" in frame.attrs
        by_position = not cleaned and (trained_unnamed or not set(needed) <= set(given))
    else:
        by_position = unnamed or (trained_unnamed and any(isinstance(n, str) for n in given))
    if by_position:
        if len(given) != len(trained):
            raise DataError(
                f"The table has {len(given)} columns, but the training table had {len(trained)}. "
                "Pass the same columns in the same order, with NaN where a value is unknown."
            )
        frame = frame.set_axis(pd.Index(trained, dtype=object), axis=1)
    return {
        name: frame[name if name in frame.columns else _respelt(name, given, trained)]
        for name in needed
    }


def _has_columns(table: RawTable) -> bool:
    first = table[0] if isinstance(table, list | tuple) and table else table
    return isinstance(table, pd.DataFrame | pd.Series) or isinstance(first, Mapping)


def _respelt(name: Name, given: list[Name], trained: Sequence[Name]) -> Name:
    respelt = [other for other in given if other not in trained and _alike(other, name)]
    if len(respelt) != 1:
        raise DataError(
            f"Column {name!r} is missing; the table has {given[:10]}"
            f"{' and more' if len(given) > 10 else ''}. If its values are unknown, add it as NaN."
        )
    return respelt[0]


def _alike(first: Name, second: Name) -> bool:
    return fold(str(first)) == fold(str(second))


def _construct(table: RawTable) -> pd.DataFrame:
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


def _unmask(values: object) -> object:
    if not isinstance(values, np.ma.MaskedArray):
        return values
    dtype = float if values.dtype.kind in "fiu" else object
    return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(dtype))
