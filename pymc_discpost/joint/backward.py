"""Draw a row's latents, gaps and target from their posterior, given the cells that are seen."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.graph.batch import batch_all
from pymc_discpost.graph.edit import broadcast_to
from pymc_discpost.joint.marginals import elimination
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.marginals.reduction import Reduction
from pymc_discpost.joint.marginals.unknown import LogTerm
from pymc_discpost.joint.matrix import with_target
from pymc_discpost.joint.parts import Builder, Part, build_parts
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.rows.structure import RowModel, Site
from pymc_discpost.rows.table import Table


def build_sampler(
    analysis: Analysis,
    table: Table,
    integration: Integration,
    wanted: Callable[[RowModel], Sequence[TensorVariable]],
    live: Collection[Site] = (),
    copies: int | None = None,
    last: Collection[str] = (),
) -> list[Part]:
    """Parts whose outputs are the log density of what is seen, then the `wanted` graphs at a draw.

    Labels count where the table has them. With `copies`, the outputs have an axis for that many
    draws. Those share their nodes, so they cost little more than one but are not independent.
    The features named in `last` are read by nothing, and their gaps are drawn given all the rest.
    """

    def build(builder: Builder) -> list[TensorVariable]:
        density = RowDensity(
            builder.analysis, builder.inputs, builder.rule, "as given", use_kernels=False
        )
        reduction = builder.reduce(density.terms, density.unknowns, drawn=True)
        row = builder.analysis.row
        graphs = [density.indexed(graph) for graph in wanted(row)]
        total = elimination.total(reduction.factors)
        leaves = [x for x in row.sites if x.name in last and builder.inputs.gaps(x) is not None]
        if copies is None:
            return [total, *_drawn(builder, density, reduction, graphs, leaves)]
        stacks = {}

        def noise(shape: tuple[int, ...]) -> TensorVariable:
            one = pt.tensor(dtype="float64", shape=shape)
            stacks[one] = builder.noise((copies, *shape))
            return one

        drawn = batch_all([total, *reduction.drawn(graphs, noise)], stacks)
        return [broadcast_to(x, (copies, *x.type.shape[1:])) for x in drawn]

    # Fixed nodes would be all that a draw could be.
    refinement = min(integration.refinement, 2)
    following = Integration(following="all", refinement=refinement, splits=integration.splits)
    table = table if analysis.row.target.observed is None else with_target(analysis, table)
    return build_parts(analysis, table, following, build, live=live)


def _drawn(
    builder: Builder,
    density: RowDensity,
    reduction: Reduction,
    graphs: list[TensorVariable],
    leaves: list[Site],
) -> list[TensorVariable]:
    """The graphs at a draw. Taking the `leaves` apart spares an integral within the others."""
    choices = [density.choice(site, None) for site in leaves]
    priors = [density.indexed(x) for choice in choices for x in (choice.value, choice.log_weight)]
    found = iter(reduction.drawn([*priors, *graphs], builder.noise))
    filled = {}
    for site, choice in zip(leaves, choices, strict=True):
        value = next(found)
        prior = LogTerm(next(found), frozenset([site.name]))
        [value] = builder.reduce([prior], choice.unknowns, drawn=True).drawn([value], builder.noise)
        seen = builder.inputs.seen(site)
        filled[site.value] = pt.switch(seen, site.value, value.astype(site.value.dtype))
    return [filled.get(graph, drawn) for graph, drawn in zip(graphs, found, strict=True)]


def target_as_latent(analysis: Analysis, table: Table) -> tuple[Analysis, Table]:
    """The same rows, as if their target had never been observed."""
    row = analysis.row
    value = analysis.row.target.value
    sites = [replace(site, observed=None) if site is row.target else site for site in row.sites]
    values, gaps = (
        {x: a for x, a in each.items() if x is not value} for each in (table.values, table.gaps)
    )
    return replace(analysis, row=row.with_sites(sites)), replace(table, values=values, gaps=gaps)
