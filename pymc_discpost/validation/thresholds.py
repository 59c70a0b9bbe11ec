"""What happens if we act on every row whose risk reaches a threshold."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError
from pymc_discpost.types import Seed, Values
from pymc_discpost.validation.bootstrap import with_intervals
from pymc_discpost.validation.outcomes import Outcomes, read_outcomes

_MEASURES = ("sensitivity", "specificity", "ppv", "npv", "net_benefit")


def thresholds(
    probabilities: Values,
    labels: Values,
    at: ArrayLike | None = None,
    *,
    weights: Values | None = None,
    event: Hashable | None = None,
    level: float = 0.95,
    resamples: int = 1000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Tabulate the decision to act on each row whose risk reaches a threshold, with intervals.

    Parameters
    ----------
    probabilities, labels, weights
        As in :func:`perplexity`.
    at : array-like, optional
        The thresholds, from 0 up to but not including 1. By default 0.05, 0.1, ..., 0.95.
    event : optional
        The class that calls for action. By default, the second of two.
    level, resamples, random_seed
        Of the bootstrap, as in :func:`report`.

    Returns
    -------
    pandas.DataFrame
        With a row for each threshold, and the columns "sensitivity", "specificity", "ppv" and "npv"
        (the positive and negative predictive values), and "net_benefit". Each has two more, such as
        "ppv_lower" and "ppv_upper". A measure of no rows is NaN.

    Examples
    --------
    >>> risk = np.array([0.1, 0.2, 0.3, 0.6, 0.7, 0.9])
    >>> table = thresholds(np.c_[1 - risk, risk], [0, 1, 0, 0, 1, 1], at=[0.15, 0.5])
    >>> table["sensitivity"].round(2).tolist()
    [1.0, 0.67]
    """
    at = read_thresholds(np.arange(1, 20) / 20 if at is None else at)
    outcomes = read_outcomes(probabilities, labels, weights)
    risks = Risks.of(outcomes, event)

    def measures(counts: np.ndarray) -> np.ndarray:
        return np.concatenate(list(risks.measures(at, counts).values()))

    keys = [outcomes.weights, risks.risks, risks.occurred]
    found = with_intervals(measures, outcomes.weights, keys, level, resamples, random_seed)
    columns = {
        measure + ("" if part == "value" else f"_{part}"): values.reshape(-1, len(at))[position]
        for position, measure in enumerate(_MEASURES)
        for part, values in found.items()
    }
    return pd.DataFrame(columns, pd.Index(at, name="threshold"))


def read_thresholds(at: ArrayLike) -> np.ndarray:
    """The thresholds in rising order, if they are risks."""
    risks = np.sort(np.ravel(at))
    if not (risks.size and np.all((risks >= 0) & (risks < 1))):
        raise DataError("The thresholds must be risks: at least 0, and less than 1.")
    return risks


@dataclass(frozen=True)
class Risks:
    """Each row's probability of one class, and whether that class `occurred`."""

    risks: np.ndarray
    occurred: np.ndarray

    @classmethod
    def of(cls, outcomes: Outcomes, event: Hashable | None) -> "Risks":
        column = outcomes.column_of(event)
        return cls(outcomes.probabilities[:, column], outcomes.occurred[:, column])

    def measures(self, at: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each measure at each of some rising thresholds."""
        reached = np.searchsorted(at, self.risks, side="right")
        # The weight of the rows that reach each threshold, after that of them all.
        (cases, *hits), (others, *alarms) = (
            np.bincount(reached, weights * kind, len(at) + 1)[::-1].cumsum()[::-1]
            for kind in (self.occurred, ~self.occurred)
        )
        true = np.array(hits)
        false = np.array(alarms)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = (
                true / cases,
                (others - false) / others,
                true / (true + false),
                (others - false) / (others - false + (cases - true)),
                (true - false * at / (1 - at)) / (cases + others),
            )
        return dict(zip(_MEASURES, values, strict=True))
