"""Build any one-row graphs for a table, and give them the axis of its rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.marginals.monte_carlo import MonteCarlo
from pymc_discpost.joint.marginals.quadrature import CAPS, Quadrature
from pymc_discpost.joint.marginals.reduction import (
    NoMargin,
    OverBudget,
    Reduction,
    highest_orders,
    reduce_terms,
)
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown
from pymc_discpost.joint.padding import Padded, padded_groups
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.table import Table


@dataclass
class Builder:
    """What building one-row graphs needs, and a record of how it went.

    Attributes
    ----------
    noises
        Placeholders for uniform numbers, which are new for each row and draw.
    paths, removals
        In words: how each feature is computed, and how each latent and gap is removed.
    orders, largest
        The nodes of each variable that is removed approximately, and the most joint states.
    """

    analysis: Analysis
    inputs: Inputs
    quadrature: Quadrature
    rule: Quadrature | MonteCarlo
    noises: list[TensorVariable] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)
    removals: dict[str, str] = field(default_factory=dict)
    orders: dict[str, int] = field(default_factory=dict)
    largest: int = 1

    def noise(self, shape: tuple[int, ...]) -> TensorVariable:
        self.noises.append(pt.tensor("noise", dtype="float64", shape=shape))
        return self.noises[-1]

    def reduce(
        self,
        terms: list[LogTerm],
        unknowns: list[Unknown],
        kept: Sequence[Unknown] = (),
        *,
        drawn: bool = False,
    ) -> Reduction:
        """Remove the unknowns, in a way that suits drawing them if they are to be `drawn`."""
        noise = self.noise if drawn else None
        reduction = reduce_terms(terms, unknowns, self.inputs, self.quadrature, kept, noise)
        self.removals |= reduction.methods
        self.orders = highest_orders([self.orders, reduction.orders])
        self.largest = max(self.largest, reduction.largest)
        return reduction

    @property
    def is_monte_carlo(self) -> bool:
        return isinstance(self.rule, MonteCarlo) and bool(self.rule.noise)


@dataclass(frozen=True)
class Part:
    """`outputs` for a `group` of rows, as graphs of the parameters and of `stacks`.

    For each one-row placeholder that they read, `stacks` has the placeholder of all the rows. An
    output that is the same for every row has length 1.
    """

    group: Padded
    built: Builder
    outputs: list[TensorVariable]
    stacks: dict[Variable, Variable]

    @property
    def inputs(self) -> Inputs:
        return self.built.inputs

    def take(self, rows: np.ndarray) -> "Part":
        """The same graphs, for those of its rows that are among some sorted `rows` of the table."""
        within = np.flatnonzero(np.isin(self.group.rows, rows))
        inputs = self.inputs.take(within)
        positions = {key: places[within] for key, places in self.group.positions.items()}
        group = Padded(
            np.searchsorted(rows, self.group.rows[within]),
            self.group.analysis,
            inputs.table,
            positions,
        )
        return replace(self, group=group, built=replace(self.built, inputs=inputs))


def build_parts(
    analysis: Analysis,
    table: Table,
    integration: Integration,
    build: Callable[[Builder], Sequence[TensorVariable]],
    *,
    live: Collection[Site] = (),
    reusable: bool = False,
    differentiated: bool = False,
) -> list[Part]:
    """Call `build` for each group of rows; see `Inputs` for `live` and `reusable`.

    Graphs that are not to be `differentiated` are quicker, and their gradient may be NaN.
    """

    def part(group: Padded, cap: int | None, stuck: tuple[str, ...] = ()) -> Part:
        quadrature = Quadrature(integration, cap, differentiated)
        rule = (
            MonteCarlo(is_differentiated=differentiated)
            if integration.method == "monte_carlo"
            else quadrature
        )
        inputs = Inputs(
            group.analysis.row, group.table, live, reusable=reusable, without_closed_form=stuck
        )
        builder = Builder(group.analysis, inputs, quadrature, rule)
        try:
            outputs = build(builder)
        except NoMargin as error:
            if error.name in stuck:
                raise
            return part(group, cap, (*stuck, error.name))
        read = [x for x in free_inputs(outputs) if x in inputs.rows or x in builder.noises]
        stacks = {leaf: _stack(leaf, inputs) for leaf in read}
        return Part(group, builder, batch_all(outputs, stacks), stacks)

    def within_budget(group: Padded) -> Part:
        *caps, lowest = CAPS if integration.order is None else [None]
        for cap in caps:
            try:
                return part(group, cap)
            except OverBudget:
                continue
        return part(group, lowest)

    return [within_budget(group) for group in padded_groups(analysis, table)]


def _stack(placeholder: Variable, inputs: Inputs) -> Variable:
    is_dense = isinstance(inputs.rows.get(placeholder, np.zeros(0)), np.ndarray)
    if is_dense or placeholder in inputs.table.values:
        return stack_of(placeholder)
    from pytensor.sparse import SparseTensorType

    return SparseTensorType("csr", placeholder.dtype)()
