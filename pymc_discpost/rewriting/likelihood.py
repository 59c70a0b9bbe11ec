"""Add the conditional and the margin to a model that holds the prior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.compat.graphs import observe, remove_variables
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.dims import as_plain_tensor
from pymc_discpost.graph.edit import substitute, with_shape
from pymc_discpost.graph.ops.named import named_in
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.rewriting.bounds import refuse_empty_bounds
from pymc_discpost.rewriting.class_given_row import LABEL_DTYPE
from pymc_discpost.rewriting.coupling import margin_name, tie_name, tied_copies
from pymc_discpost.rewriting.live import LiveData, can_be_live, unchanged
from pymc_discpost.rewriting.record import Recorded, Rewrite, with_parameters
from pymc_discpost.rewriting.statistics import Statistics, check_memory
from pymc_discpost.rewriting.target_given_row import Sources, target_given_row
from pymc_discpost.rewriting.weights import row_weights, weighted
from pymc_discpost.rows.draws import current_variable
from pymc_discpost.rows.hiding import in_every_way
from pymc_discpost.rows.structure import RowModel
from pymc_discpost.rows.table import Table


def add_likelihood(
    model: pm.Model, rewrite: Rewrite, table: Table, find: Callable[[Variable], Variable]
) -> None:
    """Add the likelihood of these rows in place of any that it has. `find` gives its containers."""
    analysis = replace(rewrite.analysis.for_table(table), table=table)
    name = analysis.row.target.name
    is_live = rewrite.follows_data and can_be_live(analysis, table)
    read = replace(analysis, row=_reading_deterministics(analysis, model, find))
    row = read.row
    live = LiveData(read, find, per_row=is_live, shows=rewrite.follows_data)
    joint = build_joint(
        read,
        in_every_way(row, table),
        rewrite.integration,
        live=live.sites,
        reusable=rewrite.reusable,
        differentiated=True,
    )
    check_memory(joint.parts, row)
    refuse_empty_bounds(analysis, table, rewrite.integration)
    statistics = Statistics(row, live, len(joint.table))
    labels = _labels(read, table, live)

    parameters = {p: _tensor(model, n, p) for n, p in row.parameters.items() if p in row.inputs}
    copies = {}
    if rewrite.tie is not None:
        needed = {
            x.name for x in ancestors(parameters.values(), model.free_RVs) if x in model.free_RVs
        }
        copies = tied_copies(model, needed, rewrite.tie, len(table))
    of_margin = {p: substitute(tensor, copies) for p, tensor in parameters.items()}

    tied = {part(rv.name) for rv in copies for part in (margin_name, tie_name)}
    containers = {
        p: replace(c, live=find(c.live), whole=find(c.whole)) for p, c in row.containers.items()
    }
    record = replace(
        rewrite,
        model=None,
        analysis=replace(analysis, row=replace(analysis.row, containers=containers)),
        replaced=frozenset({name} | tied | ({margin_name(name)} if rewrite.weight else set())),
        is_live=is_live,
    )
    weights = row_weights(table, name)
    marked = Recorded(record)(weights)
    if rewrite.follows_data and rewrite.within:
        marked = unchanged(marked, [model[bound] for bound in rewrite.within.containers])
    sources = Sources(joint, rewrite.integration, statistics, live, parameters, labels, marked)
    rv, conditional, margin = target_given_row(analysis.target, sources)

    was_rewritten = rewrite.model is model
    if rewrite.weight and margin_name(name) in model.named_vars and not was_rewritten:
        raise ModelError(f'The rewrite needs the name "{margin_name(name)}". Rename that variable.')
    remove_variables(
        model, {name, margin_name(name)} & rewrite.replaced if was_rewritten else set()
    )
    dims = (rewrite.row_dim,) if rewrite.follows_data and rewrite.row_dim else None
    total_size = row.total_size if rewrite.follows_data else None
    scale = total_size / labels.shape[0] if total_size else 1.0
    if rewrite.as_potential:
        pm.Potential(name, scale * conditional, model, dims)
    else:
        rv.name = name
        observe(model, rv, labels, dims, total_size)
    if rewrite.weight:
        [margin] = statistics.at([margin], of_margin)
        pm.Potential(
            margin_name(name), rewrite.weight * scale * weighted(weights, margin), model, dims
        )


def _reading_deterministics(
    analysis: Analysis, model: pm.Model, find: Callable[[Variable], Variable]
) -> RowModel:
    """The row model that reads the model's own Deterministics, so that `pm.do` reaches it."""
    row = analysis.row
    per_row = {find(row.containers[placeholder].whole) for placeholder in row.data_columns}
    names = {n for n in named_in(t.graph for t in row.terms).values() if n in model.named_vars}
    names = {name for name in names if per_row.isdisjoint(ancestors([model[name]]))}
    return with_parameters(row, names, analysis.table.settings)


def _tensor(model: pm.Model, name: str, placeholder: TensorVariable) -> TensorVariable:
    tensor = as_plain_tensor(current_variable(model, name)).astype(placeholder.dtype)
    return with_shape(tensor, placeholder.type.shape)


def _labels(analysis: Analysis, table: Table, live: LiveData) -> TensorVariable:
    """What the target observes. A gap is NaN, or else one below the first label."""
    target = analysis.row.target
    labels = analysis.labels(table)
    name = f"{target.name}_labels"
    has_gaps = np.isnan(labels).any()
    if target in live.sites and not has_gaps and (batch := live.minibatch_of(target)) is not None:
        return batch
    if not target.is_discrete:
        return (
            live.raw(target).dimshuffle(0)
            if target in live.sites
            else pytensor.shared(labels, name)
        )
    unlabelled = analysis.target.unlabelled
    dtype = LABEL_DTYPE if analysis.target.classes else "float64"
    if target in live.sites:
        given = live.raw(target).dimshuffle(0)
        tensor = pt.switch(pt.isnan(given), unlabelled, given).astype(dtype)
    else:
        tensor = pytensor.shared(np.nan_to_num(labels, nan=unlabelled).astype(dtype), name)
    if not has_gaps or any(c.is_minibatch for c in analysis.row.containers.values()):
        return tensor
    # PyMC takes entries that were set like this to be masked, and so ArviZ gets NaN for them.
    return tensor[pt.eq(tensor, unlabelled).nonzero()[0]].set(unlabelled)
