"""One variable's data, from whatever holds it to numbers with NaN for gaps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse
from pytensor.graph.basic import Variable

from pymc_discpost.errors import DataError
from pymc_discpost.graph.axes import rows_first
from pymc_discpost.graph.dims import lowered
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.alignment import in_model_order, labelled
from pymc_discpost.rows.structure import Cells, RowArray
from pymc_discpost.types import Values


def gaps_in(values: np.ndarray) -> np.ndarray:
    """Where data is missing. An integer container holds a gap as its type's minimum."""
    if values.dtype in (np.int32, np.int64):
        return np.ma.getmaskarray(values) | (np.ma.getdata(values) == np.iinfo(values.dtype).min)
    return np.ma.getmaskarray(values) | np.isnan(np.ma.getdata(values))


def with_nan(values: np.ndarray) -> np.ndarray:
    """A plain array, with NaN for gaps."""
    missing = gaps_in(values)
    cells = np.asarray(np.ma.getdata(values))
    return np.where(missing, np.nan, cells) if missing.any() else cells


def current_value(data: Variable) -> np.ndarray:
    """What a container holds now."""
    return with_nan(np.asanyarray(Interpreter()(lowered(data))))


def as_numbers(column: RowArray, given: Values) -> tuple[Cells, pd.Index | None]:
    """An array in the model's order, with NaN for gaps of any kind; and the names of its rows.

    Sparse data stay sparse.
    """
    if scipy.sparse.issparse(given):
        matrix = scipy.sparse.csr_matrix(given, copy=True)
        matrix.sum_duplicates()
        return matrix if column.axis == 0 and column.value.ndim == 2 else matrix.toarray(), None
    axes = [replace(x, labels=None) if a == column.axis else x for a, x in enumerate(column.axes)]
    try:
        ordered = in_model_order(column.name, labelled(given), axes)
        array = ordered.cells
        if array.dtype.kind == "O":
            unknown = pd.isna(np.ma.getdata(array)) | np.ma.getmaskarray(array)
            array = np.where(unknown, np.nan, np.ma.getdata(array)).astype(float)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"its dtype is {array.dtype}")
    except DataError:
        raise
    except (TypeError, ValueError) as error:
        raise DataError(
            f'"{column.name}" is not an array of numbers ({error}). Encode it as the training '
            "data were encoded, with NaN for gaps."
        ) from None
    return with_nan(array), dict(enumerate(ordered.labels)).get(column.axis)


def by_row(column: RowArray, array: Cells) -> Cells:
    """The array as a stack of one-row arrays."""
    shape = column.value.type.shape
    axis = column.axis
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


def check_cells(column: RowArray, array: Cells, *, is_label: bool = False) -> None:
    """Refuse infinity, and fractions where the model has integers."""
    is_sparse = scipy.sparse.issparse(array)
    cells = np.asanyarray(array.data) if is_sparse else np.asanyarray(array)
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
        array = np.where(missing, np.where(np.isnan(first_seen), anywhere, first_seen), array)
    return np.asarray(array, dtype), missing
