"""Refuse data that the model would misread: bad codes, gaps in covariates and failed assertions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import constant, free_inputs, substitute
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.graph.taint import tainted
from pymc_discpost.rows.structure import RowArray, RowModel, Term
from pymc_discpost.rows.table import Table


@dataclass(frozen=True)
class Lookup:
    """An `index`, computed from the data `sources`, that picks along an axis of `base`."""

    term: Term
    result: TensorVariable
    axis: int
    index: TensorVariable
    sources: list[Variable]

    @property
    def base(self) -> TensorVariable:
        return self.result.owner.inputs[0]

    @property
    def size(self) -> int:
        return self.base.type.shape[self.axis]

    @property
    def is_outside(self) -> TensorVariable:
        return (self.index < 0) | (self.index >= self.size)


def lookups(row: RowModel, classes: range = range(0)) -> Iterator[Lookup]:
    """Every index that the data decide. One that also reads the class is taken at both ends."""
    data = {*row.containers, *(array.value for array in row.features + row.covariates)}
    target = row.target.value
    for term in row.terms:
        for node in toposort([term.graph]):
            for axis, index in enumerate(node.inputs[1:] if isinstance(node.op, Gather) else ()):
                leaves = free_inputs([index])
                sources = [leaf for leaf in leaves if leaf in data]
                if not sources or not set(leaves) <= data | {target}:
                    continue
                each = [index]
                if target in leaves:
                    ends = [classes[0], classes[-1]] if classes else []
                    labels = [constant(np.full(target.type.shape, k), target.dtype) for k in ends]
                    each = [substitute(index, {target: label}) for label in labels]
                yield from (Lookup(term, node.outputs[0], axis, x, sources) for x in each)


def check_table(row: RowModel, classes: range, table: Table) -> None:
    """Raise `DataError` at the first value that the model cannot read as it was meant."""
    for column in row.covariates:
        if column.value in (holder := table.holder(column)).gaps:
            marks = pt.tensor(dtype="bool", shape=column.value.type.shape)
            gaps = holder.gaps[column.value]
            extra = table.with_array(replace(column, value=marks), gaps, np.zeros_like(gaps))
            for term in row.terms:
                if (where := _first_read(row, extra, term, {column.value: marks})) is not None:
                    raise DataError(
                        f'"{column.name}" has a gap in row {where!r}, but the model has no '
                        "distribution for it, so the gap cannot be marginalised. Fill it, or "
                        "observe it as a random variable and use that variable in the model."
                    )
    for column, training in row.frozen.items():
        _check_unchanged(row, table, column, training)
    for assertion in row.assertions:
        _check_assertion(assertion, table.by_observation(assertion.observations))
    for lookup in lookups(row, classes):
        _check_lookup(row, table, lookup)


def _check_unchanged(row: RowModel, table: Table, column: RowArray, training: np.ndarray) -> None:
    values = table.holder(column).values
    numbers = values.get(column.observations.number if column.observations else row.row_number)
    if numbers is None or not np.array_equal(values[column.value], training[numbers]):
        raise DataError(
            f'The model reads "{column.name}" across its entries, together with a parameter or a '
            "plain array, so it cannot be replaced. Index the data first, by a pm.Data: write "
            f"b * {column.name}[first], not (b * {column.name})[first]."
        )


def _check_assertion(assertion: Term, table: Table) -> None:
    holds = table.evaluate(assertion.graph)
    if holds is not None and not holds.all():
        position = np.argwhere(~holds.astype(bool))[0]
        raise DataError(
            f"{_values(table, free_inputs([assertion.graph]), position)} in row "
            f"{table.name_of(position[0])}, which fails the model's check: {assertion.name}"
        )


def _check_lookup(row: RowModel, table: Table, lookup: Lookup) -> None:
    """NumPy would read -1, which is pandas' code for an unknown level, as the last level."""
    level = table.by_observation(lookup.term.observations)
    size = lookup.size
    picks = level.evaluate(lookup.index)
    if picks is None or not (outside := (picks < 0) | (picks >= size)).any():
        return
    trailing = lookup.result.ndim - lookup.index.ndim
    marks = pt.alloc(pt.shape_padright(lookup.is_outside, trailing), *lookup.result.type.shape)
    can_be_computed = -size <= picks.min() and picks.max() < size
    if can_be_computed and _first_read(row, table, lookup.term, {lookup.result: marks}) is None:
        return  # As in switch(code < 0, 0, effect[code]).
    position = np.argwhere(outside)[0]
    is_effect = not set(row.parameters.values()).isdisjoint(ancestors([lookup.base]))
    is_code = {column.value for column in row.covariates} & set(lookup.sources)
    raise DataError(
        f"{_values(level, lookup.sources, position)}, which is out of range: it picks entry "
        f"{picks[tuple(position)]} of {size}, and these run from 0 to {size - 1}. Use the training "
        "data's codes."
        + (
            " For a group that the fit has not seen, use a code past the last and pass "
            "new_groups=True."
            if is_effect and is_code
            else ""
        )
    )


def _values(table: Table, leaves: list[Variable], position: np.ndarray) -> str:
    def value(leaf: Variable) -> float:
        if leaf not in table.values:
            return table.settings[leaf].flat[0]
        cells = table.values[leaf][position[0]]
        is_alike = cells.ndim == len(position) - 1 and np.all(position[1:] < cells.shape)
        return cells[tuple(position[1:])] if is_alike else cells.flat[0]

    return " and ".join(f'"{leaf.name}" holds {value(leaf):g}' for leaf in leaves)


def _first_read(
    row: RowModel, table: Table, term: Term, marked: Mapping[Variable, TensorVariable]
) -> object | None:
    """The name of the first row in which a term that counts can depend on a marked cell."""
    level = table.by_observation(term.observations)
    known = {*level.values, *level.settings} - {row.target.value}
    known -= {site.value for site in row.features if site.is_parent and site.value in level.gaps}
    if (mask := tainted(term.graph, marked, known)) is None:
        return None
    is_read = level.evaluate(mask)
    assert is_read is not None
    site = next((s for s in row.features if s.logp is term.graph and not s.is_parent), None)
    if site is not None:
        seen = ~level.gaps_of(site)
        seen = seen.any(axis=site.event_axes)
        is_read = is_read & seen.reshape(seen.shape + (1,) * (is_read.ndim - seen.ndim))
    return level.index[np.argwhere(is_read)[0, 0]] if is_read.any() else None
