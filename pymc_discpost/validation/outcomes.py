"""Pair each row's probabilities with its label, by the rows' and the classes' names."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from pymc_discpost.errors import DataError, DataWarning
from pymc_discpost.types import Values


@dataclass(frozen=True)
class Outcomes:
    """The rows that have a label: their probabilities, label's column, and place among all."""

    probabilities: np.ndarray
    codes: np.ndarray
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


def read_outcomes(probabilities: Values, labels: Values) -> Outcomes:
    """Match labels to probabilities, and leave out the rows that have none."""
    names, first, rows, is_named = None, 0, None, None
    if isinstance(probabilities, xr.DataArray) and "class" in probabilities.dims:
        first, is_named = (probabilities.attrs.get(key) for key in ("first_label", "named_rows"))
        names = probabilities.get_index("class")
        draws = [dim for dim in ("chain", "draw") if dim in probabilities.dims]
        probabilities = probabilities.mean(draws, skipna=False).transpose(..., "class")
        rows = probabilities.indexes.get(probabilities.dims[0])
    elif isinstance(probabilities, pd.DataFrame):
        names, rows = probabilities.columns, probabilities.index
    if probabilities is None:
        raise DataError("A target without classes has no probabilities. Use log_predictive.")
    probabilities = np.asarray(probabilities, dtype=float)
    cells = np.asarray(
        np.ma.asarray(labels).tolist() if np.ma.isMaskedArray(labels) else labels, dtype=object
    )
    if probabilities.ndim == 2 and cells.ndim == 1:
        order = _order(rows, is_named, _index_of(labels))
        if order is not None:
            cells = cells[order]
        elif np.sum(~pd.isna(cells)) == len(probabilities):
            cells = cells[~pd.isna(cells)]  # Cross-validation skips unlabelled rows.
    if probabilities.ndim != 2 or cells.shape != probabilities.shape[:1]:
        raise DataError(
            f"The probabilities have shape {probabilities.shape} and the labels {cells.shape}. "
            "Pass a column for each class, and one label for each row."
        )
    if not (np.all(probabilities >= 0) and np.allclose(probabilities.sum(axis=1), 1, atol=1e-4)):
        raise DataError("The probabilities of each row must be non-negative and sum to 1.")
    known = np.flatnonzero(~pd.isna(cells))
    if not known.size:
        raise DataError("No row has a label, so there is nothing to score.")
    numbers = range(first or 0, (first or 0) + probabilities.shape[1])
    codes = _columns(cells[known], names, numbers)
    return Outcomes(probabilities[known], codes, known, list(numbers if names is None else names))


def _index_of(labels: Values) -> pd.Index | None:
    if isinstance(labels, xr.DataArray):
        return labels.indexes.get(labels.dims[0])
    return labels.index if isinstance(labels, pd.Series) else None


def _counts_from_zero(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _order(rows: pd.Index | None, is_named: int | None, own: pd.Index | None) -> np.ndarray | None:
    """Each row's place among the labels, or None if the two can only be paired by position.

    `is_named` says whether `rows` are names or mere positions, where the probabilities tell.
    """
    if rows is None or own is None or rows.equals(own):
        return None
    has_all = own.is_unique and own.nlevels == rows.nlevels and rows.isin(own).all()
    if is_named is None and _counts_from_zero(rows):
        if has_all and len(rows) == len(own):
            warnings.warn(
                "The labels' index is the probabilities' 0, 1, 2, ... in another order. Those "
                "numbers are taken for positions, so the two are paired as they come. To pair "
                "them by index, pass labels.sort_index().",
                DataWarning,
                stacklevel=4,
            )
        return None
    if is_named == 0 and (len(rows) == len(own) or not _counts_from_zero(own)):
        return None
    if has_all:
        return own.get_indexer(rows)
    if _counts_from_zero(own) or (
        _counts_from_zero(rows) and len(rows) == len(own) and not rows.isin(own).all()
    ):  # One side has only pandas' default numbering, as after reset_index.
        return None
    stray = [row for row in rows if row not in own][:1]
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
    raise DataError(f"The label {stray!r} is not one of the classes {classes}.")
