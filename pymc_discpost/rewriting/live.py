"""Tie L to `pm.Data` and `pm.Minibatch`, so that the rewritten model follows their values."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.analysis.slicer import rows_first
from pymc_discpost.analysis.variables import as_plain_tensor
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.edit import reads, substitute, with_shape
from pymc_discpost.graph.lower import lower
from pymc_discpost.joint.matrix import Joint
from pymc_discpost.rows.structure import RowModel, Site
from pymc_discpost.rows.support import finite_support
from pymc_discpost.rows.table import Table


def can_be_live(analysis: Analysis) -> bool:
    """Whether the graph of L would hold for other values of the per-row containers."""
    row, table = analysis.row, analysis.table
    obstacles = [site.name for site in row.sites if _is_tied_to_its_rows(site, row, table)]
    if any(container.is_minibatch for container in row.containers.values()):
        if any(reads(term, [row.row_number]) for term in row.terms.values()):
            obstacles.append("a plain array")
        if obstacles:
            raise ModelError(
                f'pm.Minibatch cannot be used with "{obstacles[0]}", whose gaps, bounds or entries '
                "are arranged for fixed rows. Pass every per-row array through the one "
                "pm.Minibatch call, or fit to all the rows."
            )
    return bool(row.data_columns) and not obstacles


def _is_tied_to_its_rows(site: Site, row: RowModel, table: Table) -> bool:
    if site.observed is None or site is row.target or (site.is_parent and site.value in table.gaps):
        fixed = Table(table.index[:1], {}, {}, {})
        if site.is_discrete and finite_support(site.distribution, fixed.evaluate) is None:
            return True
    if not isinstance(site.observed, Variable):
        return False
    has_plain_gaps = site is row.target or (site.is_cellwise and not site.is_parent)
    return reads(site.observed, [row.row_number]) or (
        site.value in table.gaps and not has_plain_gaps
    )


class LiveData:
    """Symbolic values, read from the containers, for the inputs that depend on them."""

    def __init__(self, row: RowModel, copy: Callable[[Variable], Variable], per_row: bool) -> None:
        tensors = {p: as_plain_tensor(copy(c.live)) for p, c in row.containers.items()}
        self.settings = {p: with_shape(tensor, p.type.shape) for p, tensor in tensors.items()}
        self.sites = [s for s in row.sites if per_row and isinstance(s.observed, Variable)]
        self._columns: dict[Variable, TensorVariable] = {}
        self._minibatches: dict[Variable, TensorVariable] = {}
        for placeholder, column in row.data_columns.items() if per_row else ():
            shape = [None if a == column.axis else n for a, n in enumerate(placeholder.type.shape)]
            tensor, block = with_shape(tensors[placeholder], shape), column.value.type.shape
            if row.containers[placeholder].is_minibatch and tensor.ndim == 1:
                self._minibatches[column.value] = tensors[placeholder]
            self._columns[column.value] = rows_first(tensor, column.axis, block[column.axis])

    def minibatch_of(self, site: Site) -> TensorVariable | None:
        """The site's data if it is a minibatch as it comes, which PyMC can store in a trace."""
        return self._minibatches.get(site.observed)

    def raw(self, site: Site) -> tuple[TensorVariable, TensorVariable]:
        """A site's data, rows first, and where it is missing."""
        stacks = {value: stack_of(value) for value in self._columns}
        [graph] = lower([batch(site.observed, stacks)])
        tensors = {stacks[value]: tensor for value, tensor in self._columns.items()}
        data = substitute(graph, tensors | self.settings)
        if data.dtype.startswith("float"):
            return data, pt.isnan(data)
        is_wide = data.dtype in ("int32", "int64")
        return data, pt.eq(data, np.iinfo(data.dtype).min) if is_wide else pt.zeros_like(data, bool)

    def inputs_of(self, joint: Joint) -> dict[Variable, TensorVariable]:
        """What stands for each input of the joint that can change."""
        inputs, rows, whole = joint.inputs, dict(self._columns), {}
        for site in self.sites:
            data, missing = self.raw(site)
            if site in inputs.centres:
                count = pt.maximum((~missing).sum(axis=0), 1)
                whole[inputs.centres[site]] = pt.switch(missing, 0.0, data).sum(axis=0) / count
            if site in inputs.masks:
                rows[inputs.masks[site]] = ~missing
                data = pt.switch(missing, inputs.rows[site.value][0], data)
            rows[site.value] = data
        stacked = {stack: rows[leaf] for leaf, stack in joint.stacks.items() if leaf in rows}
        return self.settings | {
            placeholder: with_shape(tensor.astype(placeholder.dtype), placeholder.type.shape)
            for placeholder, tensor in (stacked | whole).items()
        }
