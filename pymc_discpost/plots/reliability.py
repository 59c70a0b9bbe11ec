"""Whether predictions can be taken at their word."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from pymc_discpost.plots.canvas import axes_or_new, by_name
from pymc_discpost.types import Values
from pymc_discpost.validation.outcomes import (
    Forecasts,
    are_draws,
    read_forecasts,
    read_outcomes,
)
from pymc_discpost.validation.recalibration import calibration_curve
from pymc_discpost.validation.scores import log_odds_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.9
_MOST_TICKS = 300


def calibration(
    probabilities: Values | Mapping[str, Values],
    labels: Values,
    *,
    weights: Values | None = None,
    bins: int = 10,
    smooth: bool = False,
    event: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often a class occurred against the probability it was given, on held-out rows.

    Parameters
    ----------
    probabilities : DataArray or array, or a dict of them by name
        As :func:`~pymc_discpost.predict_proba` returns them. For the draws of
        :func:`~pymc_discpost.predict`, the plot is of how often the truth lay below each predictive
        quantile, in a pointwise 90% band.
    labels, weights : array-like
        As in :func:`~pymc_discpost.perplexity`.
    bins : int, default 10
        Each bin's bar is a 90% Jeffreys interval.
    smooth : bool, default False
        In place of bins, draw a logistic regression on a natural spline of the log-odds, with
        four knots and a pointwise 90% band. Ticks mark the rows: above if the class occurred.
    event : optional
        The class to show. By default it is the second of two, and more than two are pooled.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> calibration([[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]], [0, 1, 1], smooth=True).get_title()
    'Calibration'
    """
    named = by_name(probabilities)
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":", linewidth=1)
    for name, predictions in named.items():
        if are_draws(predictions):
            _rank_curve(ax, read_forecasts(predictions, labels, weights), name)
            continue
        outcomes = read_outcomes(predictions, labels, weights)
        is_pooled = event is None and len(outcomes.classes) != 2
        shown = slice(None) if is_pooled else [outcomes.column_of(event)]
        occurred = outcomes.occurred[:, shown]
        counts = _effective_counts(outcomes.weights).repeat(occurred.shape[1])
        if smooth:
            log_odds = log_odds_of(outcomes.probabilities)[:, shown]
            _smooth_curve(ax, log_odds.ravel(), occurred.ravel(), counts, name)
        else:
            risks = outcomes.probabilities[:, shown].ravel()
            _binned_curve(ax, risks, occurred.ravel(), counts, bins, name)
        ax.set(xlabel="predicted probability", ylabel="observed frequency")
    ax.set_title("Calibration")
    if None not in named:
        ax.legend()
    return ax


def _effective_counts(weights: np.ndarray) -> np.ndarray:
    """The weights, scaled to add up to the number of even rows that would say as much."""
    return weights * weights.sum() / (weights @ weights)


def _binned_curve(
    ax: Axes,
    risks: np.ndarray,
    occurred: np.ndarray,
    counts: np.ndarray,
    bins: int,
    name: str | None,
) -> None:
    from scipy import stats

    cells = pd.DataFrame({"count": counts, "risk": counts * risks, "hits": counts * occurred})
    totals = cells.groupby(np.minimum(risks * bins // 1, bins - 1)).sum()
    count = totals["count"]
    hits = totals["hits"]
    low, high = stats.beta.interval(_LEVEL, hits + 0.5, count - hits + 0.5)
    bars = np.maximum([hits / count - low, high - hits / count], 0)
    ax.errorbar(totals["risk"] / count, hits / count, bars, marker="o", elinewidth=0.8, label=name)


def _smooth_curve(
    ax: Axes, log_odds: np.ndarray, occurred: np.ndarray, counts: np.ndarray, name: str | None
) -> None:
    grid = np.linspace(log_odds.min(), log_odds.max(), 400)
    curve, low, high = calibration_curve(log_odds, occurred, counts, grid, _LEVEL)
    [line] = ax.plot(expit(grid), curve, label=name)
    ax.fill_between(expit(grid), low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    some = np.argsort(log_odds)[:: -(-len(log_odds) // _MOST_TICKS)]
    heights = np.where(occurred[some], 1.03, -0.03)
    ax.plot(expit(log_odds[some]), heights, "|", color=line.get_color(), alpha=0.4)


def _rank_curve(ax: Axes, forecasts: Forecasts, name: str | None) -> None:
    from scipy import stats

    levels = np.linspace(0, 1, 101)
    below = np.average(forecasts.ranks <= levels[:, None], axis=1, weights=forecasts.weights)
    ax.plot(levels, below, label=name)
    count = round(_effective_counts(forecasts.weights).sum())
    low, high = stats.binom.interval(_LEVEL, count, levels)
    ax.fill_between(levels, low / count, high / count, color="grey", alpha=0.15, linewidth=0)
    ax.set(xlabel="predictive quantile", ylabel="share of true values below it")
