"""Why one row got its probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.estimator.adapters import Cells
from pymc_discpost.estimator.scoring import (
    BASELINE,
    GAPS,
    INTERACTIONS,
    Scorer,
    class_pair,
    parts,
    summarise,
)


@dataclass(frozen=True)
class RowExplanation:
    """The result of a classifier's ``explain``.

    Attributes
    ----------
    probabilities : pandas.DataFrame
        For each class, the posterior mean and a central credible interval.
    contributions : pandas.DataFrame
        The same for each part of the log-odds of ``classes[0]`` against ``classes[1]``. A
        feature's part is the log-odds when it alone is seen, less "(baseline)", the log-odds when
        nothing is. "(interactions)" holds the rest, where the family has any. For
        :class:`TableClassifier` the other features are held at their average, and "(gaps)" is
        what the seen cells imply through the missing ones.
    classes : tuple
    """

    probabilities: pd.DataFrame
    contributions: pd.DataFrame
    classes: tuple

    def __str__(self) -> str:
        first, second = self.classes
        return (
            f"{self.probabilities.round(3)}\n\nLog-odds of {first} against {second}:\n"
            f"{self.contributions.round(2)}"
        )

    __repr__ = __str__


def explain_row(
    scorer: Scorer, cells: Cells, classes: np.ndarray, probability: float, between: tuple | None
) -> RowExplanation:
    """Summarise the draws of one row's probabilities, and of the parts of its log-odds."""
    if cells.shape[0] != 1:
        raise DataError(
            f"explain takes one row, but got {cells.shape[0]}. Pass X.iloc[[i]], or use "
            "contributions for many."
        )
    [row] = scorer.chunks(cells)
    logs = scorer.whole(row)
    shares = np.exp(logs[:, :, 0]).T
    first, second = np.argsort(-shares.mean(axis=0))[:2]
    pair = (first, second) if between is None else class_pair(classes, between)
    found = parts(scorer, row, logs, pair)
    place = {BASELINE: -1, GAPS: 1, INTERACTIONS: 2}
    names = sorted(found, key=lambda name: (place.get(str(name), 0), -abs(found[name].mean())))
    return RowExplanation(
        pd.DataFrame(summarise(shares, probability), classes.tolist()),
        pd.DataFrame(summarise(np.hstack([found[name] for name in names]), probability), names),
        tuple(classes[list(pair)].tolist()),
    )
