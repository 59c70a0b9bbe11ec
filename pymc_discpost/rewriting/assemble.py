"""Put a rewritten model together, and keep it in step with data that are set later."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.type import TensorType

from pymc_discpost.errors import DataError
from pymc_discpost.rewriting.containers import GappyData, roomy_dtype
from pymc_discpost.rewriting.copying import Copier
from pymc_discpost.rewriting.likelihood import add_likelihood
from pymc_discpost.rewriting.live import can_be_live
from pymc_discpost.rewriting.record import Rewrite, known_target, rewrite_of
from pymc_discpost.rows.alignment import as_index, for_each_row, positions_of
from pymc_discpost.rows.arrays import as_numbers
from pymc_discpost.rows.reading import only_labels
from pymc_discpost.rows.structure import RowArray, RowModel
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Values


def assemble(source: pm.Model, rewrite: Rewrite, rows: Table | None = None) -> pm.Model:
    """A new model with the prior of `source`, and the likelihood of `rewrite` or of some `rows`.

    It keeps all the coords, so a group that has no rows left is drawn from its prior.
    """
    row = rewrite.analysis.row
    kept = [x for x in [*source.basic_RVs, *source.potentials] if x.name not in rewrite.replaced]
    in_prior = set(ancestors([*kept, *source.dim_lengths.values()]))
    dtypes = {
        container.whole: roomy_dtype(
            row, placeholder, container.whole.dtype, is_in_prior=container.whole in in_prior
        )
        for placeholder, container in row.containers.items()
        if isinstance(container.whole, SharedVariable)
        and type(container.whole.type) is TensorType
        and not any(other.is_minibatch for other in row.containers.values())
    }
    table = rewrite.table() if rows is None else rows
    if rows is not None:
        rewrite = replace(rewrite, follows_data=False, reusable=True)
    hidden = (
        [] if rewrite.follows_data else [row.containers[x].name or "" for x in row.data_columns]
    )
    copy = Copier(source, rewrite.replaced, dtypes)
    model = RewrittenModel(check_bounds=source.check_bounds, model=None)
    copy.fill(model, hidden)
    add_likelihood(model, rewrite, table, copy)
    if all(name.startswith(f"{source.prefix}::") for name in model.named_vars):
        model.name = source.prefix
    return model


class RewrittenModel(pm.Model):
    """A `pm.Model` whose `set_data` reads new data as `predict_proba` does.

    Where the graph of the likelihood cannot follow them, as for long data, it is built again.
    PyMC's transforms return a plain model, which refuses such data instead.
    """

    def set_data(
        self, name: str, values: Values, coords: dict[str, Sequence] | None = None
    ) -> None:
        container = self[name]
        if known_target(self) is None:
            return super().set_data(name, values, coords)
        before = rewrite_of(self)
        if isinstance(container, GappyData):
            # As floats, since PyMC would cut integers down to 32 bits.
            cells = _in_model_order(before, container, values, coords or {}).astype(float)
        elif before.within and container.name in before.within.containers:
            cells = _bound_in_model_order(before, values, coords or {})
        else:
            return super().set_data(name, values, coords)
        super().set_data(name, cells, coords)
        rewrite = rewrite_of(self)
        try:
            table = rewrite.table()
        except DataError:
            return  # Other containers may be about to follow. Until they do, the graph refuses.
        self._name_axes_of_labels(rewrite.analysis.row, table)
        analysis = rewrite.analysis
        target = rewrite.analysis.row.target.value
        is_alike = (target in table.gaps) == (target in analysis.table.gaps)
        is_alike &= analysis.for_table(table) is analysis
        if not (rewrite.is_live and is_alike and can_be_live(analysis, table)):
            add_likelihood(self, rewrite, table, lambda variable: variable)

    def _name_axes_of_labels(self, row: RowModel, table: Table) -> None:
        """Labels that were not replaced with the rows lose their dims, or ArviZ would fail."""
        for placeholder, column in row.data_columns.items():
            dims = [axis.dim for axis in column.axes if not axis.inferred]
            if column.value not in only_labels(row) or not any(dims):
                continue
            if table.is_stale:
                self.named_vars_to_dims.pop(row.containers[placeholder].name, None)
            else:
                self.named_vars_to_dims[row.containers[placeholder].name] = tuple(dims)

    def copy(self) -> "RewrittenModel":
        model = super().copy()
        model.__class__ = type(self)
        model.name = self.name
        return model


def _bound_in_model_order(rewrite: Rewrite, values: Values, coords: dict) -> np.ndarray:
    names = as_index(coords.get(rewrite.row_dim, rewrite.model.coords.get(rewrite.row_dim)))
    if np.ndim(values) != 1 or names is None or len(names) != np.size(values):
        return np.asarray(values, float)
    return for_each_row("within", values, names, is_named=True)


def _in_model_order(
    rewrite: Rewrite, container: GappyData, values: Values, coords: dict
) -> np.ndarray:
    row = rewrite.analysis.row
    placeholder = next(p for p, c in row.containers.items() if c.whole is container)
    axes = [
        replace(axis, labels=as_index(coords[axis.dim])) if axis.dim in coords else axis
        for axis in row.containers[placeholder].axes
    ]
    setting = RowArray(name=container.name, value=placeholder, axis=-1)
    column = replace(row.data_columns.get(placeholder, setting), axes=tuple(axes))
    cells, found = as_numbers(column, values)
    cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
    dim = (
        None
        if found is None
        else axes[column.axis].dim or (not column.observations and rewrite.row_dim)
    )
    wanted = as_index(coords.get(dim, rewrite.model.coords.get(dim)))
    is_same_length = wanted is not None and found is not None and len(wanted) == len(found)
    picks = positions_of(wanted, found) if is_same_length else None
    return cells if picks is None else cells.take(picks, column.axis)
