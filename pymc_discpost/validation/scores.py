"""How well probabilities predicted the labels, or draws a target without classes."""

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.types import Seed, Values
from pymc_discpost.validation.bootstrap import with_intervals
from pymc_discpost.validation.outcomes import (
    Forecasts,
    Outcomes,
    are_draws,
    read_forecasts,
    read_outcomes,
)
from pymc_discpost.validation.recalibration import calibration_intercepts, calibration_slope

_LOWEST_PROBABILITY = np.exp(-22.0)
_FEWEST_DRAWS = 20


def perplexity(probabilities: Values, labels: Values, *, weights: Values | None = None) -> float:
    """Return exp(−mean log p) of the true labels, with each p at least e^−22.

    It is 1 for certain and right predictions, and the number of classes for uniform ones.

    Parameters
    ----------
    probabilities : DataArray, DataFrame or array of shape (rows, classes)
        As :func:`predict_proba` returns them. Draws, if kept, are averaged first. The columns of a
        plain array are in the labels' sorted order, as scikit-learn's are. For labels of 0 and 1,
        the probability of 1 is enough.
    labels : array-like of shape (rows,)
        The classes' names, or their numbers in the model. Rows without a label are left out.
        A Series or DataArray is matched to the probabilities by its index, if their rows have
        names.
    weights : array-like of shape (rows,), optional
        How much each row counts, as a survey's weights say. They are matched to the labels.

    Returns
    -------
    float

    Examples
    --------
    >>> round(perplexity([[0.5, 0.5], [0.875, 0.125]], [0, 1]), 6)
    4.0
    """
    outcomes = read_outcomes(probabilities, labels, weights)
    logs = _floored_log(outcomes.probabilities[outcomes.occurred])
    return float(np.exp(-np.average(logs, weights=outcomes.weights)))


def report(
    probabilities: Values,
    labels: Values,
    *,
    weights: Values | None = None,
    level: float = 0.95,
    resamples: int = 1000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Score held-out probabilities, with percentile intervals from a bootstrap of the rows.

    The intervals take the probabilities as fixed and the rows as independent.

    Parameters
    ----------
    probabilities, labels, weights
        As in :func:`perplexity`; or the draws that :func:`predict` returns, and the true values.
    level : float, default 0.95
    resamples : int, default 1000
    random_seed : int, default 0

    Returns
    -------
    pandas.DataFrame
        With columns ``value``, ``lower`` and ``upper``, and these rows. Those that compare
        classes are NaN if only one occurs.

        ``auc``
            With more than two classes, the mean of each against the rest.
        ``brier``
            The mean of (p − y)². With more than two classes it is summed over them.
        ``log_loss``
            The logarithm of :func:`perplexity`.
        ``calibration_slope``
            The factor on the log-odds that fits the labels best, with free intercepts. Under 1,
            the probabilities are too extreme. It is infinite if they separate the classes.
        ``calibration_intercept``
            The shift of the second class's log-odds that fits best, with the slope held at 1.
            Above 0, its probabilities are too low. With more classes, the largest such shift
            of one against the rest.

        For draws the rows are ``rmse``, of the predictive mean; ``mae``, of the predictive median;
        ``crps``; and ``coverage_50`` and ``coverage_90``, of the central predictive intervals.

    Examples
    --------
    >>> risk = np.array([0.1, 0.2, 0.3, 0.6, 0.7, 0.9])
    >>> report(np.c_[1 - risk, risk], [0, 1, 0, 0, 1, 1], resamples=50)["value"].round(2).head(3)
    auc         0.78
    brier       0.20
    log_loss    0.57
    Name: value, dtype: float64
    """
    scores: _ClassScores | _ForecastScores
    if are_draws(probabilities):
        forecasts = read_forecasts(probabilities, labels, weights)
        scores = _ForecastScores(forecasts)
        keys = [forecasts.weights, forecasts.truth]
        powers = forecasts.weights
    else:
        outcomes = read_outcomes(probabilities, labels, weights)
        scores = _ClassScores(outcomes)
        keys = [outcomes.weights, *outcomes.probabilities.T, outcomes.codes]
        powers = outcomes.weights
    table = with_intervals(scores, powers, keys, level, resamples, random_seed)
    return pd.DataFrame(table, scores.names)


def log_odds_of(probabilities: np.ndarray) -> np.ndarray:
    """The log-odds of each class against the rest, kept finite."""
    return _floored_log(probabilities) - _floored_log(
        probabilities.sum(axis=1, keepdims=True) - probabilities
    )


def _floored_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _LOWEST_PROBABILITY))


class _ForecastScores:
    """The scores of draws, given how much each row counts."""

    names = ("rmse", "mae", "crps", "coverage_50", "coverage_90")

    def __init__(self, forecasts: Forecasts) -> None:
        draws = np.sort(forecasts.draws, axis=0)
        truth = forecasts.truth
        if (count := len(draws)) < _FEWEST_DRAWS:
            raise DataError(f"Scoring draws needs at least {_FEWEST_DRAWS} of them, not {count}.")
        # Half the mean distance between two draws, from their order.
        spread = (2 * np.arange(count) - count + 1) @ draws / (count * (count - 1))
        from_centre = np.abs(forecasts.ranks - 0.5)
        self._losses = np.stack(
            [
                (draws.mean(axis=0) - truth) ** 2,
                np.abs(np.median(draws, axis=0) - truth),
                np.abs(draws - truth).mean(axis=0) - spread,
                from_centre <= 0.25,
                from_centre <= 0.45,
            ]
        )

    def __call__(self, counts: np.ndarray) -> list[float]:
        squared_error, *others = self._losses @ counts / counts.sum()
        return [np.sqrt(squared_error), *others]


class _ClassScores:
    """The scores of probabilities, given how much each row counts."""

    names = ("auc", "brier", "log_loss", "calibration_slope", "calibration_intercept")

    def __init__(self, outcomes: Outcomes) -> None:
        probabilities = outcomes.probabilities
        self._occurred = outcomes.occurred
        self._is_binary = probabilities.shape[1] == 2
        self._log_probabilities = _floored_log(probabilities)
        self._log_odds = log_odds_of(probabilities)
        self._ranks = [np.unique(column, return_inverse=True)[1] for column in probabilities.T]
        squares = ((probabilities - self._occurred) ** 2).sum(axis=1) / (1 + self._is_binary)
        self._losses = np.stack([squares, -self._log_probabilities[self._occurred]])

    def __call__(self, counts: np.ndarray) -> list[float]:
        brier, log_loss = self._losses @ counts / counts.sum()
        rows = np.flatnonzero(counts)
        present = np.flatnonzero(counts @ self._occurred)
        if len(present) < 2:
            return [np.nan, brier, log_loss, np.nan, np.nan]
        weights = counts[rows].astype(float)
        events = present[int(self._is_binary) :]
        every = np.ix_(rows, present)
        each = np.ix_(rows, events)
        slope = calibration_slope(self._log_probabilities[every], self._occurred[every], weights)
        shifts = calibration_intercepts(self._log_odds[each], self._occurred[each], weights)
        auc = float(np.mean([self._auc(k, counts) for k in events]))
        return [auc, brier, log_loss, slope, shifts[np.abs(shifts).argmax()]]

    def _auc(self, column: int, counts: np.ndarray) -> float:
        ranks = self._ranks[column]
        occurred = self._occurred[:, column]
        cases = np.bincount(ranks, counts * occurred)
        others = np.bincount(ranks, counts * ~occurred)
        return cases @ (others.cumsum() - others / 2) / (cases.sum() * others.sum())
