"""The labels on what a query returns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from pymc_discpost.analysis.target import Target
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.structure import RowArray
from pymc_discpost.rows.table import Table


def by_row(
    values: np.ndarray,
    name: str,
    table: Table,
    behind: Mapping[str, Sequence | None] | None = None,
    draws: Draws | None = None,
) -> xr.DataArray:
    """An array of shape (rows, ...), or with `draws` (draws, rows, ...), and the dims `behind`."""
    coords: dict[str, Sequence | np.ndarray | None] = {
        "row": np.asarray(table.index),
        **(behind or {}),
    }
    if draws is not None:
        coords = {"chain": draws.chains, "draw": draws.draws} | coords
        values = values.reshape(len(draws.chains), len(draws.draws), *values.shape[1:])
    labelled = {
        dim: np.asarray(labels) if isinstance(labels, pd.Index) else labels
        for dim, labels in coords.items()
        if labels is not None
    }
    return xr.DataArray(values, labelled, tuple(coords), name, {"named_rows": int(table.is_named)})


def as_probabilities(
    values: np.ndarray, target: Target, table: Table, draws: Draws | None = None
) -> xr.DataArray:
    """What `predict_proba` returns, from an array whose last axes are the rows and the classes."""
    result = by_row(values, "probability", table, {"class": list(target.class_names)}, draws)
    return result.assign_attrs(first_label=target.classes.start)


def like_array(
    values: np.ndarray,
    array: RowArray,
    table: Table,
    behind: Mapping[str, Sequence] | None = None,
    draws: Draws | None = None,
) -> xr.DataArray:
    """As `by_row`, for values that also have the axes of a per-row variable."""
    shape = array.value.type.shape
    dims: dict[str, Sequence | None] = {}
    for position, axis in enumerate(array.axes):
        name = axis.dim if axis.dim not in (None, "row", *dims) and position != array.axis else None
        if position != array.axis or shape[position] > 1:
            dims[name or f"{array.name}_dim_{position}"] = None if name is None else axis.labels
    if shape[array.axis] == 1:
        values = values.squeeze(array.axis + 1 + (draws is not None))
    if array.observations is None:
        return by_row(values, array.name, table, dims | dict(behind or {}), draws)
    owners = table.holder(array).index
    observations = Table(pd.RangeIndex(len(owners)), {})
    result = by_row(values, array.name, observations, dims | dict(behind or {}), draws).rename(
        row="line"
    )
    return result.assign_coords(line_row=("line", np.asarray(table.index)[owners]))
