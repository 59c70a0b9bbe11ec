"""Pictures to decide by: whether to believe a risk, when to act on it, and what to measure next."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit

from pymc_discpost.errors import DataError
from pymc_discpost.plots.canvas import axes_or_new, literal
from pymc_discpost.types import Values
from pymc_discpost.validation.outcomes import Outcomes, read_outcomes
from pymc_discpost.validation.recalibration import calibration_curve
from pymc_discpost.validation.scores import log_odds_of, net_benefits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.9
_MOST_TICKS = 300
_MOST_NAMES = 30
_FALL = "expected fall in entropy (nats)"


def calibration(
    probabilities: Values | Mapping[str, Values],
    labels: Values,
    *,
    bins: int = 10,
    smooth: bool = False,
    event: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often a class occurred against the probability it was given, on held-out rows.

    Parameters
    ----------
    probabilities : DataArray or array, or a dict of them by name
        As :func:`~pymc_discpost.predict_proba` returns them.
    labels : array-like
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
    named = _by_name(probabilities, labels)
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":", linewidth=1)
    for name, outcomes in named.items():
        is_pooled = event is None and len(outcomes.classes) != 2
        shown = slice(None) if is_pooled else outcomes.column_of(event)
        occurred = outcomes.occurred[:, shown].ravel()
        if smooth:
            _smooth_curve(ax, log_odds_of(outcomes.probabilities)[:, shown].ravel(), occurred, name)
        else:
            _binned_curve(ax, outcomes.probabilities[:, shown].ravel(), occurred, bins, name)
    ax.set(xlabel="predicted probability", ylabel="observed frequency", title="Calibration")
    if None not in named:
        ax.legend()
    return ax


def _by_name(
    probabilities: Values | Mapping[str, Values], labels: Values
) -> dict[str | None, Outcomes]:
    if not isinstance(probabilities, Mapping):
        return {None: read_outcomes(probabilities, labels)}
    return {literal(name): read_outcomes(each, labels) for name, each in probabilities.items()}


def _binned_curve(
    ax: Axes, probabilities: np.ndarray, occurred: np.ndarray, bins: int, name: str | None
) -> None:
    from scipy import stats

    cells = pd.DataFrame({"p": probabilities, "hit": occurred.astype(float)})
    groups = cells.groupby(np.minimum(cells["p"] * bins // 1, bins - 1))
    mean, hits, count = groups.mean(), groups["hit"].sum(), groups.size()
    low, high = stats.beta.interval(_LEVEL, hits + 0.5, count - hits + 0.5)
    bars = np.maximum([mean["hit"] - low, high - mean["hit"]], 0)
    ax.errorbar(mean["p"], mean["hit"], bars, marker="o", elinewidth=0.8, label=name)


def _smooth_curve(ax: Axes, log_odds: np.ndarray, occurred: np.ndarray, name: str | None) -> None:
    grid = np.linspace(log_odds.min(), log_odds.max(), 400)
    curve, low, high = calibration_curve(log_odds, occurred, grid, _LEVEL)
    [line] = ax.plot(expit(grid), curve, label=name)
    ax.fill_between(expit(grid), low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    some = np.argsort(log_odds)[:: -(-len(log_odds) // _MOST_TICKS)]
    heights = np.where(occurred[some], 1.03, -0.03)
    ax.plot(expit(log_odds[some]), heights, "|", color=line.get_color(), alpha=0.4)


def net_benefit(
    probabilities: Values | Mapping[str, Values],
    labels: Values,
    *,
    thresholds: ArrayLike | None = None,
    event: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot decision curves: the net benefit of treating the rows whose risk reaches a threshold.

    At a threshold t, a needless treatment is taken to cost t / (1 − t) of what a needed one gains.
    A model is of use where its curve is above both treating all and treating none.

    Parameters
    ----------
    probabilities, labels
        As in :func:`calibration`.
    thresholds : array-like, optional
        From 0 up to, but not including, 1. By default 0.01, 0.02, ..., 0.99.
    event : optional
        The class that calls for treatment. By default, the second of two.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = net_benefit([[0.8, 0.2], [0.4, 0.6]], [0, 1], thresholds=[0.1, 0.5])
    >>> ax.lines[0].get_ydata().round(2)
    array([0.44, 0.5 ])
    """
    at = np.arange(1, 100) / 100 if thresholds is None else np.sort(np.ravel(thresholds))
    if not (at.size and np.all((at >= 0) & (at < 1))):
        raise DataError("The thresholds must be risks: at least 0, and less than 1.")
    events = {}
    for name, outcomes in _by_name(probabilities, labels).items():
        column = outcomes.column_of(event)
        events[name or "model"] = outcomes.probabilities[:, column], outcomes.occurred[:, column]
    if len({(len(occurred), occurred.sum()) for _, occurred in events.values()}) != 1:
        raise DataError(f"The probabilities {list(events)} must be for the same rows and classes.")
    ax = axes_or_new(ax)
    for name, (risks, occurred) in events.items():
        ax.plot(at, net_benefits(risks, occurred, at), label=name)
    everyone = net_benefits(np.ones(len(occurred)), occurred, at)
    ax.plot(at, everyone, color="grey", linestyle="--", label="treat all")
    ax.plot(at, np.zeros(len(at)), color="black", linewidth=1, label="treat none")
    best = max(occurred.mean(), 1 / len(occurred))
    ax.set(xlabel="risk threshold", ylabel="net benefit", ylim=(-0.25 * best, 1.1 * best))
    ax.set_title(f'Acting on the risk of class "{literal(outcomes.classes[column])}"')
    ax.legend()
    return ax


def value_of_information(values: xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot what each missing measurement would tell of the class.

    One row gives a bar for each of its gaps. Several give a grid, with a dot on the measurement
    to take next. Past 30 rows or features, those with the most to gain are shown.

    Parameters
    ----------
    values : DataArray
        The result of :func:`~pymc_discpost.value_of_information`, or one row of it.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> gains = xr.DataArray([0.02, 0.0, 0.3], {"feature": ["pulse", "age", "scan"]})
    >>> [text.get_text() for text in value_of_information(gains).get_yticklabels()]
    ['scan', 'pulse']
    """
    dims = set(values.dims) if isinstance(values, xr.DataArray) else set()
    if dims - {"row"} != {"feature"} or not values.size:
        raise DataError("Pass the result of value_of_information, with dims (row, feature).")
    values = values if "row" in dims else values.expand_dims("row")
    gains = values.transpose("row", "feature").to_pandas()
    ax = axes_or_new(ax)
    if len(gains) == 1:
        gaps = gains.iloc[0][gains.iloc[0] != 0].nlargest(_MOST_NAMES)
        ax.barh(np.arange(len(gaps)), gaps)
        ax.set_yticks(np.arange(len(gaps)), [literal(name) for name in gaps.index])
        ax.invert_yaxis()
        ax.set(xlabel=_FALL, title="What to measure next" if len(gaps) else "Nothing to measure")
        return ax
    rows, features = (
        np.sort(np.argsort(-gains.max(axis=axis).to_numpy(), kind="stable")[:_MOST_NAMES])
        for axis in (1, 0)
    )
    shown = gains.iloc[rows, features]
    cells = shown.to_numpy()
    image = ax.imshow(np.ma.masked_equal(cells, 0), cmap="viridis_r", vmin=0, aspect="auto")
    has_gaps = np.flatnonzero(cells.max(axis=1) > 0)
    ax.plot(cells.argmax(axis=1)[has_gaps], has_gaps, "o", color="white", markeredgecolor="black")
    ax.set_yticks(np.arange(len(rows)), [literal(name) for name in shown.index])
    names = [literal(name) for name in shown.columns]
    ax.set_xticks(np.arange(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    part = "" if len(rows) == len(gains) else f": {len(rows)} of {len(gains):,} rows"
    ax.set(title=f"What to measure next{part}", ylabel="row")
    ax.figure.colorbar(image, ax=ax, label=_FALL)
    return ax
