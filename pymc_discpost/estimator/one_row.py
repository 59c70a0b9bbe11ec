"""Why one row got its probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from pymc_discpost.errors import DataError
from pymc_discpost.estimator.design import Design

_ROUNDING = 1e-6


@dataclass(frozen=True)
class RowExplanation:
    """The result of :meth:`DiscriminativeClassifier.explain`.

    Attributes
    ----------
    probabilities : pandas.DataFrame
        For each class, the posterior mean and a central credible interval.
    contributions : pandas.DataFrame
        The same for each part of the log-odds of ``classes[0]`` against ``classes[1]``. A
        feature's part is the log-odds when it alone is seen, less "(baseline)", the log-odds when
        nothing is. "(interactions)" holds the rest, where the family has any.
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
    design: Design,
    cells: Any,
    classes: np.ndarray,
    log_probabilities: Callable[[Any], np.ndarray],
    probability: float,
    between: tuple | None,
) -> RowExplanation:
    """`log_probabilities` gives an array (classes, draws, rows) for a matrix of cells."""
    if cells.shape[0] != 1:
        raise DataError(f"explain takes one row, but got {cells.shape[0]}. Pass X.iloc[[i]].")
    if not 0 < probability < 1:
        raise ValueError(f"probability is {probability}; use a number between 0 and 1.")
    [row] = cells.toarray() if scipy.sparse.issparse(cells) else cells
    shown = np.arange(len(row)) if design.encoding else np.flatnonzero(row)
    variants = np.full((2 + len(shown), len(row)), design.absent)
    variants[0], variants[2 + np.arange(len(shown)), shown] = row, row[shown]
    logs = log_probabilities(variants)

    shares = np.exp(logs[:, :, 0])
    if between is not None and not (len(between) == 2 and set(between) <= set(classes)):
        raise DataError(f"between is {between}; name two of the classes {classes.tolist()}.")
    likeliest = np.argsort(-shares.mean(axis=1))[:2]
    first, second = likeliest if between is None else map(classes.tolist().index, between)
    whole, baseline, *alone = (logs[first] - logs[second]).T
    parts = {design.columns[j]: odds - baseline for j, odds in zip(shown, alone, strict=True)}
    rest = whole - baseline - sum(parts.values())
    parts = {"(baseline)": baseline} | dict(sorted(parts.items(), key=lambda p: -abs(p[1].mean())))
    if np.abs(rest).max() > _ROUNDING:
        parts["(interactions)"] = rest
    return RowExplanation(
        _summary(dict(zip(classes.tolist(), shares, strict=True)), probability),
        _summary(parts, probability),
        tuple(classes[[first, second]].tolist()),
    )


def _summary(draws: dict, probability: float) -> pd.DataFrame:
    ends = [(1 - probability) / 2, (1 + probability) / 2]
    rows = [(values.mean(), *np.quantile(values, ends)) for values in draws.values()]
    return pd.DataFrame(rows, index=list(draws), columns=["mean", "lower", "upper"])
