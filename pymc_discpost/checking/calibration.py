"""Test whether outcomes follow the probabilities that were given for them.

Each test adds up, over the rows, a score of the outcome less its expectation, times a weight that
depends on the features alone. Under the right probabilities the terms are independent, bounded and
of mean zero. Bernstein's inequality then bounds the chance of a false alarm at any sample size.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

_MOST_INDICATORS = 6
_MOST_NATS = 5.0


@dataclass(frozen=True)
class Discrepancy:
    """The `total` of one test's terms, its `variance`, and the `largest` that a term can be.

    `weight` is the sum of the absolute weights, so that total / weight is a mean error.
    """

    name: str
    total: float
    variance: float
    largest: float
    weight: float

    def limit(self, false_alarm: float) -> float:
        """The total that right probabilities exceed with at most this chance."""
        log_odds = np.log(2 / false_alarm)
        skew = self.largest * log_odds / 3
        return float(skew + np.sqrt(skew**2 + 2 * self.variance * log_odds))


def discrepancies(
    probabilities: np.ndarray,
    outcomes: np.ndarray,
    scores: Mapping[str, np.ndarray],
    columns: Mapping[str, np.ndarray],
) -> Iterator[Discrepancy]:
    """Each score, of shape (rows, outcomes), against its expectation and against each column."""
    contrasts = {name: _contrast(column) for name, column in columns.items()}
    for name, score in scores.items():
        score = np.broadcast_to(score, probabilities.shape)
        expected = (probabilities * score).sum(axis=1)
        centred = score - expected[:, None]
        residuals = centred[np.arange(len(outcomes)), outcomes]
        variances = (probabilities * centred**2).sum(axis=1)
        weights = {"overall": np.ones(len(outcomes))}
        for against, contrast in ({"its prediction": _contrast(expected)} | contrasts).items():
            weights[f"against {against}"] = contrast
            weights[f"at the extremes of {against}"] = np.where(contrast, 2 * abs(contrast) - 1, 0)
        for where, weight in weights.items():
            if weight.any():
                yield Discrepancy(
                    f"{name}, {where}",
                    total=weight @ residuals,
                    variance=weight**2 @ variances,
                    largest=np.abs(centred).max(),
                    weight=np.abs(weight).sum(),
                )


def _contrast(column: np.ndarray) -> np.ndarray:
    """Ranks from -1 to 1, with 0 for a gap."""
    ranks = rankdata(np.round(column, 12), nan_policy="omit")
    count = np.count_nonzero(~np.isnan(column))
    return np.nan_to_num((2 * ranks - count - 1) / max(count, 1))


def class_scores(probabilities: np.ndarray, names: tuple) -> dict[str, np.ndarray]:
    """The surprise at the class; and an indicator of each, or its place if there are many."""
    surprise = -np.log(np.maximum(probabilities, np.exp(-_MOST_NATS))) / _MOST_NATS
    if len(names) > _MOST_INDICATORS:
        return place_scores(probabilities) | {"the log loss": surprise}
    indicators = list(zip(names, np.eye(len(names)), strict=True))[len(names) == 2 :]
    scores = {f"the frequency of class {name}": indicator for name, indicator in indicators}
    return scores | {"the log loss": surprise}


def place_scores(probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """Where an ordered outcome falls in its distribution, and how far from the middle."""
    place = probabilities.cumsum(axis=1) - probabilities / 2
    return {"the target's quantile": place, "the target's spread": np.abs(2 * place - 1)}
