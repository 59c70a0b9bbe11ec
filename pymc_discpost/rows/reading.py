"""Read training data and new data into a `Table`, refusing what would be misread."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import before_casts, free_inputs, reads, scalar_op_name
from pymc_discpost.graph.integers import is_integer
from pymc_discpost.rows.alignment import rows_in_order
from pymc_discpost.rows.arrays import as_numbers, by_row, check_cells, current_value, fill_gaps
from pymc_discpost.rows.computed import with_computed
from pymc_discpost.rows.structure import Cells, Computed, Observations, RowArray, RowModel, Site
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Values

# The entry of new data that names the rows, since in long data no variable need have one a row.
ROW_NAMES = "(rows)"


@dataclass
class _Level:
    """The arrays of the rows, or of some observations, ordered as the first that has labels."""

    arrays: dict[Variable, Cells] = field(default_factory=dict)
    index: pd.Index | None = None

    def add(self, column: RowArray, given: Values) -> None:
        cells, index = as_numbers(column, given)
        cells = by_row(column, cells)
        if index is not None and len(index) == cells.shape[0]:
            if self.index is None:
                self.index = index
            elif len(index) == len(self.index):
                cells = cells[rows_in_order(column.name, index, self.index, "the data before it")]
        self.arrays[column.value] = cells

    def count(self) -> int | None:
        counts = {value.name: array.shape[0] for value, array in self.arrays.items()}
        if len(set(counts.values())) > 1:
            raise DataError(
                f"The data have different numbers of rows: {counts}. Pass one entry for each row "
                "in all of them; with pm.Minibatch, draw them all in one call."
            )
        return next(iter(counts.values()), None)


Levels = dict[Observations | None, _Level]


def training_table(row: RowModel) -> Table:
    """The rows that the model holds now; all of them, if it draws minibatches."""
    wholes = {p: current_value(container.whole) for p, container in row.containers.items()}
    levels: Levels = {observations: _Level() for observations in [None, *row.observations]}
    for placeholder, column in row.data_columns.items():
        levels[column.observations].add(column, wholes.pop(placeholder))
    for site in [row.target, *row.features]:
        if not isinstance(site.observed, Variable):
            levels[site.observations].add(site, site.observed)
    arrays = levels[None].arrays
    labels = {value: arrays.pop(value) for value in only_labels(row) & set(arrays)}
    n_labels = next((array.shape[0] for array in labels.values()), None)
    n = levels[None].count()
    if n is None and row.observations and n_labels is not None:
        n = max(
            n_labels,
            *(_rows_reached(observations, levels, wholes) for observations in row.observations),
        )
    is_stale = None not in (n, n_labels) and n != n_labels
    arrays |= {} if is_stale else labels
    if (n or n_labels) == row.n_rows:
        arrays[row.row_number] = np.arange(row.n_rows)
        for observations in row.observations:
            if levels[observations].count() in (None, observations.count):
                levels[observations].arrays[observations.number] = np.arange(observations.count)
    sites = row.features if is_stale else [row.target, *row.features]
    settings = {
        placeholder: value.astype(placeholder.dtype) for placeholder, value in wholes.items()
    }
    return replace(_table(row, sites, levels, settings), is_stale=is_stale)


def new_table(
    row: RowModel,
    data: Mapping[str, Values],
    settings: Mapping[Variable, np.ndarray],
    training: Callable[[], Table],
    *,
    with_labels: bool = False,
) -> Table:
    """The rows to predict; if `with_labels`, with any labels given.

    The `settings` keep their values unless given. If nothing else is, the rows are those of
    `training`.
    """
    given = _by_full_name(row, {name: data[name] for name in data if name != ROW_NAMES})
    settings = dict(settings)
    changed = {}
    for placeholder, container in row.containers.items():
        if container.name in given and placeholder not in row.data_columns:
            value = given[str(container.name)]
            # One that nothing reads may be a column that has the length of the new rows.
            is_read = placeholder in row.inputs
            changed[placeholder] = (
                _setting(row, placeholder, value) if is_read else settings[placeholder]
            )
    levels: Levels = {observations: _Level() for observations in [None, *row.observations]}
    levels[None].index = data.get(ROW_NAMES)
    labels = only_labels(row)
    columns = [c for c in [*row.features, *row.data_columns.values()] if c.name in given]
    for column in columns:
        if column.value not in labels:
            levels[column.observations].add(column, given[column.name])
    settings |= changed
    if changed and not any(level.arrays for level in levels.values()):
        return replace(training(), settings=settings)
    for site in row.features:
        _share_with_container(site, levels[site.observations].arrays)
    _check_complete(row, {value for level in levels.values() for value in level.arrays})
    # Even where the labels are not read, they name the rows that have no observations.
    passed = [c for c in [row.target, *columns] if c.value in labels and c.name in given]
    for column in passed if with_labels or row.observations else ():
        levels[None].add(column, given[column.name] if with_labels else _blank(given[column.name]))
    return _table(row, [row.target] * bool(with_labels and passed) + row.features, levels, settings)


def _blank(labels: Values) -> Values:
    if isinstance(labels, pd.Series | xr.DataArray):
        return labels.isnull()
    return np.zeros(np.shape(labels))


def _leaves(site: Site) -> set[Variable]:
    return set(free_inputs([site.observed])) if isinstance(site.observed, Variable) else set()


def only_labels(row: RowModel) -> set[Variable]:
    """The placeholders that hold the target's data, and nothing else."""
    others = {leaf for site in row.features for leaf in _leaves(site)}
    return {row.target.value} | (_leaves(row.target) - others - row.inputs)


def _share_with_container(site: Site, arrays: dict[Variable, Cells]) -> None:
    """A feature's container may serve elsewhere as a covariate."""
    if site.value in arrays and isinstance(site.observed, Variable) and not site.observed.owner:
        given = arrays[site.value]
        other = arrays.setdefault(site.observed, arrays[site.value])
        if other is not given and not np.array_equal(other, given, equal_nan=True):
            raise DataError(
                f'"{site.name}" observes "{site.observed.name}", but they were given different '
                "values. Pass only one of them."
            )


def _table(row: RowModel, sites: list[Site], levels: Levels, settings: dict) -> Table:
    n = levels[None].count()
    if n is None and not row.observations:
        raise DataError(
            f'No feature or covariate of "{row.target.name}" was given, so there are no rows to '
            "predict. Pass data=None for the training rows."
        )
    _refuse_plain_arrays(row, {value for level in levels.values() for value in level.arrays})
    n = (
        max(_rows_reached(observations, levels, settings) for observations in row.observations)
        if n is None
        else n
    )
    names = levels[None].index
    index = pd.RangeIndex(n) if names is None else names.to_flat_index()
    raw = Table(index, levels[None].arrays, {}, settings, is_named=names is not None)
    for x in row.observations:
        owners = _owners(x, levels[x], raw if x.parent is None else raw.observations[x.parent], raw)
        level = Table(pd.RangeIndex(len(owners)), levels[x].arrays, names=levels[x].index)
        raw = raw.with_observations(x, owners, level)
    raw = with_computed(row, raw)

    def cleaned(observations: Observations | None) -> Table:
        holder = raw if observations is None else raw.observations[observations]
        values = {}
        gaps: dict[Variable, np.ndarray] = {}
        for column in [*sites, *row.covariates]:
            if column.observations is observations:
                values[column.value], missing = _cells(row, column, holder, raw)
                gaps |= {column.value: missing} if missing.any() else {}
        numbers = [observations.number, observations.place] if observations else [row.row_number]
        values |= {x: holder.values[x] for x in numbers if x in holder.values}
        return replace(holder, values=values, gaps=gaps)

    return replace(
        cleaned(None),
        observations={observations: cleaned(observations) for observations in row.observations},
    )


def _cells(row: RowModel, column: RowArray, holder: Table, raw: Table) -> tuple[Cells, np.ndarray]:
    array = holder.values.get(column.value)
    if isinstance(column, Site):
        array = (
            _from_containers(column, raw.by_observation(column.observations))
            if array is None
            else array
        )
        check_cells(column, array, is_label=column is row.target)
        if scipy.sparse.issparse(array) and isinstance(column.distribution.op, pm.Multinomial):
            return array, np.zeros(0, bool)
    assert array is not None
    array = array if isinstance(array, np.ndarray) else array.toarray()[:, None]
    return fill_gaps(array, column.value.dtype)


def _rows_reached(
    observations: Observations, levels: Levels, settings: Mapping[Variable, np.ndarray]
) -> int:
    table = Table(
        pd.RangeIndex(levels[observations].count() or 0), levels[observations].arrays, {}, settings
    )
    owners = None if observations.parent else table.evaluate(observations.owner)
    return 0 if owners is None else int(np.nanmax(owners, initial=-1)) + 1


def _owners(observations: Observations, level: _Level, rows: Table, whole: Table) -> np.ndarray:
    """The position of each observation among the `rows`, or the observations that hold it."""
    count = level.count()
    sources = free_inputs([observations.owner])
    name = " and ".join(f'"{source.name}"' for source in sources)
    table = (
        whole.by_observation(observations.parent)
        if observations.by_mask
        else Table(pd.RangeIndex(count or 0), level.arrays, {}, whole.settings)
    )
    for source in sources:
        cells = table.values.get(source, np.zeros(0))
        if (unusable := ~(cells % 1 == 0)).any():
            raise DataError(f"{name} holds {cells[unusable][0]}, but it must name a row.")
    owners = table.evaluate(observations.owner)
    if owners is None:
        raise DataError(
            f"The index {name} needs the whole data. Compute it in NumPy, as a pm.Data."
        )
    if observations.by_mask:
        if (owners < 0).any():
            raise DataError(f"{name} holds {owners.min()}, but it counts a row's measurements.")
        owners = np.repeat(np.arange(len(owners)), owners.ravel().astype(int))
        if count not in (None, len(owners)):
            raise DataError(f"{name} picks {len(owners)} rows, but they were given {count} values.")
    elif (outside := (owners < 0) | (owners >= len(rows))).any():
        raise DataError(
            f"{name} ties a measurement to row {owners[outside][0]}, which is out of range: there "
            f"are {len(rows)} rows. Number the rows that you pass from 0, as pd.factorize does."
        )
    return owners.ravel().astype(int)


def _from_containers(site: Site, raw: Table) -> Cells:
    if site.observed in raw.values:
        return raw.values[site.observed]
    steps = list(ancestors([before_casts(site.observed)]))
    loses_gaps = any(scalar_op_name(step) and is_integer(step) for step in steps)
    for leaf in _leaves(site) & set(raw.values):
        if loses_gaps and np.isnan(raw.values[leaf]).any():
            raise DataError(
                f'"{leaf.name}" has gaps, which the arithmetic that turns it into "{site.name}" '
                f'would hide. Pass the values of "{site.name}" itself.'
            )
    array = raw.evaluate(site.observed)
    if array is None:
        raise DataError(
            f'"{site.name}" is computed from a plain array as well as from pm.Data. Pass the '
            f'values of "{site.name}" itself.'
        )
    return array


def full_name(name: object, names: Iterable[str]) -> str | None:
    """The one of `names` that is meant, where a named model has put its prefix before each."""
    names = list(names)
    matches = [name] if name in names else [x for x in names if x.endswith(f"::{name}")]
    return str(matches[0]) if len(set(matches)) == 1 else None


def _by_full_name(row: RowModel, data: Mapping[str, Values]) -> dict[str, Values]:
    names = [site.name for site in row.features]
    names += [container.name for container in row.containers.values() if container.name]
    given = {}
    for name in data:
        if (full := full_name(name, [*names, row.target.name])) is None or full in given:
            raise DataError(
                f'"{name}" is neither an observed variable nor a pm.Data of this model, or does '
                f"not tell which. Use the names {names}; a plain array can be replaced once it is "
                "wrapped in pm.Data."
            )
        given[full] = data[name]
    return given


def _check_complete(row: RowModel, given: set[Variable]) -> None:
    per_row = {column.value for column in row.data_columns.values()}
    for site in row.features:
        containers = _leaves(site) & per_row
        if site.value not in given and not (containers and containers <= given):
            raise DataError(
                f'The feature "{site.name}" is not in the data. Pass it, with NaN where it is '
                "unknown."
            )
    for column in row.covariates:
        if column.value not in given and not isinstance(column, Computed):
            raise DataError(
                f'The covariate "{column.name}" is not in the data. Pass its values for the new '
                "rows; if it has no name, wrap it in pm.Data."
            )


def _refuse_plain_arrays(row: RowModel, given: set[Variable]) -> None:
    absent = {row.row_number, *(observations.number for observations in row.observations)} - given
    for term in row.terms:
        indices = [x.owner for x in term.observations.lineage] if term.observations else []
        if any(reads(graph, absent) for graph in [term.graph, *indices]):
            raise DataError(
                f'"{term.name}" reads an array with an entry for each training row or '
                "measurement, which cannot be replaced for new rows. If it is a covariate or an "
                "index, wrap it in pm.Data, use it row by row, and pass its new values by that "
                "name."
            )


def _setting(row: RowModel, placeholder: Variable, given: Values) -> np.ndarray:
    axes = row.containers[placeholder].axes
    column = RowArray(name=placeholder.name, value=placeholder, axis=-1, axes=axes)
    value, _ = as_numbers(column, given)
    if value.shape != placeholder.type.shape or np.isnan(value).any():
        raise DataError(
            f'"{placeholder.name}" is the same for all rows, so it must keep its shape '
            f"{placeholder.type.shape} and have no gaps; the new value has shape {value.shape}."
        )
    return value.astype(placeholder.dtype)
