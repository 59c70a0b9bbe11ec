"""Read `within=`: what is known of each row's target where it has no label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.analysis.target import Target
from pymc_discpost.errors import DataError, DataWarning, warn
from pymc_discpost.joint.log_probabilities import all_log_probabilities
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.rows.alignment import as_index, for_each_row, in_model_order, labelled, row_order
from pymc_discpost.rows.arrays import current_value, fill_gaps
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.structure import Axis
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Values

# A pair of bounds, each of which may be a pm.Data; or the possible classes of each row.
Within: TypeAlias = tuple[Values | Variable | None, Values | Variable | None] | Values


@dataclass(frozen=True)
class Bounds:
    """Two `ends`, each an array with an entry for each row or for all, or the name of a pm.Data.

    Or else, for each row and class, whether the class is `possible`.
    """

    ends: Sequence[np.ndarray | str] = ()
    possible: np.ndarray | None = None

    @property
    def containers(self) -> list[str]:
        return [end for end in self.ends if isinstance(end, str)]


def read_bounds(model: pm.Model, analysis: Analysis, table: Table, within: Within) -> Bounds:
    """Match what the user gave to the rows and the classes, by label."""
    target = analysis.for_table(table).target
    ends: list = list(within) if isinstance(within, tuple | list) else []
    if len(ends) == 2 and not all(map(_is_mask, ends)):
        return Bounds([_end(model, target, table, end) for end in ends])
    given = labelled(within)
    if given.cells.dtype.kind != "b" or given.cells.ndim != 2 or not target.classes:
        raise DataError(
            "within must be a pair (lower, upper), or for a target with classes a boolean matrix "
            "with a row for each row and a column for each class."
        )
    given = in_model_order("within", given, [Axis(), Axis("class", as_index(target.class_names))])
    if given.cells.shape != (len(table), target.n_columns):
        raise DataError(
            f"within has shape {given.cells.shape}, but there are {len(table)} rows and "
            f"{target.n_columns} classes."
        )
    names = table.index if table.is_named else None
    order = row_order("within", given.labels[0], names, len(table))
    return Bounds(possible=np.asarray(given.cells)[order])


def _is_mask(end: object) -> bool:
    return isinstance(end, list) and all(isinstance(cell, bool) for cell in end)


def _end(
    model: pm.Model, target: Target, table: Table, end: Values | Variable | None
) -> np.ndarray | str:
    if isinstance(end, Variable):
        if (name := full_name(end.name, [x.name for x in model.data_vars])) is None:
            raise DataError(f"within holds the tensor {end}. Pass arrays, or the model's pm.Data.")
        return name
    is_shared = np.asarray(end).ndim == 0
    values = target.numbered([end] * len(table) if is_shared else end)
    numbers = for_each_row("within", values, table.index, is_named=table.is_named)
    return numbers[:1] if is_shared else numbers


def with_bounds(model: pm.Model, analysis: Analysis, table: Table, bounds: Bounds) -> Table:
    """The table with its `within`; stale if the bounds are not of these rows."""
    target = analysis.for_table(table).target
    labels = analysis.labels(table)
    ends = [np.ravel(current_value(model[x]) if isinstance(x, str) else x) for x in bounds.ends]
    is_unlabelled = np.isnan(labels)
    if bounds.possible is not None:
        if bounds.possible.shape != (len(table), target.n_columns):
            return replace(table, is_stale=True)
        within = bounds.possible | ~is_unlabelled[:, None]
    else:
        if any(len(end) not in (1, len(table)) for end in ends):
            return replace(table, is_stale=True)
        lower, upper = (
            np.where(is_unlabelled & ~np.isnan(end), end, open_end)
            for end, open_end in zip(ends, (-np.inf, np.inf), strict=True)
        )
        if (crossed := np.flatnonzero(lower > upper)).size:
            raise DataError(
                f"The bounds of row {table.name_of(crossed[0])} are crossed: the lower is "
                f"{lower[crossed[0]]:g}, and the upper {upper[crossed[0]]:g}."
            )
        site = analysis.row.target
        if (is_exact := (lower == upper) & np.isfinite(lower) & (not site.is_discrete)).any():
            labels = np.where(is_exact, lower, labels).reshape(-1, *site.value.type.shape)
            table = table.with_array(site, *fill_gaps(labels, site.value.dtype))
        within = target.read_bounds(
            np.where(is_exact, -np.inf, lower), np.where(is_exact, np.inf, upper)
        )
    return replace(table, within=within)


def refuse_empty_bounds(analysis: Analysis, table: Table, integration: Integration) -> None:
    """Refuse a row whose bounds hold no value that the target can take."""
    rows = np.flatnonzero(np.isnan(analysis.labels(table)) & analysis.is_informed(table))
    if table.within is None or not rows.size:
        return
    # A feature might rule out a value of the target only at these values of the parameters.
    prior = replace(analysis, row=analysis.row.before_features())
    joint = build_joint(prior, replace(table.take(rows), observations={}), integration)
    try:
        columns = all_log_probabilities(joint, Draws.at(analysis.row.probe))
    except DataError:  # The support of a parent moves with the parameters, and these miss a row.
        return
    [masses] = joint.analysis.target.log_known(
        columns, np.full(len(rows), np.nan), table.within[rows]
    )
    if (empty := rows[masses == -np.inf]).size:
        raise DataError(
            f"The bounds of row {table.name_of(empty[0])} hold no value that "
            f'"{analysis.target.name}" can take there. Correct them, or leave them open.'
        )


def warn_of_censored_target(analysis: Analysis, table: Table) -> None:
    """A limit of detection is part of what the features see, but the end of follow-up is not."""
    distribution = analysis.row.target.distribution
    if not isinstance(distribution.op, pm.Censored):
        return
    limits = [table.evaluate(limit) for limit in distribution.parameters[-2:]]
    if any(x is not None and len(np.unique(x)) > 1 for x in limits):
        warn(
            f'"{analysis.target.name}" is pm.Censored, with a bound that differs between rows. So '
            "the features depend on the censored value, as if the end of follow-up caused them, "
            "and the risks will be wrong. Give the target its uncensored distribution, with NaN "
            "where it was censored, and pass the bounds as within=(lower, upper).",
            DataWarning,
        )
