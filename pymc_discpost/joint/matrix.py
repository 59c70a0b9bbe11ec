"""Build the graph of L, from which all else follows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial, singledispatch

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.analysis.target import Classes, Quantity, Target
from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.joint.kernels.feature import restore_infinity
from pymc_discpost.joint.marginals import elimination
from pymc_discpost.joint.marginals.collapse import connected
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.marginals.monte_carlo import MonteCarlo
from pymc_discpost.joint.marginals.normal_mass import log_normal_mass
from pymc_discpost.joint.marginals.reduction import highest_orders
from pymc_discpost.joint.marginals.unknown import Unknown
from pymc_discpost.joint.parts import Builder, Part, build_parts
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.table import Table


@dataclass(frozen=True)
class Joint:
    """L = varying + common[:, None], which are the two outputs of each of its `parts`.

    `varying` has a column for each class. For a target without classes it has one, log p(t | x) at
    the row's own t, and then `common` is log p(x).
    """

    analysis: Analysis
    table: Table
    parts: list[Part]

    @property
    def paths(self) -> dict[str, str]:
        """In words, how each feature is computed."""
        return {name: how for part in self.parts for name, how in part.built.paths.items()}

    @property
    def removals(self) -> dict[str, str]:
        """In words, how each latent and gap is removed."""
        return {name: how for part in self.parts for name, how in part.built.removals.items()}

    @property
    def orders(self) -> dict[str, int]:
        """The nodes of each variable that is removed approximately."""
        return highest_orders(part.built.orders for part in self.parts)

    @property
    def is_monte_carlo(self) -> bool:
        return any(part.built.is_monte_carlo for part in self.parts)

    def take(self, rows: np.ndarray) -> "Joint":
        """The same graphs, for some sorted rows."""
        parts = [part.take(rows) for part in self.parts if np.isin(part.group.rows, rows).any()]
        return Joint(self.analysis, self.table.take(rows), parts)

    def inputs(self, *, margin: bool) -> set[Variable]:
        """The placeholders that the conditional reads, and with `margin` those of p(x) too."""
        return set(free_inputs(x for part in self.parts for x in part.outputs[: 1 + margin]))


def build_joint(
    analysis: Analysis,
    table: Table,
    integration: Integration,
    *,
    live: Collection[Site] = (),
    reusable: bool = False,
    differentiated: bool = False,
) -> Joint:
    """Build L for a table, and for its gaps; the options are those of `build_parts`."""
    analysis = analysis.for_table(table)
    filled = with_target(analysis, table)
    totals = partial(_totals, analysis.target)
    parts = build_parts(
        analysis,
        filled,
        integration,
        totals,
        live=live,
        reusable=reusable,
        differentiated=differentiated,
    )
    return Joint(analysis, table, [_as_two(analysis.target, part) for part in parts])


def with_target(analysis: Analysis, table: Table) -> Table:
    """The table with a gap for each row's target, if it has no labels at all."""
    target = analysis.row.target
    if target.value in table.values:
        return table
    valid = np.repeat(analysis.table.values[target.value][:1], len(table), axis=0)
    return table.with_array(target, valid, np.ones(valid.shape, bool))


def _totals(target: Target, builder: Builder) -> list[TensorVariable]:
    density = RowDensity(builder.analysis, builder.inputs, builder.rule)
    totals = _reduce(target, builder, density)
    builder.paths |= density.paths
    builder.removals = density.removals | builder.removals
    return [restore_infinity(x.astype("float64")) for x in totals]


@singledispatch
def _reduce(kind: Target, builder: Builder, density: RowDensity) -> list[TensorVariable]:
    """Remove a row's unknowns. The last of the totals is of the terms that the target misses."""
    raise NotImplementedError(type(kind))


@_reduce.register
def _by_class(kind: Classes, builder: Builder, density: RowDensity) -> list[TensorVariable]:
    assert density.label is not None
    factors = builder.reduce(density.terms, density.unknowns, [density.label]).factors
    varying = elimination.total_by_state([f for f in factors if f.plates], density.label)
    return [varying, elimination.total([f for f in factors if not f.plates])]


@_reduce.register
def _with_and_without_target(
    kind: Quantity, builder: Builder, density: RowDensity
) -> list[TensorVariable]:
    """Three totals: of the terms linked to the target, at its value and integrated; of the rest."""
    target = builder.analysis.row.target
    itself = Unknown(target.name, target.value)
    [group] = [g for g in connected(density.terms, [itself, *density.unknowns]) if itself in g]
    terms = [term for term in density.terms if reads(term.graph, [u.index for u in group])]
    terms += [term for term in density.terms if target.name in term.names and term not in terms]
    linked = [unknown for unknown in density.unknowns if unknown in group]
    removed, choice = density.without_target(terms)
    builder.removals |= {target.name: choice.how} if choice.how else {}
    others = [term for term in density.terms if term not in terms]
    problems = [
        (terms, linked),
        (removed, linked + choice.unknowns),
        (others, [unknown for unknown in density.unknowns if unknown not in group]),
    ]
    reductions = [builder.reduce(*problem) for problem in problems]
    at_value, margin, common = (elimination.total(x.factors) for x in reductions)
    if (within := builder.inputs.table.within) is None:
        return [at_value, margin, common]
    exact = log_normal_mass(target, choice, reductions[1], builder.inputs, density.values)
    if exact is not None:
        return [at_value, margin + exact, margin, common]
    bounded, choice = density.without_target(terms, bounded=True)
    removals = dict(builder.removals)
    mass = elimination.total(builder.reduce(bounded, linked + choice.unknowns).factors)
    builder.removals |= removals
    is_narrowed = builder.inputs.per_row(kind.is_narrowed(within))
    return [at_value, pt.switch(is_narrowed, mass, margin), margin, common]


@singledispatch
def _as_two(kind: Target, part: Part) -> Part:
    """The outputs that `Joint` describes, with any Monte Carlo samples averaged."""
    return replace(part, outputs=_averaged(part, *part.outputs))


@_as_two.register
def _conditional_and_margin(kind: Quantity, part: Part) -> Part:
    *totals, common = part.outputs
    if part.built.is_monte_carlo:
        stacked, common = _averaged(part, pt.stack(pt.broadcast_arrays(*totals), 1), common)
        totals = [stacked[:, column] for column in range(len(totals))]
    *known, margin = totals
    columns = [pt.shape_padright(total - margin) for total in known]
    varying = pt.concatenate(pt.broadcast_arrays(*columns), axis=1) if columns[1:] else columns[0]
    return replace(part, outputs=[varying, margin + common])


def _averaged(part: Part, columns: TensorVariable, common: TensorVariable) -> list[TensorVariable]:
    if isinstance(rule := part.built.rule, MonteCarlo) and rule.noise:
        return [rule.average(columns + common[:, None]), pt.zeros(1, "float64")]
    return [columns, common]
