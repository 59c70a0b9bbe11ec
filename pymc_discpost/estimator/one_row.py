"""Why one row got its probabilities."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.estimator.design import Design
from pymc_discpost.estimator.effects import GAPS, parts, summarise
from pymc_discpost.families.scorer import Cells, Scorer
from pymc_discpost.queries.log_odds import BASELINE, INTERACTIONS, class_pair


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
    scorer: Scorer,
    design: Design,
    cells: Cells,
    classes: np.ndarray,
    level: float,
    between: tuple | Literal["likeliest"] | None,
) -> RowExplanation:
    """Summarise the draws of one row's probabilities, and of the parts of its log-odds."""
    if cells.shape[0] != 1:
        raise DataError(
            f"explain takes one row, but got {cells.shape[0]}. Pass X.iloc[[i]], or use "
            "contributions for many."
        )
    [row] = scorer.chunks(cells)
    logs = scorer.log_probabilities(row)
    probabilities = np.exp(logs[:, :, 0]).T
    first, second = np.argsort(-probabilities.mean(axis=0))[:2]
    is_likeliest = isinstance(between, str) and between == "likeliest"
    pair = (first, second) if is_likeliest else class_pair(classes.tolist(), between)
    found = parts(scorer, design, row, logs, pair)
    place = {BASELINE: -1, GAPS: 1, INTERACTIONS: 2}
    names = sorted(found, key=lambda name: (place.get(str(name), 0), -abs(found[name].mean())))
    return RowExplanation(
        pd.DataFrame(summarise(probabilities, level), classes.tolist()),
        pd.DataFrame(summarise(np.hstack([found[name] for name in names]), level), names),
        tuple(classes[list(pair)].tolist()),
    )
