"""A curve for each row, with its credible band: survival over time, and risk after each visit."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.errors import DataError
from pymc_discpost.plots.canvas import axes_or_new, literal
from pymc_discpost.queries.log_odds import class_pair
from pymc_discpost.queries.request import Options, read_request
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.reading import full_name
from pymc_discpost.types import Fit, RowData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 10


def survival(spans: xr.DataArray, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Plot the probability that the target passes each cut, for the first ten rows.

    Parameters
    ----------
    spans : DataArray
        The result of :func:`~pymc_discpost.predict_proba` with ``cuts``, or some of its rows. With
        ``keep_draws=True``, each curve has a band.
    level : float, default 0.9
        The mass of the bands.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> spans = xr.DataArray([0.2, 0.5, 0.3], {"upper": ("span", [1, 5, np.inf])}, "span")
    >>> survival(spans).lines[0].get_ydata().round(1)
    array([0.8, 0.3])
    """
    if not (isinstance(spans, xr.DataArray) and "span" in spans.dims and "upper" in spans.coords):
        raise DataError("Pass the result of predict_proba with cuts=.")
    spans = spans if "row" in spans.dims else spans.expand_dims("row")
    cells = spans.transpose("row", ..., "span").to_numpy()
    beyond = cells[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    cuts = spans["upper"].to_numpy()[:-1]
    ax = axes_or_new(ax)
    for name, draws in zip(spans.get_index("row"), beyond[:_MOST_CURVES], strict=False):
        _curve(ax, cuts, draws.reshape(-1, len(cuts)), level, name)
    return _finished(ax, len(cells), "value of the target", "probability of passing it")


def risk_over_visits(
    model: pm.Model,
    idata: Fit,
    time: str,
    data: RowData | None = None,
    *,
    event: Hashable | None = None,
    level: float = 0.9,
    target: str | None = None,
    ax: Axes | None = None,
    **options: Unpack[Options],
) -> Axes:
    """Plot each row's risk as it stood after each of its visits, for the first ten rows.

    Parameters
    ----------
    model, idata, data, target, **options
        As in :func:`~pymc_discpost.predict_proba`, for a model of long data.
    time : str
        The name of the ``pm.Data`` that holds the time of each visit.
    event : optional
        The class whose probability is shown. By default, the last.
    level : float, default 0.9
        The mass of the bands.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 1])[pm.Data("patient", [0, 0, 1])]
    ...     x = pm.Normal("x", pm.Normal("b") * c * pm.Data("t", [0.0, 2, 1]), observed=[0, 0, 1])
    >>> risk_over_visits(model, {"b": 1.0}, "t", target="c").lines[0].get_ydata().round(2)
    array([0.5 , 0.12])
    """
    rewrite = rewrite_of(model, target)
    names = rewrite.analysis.target.require_classes("risk_over_visits").class_names
    column, _ = class_pair(names, None if event is None else (event, event))
    everyone = read_request(rewrite, idata, data, options)
    request = everyone.take(slice(_MOST_CURVES))
    row = everyone.analysis.row
    clocks = {x.name: x for x in row.covariates if x.observations is not None}
    if (found := full_name(time, clocks)) is None:
        raise DataError(
            f'time is "{time}", but the pm.Data that the model reads for each visit are '
            f"{list(clocks)}."
        )
    clock = clocks[found]
    holder = request.table.holder(clock)
    visits = pd.DataFrame({"row": holder.index, "time": np.ravel(holder.values[clock.value])})
    visits = visits.drop_duplicates().sort_values(["row", "time"])

    # A copy of the row for each of its visits, with the later ones hidden.
    copies = request.take(visits["row"].to_numpy())
    holder = copies.table.holder(clock)
    is_later = np.ravel(holder.values[clock.value]) > visits["time"].to_numpy()[holder.index]
    masks = {
        site.name: is_later.reshape(-1, *[1] * site.value.ndim)
        for site in row.features
        if site.observations is clock.observations
    }
    risks = np.exp(copies.hiding(masks).log_conditional()[column])
    ax = axes_or_new(ax)
    for position, places in visits.groupby("row").indices.items():
        times = visits["time"].to_numpy()[places]
        _curve(ax, times, risks[:, places], level, request.table.index[position], marker="o")
    risk = f'probability of class "{literal(names[column])}"'
    return _finished(ax, len(everyone.table), literal(time), risk)


def _curve(
    ax: Axes, x: np.ndarray, draws: np.ndarray, level: float, name: object, marker: str = ""
) -> None:
    [line] = ax.plot(x, draws.mean(axis=0), marker=marker, markersize=4, label=literal(name))
    if len(draws) > 1:
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def _finished(ax: Axes, n_rows: int, x_label: str, y_label: str) -> Axes:
    ax.set(xlabel=x_label, ylabel=y_label, ylim=(-0.02, 1.02))
    ax.legend(title=f"first {_MOST_CURVES} of {n_rows:,}" if n_rows > _MOST_CURVES else None)
    return ax
