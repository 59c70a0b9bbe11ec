"""Each feature's part in the log-odds of one class against another."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor.variable import TensorVariable
from scipy.cluster.hierarchy import DisjointSet

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import broadcast_to, constant
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import log_probabilities
from pymc_discpost.joint.parts import Builder, build_parts
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.queries.class_prior import prior_joint
from pymc_discpost.queries.results import by_row, classes_of, rows_for
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.screening import column_names
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Fit, RowData


def contributions(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    between: tuple[object, object] | None = None,
    target: str | None = None,
) -> xr.DataArray:
    """Give each feature's term in the log-odds of ``between[0]`` against ``between[1]``.

    The terms and the coord "baseline", which is the log-odds before any feature is seen, add up
    to the log-odds. All are means over the draws.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`.
    between : pair of classes, optional
        By default, the second class against the first.

    Returns
    -------
    xarray.DataArray
        With dims (row, feature), and 0 for a gap. The independent columns of a matrix are named as
        "x[age]". Features that a latent joins count as one, named as "x + y".

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Normal("x", pm.Normal("mu", shape=2)[c], 1, observed=[-1.2, 0.1, 0.8])
    >>> contributions(model, {"mu": [-1, 1]}, target="c").sel(feature="x").values.round(1)
    array([-2.4,  0.2,  1.6])
    """
    rewrite = rewrite_of(model, target)
    classes_of(rewrite.analysis, "contributions")
    table, draws = rows_for(rewrite, data), rewrite.draws(idata)
    names = rewrite.analysis.for_table(table).target.class_names
    between = (names[1], names[0]) if between is None else between
    if len(between) != 2 or not all(name in names for name in between):
        raise DataError(f"between is {between}; name two of the classes {list(names)}.")
    found = log_odds_terms(
        rewrite, table, draws, (names.index(between[0]), names.index(between[1]))
    )
    result = by_row(found.terms[0], "contribution", table, {"feature": found.names})
    return result.assign_coords(baseline=("row", found.baseline[0])).assign_attrs(
        between=list(between)
    )


@dataclass(frozen=True)
class LogOdds:
    """`terms` of shape (draws, rows, `names`), and the `baseline`, of shape (draws, rows)."""

    names: list[str]
    terms: np.ndarray
    baseline: np.ndarray


def log_odds_terms(
    rewrite: Rewrite, table: Table, draws: Draws, pair: tuple[int, int], keep_draws: bool = False
) -> LogOdds:
    """Take the log-odds of two classes apart. Unless `keep_draws`, there is one draw: the mean."""
    analysis, layouts = rewrite.analysis.for_table(table), {}
    integration, joint = accurate_joint(
        analysis, table, rewrite.integration, draws, "for these rows"
    )
    if joint.is_monte_carlo:
        raise ModelError(
            'integration="monte_carlo" averages all the features together. Use quadrature.'
        )

    def build(builder: Builder) -> list[TensorVariable]:
        density = RowDensity(builder.analysis, builder.inputs, builder.rule, use_kernels=False)
        assert density.label is not None
        index = density.label.index
        sites = {site.name: site for site in builder.analysis.row.features}
        both = constant(np.reshape(pair, (2, *[1] * index.ndim)))
        factors = builder.reduce(density.terms, density.unknowns, [density.label]).factors
        layouts[id(builder)], outputs = [factor.names for factor in factors], []
        for factor in factors:
            by_class = broadcast_to(batch(factor.term, {index: both}), (2, *factor.term.type.shape))
            odds = gather(by_class, 0) - gather(by_class, 1)
            site = sites.get(min(factor.names, default=""))
            if (
                len(factor.names) == 1
                and site
                and site.is_cellwise
                and odds.type.shape == site.value.type.shape
            ):
                outputs.append((odds.sum(axis=0) if site.observations else odds).flatten())
            else:
                outputs.append(odds.sum()[None])
        return outputs

    parts = build_parts(analysis, table, integration, build)
    sizes = [
        (names, x.type.shape[1])
        for p in parts
        for names, x in zip(layouts[id(p.built)], p.outputs, strict=True)
    ]
    names, columns = _columns(analysis, sizes)
    count = len(draws) if keep_draws else 1
    terms, baseline = np.zeros((count, len(table), len(names))), np.zeros((count, len(table)))

    def add(total: np.ndarray, some: slice, rows: np.ndarray, values: np.ndarray) -> None:
        total[some if keep_draws else slice(1), rows] += (
            values if keep_draws else values.sum(0) / len(draws)
        )

    for block in in_blocks(parts, draws):
        for own, values in zip(layouts[id(block.part.built)], block.outputs, strict=True):
            if (where := columns.get(min(own, default=""))) is not None:
                is_split = where.stop - where.start > 1
                add(
                    terms[..., where],
                    block.draws,
                    block.rows,
                    values if is_split else values.sum(-1, keepdims=True),
                )
    for shares in log_probabilities(prior_joint(analysis, table, integration), draws):
        add(
            baseline,
            shares.draws,
            shares.rows,
            shares.log_conditional[pair[0]] - shares.log_conditional[pair[1]],
        )
    if (where := columns.get(analysis.row.target.name)) is not None:
        terms[..., where] -= baseline[..., None]
    return LogOdds(names, terms, baseline)


def _columns(
    analysis: Analysis, factors: list[tuple[frozenset[str], int]]
) -> tuple[list[str], dict[str, slice]]:
    """The features' names, and the columns that each variable's factors go to."""
    row = analysis.row
    joined = DisjointSet(term.name for term in row.terms)
    for own, _ in factors:
        for name in own:
            joined.merge(name, min(own))
    features = {site.name: column_names(site) for site in row.features}
    features |= {term.name: [term.name] for term in row.potentials}
    names: list[str] = []
    columns: dict[str, slice] = {}
    for feature in (name for name in features if name not in columns):
        group = joined.subset(feature)
        is_split = len(group) == 1 and all(
            n == len(features[feature]) for own, n in factors if own == group
        )
        start = len(names)
        names += features[feature] if is_split else [" + ".join(x for x in features if x in group)]
        columns |= dict.fromkeys(group, slice(start, len(names)))
    return names, columns
