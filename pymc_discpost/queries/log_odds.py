"""Each feature's part in the log-odds of one class against another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor.variable import TensorVariable
from scipy.cluster.hierarchy import DisjointSet

from pymc_discpost.errors import DataError
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import broadcast_to, constant, reads
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.marginals.reduction import OverBudget
from pymc_discpost.joint.parts import Builder, build_parts
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.queries.request import Options, Request, read_request
from pymc_discpost.queries.results import by_row
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.screening import column_names
from pymc_discpost.rows.structure import RowModel, Site
from pymc_discpost.types import Fit, RowData

BASELINE = "(baseline)"
INTERACTIONS = "(interactions)"


def contributions(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    between: tuple[object, object] | None = None,
    target: str | None = None,
    **options: Unpack[Options],
) -> xr.DataArray:
    """Give each feature's part in the log-odds of ``between[0]`` against ``between[1]``.

    A part is what the log-odds lose when that feature is hidden. The parts and the coord
    "baseline", which is the log-odds before any feature is seen, add up to the log-odds. All are
    means over the draws.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`.
    between : pair of classes, optional
        By default, the last class against the first.
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    xarray.DataArray
        With dims (row, feature), and 0 for a gap. A feature that rules out one of the classes has
        an infinite part. The columns of a matrix are named as "x[age]". Where features depend on
        each other given the class, "(interactions)" holds the rest. In wide data, those that only a
        latent or a joint density ties count as one, such as "x + y".

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Normal("x", pm.Normal("mu", shape=2)[c], 1, observed=[-1.2, 0.1, 0.8])
    >>> contributions(model, {"mu": [-1, 1]}, target="c").sel(feature="x").values.round(1)
    array([-2.4,  0.2,  1.6])
    """
    rewrite = rewrite_of(model, target)
    rewrite.analysis.target.require_classes("contributions")
    request = read_request(rewrite, idata, data, options, averaged=True)
    names = request.target.class_names
    pair = class_pair(names, between)
    parts = log_odds_parts(request, pair)
    baseline = parts.pop(BASELINE)[0]
    values = np.reshape(list(parts.values()), (len(parts), len(baseline))).T
    result = by_row(values, "contribution", request.table, {"feature": list(parts)})
    return result.assign_coords(baseline=("row", baseline)).assign_attrs(
        between=[names[k] for k in pair]
    )


def class_pair(names: Sequence, between: Sequence | None) -> tuple[int, int]:
    """The positions of two named classes; by default, of the last and the first."""
    if between is None:
        return len(names) - 1, 0
    if not (len(between) == 2 and all(name in names for name in between)):
        raise DataError(f"between is {between}; name two of the classes {list(names)}.")
    return names.index(between[0]), names.index(between[1])


def log_odds_parts(
    request: Request, pair: tuple[int, int], *, keep_draws: bool = False
) -> dict[str, np.ndarray]:
    """Arrays of shape (draws, rows) that add up to the log-odds; one draw unless `keep_draws`."""
    row = request.analysis.row
    odds = _LogOdds(request, pair, keep_draws)
    groups = _dependent_groups(row)
    is_lone = {
        group: len(_measured(row, group)) == 1 and row.target.name not in group for group in groups
    }
    if not len(request.table) or request.joint.is_monte_carlo:
        is_lone = dict.fromkeys(groups, False)
    factors = odds.of_factors([group for group in groups if is_lone[group]])

    whole = odds.without([])
    parts: dict[str, np.ndarray] = {}
    hidden: list[_Unit] = []
    for group in groups:
        units = _units(row, group)
        if group in factors and factors[group].shape[-1] > 1:
            [site] = [site for site in row.features if site.name in group]
            parts |= zip(column_names(site), np.moveaxis(factors[group], -1, 0), strict=True)
        elif group in factors and len(units) == 1:
            parts[units[0].name] = factors[group][..., 0]
        else:
            parts |= {unit.name: _less(whole, odds.without([unit])) for unit in units}
            hidden += units
    if any(len(units := _units(row, group)) > 1 and units[0] in hidden for group in groups):
        together = _less(whole, odds.without(hidden))
        parts[INTERACTIONS] = _less(together, sum(parts[x.name] for x in hidden))
    baseline = _less(whole, sum(parts.values()))
    if not (is_finite := np.isfinite(whole)).all():  # Something has ruled out one of the classes.
        units = [unit for group in groups for unit in _units(row, group)]
        baseline = np.where(is_finite, baseline, odds.without(units))
    return {BASELINE: baseline, **parts}


def _less(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """The difference, which is 0 between equal infinities."""
    with np.errstate(invalid="ignore"):
        return np.where(first == second, 0.0, first - second)


@dataclass(frozen=True)
class _Unit:
    """What is hidden to find one part: whole `variables`, or one `cell` of each entry of one."""

    name: str
    variables: tuple[str, ...]
    cell: int | None = None


def _measured(row: RowModel, group: frozenset[str]) -> list[str]:
    """The features and Potentials in a group. A Potential of the target's name is its prior."""
    names = [site.name for site in row.features]
    names += [term.name for term in row.potentials if term.name != row.target.name]
    return [name for name in dict.fromkeys(names) if name in group]


def _dependent_groups(row: RowModel) -> list[frozenset[str]]:
    """The names of the variables, in groups that are independent given the class."""
    joined = DisjointSet(term.name for term in row.terms)
    for term in row.terms:
        for site in row.sites:
            if site is not row.target and reads(term.graph, [site.value]):
                joined.merge(term.name, site.name)
    names = _measured(row, frozenset(joined))
    return list(dict.fromkeys(frozenset(joined.subset(name)) for name in names))


def _units(row: RowModel, group: frozenset[str]) -> list[_Unit]:
    names = _measured(row, group)
    sites = {site.name: site for site in row.features if site.name in group}
    if not any(site.is_parent or site.observations for site in sites.values()):
        return [_Unit(" + ".join(names), tuple(names))]
    units = []
    for name in names:
        if name in sites and _has_columns(sites[name]):
            units += [_Unit(x, (name,), cell) for cell, x in enumerate(column_names(sites[name]))]
        else:
            units.append(_Unit(name, (name,)))
    return units


def _has_columns(site: Site) -> bool:
    return site.is_cellwise or isinstance(site.distribution.op, pm.MvNormal | pm.MvStudentT)


@dataclass(frozen=True)
class _LogOdds:
    """The log-odds of a `pair` of classes, under each draw or as their mean."""

    request: Request
    pair: tuple[int, int]
    keep_draws: bool

    def without(self, units: Sequence[_Unit]) -> np.ndarray:
        """With these units hidden, of shape (draws, rows)."""
        analysis = self.request.analysis
        row = self.request.analysis.row
        masks = {site.name: np.zeros(site.value.type.shape, bool) for site in row.features}
        dropped = {name for unit in units for name in unit.variables}
        for unit in units:
            for name in masks.keys() & unit.variables:
                masks[name].flat[slice(None) if unit.cell is None else unit.cell] = True
        row = replace(row, potentials=[x for x in row.potentials if x.name not in dropped])
        request = self.request
        if units:
            request = replace(request.hiding(masks), analysis=replace(analysis, row=row))
        try:
            return self._of(request)
        except OverBudget:  # Many parents of the class, hidden at once, are too many for a grid.
            return self._of(replace(request, integration=Integration("monte_carlo")))

    def of_factors(self, groups: Sequence[frozenset[str]]) -> dict[frozenset[str], np.ndarray]:
        """The terms of lone features in one pass: (draws, rows, columns, or 1 if they are tied)."""
        request = self.request
        layouts = {}
        if not groups:
            return {}

        def build(builder: Builder) -> list[TensorVariable]:
            density = RowDensity(builder.analysis, builder.inputs, builder.rule, use_kernels=False)
            assert density.label is not None
            index = density.label.index
            both = constant(np.reshape(self.pair, (2, *[1] * index.ndim)))
            factors = builder.reduce(density.terms, density.unknowns, [density.label]).factors
            owned = [(group, x) for group in groups for x in factors if x.names & group]
            layouts[id(builder)] = [group for group, _ in owned]
            outputs = []
            for group, factor in owned:
                term = batch(factor.term, {index: both})
                by_class = broadcast_to(term, (2, *factor.term.type.shape))
                odds = gather(by_class, 0) - gather(by_class, 1)
                site = next((x for x in builder.analysis.row.features if {x.name} == group), None)
                if site and site.is_cellwise and odds.type.shape == site.value.type.shape:
                    outputs.append((odds.sum(axis=0) if site.observations else odds).flatten())
                else:
                    outputs.append(odds.sum()[None])
            return outputs

        parts = build_parts(request.analysis, request.table, request.rule, build)
        widths: dict[frozenset[str], int] = {}
        for part in parts:
            for group, output in zip(layouts[id(part.built)], part.outputs, strict=True):
                widths[group] = min(output.type.shape[1], widths.get(group, output.type.shape[1]))
        totals = {group: self._zeros(width) for group, width in widths.items()}
        for block in in_blocks(parts, request.draws):
            for group, values in zip(layouts[id(block.part.built)], block.outputs, strict=True):
                values = values if widths[group] > 1 else values.sum(axis=-1, keepdims=True)
                self._add(totals[group], block.draws, block.rows, values)
        return totals

    def _of(self, request: Request) -> np.ndarray:
        total = self._zeros()
        (first, second) = self.pair
        for block in request.blocks():
            odds = block.log_conditional[first] - block.log_conditional[second]
            self._add(total, block.draws, block.rows, odds)
        return total

    def _zeros(self, *shape: int) -> np.ndarray:
        request = self.request
        return request.zeros(
            len(request.draws) if self.keep_draws else 1, len(request.table), *shape
        )

    def _add(self, total: np.ndarray, draws: slice, rows: np.ndarray, values: np.ndarray) -> None:
        if self.keep_draws:
            total[draws, rows] += values
        else:
            total[0, rows] += values.sum(axis=0) / len(self.request.draws)
