"""Warn of data that are usable, but probably not what was meant."""

from math import prod

import numpy as np
import pymc as pm

from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.rows.structure import Observations, RowArray, RowModel, Site
from pymc_discpost.rows.support import finite_support
from pymc_discpost.rows.table import Table
from pymc_discpost.rows.validity import lookups
from pymc_discpost.tables.checks import (
    check_new_rows,
    check_training,
    profile_columns,
    warn_of_data,
)

# A wider array is an image or a vocabulary, in which some cell is always unusual.
_MOST_COLUMNS = 1000
# A fit knows little of rows as short as those that are this rare in training.
_RARE = 0.1
_COUNTS = (pm.Multinomial, pm.DirichletMultinomial)


def screen_training(row: RowModel, table: Table, codes: np.ndarray, classes: tuple) -> None:
    """Look over the training rows. `codes` index the names of any `classes`, or are -1."""
    labels = np.where(codes < 0, np.nan, codes) if classes else None
    for observations in [None, *row.observations]:
        columns, categories = _columns(row, table, observations, with_target=not classes)
        check_training(
            columns, None if observations else labels, categories=categories, classes=classes
        )


def screen_new_rows(
    row: RowModel, training: Table, table: Table, *, purely_discriminative: bool
) -> None:
    """Compare new rows with the training ones."""
    if purely_discriminative:
        _check_amount_seen(row, training, table)
    for observations in [None, *row.observations]:
        profiles = profile_columns(*_columns(row, training, observations))
        columns, _ = _columns(row, table, observations)
        check_new_rows(columns, profiles, purely_discriminative=purely_discriminative)


def _check_amount_seen(row: RowModel, training: Table, table: Table) -> None:
    """On full rows alone, the conditional cannot tell a feature's normaliser from the intercept."""
    before = _cells_seen(row, training)
    now = _cells_seen(row, table)
    if not len(now) or 2 * np.median(now) >= np.median(before):
        return
    if np.mean(before <= np.median(now)) < _RARE:
        warn_of_data(
            f"These rows typically show {np.median(now):g} cells, and those of the fit showed "
            f"{np.median(before):g}. A purely discriminative fit never learnt what so few visits "
            "or columns imply, so every prediction may be shifted. Train for them with hide= on "
            "the rewrite, or with generative_weight=0.1."
        )


def _cells_seen(row: RowModel, table: Table) -> np.ndarray:
    counts = np.zeros(len(table))
    for site in row.features:
        holder = table.holder(site)
        width = prod(site.value.type.shape)
        seen = np.full(len(holder), width)
        if site.value in holder.gaps:
            seen -= holder.gaps[site.value].reshape(len(holder), width).sum(axis=1)
        counts += seen if site.observations is None else np.bincount(holder.index, seen, len(table))
    return counts


def column_names(array: RowArray) -> list[str]:
    """A name for each cell of one row's entry: its label if it has one, or else its index."""
    shape = array.value.type.shape
    long = [axis for axis, n in enumerate(shape) if n > 1]

    def label(axis: int, position: int) -> str:
        labels = array.axes[axis].labels if axis != array.axis else None
        return str(position if labels is None else labels[position])

    cells = np.ndindex(*(shape[axis] for axis in long))
    return [
        f"{array.name}[{', '.join(map(label, long, cell))}]" if long else array.name
        for cell in cells
    ]


def _columns(
    row: RowModel, table: Table, observations: Observations | None, *, with_target: bool = False
) -> tuple[dict[str, np.ndarray], set[str]]:
    indices = {source for lookup in lookups(row) for source in lookup.sources}
    indices |= set(free_inputs(x.owner for x in row.observations))
    columns: dict[str, np.ndarray] = {}
    categories: set[str] = set()
    for array in [*row.features, *row.covariates, *[row.target] * with_target]:
        width = prod(array.value.type.shape)
        values = table.holder(array).values.get(array.value)
        site = array if isinstance(array, Site) else None
        is_counts = site and isinstance(site.distribution.op, _COUNTS)
        if array.observations is not observations or is_counts or width > _MOST_COLUMNS:
            continue
        if not isinstance(values, np.ndarray) or not len(values) or np.isinf(values).any():
            continue
        names = column_names(array)
        cells = np.where(table.gaps_of(array), np.nan, values).reshape(len(values), width)
        columns |= zip(names, cells.T, strict=True)
        is_bounded = site and site.is_discrete and finite_support(site.distribution, table.evaluate)
        if is_bounded or array.value in indices:
            categories.update(names)
    return columns, categories
