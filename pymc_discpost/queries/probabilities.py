"""Class probabilities for new rows."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.accuracy import PROBABILITY_TOLERANCE, measure_error
from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError, IntegrationWarning
from pymc_discpost.graph.edit import reads
from pymc_discpost.joint.log_shares import all_log_shares, log_shares
from pymc_discpost.joint.matrix import Integration, Joint, Method, build_joint
from pymc_discpost.memory import require_memory
from pymc_discpost.rewriting.rewrite import rewrite_of
from pymc_discpost.rows.draws import Draws, read_draws
from pymc_discpost.rows.reading import new_table
from pymc_discpost.rows.table import Table

_DRAWS_CHECKED = 3
_ROWS_CHECKED = 50


def predict_proba(
    model: pm.Model,
    idata: Any,
    data: Mapping[str, Any] | None = None,
    *,
    target: str | None = None,
    keep_draws: bool = False,
    order: int | None = None,
    integration: Method | None = None,
    progressbar: bool | None = None,
) -> xr.DataArray:
    """Average p(c | x, θ) over the draws, for each row.

    Latents and gaps are marginalised anew for these rows. The work is done in chunks, and
    nothing is compiled.

    Parameters
    ----------
    model : pm.Model
        A rewritten model, or with `target` a plain one.
    idata : InferenceData, DataTree, PointEstimate or dict
        The model's draws, or one value for each parameter.
    data : dict, optional
        New values by the name of an observed variable or of a ``pm.Data``: any number of rows,
        with gaps anywhere, and no labels. A DataFrame's columns are matched to the model's
        coords by name. The default is the training rows.
    target : str, optional
        The class variable of a plain model.
    keep_draws : bool, default False
        Return the probabilities under each draw, not their mean.
    order, integration : optional
        As in :func:`discriminative`; by default, those of the fit.
    progressbar : bool, optional
        By default there is a bar only for long jobs.

    Returns
    -------
    xarray.DataArray
        With dims (row, class), or (chain, draw, row, class). The classes have the model's names
        for them, if its coords give any.

    Raises
    ------
    DataError
        For data of the wrong name or shape, infinite values, and rows that no class can give.

    Warns
    -----
    IntegrationWarning
        If a higher order of quadrature moves a probability by more than 0.001, in a sample of
        the rows and draws; and whenever the integration is by Monte Carlo.

    Examples
    --------
    >>> with pm.Model(coords={"kind": ["low", "high"]}) as model:
    ...     mu = pm.Normal("mu", dims="kind")
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Normal("x", mu[c], 1, observed=[-1.2, 0.1, 0.8])
    >>> p = predict_proba(model, {"mu": [-1, 1]}, {"x": [1.0, np.nan]}, target="c")
    >>> p.sel({"class": "high"}).values.round(3)
    array([0.881, 0.5  ])
    """
    rewrite = rewrite_of(model, target)
    analysis, table = rewrite.analysis, rewrite.table()
    table = table if data is None else new_table(analysis.row, data, table)
    settings = replace(
        rewrite.integration,
        method=integration or rewrite.integration.method,
        order=rewrite.integration.order if order is None else order,
    )
    draws = read_draws(analysis.row, idata)
    shape = (len(table), len(analysis.classes))
    require_memory(
        np.prod(shape, dtype=float) * (len(draws) if keep_draws else 1),
        f"Holding the probabilities of {len(table):,} rows",
        "Leave keep_draws off, thin the draws, or predict fewer rows at a time.",
        DataError,
    )
    result: np.ndarray = np.zeros((len(draws), *shape) if keep_draws else shape)
    if len(table):
        joint = _joint_for(analysis, table, settings)
        for block in log_shares(joint, draws, progressbar=progressbar):
            shares = np.exp(block.log_conditional)
            if keep_draws:
                result[block.draws, block.rows] = np.moveaxis(shares, 0, -1)
            else:
                result[block.rows] += shares.sum(axis=1).T
        _warn_if_inexact(analysis, joint, settings, draws)

    coords = {"row": np.asarray(table.index), "class": list(analysis.class_names)}
    if keep_draws:
        coords = {"chain": draws.chains, "draw": draws.draws} | coords
        result = result.reshape(len(draws.chains), len(draws.draws), *shape)
    else:
        result /= len(draws)
    attrs = {"first_label": analysis.classes.start}
    return xr.DataArray(result, coords, tuple(coords), name="probability", attrs=attrs)


def log_probabilities(model: pm.Model, idata: Any, data: Mapping[str, Any]) -> np.ndarray:
    """log p(c | x, θ) for a few new rows, of shape (classes, draws, rows)."""
    rewrite = rewrite_of(model)
    analysis = rewrite.analysis
    joint = _joint_for(
        analysis, new_table(analysis.row, data, rewrite.table()), rewrite.integration
    )
    return all_log_shares(joint, read_draws(analysis.row, idata))


def _joint_for(analysis: Analysis, table: Table, integration: Integration) -> Joint:
    """L for these rows, unless it needs an array that only the training rows have."""
    row = analysis.row
    if row.row_number not in table.values:
        for name, term in row.terms.items():
            if reads(term, [row.row_number]):
                raise DataError(
                    f'"{name}" reads an array with an entry for each training row, which cannot be '
                    "replaced for new rows. If it is a covariate, wrap it in pm.Data, use it row "
                    "by row, and pass its new values by that name."
                )
    return build_joint(analysis, table, integration)


def _warn_if_inexact(
    analysis: Analysis, joint: Joint, integration: Integration, draws: Draws
) -> None:
    message, table = None, joint.inputs.table
    if joint.is_monte_carlo:
        message = "These probabilities are approximate: they rest on Monte Carlo integration."
    elif joint.orders:
        # The rows with the most gaps need the most nodes, and decide the default order.
        gaps = sum((mask.reshape(len(table), -1).sum(axis=1) for mask in table.gaps.values()), 0)
        spread = np.linspace(0, len(table) - 1, _ROWS_CHECKED, dtype=int)
        rows = np.union1d(spread, np.argsort(gaps + np.zeros(len(table)))[-_ROWS_CHECKED:])
        error = measure_error(
            analysis, table.take(rows), integration, draws.thinned(_DRAWS_CHECKED)
        )
        if error.probability > PROBABILITY_TOLERANCE:
            message = f"The quadrature is not accurate for these rows. {error}"
    if message:
        warnings.warn(message, IntegrationWarning, stacklevel=3)
