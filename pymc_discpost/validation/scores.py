"""How well probabilities predicted the labels."""

import numbers

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.types import Seed, Values
from pymc_discpost.validation.outcomes import Outcomes, read_outcomes
from pymc_discpost.validation.recalibration import calibration_intercepts, calibration_slope

_LOWEST_PROBABILITY = np.exp(-22.0)
_SCORES = ("auc", "brier", "log_loss", "calibration_slope", "calibration_intercept")


def perplexity(probabilities: Values, labels: Values) -> float:
    """Return exp(−mean log p) of the true labels, with each p at least e^−22.

    It is 1 for certain and right predictions, and the number of classes for uniform ones.

    Parameters
    ----------
    probabilities : DataArray, DataFrame or array of shape (rows, classes)
        As :func:`predict_proba` returns them. Draws, if kept, are averaged first.
    labels : array-like of shape (rows,)
        The classes' names, or their numbers in the model. Rows without a label are left out.
        A Series or DataArray is matched to the probabilities by its index, if their rows have
        names.

    Returns
    -------
    float

    Examples
    --------
    >>> round(perplexity([[0.5, 0.5], [0.875, 0.125]], [0, 1]), 6)
    4.0
    """
    outcomes = read_outcomes(probabilities, labels)
    return float(np.exp(-_floored_log(outcomes.probabilities[outcomes.occurred]).mean()))


def report(
    probabilities: Values,
    labels: Values,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Score held-out probabilities, with percentile intervals from a bootstrap of the rows.

    The intervals take the probabilities as fixed and the rows as independent.

    Parameters
    ----------
    probabilities, labels
        As in :func:`perplexity`.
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

    Examples
    --------
    >>> risk = np.array([0.1, 0.2, 0.3, 0.6, 0.7, 0.9])
    >>> report(np.c_[1 - risk, risk], [0, 1, 0, 0, 1, 1], resamples=50)["value"].round(2).head(3)
    auc         0.78
    brier       0.20
    log_loss    0.57
    Name: value, dtype: float64
    """
    if not (0 < level < 1 and isinstance(resamples, numbers.Integral) and resamples > 0):
        raise DataError(
            f"level is {level} and resamples is {resamples}. Use a number between 0 and 1, and a "
            "positive integer."
        )
    outcomes, rng = read_outcomes(probabilities, labels), np.random.default_rng(random_seed)
    scores, n = _WeightedScores(outcomes), len(outcomes.codes)
    # In a fixed order, so that the intervals do not depend on that of the rows.
    place = np.lexsort([*outcomes.probabilities.T, outcomes.codes])
    again = [scores(np.bincount(rng.choice(place, n), minlength=n)) for _ in range(resamples)]
    bounds = np.array([_percentiles(values, level) for values in np.transpose(again)])
    columns = {"value": scores(np.ones(n)), "lower": bounds[:, 0], "upper": bounds[:, 1]}
    return pd.DataFrame(columns, _SCORES)


def net_benefits(risks: np.ndarray, occurred: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """True positives a row, less false positives at each threshold's odds."""
    hits, alarms = (
        len(own) - np.searchsorted(np.sort(own), thresholds)
        for own in (risks[occurred], risks[~occurred])
    )
    return (hits - alarms * thresholds / (1 - thresholds)) / len(risks)


def log_odds_of(probabilities: np.ndarray) -> np.ndarray:
    """The log-odds of each class against the rest, kept finite."""
    return _floored_log(probabilities) - _floored_log(
        probabilities.sum(axis=1, keepdims=True) - probabilities
    )


def _floored_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _LOWEST_PROBABILITY))


def _percentiles(values: np.ndarray, level: float) -> np.ndarray:
    # Without interpolation, since a slope can be infinite.
    defined = values[~np.isnan(values)] if not np.isnan(values).all() else values
    return np.quantile(defined, [0.5 - level / 2, 0.5 + level / 2], method="inverted_cdf")


class _WeightedScores:
    """The scores of a resample, given how often it holds each row."""

    def __init__(self, outcomes: Outcomes) -> None:
        probabilities, self._occurred = outcomes.probabilities, outcomes.occurred
        self._is_binary = probabilities.shape[1] == 2
        self._log_probabilities, self._log_odds = (
            _floored_log(probabilities),
            log_odds_of(probabilities),
        )
        self._ranks = [np.unique(column, return_inverse=True)[1] for column in probabilities.T]
        squares = ((probabilities - self._occurred) ** 2).sum(axis=1) / (1 + self._is_binary)
        self._losses = np.stack([squares, -self._log_probabilities[self._occurred]])

    def __call__(self, counts: np.ndarray) -> list[float]:
        brier, log_loss = self._losses @ counts / counts.sum()
        rows, present = np.flatnonzero(counts), np.flatnonzero(counts @ self._occurred)
        if len(present) < 2:
            return [np.nan, brier, log_loss, np.nan, np.nan]
        weights, events = counts[rows].astype(float), present[int(self._is_binary) :]
        every, each = np.ix_(rows, present), np.ix_(rows, events)
        slope = calibration_slope(self._log_probabilities[every], self._occurred[every], weights)
        shifts = calibration_intercepts(self._log_odds[each], self._occurred[each], weights)
        auc = float(np.mean([self._auc(k, counts) for k in events]))
        return [auc, brier, log_loss, slope, shifts[np.abs(shifts).argmax()]]

    def _auc(self, column: int, counts: np.ndarray) -> float:
        ranks, occurred = self._ranks[column], self._occurred[:, column]
        cases = np.bincount(ranks, counts * occurred)
        others = np.bincount(ranks, counts * ~occurred)
        return cases @ (others.cumsum() - others / 2) / (cases.sum() * others.sum())
