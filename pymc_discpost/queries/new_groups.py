"""Groups that a fit has not seen, whose effects are drawn from their prior.

The groups of one array of effects are alike a priori. So each new group is an entry in a further
copy of that array, computed from copies of the parameters and data that have an entry for each
group. `group_priors` supplies those entries.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.edit import broadcast_to, constant, free_inputs, reapply, rebuild
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.queries.group_priors import GroupPriors, as_copies, no_prior, sources_along
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.alignment import axes_in, in_model_order, labelled
from pymc_discpost.rows.arrays import current_value
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.structure import RowModel
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Values

# A mean over the prior of a new group takes at least this many draws, however few the fit has.
_FEWEST_DRAWS = 2000


def split_group_data(
    rewrite: Rewrite, data: Mapping[str, Values], names: Mapping[str, pd.Index]
) -> tuple[dict[str, Values], dict[str, np.ndarray]]:
    """The data of the rows; and apart, each pm.Data that was given entries for new groups too.

    `names` are those of all the groups along some dims.
    """
    row = rewrite.analysis.row
    model = rewrite.model
    per_row = {column.name for column in row.data_columns.values()}
    containers = {x.name: x for x in model.data_vars if x.name not in per_row}
    of_rows = dict(data)
    of_groups = {}
    for key in data:
        if (name := full_name(key, containers)) is None:
            continue
        old = current_value(containers[name])
        given = labelled(data[key])
        if given.cells.ndim != old.ndim or given.cells.size <= old.size:
            continue
        axes = [
            replace(axis, labels=names.get(str(axis.dim), _known_first(axis.labels, found)))
            for axis, found in zip(axes_in(model, name, old.ndim), given.labels, strict=True)
        ]
        cells = np.asarray(in_model_order(name, given, axes).cells)
        if not np.array_equal(cells[tuple(map(slice, old.shape))], old):
            raise DataError(f'"{name}" must start with its entries for the groups of the fit.')
        of_groups[name] = cells
        del of_rows[key]
    return of_rows, of_groups


def _known_first(known: pd.Index | None, found: pd.Index | None) -> pd.Index | None:
    if known is None or found is None or not known.isin(found).all():
        return None
    return known.append(found[~found.isin(known)])


def with_new_groups(
    rewrite: Rewrite,
    posterior: xr.Dataset,
    table: Table,
    of_groups: Mapping[str, np.ndarray],
    stored_as: Callable[[str], str],
    *,
    averaged: bool,
) -> tuple[Analysis, Table, Draws]:
    """A model, settings and draws that have an entry for each code past the last."""
    draws = rewrite.draws(posterior, stored_as)
    times = -(-_FEWEST_DRAWS // len(draws)) if averaged else 1
    priors = GroupPriors(rewrite, posterior, stored_as, of_groups, times)
    groups = _NewGroups(rewrite.analysis.row, table, priors)
    analysis = replace(rewrite.analysis, row=rewrite.analysis.row.edited(groups.edit))
    if groups.values:
        draws = draws.repeated(times)
    return (
        analysis,
        replace(table, settings={**table.settings, **groups.settings}),
        replace(draws, values=draws.values | groups.values),
    )


@dataclass
class _NewGroups:
    """Editing a graph fills `values` and `settings`, for the placeholders that it brings in."""

    row: RowModel
    table: Table
    priors: GroupPriors
    values: dict[Variable, np.ndarray] = field(default_factory=dict)
    settings: dict[Variable, np.ndarray] = field(default_factory=dict)
    _memo: dict[Variable, Variable] = field(default_factory=dict)

    def edit(self, graph: TensorVariable) -> TensorVariable:
        """The graph in which each lookup of a new code finds an entry."""
        return rebuild([graph], self._memo, self._lengthen)[0]

    def _lengthen(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        if not isinstance(node.op, Gather):
            return reapply(node, inputs)
        base, *indices = inputs
        new = {a: self._new_codes(index, base.type.shape[a]) for a, index in enumerate(indices)}
        if not (axes := [axis for axis, codes in new.items() if codes.size]):
            return reapply(node, inputs)
        if len(axes) > 1:
            raise no_prior("An array of effects", "has new groups along two of its axes")
        [axis] = axes
        size = base.type.shape[axis]
        codes = as_copies(new[axis], base.type.shape[axis])
        sources = sources_along(base, axis, "An array of effects")
        copies = batch(base, {x: self._copies(x, along, codes) for x, along in sources})
        # A new group's entry may itself look up a new group, as a school does its district.
        copies = broadcast_to(self.edit(copies), (len(codes), *base.type.shape))
        shape = [codes.size if a == axis else n for a, n in enumerate(base.type.shape)]
        longer = pt.concatenate([base, pt.moveaxis(copies, 0, axis).reshape(shape)], axis=axis)
        rank = (pt.shape_padright(indices[axis]) > constant(new[axis])).sum(axis=-1)
        indices[axis] = pt.switch(indices[axis] < size, indices[axis], size + rank)
        return [node.op(longer, *indices)]

    def _new_codes(self, index: TensorVariable, size: int) -> np.ndarray:
        leaves = free_inputs([index])
        settings = {**self.table.settings, **self.settings}
        columns = [column for column in self.row.covariates if column.value in leaves]
        picks = None
        if columns:
            observations = next((x.observations for x in columns if x.observations), None)
            picks = self.table.by_observation(observations).evaluate(index)
        elif leaves and all(leaf in settings for leaf in leaves):
            picks = np.asarray(Interpreter(settings)(index))
        return np.zeros(0, int) if picks is None else np.unique(picks[picks >= size])

    def _copies(self, source: Variable, axis: int, codes: np.ndarray) -> TensorVariable:
        stack = stack_of(source, len(codes))
        name = str(source.name)
        if source in self.table.settings:
            self.settings[stack] = self.priors.copies(name, axis, codes)[0].astype(source.dtype)
        elif source in self.row.parameters.values():
            self.values[stack] = self.priors.copies(name, axis, codes)
        else:
            raise no_prior(f'"{name}"', "is no parameter")
        return stack
