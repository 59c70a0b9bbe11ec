"""Class probabilities for new rows."""

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_discpost.joint.marginals.integration import Method
from pymc_discpost.queries.request import Options, Request, read_request
from pymc_discpost.queries.results import as_probabilities
from pymc_discpost.queries.spans import span_probabilities
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.types import Fit, Masks, Prevalence, RowData


def predict_proba(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    target: str | None = None,
    keep_draws: bool = False,
    cuts: ArrayLike | None = None,
    hide: Masks | None = None,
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
    data : dict or DataFrame, optional
        New values by the name of an observed variable or of a ``pm.Data``: any number of rows,
        with gaps anywhere, and no labels. Frames, Series and xarray objects are matched by
        label. Long data may be one frame, with a line for each visit and ids of any type in the
        index's column. The default is the training rows.
    target : str, optional
        The class variable of a plain model.
    keep_draws : bool, default False
        Return the probabilities under each draw, not their mean.
    cuts : array-like, optional
        For a continuous or count target, or ordered classes: give the probability of each span
        between these values. A span includes its upper end.
    hide : dict, optional
        For some features by name, a boolean mask of the cells to treat as unknown. It broadcasts
        against the feature's data, and is matched by label. A vector as long as the rows, and not
        as the last axis, hides whole rows or visits.
    prevalence : array-like, dict or "estimate", optional
        The classes' probabilities in these rows' population, in order or by name. "estimate"
        finds them from the rows, by expectation-maximisation. The attribute "prevalence" holds
        them.
    new_groups : bool, default False
        Take a code past the last, or a name that the coords lack, as a new group. Its effects are
        drawn from their prior given each draw, once for all its rows.
    order, integration : optional
        As in :func:`discriminative`; by default, those of the fit.
    progressbar : bool, optional
        By default there is a bar only for long jobs.

    Returns
    -------
    xarray.DataArray
        With dims (row, class), or (chain, draw, row, class). The classes have the model's names
        for them, if its coords give any. With `cuts` the last dim is span, with the coords "lower"
        and "upper".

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
    options = Options(
        hide=hide,
        new_groups=new_groups,
        prevalence=prevalence,
        order=order,
        integration=integration,
        progressbar=progressbar,
    )
    rewrite = rewrite_of(model, target)
    if cuts is None:
        rewrite.analysis.target.require_classes("predict_proba")
    request = read_request(rewrite, idata, data, options, averaged=not keep_draws)
    if cuts is not None:
        result = span_probabilities(request, cuts, keep_draws=keep_draws)
    elif keep_draws:
        logs = np.moveaxis(request.log_conditional(), 0, -1)
        result = as_probabilities(
            np.exp(logs, out=logs), request.target, request.table, request.draws
        )
    else:
        result = as_probabilities(mean_probabilities(request), request.target, request.table)
    return result if prevalence is None else result.assign_attrs(prevalence=request.prevalence)


def mean_probabilities(request: Request) -> np.ndarray:
    """The mean of p(c | x, θ) over the draws, of shape (rows, classes)."""
    total = request.zeros(len(request.table), request.target.n_columns)
    for block in request.blocks():
        total[block.rows] += np.exp(block.log_conditional).sum(axis=1).T
    return total / len(request.draws)
