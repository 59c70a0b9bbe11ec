"""Evaluate the covariates that are computed from whole containers."""

import numpy as np
from pytensor.graph.basic import Variable

from pymc_discpost.errors import DataError
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.arrays import by_row
from pymc_discpost.rows.structure import Computed, RowModel
from pymc_discpost.rows.table import Table


def with_computed(row: RowModel, table: Table) -> Table:
    """The table with the computed covariates. Its gaps must still be NaN."""
    sizes = {x.count: len(table.observations[x]) for x in row.observations}
    sizes[row.n_rows] = len(table)
    for column in row.computed:
        values = {x: _whole(row, table, source) for x, source in column.sources.items()}
        values |= {x: np.int64(sizes[length]) for x, length in column.sizes.items()}
        cells = _evaluated(column, values, len(table.holder(column)))
        table = table.with_array(column, cells, np.zeros(0, bool))
    return table


def _whole(row: RowModel, table: Table, container: Variable) -> np.ndarray:
    if (column := row.data_columns.get(container)) is None:
        return np.asarray(table.settings[container], float)
    stack = np.moveaxis(table.holder(column).values[column.value], 0, column.axis)
    shape = [-1 if axis == column.axis else n for axis, n in enumerate(column.value.type.shape)]
    return stack.reshape(shape).astype(float)


def _evaluated(column: Computed, values: dict[Variable, np.ndarray], count: int) -> np.ndarray:
    problem = f"The model's {column.name} cannot be computed for these data"
    try:
        cells = np.asarray(by_row(column, Interpreter(values)(column.graph)))
    except (AssertionError, IndexError, ValueError) as error:
        raise DataError(f"{problem} ({error}). Check their indices and lengths.") from error
    if len(cells) != count:
        raise DataError(
            f"{problem}: it has {len(cells)} entries, not {count}. Compute it in NumPy, and wrap "
            "the result in pm.Data."
        )
    return cells
