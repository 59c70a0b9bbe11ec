"""Treat cells that are known as gaps, by masks that broadcast and are matched by label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.graph.batch import stack_of
from pymc_discpost.rows.alignment import Labelled, in_model_order, labelled, positions_of, row_order
from pymc_discpost.rows.arrays import by_row, fill_gaps
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.structure import Axis, RowModel, Site
from pymc_discpost.rows.table import Table, dense
from pymc_discpost.types import Masks, Values


def read_masks(
    row: RowModel, table: Table, hide: Masks, *, labels_too: bool = False
) -> dict[str, np.ndarray]:
    """Each mask by its variable's full name, rows first. One that suits any rows has length 1."""
    sites = {site.name: site for site in [*row.features, *[row.target] * labels_too]}
    if not isinstance(hide, Mapping):
        raise DataError(
            f"hide holds a {type(hide).__name__}. Give a mask for each variable by name, as in "
            f'{{"{next(iter(sites), "x")}": True}}.'
        )
    masks = {}
    for given, mask in hide.items():
        if (name := full_name(given, sites)) is None:
            raise DataError(
                f'hide names "{given}", but only these can be hidden: {list(sites)}. A covariate '
                "has no distribution, by which to marginalise it."
            )
        masks[name] = _mask(sites[name], table, mask)
    return masks


def hidden(row: RowModel, table: Table, masks: Mapping[str, np.ndarray]) -> Table:
    """The table as it would be with NaN in the masked cells."""
    for site in [row.target, *row.features]:
        values = table.holder(site).values.get(site.value)
        if site.name not in masks or values is None or not masks[site.name].any():
            continue
        gaps = table.gaps_of(site) | masks[site.name]
        cells = np.where(gaps, np.nan, dense(values, stack_of(site.value)))
        # The variable's container may serve elsewhere as a covariate.
        for array in [site, *(x for x in row.covariates if x.value is site.observed)]:
            table = table.with_array(array, *fill_gaps(cells, array.value.dtype))
    return table


def with_ways(row: RowModel, table: Table, ways: Sequence[Mapping[str, np.ndarray]]) -> Table:
    """The table with these results of `read_masks` as its ways of hiding; stale if they misfit."""
    for site in (x for x in row.features if any(x.name in way for way in ways)):
        holder = table.holder(site)
        shape = (len(holder), *site.value.type.shape)
        masks = [way.get(site.name, np.zeros(1, bool)) for way in ways]
        if any(len(mask) not in (1, len(holder)) for mask in masks):
            return replace(table, is_stale=True)
        stacked = np.stack([np.broadcast_to(mask, shape) for mask in masks], axis=1)
        table = table.with_holder(
            site, replace(holder, hidden={**holder.hidden, site.name: stacked})
        )
    return table


def in_every_way(row: RowModel, table: Table) -> Table:
    """All the rows as they are, and then all of them again under each way of hiding."""
    if (n_ways := table.n_ways) == 1:
        return table
    copies = table.take(np.tile(np.arange(len(table)), n_ways))
    masks = {}
    for site in row.features:
        holder = copies.holder(site)
        if (stacked := holder.hidden.get(site.name)) is not None:
            way = np.arange(len(holder)) * n_ways // max(len(holder), 1)
            masks[site.name] = stacked[np.arange(len(holder)), way - 1]
            masks[site.name][way == 0] = False
    return hidden(row, copies, masks)


def _mask(site: Site, table: Table, given: Values) -> np.ndarray:
    holder = table.holder(site)
    subject = f'The mask of "{site.name}"'
    shape = list(site.value.type.shape)
    block = shape[site.axis]
    shape[site.axis] *= len(holder)
    axes = list(site.axes or [Axis()] * len(shape))
    axes[site.axis] = replace(axes[site.axis], labels=None)

    mask = labelled(given)
    if mask.cells.dtype.kind != "b":
        raise DataError(f"{subject} holds {mask.cells.dtype}. Pass True for each cell to hide.")
    mask = in_model_order(subject, _with_every_axis(mask, site, table, axes, shape), axes)
    cells = np.asarray(mask.cells)
    if cells.ndim != len(shape) or not np.all(
        np.equal(cells.shape, shape) | np.equal(cells.shape, 1)
    ):
        raise DataError(
            f"{subject} has shape {np.shape(given)}, which does not broadcast to that of its "
            f"data, {tuple(shape)}."
        )
    if cells.shape[site.axis] == 1:
        shape[site.axis] = block
    elif block == 1:
        names = table.names_of_entries(site)
        cells = cells.take(
            row_order(subject, mask.labels[site.axis], names, len(holder)), site.axis
        )
    return np.asarray(by_row(site, np.broadcast_to(cells, shape)))


def _with_every_axis(
    mask: Labelled, site: Site, table: Table, axes: list[Axis], shape: list[int]
) -> Labelled:
    """A mask's axes go where their names or labels say, and otherwise last, as in NumPy."""
    if mask.cells.ndim >= len(axes):
        return mask
    known = [axis.labels for axis in axes]
    known[site.axis] = table.names_of_entries(site)

    def place(position: int) -> int:
        dim = mask.dims[position]
        labels = mask.labels[position]
        last = position + len(axes) - mask.cells.ndim
        named = [a for a, axis in enumerate(axes) if dim is not None and axis.dim == dim]
        alike = [a for a in reversed(range(len(axes))) if _same_labels(known[a], labels)]
        length = mask.cells.shape[position]
        # A vector with an entry for each row, such as `time > 1`, hides whole rows.
        is_of_rows = mask.cells.ndim == 1 and shape[last] != length == shape[site.axis]
        return next(iter(named + alike), site.axis if is_of_rows else last)

    places = [place(position) for position in range(mask.cells.ndim)]
    if len(set(places)) < len(places):
        raise DataError(f'The axes of the mask of "{site.name}" cannot be told apart. Name them.')
    padding = len(axes) - len(places)
    cells = mask.cells.reshape(*mask.cells.shape, *[1] * padding)
    labels = dict(zip(places, mask.labels, strict=True))
    return Labelled(
        np.moveaxis(cells, range(len(places)), places),
        tuple(axis.dim for axis in axes),
        tuple(labels.get(a) for a in range(len(axes))),
    )


def _same_labels(wanted: pd.Index | None, found: pd.Index | None) -> bool:
    if wanted is None or found is None or len(wanted) != len(found):
        return False
    return positions_of(wanted, found) is not None
