"""Class probabilities for new rows."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import softmax

from pymc_discpost.errors import DataError, IntegrationWarning
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import (
    all_log_probabilities,
    log_probabilities,
    refuse_impossible,
)
from pymc_discpost.joint.marginals.integration import Integration, Method
from pymc_discpost.memory import require_memory
from pymc_discpost.queries.class_prior import Prevalence, log_offsets
from pymc_discpost.queries.new_groups import with_new_groups
from pymc_discpost.queries.results import as_probabilities, classes_of
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.screening import screen_new_rows
from pymc_discpost.types import Fit, RowData


def predict_proba(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    target: str | None = None,
    keep_draws: bool = False,
    prevalence: Prevalence | None = None,
    new_groups: bool = False,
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
        The model's draws, some of them or their mean, or one value for each parameter. They are
        matched to the model's dims and coords by label.
    data : dict, optional
        New values by the name of an observed variable or of a ``pm.Data``: any number of rows,
        with gaps anywhere, and no labels. Frames, Series and xarray objects are matched by
        label. The default is the training rows.
    target : str, optional
        The class variable of a plain model.
    keep_draws : bool, default False
        Return the probabilities under each draw, not their mean.
    prevalence : array-like, dict or "estimate", optional
        The classes' shares in the population of these rows, in order or by name. "estimate" finds
        them from the rows, by expectation-maximisation. The attribute "prevalence" holds them.
    new_groups : bool, default False
        Take a code past the last group as a new group. Its effects are drawn from their prior
        given each draw, once for all its rows.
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
    DataWarning
        For values far outside the training range, and columns that have been lost.
    IntegrationWarning
        If no affordable order of quadrature is within 0.001 of a higher one, in a sample of the
        rows and draws; and whenever the integration is by Monte Carlo.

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
    classes_of(rewrite.analysis, "predict_proba")
    if new_groups:
        analysis, table, draws = with_new_groups(rewrite, idata, data)
    else:
        analysis, table, draws = rewrite.analysis, rewrite.table(data), rewrite.draws(idata)
    if data is not None:
        screen_new_rows(rewrite.analysis.row, analysis.table, table, rewrite.weight == 0)
    analysis, offsets, attrs = analysis.for_table(table), None, {}
    settings = rewrite.integration
    if order is not None or integration is not None:
        settings = Integration(integration or settings.method, order or settings.order)
    shape = (len(table), len(analysis.target.class_names))
    require_memory(
        np.prod(shape, dtype=float) * (len(draws) if keep_draws else 1),
        f"Holding the probabilities of {len(table):,} rows",
        "Leave keep_draws off, thin the draws, or predict fewer rows at a time.",
        DataError,
    )
    result: np.ndarray = np.zeros((len(draws), *shape) if keep_draws else shape)
    if len(table):
        _, joint = accurate_joint(analysis, table, settings, draws, "for these rows")
        if prevalence is not None:
            attrs["prevalence"], offsets = log_offsets(rewrite, joint, draws, prevalence)
        for block in log_probabilities(joint, draws, progressbar=progressbar):
            shares = np.exp(block.log_conditional)
            if offsets is not None:
                logs = block.log_conditional + offsets[:, block.draws, None]
                refuse_impossible(table, block.rows, logs.max(axis=0))
                shares = softmax(logs, axis=0)
            if keep_draws:
                result[block.draws, block.rows] = np.moveaxis(shares, 0, -1)
            else:
                result[block.rows] += shares.sum(axis=1).T / len(draws)
        if joint.is_monte_carlo:
            message = "These probabilities are approximate: they rest on Monte Carlo integration."
            warnings.warn(message, IntegrationWarning, stacklevel=2)
    return as_probabilities(result, analysis, table, draws if keep_draws else None).assign_attrs(
        attrs
    )


def log_probabilities_of(model: pm.Model, idata: Fit, data: RowData) -> np.ndarray:
    """log p(c | x, θ) for a few new rows, of shape (classes, draws, rows)."""
    rewrite = rewrite_of(model)
    table, draws = rewrite.table(data), rewrite.draws(idata)
    _, joint = accurate_joint(rewrite.analysis, table, rewrite.integration, draws, "for these rows")
    return all_log_probabilities(joint, draws)
