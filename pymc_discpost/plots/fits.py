"""Pictures of fits: their parameters, their boundaries, and their scores as rows are added."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.compat.traces import forest_figure
from pymc_discpost.errors import DataError
from pymc_discpost.plots.canvas import axes_or_new, literal
from pymc_discpost.queries.probabilities import predict_proba
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.draws import posterior_of
from pymc_discpost.types import Fit, RowData, Values
from pymc_discpost.validation.outcomes import read_outcomes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DRAWS_SHOWN = 200


def posteriors(
    traces: Mapping[str, Fit | tuple[pm.Model, Fit]], var_names: Sequence[str] | None = None
) -> Figure:
    """Plot several fits' parameters side by side, with ArviZ's forest plot.

    Parameters
    ----------
    traces : dict
        For each name, a trace or a pair ``(model, idata)``.
    var_names : list of str, optional
        By default, the variables that all the traces have.

    Returns
    -------
    matplotlib.figure.Figure
    """
    draws = {
        k: posterior_of(fit[1] if isinstance(fit, tuple) else fit) for k, fit in traces.items()
    }
    first = next(iter(draws.values()))
    shared = [name for name in first if all(name in other for other in draws.values())]
    names = [var_names] if isinstance(var_names, str) else list(var_names or shared)
    return forest_figure(
        {literal(name): _literal_names(each[names]) for name, each in draws.items()}
    )


def _literal_names(draws: xr.Dataset) -> xr.Dataset:
    texts = {dim: index for dim, index in draws.indexes.items() if index.inferred_type == "string"}
    draws = draws.assign_coords({dim: list(map(literal, index)) for dim, index in texts.items()})
    return draws.rename_vars({name: literal(name) for name in draws})


def decision_boundary(
    model: pm.Model,
    idata: Fit,
    points: Values,
    labels: Values | None = None,
    *,
    to_data: Callable[[np.ndarray], RowData] | None = None,
    target: str | None = None,
    resolution: int = 80,
    ax: Axes | None = None,
) -> Axes:
    """Plot the likeliest class over two features, paler where it is less sure.

    The solid line is the boundary. Between the dashed lines, fewer than 95% of the draws agree
    on the likeliest class.

    Parameters
    ----------
    model, idata, target
        As in :func:`~pymc_discpost.predict_proba`.
    points : array-like or DataFrame of shape (rows, 2)
        The rows to show, which also set the range.
    labels : array-like, optional
        Their classes.
    to_data : callable, optional
        From an array of shape (n, 2) to the `data` for prediction; NaN marginalises the other
        features. It is not needed for a model with one feature matrix of two columns.
    resolution : int, default 80
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    from matplotlib.colors import to_rgb

    ax = axes_or_new(ax)
    xy = np.asarray(points, dtype=float)
    if xy.ndim != 2 or xy.shape[1] != 2:
        raise DataError(f"points has shape {xy.shape}; pass two columns.")
    low = np.nanmin(xy, axis=0)
    high = np.nanmax(xy, axis=0)
    x, y = np.linspace(low - (high - low) / 10, high + (high - low) / 10, resolution).T
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    data = {_only_input(model, target): grid} if to_data is None else to_data(grid)
    posterior = posterior_of(idata)
    step = max(posterior.sizes["chain"] * posterior.sizes["draw"] // _DRAWS_SHOWN, 1)
    some = posterior.isel(draw=slice(None, None, step))
    result = predict_proba(model, some, data, target=target, keep_draws=True)
    classes = list(result["class"].values)
    draws = result.to_numpy().reshape(-1, resolution, resolution, len(classes))
    mean = draws.mean(axis=0)
    likeliest = mean.argmax(axis=-1)

    colours = np.array([to_rgb(f"C{k}") for k in range(len(classes))])
    strength = 0.45 * (mean.max(axis=-1, keepdims=True) * len(classes) - 1) / (len(classes) - 1)
    image = 1 - strength * (1 - colours[likeliest])
    ax.imshow(image, origin="lower", aspect="auto", extent=(x[0], x[-1], y[0], y[-1]))
    for k in np.unique(likeliest) if np.ptp(likeliest) else ():
        lead = mean[..., k] - np.delete(mean, k, axis=-1).max(axis=-1)
        ax.contour(x, y, lead, [0], colors="black", linewidths=1.2)
        agreement = (draws.argmax(axis=-1) == k).mean(axis=0)
        if agreement.min() < 0.95 < agreement.max():
            ax.contour(x, y, agreement, [0.95], colors="black", linewidths=0.7, linestyles="--")
    if labels is None:
        ax.scatter(xy[:, 0], xy[:, 1], color="black", s=10)
    else:
        uniform = result.isel(chain=0, draw=0, row=np.zeros(len(xy), int))
        uniform = uniform.assign_attrs(named_rows=0).drop_vars("row")
        if isinstance(points, pd.DataFrame) and points.index.nlevels == 1:
            uniform = uniform.assign_attrs(named_rows=1).assign_coords(row=points.index.to_numpy())
        outcomes = read_outcomes(uniform, labels)
        known = xy[outcomes.rows]
        codes = outcomes.codes
        for k, name in enumerate(classes):
            ax.scatter(
                *known[codes == k].T, color=colours[k], edgecolor="white", label=literal(name)
            )
        ax.legend()
    if isinstance(points, pd.DataFrame):
        ax.set(xlabel=literal(points.columns[0]), ylabel=literal(points.columns[1]))
    return ax


def _only_input(model: pm.Model, target: str | None) -> str:
    row = rewrite_of(model, target).analysis.row
    inputs: Sequence = row.features or [c for c in row.data_columns.values() if c.value.ndim == 2]
    if len(inputs) != 1 or inputs[0].value.type.shape != (1, 2):
        raise DataError(
            "The model does not have exactly two features in one matrix. Pass to_data, a function "
            "that turns points into the model's data, with NaN for the features not shown."
        )
    return inputs[0].name


def learning_curves(
    results: pd.DataFrame,
    *,
    x: str = "n",
    y: str = "perplexity",
    by: str = "method",
    ax: Axes | None = None,
) -> Axes:
    """Plot a score against the training size, with a 95% t interval over the repeats.

    Parameters
    ----------
    results : pandas.DataFrame
        A row for each fit.
    x, y, by : str
        The columns that hold the size, the score and the name of the curve.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    from scipy import stats

    ax = axes_or_new(ax)
    for name, rows in results.groupby(by, sort=False):
        scores = rows.groupby(x)[y]
        mean = scores.mean()
        half = (scores.sem() * stats.t.ppf(0.975, scores.count() - 1)).fillna(0)
        [line] = ax.plot(mean.index, mean, marker="o", label=literal(name))
        ax.fill_between(
            mean.index, mean - half, mean + half, color=line.get_color(), alpha=0.2, lw=0
        )
    sizes = sorted(results[x].unique())
    ax.set(xscale="log", xlabel="training rows" if x == "n" else literal(x), ylabel=literal(y))
    ax.set_xticks(sizes, [str(size) for size in sizes])
    ax.set_xticks([], minor=True)
    ax.legend()
    return ax
