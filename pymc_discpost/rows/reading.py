"""Read training data and new data into a `Table`, refusing what would be misread."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import DimShuffle

from pymc_discpost.analysis.variables import before_casts, current_value
from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import free_inputs, scalar_op_name
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rows.arrays import as_numbers, by_row, check_cells, fill_gaps
from pymc_discpost.rows.structure import RowArray, RowModel, Site
from pymc_discpost.rows.table import Table


def covariates(row: RowModel) -> list[RowArray]:
    """The per-row containers that a density reads, and not merely observes."""
    leaves = set(free_inputs(row.terms.values()))
    return [column for column in row.data_columns.values() if column.value in leaves]


def training_table(row: RowModel) -> Table:
    """The rows that the model holds now; all of them, if it draws minibatches."""
    wholes = {p: current_value(container.whole) for p, container in row.containers.items()}
    arrays = {
        column.value: by_row(column, as_numbers(column, wholes[placeholder]))
        for placeholder, column in row.data_columns.items()
    }
    for site in [row.target, *row.features]:
        if not isinstance(site.observed, Variable):
            arrays[site.value] = by_row(site, as_numbers(site, site.observed))
    n = _row_count(row, arrays)
    if n == row.n_rows:
        arrays[row.row_number] = np.arange(n)
    return _table(row, [row.target, *row.features], arrays, wholes, pd.RangeIndex(n))


def new_table(row: RowModel, data: Mapping[str, Any], training: Table) -> Table:
    """The rows to predict. Containers that are read whole keep their values unless given."""
    _check_names(row, data)
    settings = dict(training.settings)
    for placeholder, container in row.containers.items():
        if container.name in data and placeholder not in row.data_columns:
            settings[placeholder] = _setting(placeholder, data[str(container.name)])
    labels = _leaves(row.target) - {leaf for site in row.features for leaf in _leaves(site)}
    given = [
        column
        for column in [*row.features, *row.data_columns.values()]
        if column.name in data and column.value not in labels
    ]
    if not given and any(settings[p] is not training.settings[p] for p in settings):
        return Table(training.index, training.values, training.gaps, settings)
    arrays = {c.value: by_row(c, as_numbers(c, data[c.name])) for c in given}
    for site in row.features:  # Its container may serve elsewhere as a covariate.
        if site.value in arrays and any(site.observed is leaf for leaf in _leaves(site)):
            other = arrays.setdefault(site.observed, arrays[site.value])
            if other is not arrays[site.value] and not _same(other, arrays[site.value]):
                raise DataError(
                    f'"{site.name}" observes "{site.observed.name}", but they were given '
                    "different values. Pass only one of them."
                )
    _check_complete(row, arrays)
    n = _row_count(row, arrays)
    indexed = (data[c.name] for c in given if c.axis == 0)
    index = next((x.index for x in indexed if isinstance(x, pd.DataFrame | pd.Series)), None)
    if index is None or len(index) != n or index.nlevels > 1:
        index = pd.RangeIndex(n)
    return _table(row, row.features, arrays, settings, index)


def _same(first: Any, second: Any) -> bool:
    return first.shape == second.shape and np.array_equal(first, second, equal_nan=True)


def _leaves(site: Site) -> set[Variable]:
    return set(free_inputs([site.observed])) if isinstance(site.observed, Variable) else set()


def _table(row: RowModel, sites: list[Site], arrays: dict, settings: dict, index: Any) -> Table:
    raw = Table(index, arrays, {}, settings)
    values, gaps = {}, {}
    for site in sites:
        array = arrays[site.value] if site.value in arrays else _from_containers(site, raw)
        check_cells(site, array, is_label=site is row.target)
        if scipy.sparse.issparse(array):
            if isinstance(site.distribution.op, pm.Multinomial):
                values[site.value] = array
                continue
            array = array.toarray()[:, None]
        values[site.value], missing = fill_gaps(array, site.value.dtype)
        if missing.any():
            gaps[site.value] = missing
    for column in covariates(row):
        array = arrays[column.value]
        array = array.toarray()[:, None] if scipy.sparse.issparse(array) else array
        check_cells(column, array)
        values[column.value], missing = fill_gaps(array, column.value.dtype)
        if missing.any():
            raise DataError(
                f'"{column.name}" has a gap in row {np.argwhere(missing)[0, 0]}, but the model '
                "has no distribution for it, so the gap cannot be marginalised. Fill it, or "
                "observe it as a random variable and use that variable in the model."
            )
    if row.row_number in arrays:
        values[row.row_number] = arrays[row.row_number]
    _check_indices(row, values)
    return Table(index, values, gaps, settings)


def _check_indices(row: RowModel, values: Mapping[Variable, Any]) -> None:
    """NumPy would read -1, which is pandas' code for an unknown level, as the last level."""
    for node in toposort(row.terms.values()):
        for axis, index in enumerate(node.inputs[1:] if isinstance(node.op, Gather) else ()):
            while index.owner and isinstance(index.owner.op, DimShuffle):
                index = index.owner.inputs[0]
            if index in values and index is not row.target.value:
                cells, size = values[index], node.inputs[0].type.shape[axis]
                if (outside := cells[(cells < 0) | (cells >= size)]).size:
                    raise DataError(
                        f'"{index.name}" holds {outside[0]}, which is out of range: it picks one '
                        f"of {size} entries. Use codes 0 to {size - 1}."
                    )


def _from_containers(site: Site, raw: Table) -> Any:
    if site.observed in raw.values:
        return raw.values[site.observed]
    loses_gaps = any(
        scalar_op_name(step) and not step.dtype.startswith("float")
        for step in ancestors([before_casts(site.observed)])
    )
    for leaf in _leaves(site) & set(raw.values):
        cells = raw.values[leaf]
        is_whole = leaf.dtype.startswith("float") or np.all(cells % 1 == 0)
        if loses_gaps and (np.isnan(cells).any() or not is_whole):
            raise DataError(
                f'"{leaf.name}" has gaps or fractions, which the arithmetic that turns it into '
                f'"{site.name}" would hide. Pass the values of "{site.name}" itself.'
            )
    array = raw.evaluate(site.observed)
    if array is None:
        raise DataError(
            f'"{site.name}" is computed from a plain array as well as from pm.Data. Pass the '
            f'values of "{site.name}" itself.'
        )
    return array


def _row_count(row: RowModel, arrays: Mapping[Variable, Any]) -> int:
    counts = {value.name: array.shape[0] for value, array in arrays.items()}
    if len(set(counts.values())) > 1:
        raise DataError(
            f"The data have different numbers of rows: {counts}. Pass one entry for each row in "
            "all of them; with pm.Minibatch, draw them all in one call."
        )
    if not counts:
        raise DataError(
            f'No feature or covariate of "{row.target.name}" was given, so there are no rows to '
            "predict. Pass data=None for the training rows."
        )
    return next(iter(counts.values()))


def _check_names(row: RowModel, data: Any) -> None:
    names = [site.name for site in row.features]
    names += [container.name for container in row.containers.values() if container.name]
    if not isinstance(data, Mapping | pd.DataFrame):
        example = f'{{"{names[0]}": values}}' if names else "a dict"
        raise DataError(f"data is a {type(data).__name__}. Name its variable: pass {example}.")
    for name in data:
        if name not in (*names, row.target.name):
            raise DataError(
                f'"{name}" is neither an observed variable nor a pm.Data of this model. Use the '
                f"names {names}; a plain array can be replaced once it is wrapped in pm.Data."
            )


def _check_complete(row: RowModel, arrays: Mapping[Variable, Any]) -> None:
    per_row = {column.value for column in row.data_columns.values()}
    for site in row.features:
        containers = _leaves(site) & per_row
        if site.value not in arrays and not (containers and containers <= set(arrays)):
            raise DataError(
                f'The feature "{site.name}" is not in the data. Pass it, with NaN where it is '
                "unknown."
            )
    for column in covariates(row):
        if column.value not in arrays:
            raise DataError(
                f'The covariate "{column.name}" is not in the data. Pass its values for the new '
                "rows; if it has no name, wrap it in pm.Data."
            )


def _setting(placeholder: Variable, given: Any) -> np.ndarray:
    column = RowArray(placeholder.name, placeholder, 0, None)
    value = as_numbers(column, given)
    if value.shape != placeholder.type.shape or np.isnan(value).any():
        raise DataError(
            f'"{placeholder.name}" is the same for all rows, so it must keep its shape '
            f"{placeholder.type.shape} and have no gaps; the new value has shape {value.shape}."
        )
    check_cells(column, value[None])
    return value.astype(placeholder.dtype)
