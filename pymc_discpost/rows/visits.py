"""Long data as one frame, with a line for each visit, taken apart into the model's variables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.rows.reading import ROW_NAMES, full_name
from pymc_discpost.rows.structure import RowArray, RowModel
from pymc_discpost.rows.table import Table
from pymc_discpost.types import RowData, Values


def by_variable(row: RowModel, data: RowData) -> Mapping[str, Values]:
    """The data by the names of variables. Only a frame for a model of long data changes."""
    if not isinstance(data, Mapping | pd.DataFrame):
        name = next((x.name for x in [*row.features, *row.covariates]), "x")
        raise DataError(
            f'data is a {type(data).__name__}. Name its variable: pass {{"{name}": values}}.'
        )
    if isinstance(data, pd.DataFrame) and any(not x.by_mask for x in row.observations):
        return _from_visits(row, data)
    return {name: data[name] for name in data}


def _from_visits(row: RowModel, frame: pd.DataFrame) -> dict[str, Values]:
    index = _index_of_rows(row)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.assign(**{str(name): frame.index.get_level_values(name) for name in levels})
    frame = frame.dropna(how="all")
    if (ids := _values_of(index, frame)) is None:
        raise DataError(
            f'The frame has no column "{index.name}", which ties each visit to its row. Give it '
            "one, with ids of any type."
        )
    codes, names = pd.factorize(np.asarray(ids), sort=True)
    if (codes < 0).any():
        raise DataError(
            f'"{index.name}" has no id in the line {frame.index[codes < 0].tolist()[0]!r}.'
        )
    names = pd.Index(names, tupleize_cols=False)

    data = {ROW_NAMES: names, index.name: _as_the_model_counts(row, index, codes)}
    for array in [*row.features, row.target, *row.data_columns.values()]:
        if array.name in data or (values := _values_of(array, frame)) is None:
            continue
        is_baseline = array.observations is None
        data[array.name] = _once_a_row(array, values, codes, names) if is_baseline else values
    return data


def _index_of_rows(row: RowModel) -> RowArray:
    """The container that ties each observation to its row."""
    leaves = free_inputs(x.owner for x in row.observations)
    found = [column for column in row.data_columns.values() if column.value in leaves]
    if len(found) != 1 or len(leaves) != 1 or len(row.observations) != 1:
        raise DataError(
            "One frame can hold the visits only if one pm.Data ties them all to their rows. Wrap "
            "the index in pm.Data, or pass a dict with an array for each variable."
        )
    return found[0]


def _as_the_model_counts(row: RowModel, index: RowArray, codes: np.ndarray) -> np.ndarray:
    """The model may number its rows from 1, and subtract that."""

    def rows_of(numbers: np.ndarray) -> np.ndarray:
        values = numbers.reshape(-1, *index.value.type.shape).astype(index.value.dtype)
        table = Table(pd.RangeIndex(len(numbers)), {index.value: values})
        owners = table.evaluate(row.observations[0].owner)
        assert owners is not None
        return owners.ravel()

    numbers = codes - rows_of(np.zeros(1)).astype(int)
    if not np.array_equal(rows_of(numbers), codes):
        raise DataError(
            f'The model computes a visit\'s row from "{index.name}", so that cannot hold ids. Pass '
            "a dict with an array for each variable."
        )
    return numbers


def _values_of(array: RowArray, frame: pd.DataFrame) -> pd.Series | pd.DataFrame | None:
    """The column of the array's name, or for a matrix the columns that its coords name."""
    for column in frame.columns.unique(0):
        if full_name(column, [array.name]):
            values = frame[column]
            return values.to_frame() if values.ndim < array.value.ndim else values
    labels = [axis.labels for a, axis in enumerate(array.axes) if a != array.axis]
    if len(labels) == 1 and labels[0] is not None and labels[0].isin(frame.columns).all():
        return frame[list(labels[0])]
    return None


def _once_a_row(
    array: RowArray, values: pd.Series | pd.DataFrame, codes: np.ndarray, names: pd.Index
) -> Values:
    """A baseline may be repeated on every visit, or given on some and left empty on the others."""
    by_row = values.groupby(codes)
    changes = by_row.nunique().to_numpy().reshape(len(names), -1).max(axis=1, initial=0) > 1
    if changes.any():
        raise DataError(
            f'"{array.name}" has one value for each row in the model, but it changes between the '
            f"visits of {names[changes].tolist()[0]!r}. Correct it, or give the baseline value on "
            "every visit."
        )
    return by_row.first().set_axis(names)
