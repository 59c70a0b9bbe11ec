"""Build the graph of L, from which all else follows."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.kernels.feature import restore_infinity
from pymc_discpost.joint.marginals import budget, elimination
from pymc_discpost.joint.marginals.monte_carlo import MonteCarlo
from pymc_discpost.joint.marginals.plates import as_factors
from pymc_discpost.joint.marginals.quadrature import Quadrature
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.table import Table

Method = Literal["quadrature", "monte_carlo"]


@dataclass(frozen=True)
class Integration:
    """How continuous unknowns are removed."""

    method: Method = "quadrature"
    order: int | None = None
    budget: int = budget.BUDGET

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            raise ModelError(f"integration is {self.method!r}; use one of {get_args(Method)}.")
        is_whole = isinstance(self.order, int | np.integer)
        if self.order is not None and not (is_whole and self.order >= 2):
            raise ModelError(f"order is {self.order!r}; use an integer of 2 or more, or None.")


@dataclass(frozen=True)
class Joint:
    """L = varying + common[:, None], as graphs of the parameters and of `stacks`.

    Attributes
    ----------
    varying, common
        Of shapes (rows, classes) and (rows,). An axis that does not vary has length 1.
    stacks
        For each one-row placeholder that they read, the placeholder of all the rows.
    paths, removals
        In words: how each feature is computed, and how each latent and gap is removed.
    orders
        The nodes for each variable that quadrature integrates.
    """

    varying: TensorVariable
    common: TensorVariable
    inputs: Inputs
    stacks: dict[Variable, Variable]
    paths: dict[str, str]
    removals: dict[str, str]
    orders: dict[str, int]
    is_monte_carlo: bool


def build_joint(
    analysis: Analysis,
    table: Table,
    integration: Integration,
    *,
    live: Collection[Site] = (),
    reusable: bool = False,
) -> Joint:
    """Build L for a table, and for its gaps; see `Inputs` for `live` and `reusable`."""
    rule: Any = (
        MonteCarlo() if integration.method == "monte_carlo" else Quadrature(integration.order)
    )
    while True:
        row = RowDensity(analysis, Inputs(table, live, reusable), rule)
        factors, unknowns = as_factors(row.terms, [row.label, *row.unknowns], row.inputs)
        steps = elimination.plan(factors, [u for u in unknowns if u is not row.label])
        cap = budget.fitting_cap(steps) if rule == Quadrature() else None
        budget.check_budget(steps, cap, integration.budget)
        if cap is None:
            break
        rule = Quadrature(cap=cap)

    factors = elimination.eliminate(factors, steps)
    varying = elimination.total_by_state([f for f in factors if f.plates], row.label)
    common = elimination.total([f for f in factors if not f.plates])
    outputs = [restore_infinity(x.astype("float64")) for x in (varying, common)]
    read = [leaf for leaf in free_inputs(outputs) if leaf in row.inputs.rows]
    stacks = {leaf: _stack(leaf, row.inputs) for leaf in read}
    varying, common = batch_all(outputs, stacks)
    is_monte_carlo = isinstance(rule, MonteCarlo) and bool(rule.noise)
    if is_monte_carlo:
        varying, common = rule.average(varying + common[:, None]), pt.zeros(1, "float64")
    orders = {unknown.name: unknown.order for unknown in unknowns if unknown.order}
    return Joint(
        varying, common, row.inputs, stacks, row.paths, row.removals, orders, is_monte_carlo
    )


def _stack(placeholder: Variable, inputs: Inputs) -> Variable:
    if isinstance(inputs.rows[placeholder], np.ndarray) or placeholder in inputs.table.values:
        return stack_of(placeholder)
    from pytensor.sparse import SparseTensorType

    return SparseTensorType("csr", placeholder.dtype)()
