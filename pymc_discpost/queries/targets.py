"""Draws of the target, and its predictive density, whether or not it has classes."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.joint.backward import target_as_latent
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import log_probabilities
from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.results import by_row, rows_for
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
) -> xr.DataArray:
    """Draw the target from p(t | x, θ), once for each draw of θ and each row.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`. The rows' own labels are not used.
    random_seed : int or numpy.random.Generator, optional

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
    rewrite = rewrite_of(model, target)
    table, draws = rows_for(rewrite, data), rewrite.draws(idata)
    analysis, hidden = target_as_latent(rewrite.analysis, table)
    [values] = drawn_values(rewrite, analysis, hidden, draws, [analysis.row.target], random_seed)
    return by_row(
        values.reshape(len(draws), len(table)), analysis.row.target.name, table, draws=draws
    )


def log_predictive(
    model: pm.Model, idata: Fit, data: RowData | None, values: Values, *, target: str | None = None
) -> xr.DataArray:
    """Give the log of p(t | x, θ), averaged over the draws, at a value of the target in each row.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`.
    values : array-like of shape (rows,)
        Numbers, or the names of classes. A Series is matched to the rows' names, and a gap gives
        NaN.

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
    rewrite = rewrite_of(model, target)
    table, draws = rows_for(rewrite, data), rewrite.draws(idata)
    analysis, site = rewrite.analysis.for_table(table), rewrite.analysis.row.target
    numbers = for_each_row("values", _numbered(values, analysis), table.index, table.is_named)
    check_cells(site, numbers, is_label=True)
    total, known = np.full(len(table), np.nan), np.flatnonzero(~np.isnan(numbers))
    if known.size:
        cells = numbers[known].reshape(-1, *site.value.type.shape)
        scored = table.take(known).with_array(site, cells, np.zeros(cells.shape, bool))
        codes, total[known] = analysis.label_codes(scored), -np.inf
        _, joint = accurate_joint(analysis, scored, rewrite.integration, draws, "for these rows")
        for block in log_probabilities(joint, draws):
            own = block.log_conditional[codes[block.rows], :, np.arange(len(block.rows))]
            rows = known[block.rows]
            total[rows] = np.logaddexp(total[rows], np.logaddexp.reduce(own, axis=1))
    return by_row(total - np.log(len(draws)), "log_predictive", table)


def _numbered(values: Values, analysis: Analysis) -> Values:
    """Names of classes as their numbers in the model; any other values as they are."""
    numbers = dict(zip(analysis.target.class_names, analysis.target.classes or (), strict=True))
    if isinstance(values, xr.DataArray) and values.ndim == 1:
        values = values.to_series()
    cells = np.ma.asarray(values, dtype=object).filled(np.nan)
    if cells.ndim != 1 or not all(cell in numbers for cell in cells[~pd.isna(cells)]):
        return values
    codes = np.array([np.nan if pd.isna(cell) else numbers[cell] for cell in cells], float)
    return pd.Series(codes, values.index) if isinstance(values, pd.Series) else codes
