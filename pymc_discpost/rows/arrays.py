"""One variable's data, from whatever holds it to numbers with NaN for gaps."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from pymc_discpost.analysis.probe import gaps_in
from pymc_discpost.analysis.slicer import rows_first
from pymc_discpost.errors import DataError
from pymc_discpost.rows.structure import RowArray


def as_numbers(column: RowArray, given: Any) -> Any:
    """An array in which NaN, masks, None and `pd.NA` are all NaN; sparse data stays sparse."""
    if scipy.sparse.issparse(given):
        matrix = scipy.sparse.csr_matrix(given, copy=True)
        matrix.sum_duplicates()
        return matrix if column.axis == 0 and column.value.ndim == 2 else matrix.toarray()
    if isinstance(given, xr.DataArray) and given.ndim == 2 and column.axis == 0:
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame) and column.axis == 0:
        given = _in_training_order(column, given)
    try:
        array = given if isinstance(given, np.ndarray) else np.ma.asarray(_cells(given))
        if array.dtype.kind == "O":
            unknown = pd.isna(np.ma.getdata(array)) | np.ma.getmaskarray(array)
            return np.where(unknown, np.nan, np.ma.getdata(array)).astype(float)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"its dtype is {array.dtype}")
    except (TypeError, ValueError) as error:
        raise DataError(
            f'"{column.name}" is not an array of numbers ({error}). Encode it as the training '
            "data were encoded, with NaN for gaps."
        ) from None
    missing, cells = gaps_in(array), np.asarray(np.ma.getdata(array))
    return np.where(missing, np.nan, cells) if missing.any() else cells


def _cells(given: Any) -> Any:
    return given.to_numpy() if isinstance(given, pd.DataFrame | pd.Series) else given


def _in_training_order(column: RowArray, frame: pd.DataFrame) -> pd.DataFrame:
    headers, given = list(column.headers or ()), list(frame.columns)
    if not all(isinstance(name, str) for name in [*headers, *given]) or not headers:
        return frame
    absent = [name for name in headers if given.count(name) != 1]
    if absent:
        raise DataError(
            f'"{column.name}" has the columns {headers[:10]}, but {absent[0]!r} is missing from '
            "the new table, or repeated. Rename its columns, or pass an array in that order."
        )
    return frame[headers]


def by_row(column: RowArray, array: Any) -> Any:
    """The array as a stack of one-row arrays."""
    shape, axis = column.value.type.shape, column.axis
    others = [n for a, n in enumerate(array.shape) if a != axis]
    expected = [n for a, n in enumerate(shape) if a != axis]
    if array.ndim != len(shape) or others != expected or array.shape[axis] % shape[axis]:
        rows = "rows" if shape[axis] == 1 else f"{shape[axis]} × rows"
        wanted = ", ".join(rows if a == axis else str(n) for a, n in enumerate(shape))
        raise DataError(
            f'"{column.name}" has shape {array.shape}, but the model needs ({wanted}). Keep the '
            "axis of the rows even for one row, and write NaN for what is unknown."
        )
    return array if scipy.sparse.issparse(array) else rows_first(array, axis, shape[axis])


def check_cells(column: RowArray, array: Any, is_label: bool = False) -> None:
    """Refuse infinity, and fractions where the model has integers."""
    is_sparse = scipy.sparse.issparse(array)
    cells = array.data if is_sparse else array
    if cells.dtype.kind != "f":
        return
    if (unusable := np.isinf(cells) | (is_sparse and np.isnan(cells))).any():
        raise DataError(
            f'"{column.name}" holds {cells[unusable][0]}, an infinite or undefined value. Replace '
            "it with a finite number, or with NaN in a dense array if the value is unknown."
        )
    if not column.value.dtype.startswith("float") and (fractional := cells % 1 > 0).any():
        remedy = "Labels must be whole class numbers." if is_label else "It takes whole numbers."
        raise DataError(
            f'"{column.name}" holds the fractional value {cells[fractional][0]}. {remedy}'
        )


def fill_gaps(array: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """The values and their gaps. A gap borrows a value from its column, so as to be valid."""
    missing = np.isnan(array)
    if missing.any():
        first_seen = np.take_along_axis(array, missing.argmin(axis=0)[None], axis=0)
        anywhere = array[~missing][0] if not missing.all() else 1
        array = np.where(missing, np.nan_to_num(first_seen, nan=anywhere), array)
    return np.asarray(array, dtype), missing
