"""Tie L to `pm.Data` and `pm.Minibatch`, so that the rewritten model follows their values."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.graph.axes import rows_first
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.dims import as_plain_tensor, lowered
from pymc_discpost.graph.edit import free_inputs, reads, substitute, with_shape
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower
from pymc_discpost.joint.parts import Part
from pymc_discpost.rows.structure import RowModel, Site
from pymc_discpost.rows.support import finite_support, known_from
from pymc_discpost.rows.table import Table
from pymc_discpost.rows.validity import lookups

_CHANGED = CheckAndRaise(
    DataError,
    "The data are not ones that this likelihood was built for: a code is out of range, an "
    "assertion fails, or the gaps, indices or lengths differ. predict_proba on this model names "
    "the cause. If it finds none, the model is a transformed copy: set the data before "
    "transforming it.",
)


def can_be_live(analysis: Analysis, table: Table) -> bool:
    """Whether the graph of L would hold for other values of the per-row containers."""
    row = analysis.row
    obstacles = [site.name for site in row.sites if _is_tied_to_its_rows(site, row, table)]
    obstacles += [column.name for column in row.covariates if column.value in table.gaps]
    obstacles += [term.name for term in row.terms if term.observations]
    obstacles += [column.name for column in [*row.computed, *row.frozen]]
    obstacles += ["weights"] * (table.is_stale and table.weights is not None)
    obstacles += ["hide="] * (table.n_ways > 1) + ["within="] * (table.within is not None)
    if not obstacles:  # A code that is out of range may be harmless, where nothing reads its entry.
        outside = {
            x.term.name: table.evaluate(x.is_outside) for x in lookups(row, analysis.target.classes)
        }
        obstacles += [name for name, cells in outside.items() if cells is not None and cells.any()]
    if any(container.is_minibatch for container in row.containers.values()):
        obstacles += ["a plain array"] * any(reads(x.graph, [row.row_number]) for x in row.terms)
        if obstacles := obstacles + ["weights"] * (table.weights is not None):
            raise ModelError(
                f'pm.Minibatch cannot be used with "{obstacles[0]}", whose gaps, bounds or entries '
                "are arranged for fixed rows. Pass every per-row array through the one "
                "pm.Minibatch call, or fit to all the rows."
            )
    return bool(row.data_columns) and not obstacles and not table.is_stale


def _is_tied_to_its_rows(site: Site, row: RowModel, table: Table) -> bool:
    is_removed = site.observed is None or (site.is_parent and site.value in table.gaps)
    if site.is_discrete and (is_removed or site is row.target):
        fixed = Table(table.index[:1], {})
        without_data, with_data = (
            finite_support(site.distribution, known_from(row, x)) for x in (fixed, table)
        )
        if without_data != with_data:
            return True
    if not isinstance(site.observed, Variable):
        return False
    return reads(site.observed, [row.row_number]) or (
        site.value in table.gaps and not _has_plain_gaps(site, row)
    )


def _has_plain_gaps(site: Site, row: RowModel) -> bool:
    return site is row.target or (site.is_cellwise and not site.is_parent)


class LiveData:
    """Symbolic values, read from the containers, for the inputs that depend on them.

    With `per_row`, every container is followed. Without it, only those that all rows share are.
    If the model still `shows` the per-row containers to `pm.set_data`, a change to one is an error.
    """

    def __init__(
        self,
        analysis: Analysis,
        find: Callable[[Variable], Variable],
        *,
        per_row: bool,
        shows: bool,
    ) -> None:
        self._analysis = analysis
        row = analysis.row
        wanted = {
            p: c for p, c in row.containers.items() if per_row or shows or p not in row.data_columns
        }
        tensors = {p: as_plain_tensor(find(container.live)) for p, container in wanted.items()}
        self.settings = {
            p: with_shape(tensor.astype(p.dtype), p.type.shape)
            for p, tensor in tensors.items()
            if p not in row.data_columns
        }
        self.sites = [s for s in row.sites if per_row and isinstance(s.observed, Variable)]
        self._fixed = [tensors[p] for p in row.data_columns if shows and not per_row]
        self._columns: dict[Variable, TensorVariable] = {}
        self._minibatches: dict[Variable, TensorVariable] = {}
        for placeholder, column in row.data_columns.items() if per_row else ():
            shape = [None if a == column.axis else n for a, n in enumerate(placeholder.type.shape)]
            tensor = with_shape(tensors[placeholder], shape)
            block = column.value.type.shape
            if row.containers[placeholder].is_minibatch and tensor.ndim == 1:
                self._minibatches[column.value] = tensors[placeholder]
            self._columns[column.value] = rows_first(
                _with_nan(tensor), column.axis, block[column.axis]
            )
        self._conditions = [pt.all(condition) for condition in self._requirements()]

    def count(self, fixed: int) -> TensorVariable:
        """The number of rows."""
        column = next(iter(self._columns.values()), None)
        return pytensor.shared(np.int64(fixed), "n_rows") if column is None else column.shape[0]

    def checked(self, tensor: TensorVariable) -> TensorVariable:
        """The tensor, or an error where the containers hold what the graph would misread."""
        return _CHANGED(tensor, *self._conditions) if self._conditions else tensor

    def _requirements(self) -> Iterator[TensorVariable]:
        row = self._analysis.row
        graphs = [~lookup.is_outside for lookup in lookups(row, self._analysis.target.classes)]
        graphs += [assertion.graph for assertion in row.assertions]
        graphs += [~pt.isnan(column.value) for column in row.covariates]
        graphs += [
            ~pt.isnan(site.observed) for site in self.sites if not _has_plain_gaps(site, row)
        ]
        for graph in graphs:
            if set(free_inputs([graph])) <= {*self._columns, *self.settings}:
                yield self._of_containers(graph)
        if self._fixed:
            yield _is_as_now(self._fixed)

    def _of_containers(self, graph: TensorVariable) -> TensorVariable:
        stacks = {value: stack_of(value) for value in self._columns}
        tensors = {stacks[value]: tensor for value, tensor in self._columns.items()}
        return substitute(lower([batch(graph, stacks)])[0], tensors | self.settings)

    def minibatch_of(self, site: Site) -> TensorVariable | None:
        """The site's data if it is a minibatch as it comes, which PyMC can store in a trace."""
        return self._minibatches.get(site.observed)

    def raw(self, site: Site) -> TensorVariable:
        """A site's data, rows first, with NaN for gaps."""
        return _with_nan(self._of_containers(site.observed))

    def inputs_of(self, part: Part) -> dict[Variable, TensorVariable]:
        """What stands for each input of the part that follows a per-row container."""
        inputs = part.inputs
        rows = dict(self._columns)
        whole = {}
        for site in self.sites:
            data = self.raw(site)
            missing = pt.isnan(data)
            if site in inputs.centres:
                count = pt.maximum((~missing).sum(axis=0), 1)
                whole[inputs.centres[site]] = pt.switch(missing, 0.0, data).sum(axis=0) / count
            if site in inputs.masks:
                rows[inputs.masks[site]] = ~missing
                data = pt.switch(missing, inputs.rows[site.value][0], data)
            rows[site.value] = data
        stacked = {stack: rows[leaf] for leaf, stack in part.stacks.items() if leaf in rows}
        return {
            placeholder: with_shape(tensor.astype(placeholder.dtype), placeholder.type.shape)
            for placeholder, tensor in (stacked | whole).items()
        }


def _with_nan(data: TensorVariable) -> TensorVariable:
    if data.dtype in ("int32", "int64"):
        return pt.switch(pt.eq(data, np.iinfo(data.dtype).min), np.nan, data.astype("float64"))
    return data if data.dtype.startswith("float") else data.astype("float64")


def unchanged(tensor: TensorVariable, containers: Sequence[Variable]) -> TensorVariable:
    """The tensor, or an error once these containers no longer hold what they hold now."""
    return _CHANGED(tensor, _is_as_now(containers)) if containers else tensor


def _is_as_now(containers: Sequence[Variable]) -> TensorVariable:
    now = pt.concatenate([as_plain_tensor(x).astype("float64").ravel() for x in containers])
    then = pytensor.shared(np.array(Interpreter()(lowered(now))), f"{containers[0].name}_as_built")
    first = now[: then.shape[0]]
    second = then[: now.shape[0]]
    is_same = pt.eq(first, second) | (pt.isnan(first) & pt.isnan(second))
    return pt.all(is_same) & pt.eq(now.shape[0], then.shape[0])
