"""Draws for the cells that are missing."""

from typing import Unpack

import pymc as pm
import xarray as xr

from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.request import Options, read_request
from pymc_discpost.queries.results import like_array
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.types import Fit, RowData, Seed


def impute(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    target: str | None = None,
    random_seed: Seed = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """Complete the features once for each draw, as multiple imputation needs.

    A row's gaps are drawn together, given its seen cells and its label if it has one.

    Parameters
    ----------
    model, idata, target
        As in :func:`predict_proba`.
    data : dict, optional
        As in :func:`predict_proba`, but labels count wherever they are given.
    random_seed : int or numpy.random.Generator, optional
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    xarray.Dataset
        Each feature with dims (chain, draw, row, ...), and its seen cells kept. Long data have
        the dim line, of their observations, in place of row.

    Raises
    ------
    ModelError
        For a purely discriminative fit, which has no model of the features.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Normal("x", pm.Normal("mu", shape=2)[c], 0.01, observed=[0.0, 0.0, 5.0])
    >>> rows = {"x": [0.02, float("nan")], "c": [0, 1]}
    >>> impute(model, {"mu": [0, 5]}, rows, target="c", random_seed=0)["x"].values.round(1)
    array([[[0., 5.]]])
    """
    rewrite = rewrite_of(model, target)
    request = read_request(rewrite, idata, data, options, with_labels=True, of_features=True)
    table = request.table
    draws = request.draws
    features = request.analysis.row.features
    values = drawn_values(request, features, random_seed)
    arrays = [
        like_array(x, site, table, draws=draws) for x, site in zip(values, features, strict=True)
    ]
    observations = {site.observations for site in features if site.observations}
    if len(observations) > 1:  # Each set of observations needs a dim of its own.
        arrays = [
            x.rename({n: f"{x.name}_{n}" for n in ("line", "line_row") if n in x.coords})
            for x in arrays
        ]
    return xr.Dataset(
        {array.name: array for array in arrays}, attrs={"named_rows": int(table.is_named)}
    )
