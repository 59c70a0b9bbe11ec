"""Draws of the target, and its predictive density, whether or not it has classes."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.request import Options, read_request
from pymc_discpost.queries.results import by_row
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.alignment import for_each_row
from pymc_discpost.rows.arrays import check_cells
from pymc_discpost.types import Fit, RowData, Seed, Values


def predict(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    target: str | None = None,
    random_seed: Seed = None,
    **options: Unpack[Options],
) -> xr.DataArray:
    """Draw the target from p(t | x, θ), once for each draw of θ and each row.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`. The rows' own labels are not used.
    random_seed : int or numpy.random.Generator, optional
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    xarray.DataArray
        With dims (chain, draw, row). A class is given by its number in the model.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     t = pm.Normal("t", 0, 10, observed=[-4.0, 1.0, 6.0])
    ...     x = pm.Normal("x", pm.Normal("b") * t, 0.01, observed=[-8.0, 2.0, 12.0])
    >>> predict(model, {"b": 2.0}, {"x": [10.0]}, target="t", random_seed=0).round(1).item()
    5.0
    """
    request = read_request(rewrite_of(model, target), idata, data, options).without_labels()
    table = request.table
    draws = request.draws
    site = request.analysis.row.target
    [values] = drawn_values(request, [site], random_seed)
    return by_row(values.reshape(len(draws), len(table)), site.name, table, draws=draws)


def log_predictive(
    model: pm.Model,
    idata: Fit,
    data: RowData | None,
    values: Values,
    *,
    target: str | None = None,
    **options: Unpack[Options],
) -> xr.DataArray:
    """Give the log of p(t | x, θ), averaged over the draws, at a value of the target in each row.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`.
    values : array-like of shape (rows,)
        Numbers, or the names of classes. A Series is matched to the rows' names, and a gap gives
        NaN.
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    xarray.DataArray
        With the dim row. Minus its mean is the log loss.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     t = pm.Normal("t", 0, 1, observed=[-0.4, 0.1, 0.6])
    ...     x = pm.Normal("x", pm.Normal("b") * t, 1, observed=[-0.8, 0.2, 1.2])
    >>> log_predictive(model, {"b": 0.0}, {"x": [3.0]}, [0.0], target="t").round(3).item()
    -0.919
    """
    request = read_request(rewrite_of(model, target), idata, data, options, averaged=True)
    table = request.table
    site = request.analysis.row.target
    labels = for_each_row(
        "values", request.target.numbered(values), table.index, is_named=table.is_named
    )
    check_cells(site, labels, is_label=True)
    known = np.flatnonzero(~np.isnan(labels))
    cells = labels[known].reshape(-1, *site.value.type.shape)
    scored = table.take(known).with_array(site, cells, np.zeros(cells.shape, bool))
    columns = request.target.columns_of(labels[known])
    total = np.where(np.isnan(labels), np.nan, -np.inf)
    for block in request.with_table(replace(scored, within=None)).blocks():
        logs = block.log_conditional[columns[block.rows], :, np.arange(len(block.rows))]
        rows = known[block.rows]
        total[rows] = np.logaddexp(total[rows], np.logaddexp.reduce(logs, axis=1))
    return by_row(total - np.log(len(request.draws)), "log_predictive", table)
