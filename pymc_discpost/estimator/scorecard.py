"""A classifier cut down to whole points, for use on paper."""

from __future__ import annotations

import csv
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.optimize import minimize
from scipy.special import expit, rel_entr

from pymc_discpost.errors import DataError
from pymc_discpost.estimator.bands import Bands
from pymc_discpost.estimator.design import Design
from pymc_discpost.families.scorer import Scorer
from pymc_discpost.tables import RawTable
from pymc_discpost.tables.frames import Name, row_names
from pymc_discpost.tables.labels import label_key

# Altered copies of the rows show the bands and gaps that the rows themselves seldom do.
_COPIES = 3000
_WEIGHT_OF_COPIES = 0.2
_CHANCE_OF_SWAP = 0.2
_RIDGE = 1e-5  # Only enough to settle what a column's bands share with the intercept.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True, repr=False)
class Scorecard:
    """The result of a classifier's ``scorecard``: add up a row's points, and read off its risk.

    Attributes
    ----------
    points : pandas.Series
        For each (column, band). A column that would give no points is left out.
    risks : pandas.Series
        The probability of the class `event`, for each total.
    loss : pandas.Series
        Against the full model, on the rows that the card was made from: the log loss that it adds
        if the full model is right, and the mean and the largest difference in risk.
    event
    """

    points: pd.Series
    risks: pd.Series
    loss: pd.Series
    event: object
    _design: Design = field(compare=False)
    _bands: Sequence[Bands] = field(compare=False)

    def apply(self, X: RawTable) -> pd.DataFrame:
        """Return each row's "total" and "risk". A frame needs only the columns on the card."""
        used = [each.name for each in self._bands]
        cells = self._design.cells(X, [name for name in self._design.names if name not in used])
        totals = _indicators(self._bands, cells) @ self.points.to_numpy()
        found = {"total": totals, "risk": self.risks.to_numpy()[totals]}
        return pd.DataFrame(found, row_names(X))

    def to_csv(self, path: str | os.PathLike) -> None:
        """Write the points, the risks and the loss as one table.

        Text that a spreadsheet would run as a formula gets an apostrophe before it.
        """
        lines = [("points", *key, points) for key, points in self.points.items()]
        lines += [(self.risks.name, "total", *pair) for pair in self.risks.round(4).items()]
        lines += [("loss", name, "", value) for name, value in self.loss.round(4).items()]
        with open(path, "w", newline="", encoding="utf-8-sig") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(["part", "column", "band", "value"])
            writer.writerows(map(_as_text, line) for line in lines)

    def __str__(self) -> str:
        tables = (self.points.to_frame(), self._short_risks)
        return "\n\n".join([*(table.to_string() for table in tables), self._verdict])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        tables = self.points.to_frame().to_html() + self._short_risks.to_html()
        return f'<div style="display:flex;gap:2em;align-items:start">{tables}</div>{self._verdict}'

    @property
    def _short_risks(self) -> pd.DataFrame:
        """One line for all the totals that have the same risk in whole percent."""
        shown = self.risks.map("{:.0%}".format).replace({"0%": "under 1%", "100%": "over 99%"})
        lines = {
            f"{totals[0]} to {totals[-1]}" if len(totals) > 1 else str(totals[0]): risk
            for risk, totals in shown.groupby(shown, sort=False).groups.items()
        }
        return pd.Series(lines, name=self.risks.name).rename_axis("total").to_frame()

    @property
    def _verdict(self) -> str:
        added, mean, largest = self.loss
        return (
            f"Against the full model, a risk differs by {mean:.3f} on average and {largest:.3f} at "
            f"most, and the log loss is {added:.3f} higher."
        )


def make_scorecard(
    scorer: Scorer,
    design: Design,
    cells: np.ndarray,
    bands: Sequence[Bands],
    classes: list,
    event: Hashable | None,
    most_points: int,
) -> Scorecard:
    """The additive card nearest to the classifier's own risks, in Kullback-Leibler divergence.

    It is fitted to those risks and not to the labels, so it keeps their shrinkage.
    """
    keys = list(map(label_key, classes))
    if (key := keys[-1] if event is None else label_key(event)) not in keys:
        raise DataError(f"event is {event!r}, but the classes are {classes}.")
    code = keys.index(key)
    rows = np.vstack([cells, _altered(design, cells, bands)])
    weights = np.repeat([1 / len(cells), _WEIGHT_OF_COPIES / _COPIES], [len(cells), _COPIES])
    full = scorer.probabilities(rows)[:, code]
    _, slopes = _nearest_logistic(_indicators(bands, rows), full, weights)
    ends = np.cumsum([len(each.labels) for each in bands])
    by_column = [x - x.min() for x in np.split(slopes, ends[:-1])]
    if not (widest := max(x.max() for x in by_column)):
        raise DataError("No column moves the risk, so there are no points to give.")
    points = [np.rint(x * most_points / widest).astype(int) for x in by_column]
    kept = [(each, x) for each, x in zip(bands, points, strict=True) if x.any()]
    bands = [each for each, _ in kept]
    table: dict[tuple[Name, str], int] = {
        (each.name, label): n for each, x in kept for label, n in zip(each.labels, x, strict=True)
    }
    totals = _indicators(bands, rows) @ np.array(list(table.values()))
    intercept, [slope] = _nearest_logistic(totals[:, None], full, weights)
    risks = expit(intercept + slope * np.arange(sum(x.max() for _, x in kept) + 1))
    return Scorecard(
        pd.Series(table, name="points").rename_axis(["column", "band"]),
        pd.Series(risks, name=f"risk of {classes[code]}").rename_axis("total"),
        _loss(full[: len(cells)], risks[totals[: len(cells)]]),
        classes[code],
        design,
        bands,
    )


def _altered(design: Design, cells: np.ndarray, bands: Sequence[Bands]) -> np.ndarray:
    """Copies of the rows, with some cells from other rows and about one gap each."""
    assert design.encoding is not None
    rng = np.random.default_rng(0)
    shape = (_COPIES, cells.shape[1])
    own = rng.integers(len(cells), size=(_COPIES, 1))
    sources = np.where(
        rng.random(shape) < _CHANCE_OF_SWAP, rng.integers(len(cells), size=shape), own
    )
    copies = np.take_along_axis(cells, sources, axis=0)
    for each in bands:
        copies[rng.random(_COPIES) < 1 / (len(bands) + 4), each.position] = np.nan
    return design.encoding.to_matrix(design.table(copies))  # Which marks the gaps anew.


def _indicators(bands: Sequence[Bands], cells: np.ndarray) -> scipy.sparse.csr_matrix:
    identities = (scipy.sparse.identity(len(each.labels), int, "csr") for each in bands)
    blocks = [eye[each.of(cells)] for eye, each in zip(identities, bands, strict=True)]
    return scipy.sparse.hstack(blocks, "csr")


def _nearest_logistic(
    x: np.ndarray | scipy.sparse.csr_matrix, risks: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The intercept and slopes of a logistic regression whose labels are probabilities."""

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        intercept, slopes = point[0], point[1:]
        odds = intercept + x @ slopes
        errors = weights * (expit(odds) - risks)
        value = weights @ (np.logaddexp(0, odds) - risks * odds) + _RIDGE * slopes @ slopes / 2
        return value, np.append(errors.sum(), x.T @ errors + _RIDGE * slopes)

    best = minimize(loss, np.zeros(1 + x.shape[1]), jac=True, method="L-BFGS-B", tol=1e-11).x
    return best[0], best[1:]


def _loss(full: np.ndarray, card: np.ndarray) -> pd.Series:
    card = card.clip(1e-12, 1 - 1e-12)
    added = rel_entr(full, card) + rel_entr((1 - full).clip(0), 1 - card)
    differences = np.abs(full - card)
    names = ["added_log_loss", "mean_difference", "largest_difference"]
    return pd.Series([added.mean(), differences.mean(), differences.max()], names, name="loss")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
