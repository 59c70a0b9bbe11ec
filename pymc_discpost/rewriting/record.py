"""What a rewritten model remembers, and how that is read back from the model as it now is.

The record is kept on an op in the likelihood's graph, so it survives whatever copies that graph.
Parameters and containers are found again by name.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor.rewriting.basic import register_canonicalize, register_useless

from pymc_discpost.analysis.analyse import Analysis, analyse
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import substitute
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.named import named_in
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.matrix import with_target
from pymc_discpost.rewriting.bounds import Bounds, with_bounds
from pymc_discpost.rows.alignment import as_index
from pymc_discpost.rows.arrays import current_value, fill_gaps
from pymc_discpost.rows.draws import Draws, current_variable, read_draws
from pymc_discpost.rows.hiding import with_ways
from pymc_discpost.rows.reading import full_name, new_table, training_table
from pymc_discpost.rows.structure import RowModel
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Fit, Values


@dataclass(frozen=True, eq=False)
class Rewrite:
    """The likelihood p(c | x, θ) p(x | θ′) ** `weight` of a `model`; θ′ is θ without a `tie`.

    Attributes
    ----------
    replaced
        The model's variables that make up this likelihood. All the rest is prior.
    latents
        As the user listed them.
    hide, within
        The masks of each way of hiding, and the bounds of the target.
    follows_data
        Whether the rows are those in the model's containers, and not a fixed choice of them.
    is_live
        Whether the graph, too, holds for other values of the per-row containers.
    reusable
        As in `Inputs`.
    original
        The model as the user wrote it, from which `verify` simulates.
    has_training_rows, has_fitted_prior
        Either may be False for a fit that was loaded into a model built on other rows.
    """

    model: pm.Model = field(repr=False)
    analysis: Analysis
    replaced: frozenset[str]
    integration: Integration
    latents: tuple[str, ...] | None = None
    weight: float = 1.0
    tie: float | None = None
    as_potential: bool = False
    hide: tuple[Mapping[str, np.ndarray], ...] = ()
    within: Bounds | None = None
    follows_data: bool = True
    is_live: bool = True
    reusable: bool = False
    original: pm.Model | None = field(default=None, repr=False)
    has_training_rows: bool = True
    has_fitted_prior: bool = True

    @property
    def prior_potentials(self) -> list[str]:
        return [x.name for x in self.model.potentials if x.name not in self.replaced]

    @property
    def row_dim(self) -> str | None:
        """The model's name for the axis of the rows."""
        row = self.analysis.row
        arrays = [
            x for x in [row.target, *row.sites, *row.data_columns.values()] if not x.observations
        ]
        dims = [x.axes[x.axis].dim for x in arrays if x.value.type.shape[x.axis] == 1]
        return next(filter(None, dims), None)

    def table(self) -> Table:
        """The training rows as they are now."""
        return self._training

    def require_training_rows(self, purpose: str) -> None:
        """Refuse if the rows only stand in for those of the fit."""
        if not self.has_training_rows:
            raise ModelError(
                f"{purpose} needs the training rows, and this fit was loaded with example=. Build "
                "the model on the training rows, and load it without."
            )

    def new_table(self, data: Mapping[str, Values], *, with_labels: bool = False) -> Table:
        """New rows, whose codes may be out of range."""
        containers = self.analysis.row.containers
        stored = self.analysis.table
        settings = {x: current_value(containers[x].whole).astype(x.dtype) for x in stored.settings}
        return new_table(self.analysis.row, data, settings, self.table, with_labels=with_labels)

    def draws(self, fit: Fit, stored_as: Callable[[str], str] = str) -> Draws:
        """The values of the parameters, matched to the model by label."""
        return read_draws(self.model, self.analysis.row, fit, stored_as)

    @cached_property
    def _training(self) -> Table:
        analysis = self.analysis
        stored = self.analysis.table
        row = analysis.row
        table = stored
        if row.containers and self.follows_data:
            table = with_target(analysis, training_table(row))
            is_stale = table.is_stale or (
                stored.weights is not None and len(stored.weights) != len(table)
            )
            table = replace(table, weights=stored.weights, is_stale=is_stale)
        elif row.containers:
            table = replace(
                table, settings={x: current_value(row.containers[x].whole) for x in table.settings}
            )
        if row.containers:
            analysis.check(table)
        names = as_index(self.model.coords.get(self.row_dim)) if self.follows_data else None
        if names is not None and len(names) == len(table):
            table = replace(table, index=names, is_named=True)
        table = self._relabelled(table)
        if self.follows_data and not table.is_stale:
            table = with_ways(row, table, self.hide)
            if self.within is not None:
                table = with_bounds(self.model, analysis, table, self.within)
        return table

    def _relabelled(self, table: Table) -> Table:
        """The rows with the labels that `pm.observe` gave them, if it did."""
        target = self.analysis.row.target
        rv = self.model.named_vars.get(target.name)
        if rv not in self.model.observed_RVs or _record_in([rv]) is None:
            return table
        given = self.model.rvs_to_values[rv]
        if not isinstance(given, Constant) and given not in self.model.data_vars:
            return table
        labels = current_value(given).astype(float).reshape(-1, *target.value.type.shape)
        labels[labels == self.analysis.target.unlabelled] = np.nan
        if len(labels) != len(table):
            raise ModelError(
                f'"{target.name}" observes {len(labels)} labels for {len(table)} rows.'
            )
        return replace(
            table.with_array(target, *fill_gaps(labels, target.value.dtype)), is_stale=False
        )


class Recorded(TypeCastingOp):
    """The identity, with the record of a rewrite on it. Compiling takes it out."""

    __props__ = ("record",)

    def __init__(self, record: Rewrite) -> None:
        self.record = record

    def make_node(self, value: Variable) -> Apply:
        return Apply(self, [value], [value.type()])


@register_useless
@register_canonicalize
@node_rewriter([Recorded])
def remove_the_record_of_a_rewrite(graph: FunctionGraph, node: Apply) -> list[Variable]:
    return node.inputs


def _record_in(variables: Iterable[Variable]) -> Rewrite | None:
    ops = (step.owner.op for step in ancestors(variables) if step.owner)
    return next((op.record for op in ops if isinstance(op, Recorded)), None)


def _record_of(model: pm.Model) -> Rewrite | None:
    return _record_in([*getattr(model, "observed_RVs", ()), *getattr(model, "potentials", ())])


def read_plain(
    model: pm.Model,
    target: str,
    latents: Iterable[str] | None = None,
    integration: Integration | None = None,
) -> Rewrite:
    """A model as the user wrote it, whose own posterior is the standard one."""
    if _record_of(model):
        raise ModelError(
            "This model has been rewritten already, and no longer holds the features' "
            "distributions. Pass the generative model."
        )
    listed = [latents] if isinstance(latents, str) else latents
    names = None if listed is None else tuple(getattr(x, "name", x) for x in listed)
    analysis = analyse(model, target, names)
    imputed = {f"{name}_{part}" for name in analysis.removed for part in ("observed", "unobserved")}
    return Rewrite(
        model,
        analysis,
        analysis.removed | imputed,
        integration or Integration(),
        names,
        original=model,
    )


def rewrite_of(
    model: pm.Model, target: str | None = None, latents: Iterable[str] | None = None
) -> Rewrite:
    """The record of a rewritten model, or a plain model read with this target."""
    record = _record_of(model)
    if record is None:
        observed = [rv.name.removesuffix("_observed") for rv in getattr(model, "observed_RVs", ())]
        if target is None and len(observed) > 1:
            raise ModelError(
                f"This model has not been rewritten, so its target is not known. Pass target=, "
                f"one of {observed}."
            )
        return read_plain(model, target or next(iter(observed), ""), latents)
    recorded = record.analysis.row.target.name
    if target is not None and full_name(getattr(target, "name", target), [recorded]) is None:
        raise ModelError(f'This model was rewritten for "{recorded}", not for "{target}".')
    return bound_to(model, record)


def bound_to(model: pm.Model, record: Rewrite) -> Rewrite:
    """The record, for the model as it now is."""
    return replace(
        record, model=model, analysis=replace(record.analysis, row=_bound(record, model))
    )


def known_target(model: pm.Model) -> str | None:
    """The target of a rewritten model."""
    record = _record_of(model)
    return record.analysis.row.target.name if record else None


def _bound(record: Rewrite, model: pm.Model) -> RowModel:
    """The row model with this model's containers, and with what `pm.do` has put in it."""
    row = record.analysis.row
    containers = {}
    for placeholder, container in row.containers.items():
        if container.name and container.name in model.named_vars:
            whole = current_variable(model, container.name)
            container = replace(
                container, whole=whole, live=container.live if container.is_minibatch else whole
            )
        containers[placeholder] = container
    named = set(named_in(term.graph for term in row.terms).values())
    changed = {name for name in named | row.inlined if _is_replaced(model, name)}
    if ignored := sorted(changed & row.inlined):
        raise ModelError(
            f'"{ignored[0]}" was replaced after the rewrite, but the likelihood computes it for '
            "itself, row by row. Apply pm.do to the generative model, and rewrite that."
        )
    return with_parameters(
        replace(row, containers=containers), changed, record.analysis.table.settings
    )


def _is_replaced(model: pm.Model, name: str) -> bool:
    if name not in model.named_vars:
        return False
    node = current_variable(model, name).owner
    return node is None or getattr(node.tag, "deterministic", None) != name


def with_parameters(
    row: RowModel, names: set[str], settings: Mapping[Variable, np.ndarray]
) -> RowModel:
    """The row model in which these Deterministics are parameters, and no longer computed."""
    parts = {
        part: name for part, name in named_in(t.graph for t in row.terms).items() if name in names
    }
    if not parts:
        return row
    placeholders = {
        name: pt.tensor(name, dtype=part.dtype, shape=part.type.shape)
        for part, name in parts.items()
    }
    evaluate = Interpreter({**row.probe, **settings})

    def edit(graph: Variable) -> Variable:
        named = named_in([graph]).items()
        return substitute(
            graph, {part: placeholders[name] for part, name in named if name in placeholders}
        )

    definitions = {placeholders[name]: part for part, name in parts.items()}
    return replace(
        row.edited(edit),
        parameters=row.parameters | placeholders,
        probe=row.probe | {x: evaluate(part) for x, part in definitions.items()},
        facts=replace(row.facts, definitions=row.facts.definitions | definitions),
    )
