"""Pair each row's prediction with its label and its weight, by the rows' and classes' names."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from pymc_discpost.errors import DataError, DataWarning, warn
from pymc_discpost.rows.alignment import for_each_row
from pymc_discpost.types import Values

_DRAW_DIMS = ("chain", "draw")


@dataclass(frozen=True)
class Outcomes:
    """The rows that have a label: their probabilities, the column of their label, and weights."""

    probabilities: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    classes: list

    @property
    def occurred(self) -> np.ndarray:
        """For each row and class, whether that is the row's label."""
        return self.codes[:, None] == np.arange(len(self.classes))

    def column_of(self, name: object) -> int:
        """The column of a class; that of the second, if there are two and none is named."""
        if name is None and len(self.classes) == 2:
            return 1
        if name not in self.classes:
            raise DataError(f"event is {name!r}; name one of the classes {self.classes}.")
        return self.classes.index(name)


@dataclass(frozen=True)
class Forecasts:
    """Draws of a target without classes, of shape (draws, rows), with its true values."""

    draws: np.ndarray
    truth: np.ndarray
    weights: np.ndarray

    @property
    def ranks(self) -> np.ndarray:
        """The predictive CDF at the truth. A tie, as of counts, is broken at random."""
        below = (self.draws < self.truth).mean(axis=0)
        tied = (self.draws == self.truth).mean(axis=0)
        return below + tied * np.random.default_rng(0).random(len(self.truth))


def are_draws(predictions: Values) -> bool:
    """Whether these are a result of `predict`, and not probabilities."""
    dims = set(predictions.dims) if isinstance(predictions, xr.DataArray) else set()
    return "row" in dims and bool(dims & {*_DRAW_DIMS}) and dims <= {"row", *_DRAW_DIMS}


def read_forecasts(draws: xr.DataArray, values: Values, weights: Values | None = None) -> Forecasts:
    """Match true values to the result of `predict`, and leave out the rows that have none."""
    cells = draws.transpose(..., "row").to_numpy().reshape(-1, draws.sizes["row"]).astype(float)
    rows = draws.indexes.get("row")
    is_named = draws.attrs.get("named_rows")
    truth, weights, known = _matched(rows, is_named, cells.shape[1], values, weights)
    try:
        return Forecasts(cells[:, known], truth.astype(float), weights)
    except (TypeError, ValueError):
        raise DataError(
            "Draws are scored against numbers. For classes, use predict_proba."
        ) from None


def read_outcomes(probabilities: Values, labels: Values, weights: Values | None = None) -> Outcomes:
    """Match labels to probabilities, and leave out the rows that have none."""
    names = rows = is_named = first = None
    if np.ndim(probabilities) == 1:
        probabilities = _as_two_columns(probabilities, labels)
    if isinstance(probabilities, xr.DataArray) and "class" in probabilities.dims:
        first, is_named = (probabilities.attrs.get(key) for key in ("first_label", "named_rows"))
        names = probabilities.get_index("class")
        draws = [dim for dim in _DRAW_DIMS if dim in probabilities.dims]
        probabilities = probabilities.mean(draws, skipna=False).transpose(..., "class")
        rows = probabilities.indexes.get(probabilities.dims[0])
    elif isinstance(probabilities, pd.DataFrame):
        names = probabilities.columns
        rows = probabilities.index
    if probabilities is None:
        raise DataError("A target without classes has no probabilities. Use log_predictive.")
    cells = np.asarray(probabilities, dtype=float)
    if cells.ndim != 2:
        raise DataError(
            f"The probabilities have shape {cells.shape}. Pass a column for each class."
        )
    if not (np.all(cells >= 0) and np.allclose(cells.sum(axis=1), 1, atol=1e-4)):
        raise DataError("The probabilities of each row must be non-negative and sum to 1.")
    labels, weights, known = _matched(rows, is_named, len(cells), labels, weights)
    numbers = range(first or 0, (first or 0) + cells.shape[1])
    if names is None and not all(label in numbers for label in labels):
        names = _in_sorted_order(labels, cells.shape[1])
    codes = _columns(labels, names, numbers)
    return Outcomes(cells[known], codes, weights, known, list(numbers if names is None else names))


def _as_two_columns(risks: Values, labels: Values) -> Values:
    """One risk for each row is that of the label 1, or True."""
    given = np.ma.asarray(labels, dtype=object).compressed()
    if not set(given[~pd.isna(given)]) <= {0, 1}:
        raise DataError(
            "One probability for each row does not say which class it is of, unless the labels "
            "are 0 and 1. Pass a column for each class."
        )
    if isinstance(risks, xr.DataArray) and "class" not in risks.dims:
        if risks.coords.get("class", 1) != 1:
            raise DataError(
                f"These are the probabilities of the class {risks['class'].item()!r}, but the "
                "labels are 0 and 1. Pass a column for each class."
            )
        risks = risks.drop_vars("class", errors="ignore")
        both = xr.concat([1 - risks, risks], pd.Index([0, 1], name="class"))
        return both.assign_attrs(risks.attrs, first_label=0)
    if isinstance(risks, xr.DataArray):
        raise DataError("These are the classes of one row. Keep its dim, as in isel(row=[0]).")
    both = np.column_stack([1 - np.asarray(risks, float), risks])
    return pd.DataFrame(both, risks.index) if isinstance(risks, pd.Series) else both


def _in_sorted_order(labels: np.ndarray, n_columns: int) -> pd.Index | None:
    """As scikit-learn's columns are. That tells only if every class occurs among the labels."""
    names = set(labels)
    are_whole = all(isinstance(x, Real) and x % 1 == 0 for x in names)
    # Beside 0, a -1 may well mean no label.
    are_names = all(isinstance(x, str) for x in names) or (are_whole and not {-1, 0} <= names)
    return pd.Index(sorted(names)) if are_names and len(names) == n_columns else None


def _matched(
    rows: pd.Index | None, is_named: int | None, count: int, labels: Values, weights: Values | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels and weights of the rows that count, and those rows' positions."""
    cells = np.asarray(
        np.ma.asarray(labels).tolist() if np.ma.isMaskedArray(labels) else labels, dtype=object
    )
    if cells.ndim != 1:
        raise DataError(f"The labels have shape {cells.shape}. Pass one label for each row.")
    index = _index_of(labels)
    powers = np.ones(len(cells))
    if weights is not None:
        beside = pd.RangeIndex(len(cells)) if index is None else index
        beside = rows if index is None and is_named and len(cells) == count else beside
        powers = for_each_row(
            "weights", weights, beside, is_named=index is not None or bool(is_named)
        )
        if not np.all(np.isfinite(powers) & (powers >= 0)):
            raise DataError("The weights must be finite numbers of 0 or more.")
    order = _order(rows, is_named, index)
    if order is None:
        is_labelled = ~pd.isna(cells)  # Cross-validation skips the other rows.
        order = np.flatnonzero(is_labelled | (is_labelled.sum() != count))
    if len(order) != count:
        raise DataError(
            f"There are {count} rows of predictions, and the labels have shape {cells.shape}. Pass "
            "one label for each row."
        )
    known = np.flatnonzero(~pd.isna(cells[order]) & (powers[order] > 0))
    if not known.size:
        raise DataError("No row has a label, so there is nothing to score.")
    return cells[order][known], powers[order][known], known


def _index_of(labels: Values) -> pd.Index | None:
    if isinstance(labels, xr.DataArray):
        return labels.indexes.get(labels.dims[0])
    return labels.index if isinstance(labels, pd.Series) else None


def _counts_from_zero(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _order(
    rows: pd.Index | None, is_named: int | None, of_labels: pd.Index | None
) -> np.ndarray | None:
    """Each row's place among the labels, or None if the two can only be paired by position.

    `is_named` says whether `rows` are names or mere positions, where the probabilities tell.
    """
    if rows is None or of_labels is None or rows.equals(of_labels):
        return None
    has_all = (
        of_labels.is_unique and of_labels.nlevels == rows.nlevels and rows.isin(of_labels).all()
    )
    if is_named is None and _counts_from_zero(rows):
        if has_all and len(rows) == len(of_labels):
            warn(
                "The labels' index is the probabilities' 0, 1, 2, ... in another order. Those "
                "numbers are taken for positions, so the two are paired as they come. To pair "
                "them by index, pass labels.sort_index().",
                DataWarning,
            )
        return None
    if is_named == 0 and (len(rows) == len(of_labels) or not _counts_from_zero(of_labels)):
        return None
    if has_all:
        return of_labels.get_indexer(rows)
    if _counts_from_zero(of_labels) or (
        _counts_from_zero(rows) and len(rows) == len(of_labels) and not rows.isin(of_labels).all()
    ):  # One side has only pandas' default numbering, as after reset_index.
        return None
    stray = [row for row in rows if row not in of_labels][:1]
    fault = f"has no row {stray[0]!r}" if stray else "repeats a name"
    raise DataError(
        f"The labels' index {fault}, so they cannot be matched to the probabilities. Pass the "
        "labels of these rows, or labels.to_numpy() to pair them by position."
    )


def _columns(labels: np.ndarray, names: pd.Index | None, numbers: range) -> np.ndarray:
    # Numbers that name classes are never read as positions: the two could be confused.
    named_by_numbers = names is not None and pd.api.types.is_numeric_dtype(names)
    choices = [] if names is None else [list(names)]
    for classes in choices + ([] if named_by_numbers else [list(numbers)]):
        position = {name: column for column, name in enumerate(classes)}
        if all(label in position for label in labels):
            return np.array([position[label] for label in labels])
    classes = list(numbers if names is None else names)
    stray = next(label for label in labels if label not in classes)
    raise DataError(
        f"The label {stray!r} is not one of the classes {classes}. To name the columns, pass "
        "pd.DataFrame(probabilities, columns=classifier.classes_)."
    )
