"""Pictures to decide by: when to act on a risk, and what to measure next."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError
from pymc_discpost.plots.canvas import axes_or_new, by_name, literal
from pymc_discpost.types import Values
from pymc_discpost.validation.outcomes import Outcomes, read_outcomes
from pymc_discpost.validation.thresholds import Risks, read_thresholds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 30
_FALL = "expected fall in entropy (nats)"


def net_benefit(
    probabilities: Values | Mapping[str, Values],
    labels: Values,
    *,
    weights: Values | None = None,
    thresholds: ArrayLike | None = None,
    event: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot decision curves: the net benefit of treating the rows whose risk reaches a threshold.

    At a threshold t, a needless treatment is taken to cost t / (1 − t) of what a needed one gains.
    A model is of use where its curve is above both treating all and treating none.

    Parameters
    ----------
    probabilities, labels, weights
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
    at = read_thresholds(np.arange(1, 100) / 100 if thresholds is None else thresholds)
    named = _of_same_rows(probabilities, labels, weights, event)
    ax = axes_or_new(ax)
    for name, outcomes in named.items():
        risks = Risks.of(outcomes, event)
        ax.plot(at, risks.measures(at, outcomes.weights)["net_benefit"], label=name)
    prevalence = np.average(risks.occurred, weights=outcomes.weights)
    everyone = prevalence - (1 - prevalence) * at / (1 - at)
    ax.plot(at, everyone, color="grey", linestyle="--", label="treat all")
    ax.plot(at, np.zeros(len(at)), color="black", linewidth=1, label="treat none")
    best = max(prevalence, 1 / len(risks.occurred))
    ax.set(xlabel="risk threshold", ylabel="net benefit", ylim=(-0.25 * best, 1.1 * best))
    ax.set_title(f'Acting on the risk of class "{_name_of(event, outcomes)}"')
    ax.legend()
    return ax


def roc(
    probabilities: Values | Mapping[str, Values],
    labels: Values,
    *,
    weights: Values | None = None,
    event: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the sensitivity against the false positive rate, over every threshold.

    Parameters
    ----------
    probabilities, labels, weights, event, ax
        As in :func:`net_benefit`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> roc([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5]], [0, 1, 1]).lines[0].get_label()
    'model (AUC 1.00)'
    """
    named = _of_same_rows(probabilities, labels, weights, event)
    ax = axes_or_new(ax)
    for name, outcomes in named.items():
        risks = Risks.of(outcomes, event)
        found = risks.measures(np.append(np.unique(risks.risks), 2.0), outcomes.weights)
        alarms = 1 - found["specificity"][::-1]
        hits = found["sensitivity"][::-1]
        ax.plot(alarms, hits, label=f"{name} (AUC {np.trapezoid(hits, alarms):.2f})")
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":", linewidth=1)
    ax.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")
    ax.set_title(f'Finding class "{_name_of(event, outcomes)}"')
    ax.legend(loc="lower right")
    return ax


def _of_same_rows(
    probabilities: Values | Mapping[str, Values],
    labels: Values,
    weights: Values | None,
    event: Hashable | None,
) -> dict[str, Outcomes]:
    named = {
        name or "model": read_outcomes(each, labels, weights)
        for name, each in by_name(probabilities).items()
    }
    events = [Risks.of(outcomes, event).occurred for outcomes in named.values()]
    if len({(len(occurred), occurred.sum()) for occurred in events}) != 1:
        raise DataError(f"The probabilities {list(named)} must be for the same rows and classes.")
    return named


def _name_of(event: Hashable | None, outcomes: Outcomes) -> str:
    return literal(outcomes.classes[outcomes.column_of(event)])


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
