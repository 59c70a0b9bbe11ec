"""How well probabilities predicted the labels."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_discpost.errors import DataError

_LOWEST_LOG_PROBABILITY = -22.0


def perplexity(probabilities: Any, labels: Any) -> float:
    """Return exp(−mean log p) of the true labels, with each p at least e^−22.

    It is 1 for certain and right predictions, and the number of classes for uniform ones.

    Parameters
    ----------
    probabilities : DataArray, DataFrame or array of shape (rows, classes)
        As :func:`predict_proba` returns them. Draws, if kept, are averaged first.
    labels : array-like of shape (rows,)
        The classes' names, or their numbers in the model. Rows without a label are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> round(perplexity([[0.5, 0.5], [0.875, 0.125]], [0, 1]), 6)
    4.0
    """
    shares, codes = labelled_rows(probabilities, labels)
    with np.errstate(divide="ignore"):
        log_shares = np.log(shares[np.arange(len(codes)), codes])
    return float(np.exp(-np.maximum(log_shares, _LOWEST_LOG_PROBABILITY).mean()))


def labelled_rows(probabilities: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of the rows that have a label, and the column of each label."""
    names, first = None, 0
    if isinstance(probabilities, xr.DataArray) and "class" in probabilities.dims:
        first = probabilities.attrs.get("first_label", 0)
        names = probabilities.get_index("class")
        draws = [dim for dim in ("chain", "draw") if dim in probabilities.dims]
        probabilities = probabilities.mean(draws).transpose(..., "class")
    elif isinstance(probabilities, pd.DataFrame):
        names = probabilities.columns
    shares = np.asarray(probabilities, dtype=float)
    cells = np.asarray(labels.tolist() if np.ma.isMaskedArray(labels) else labels, dtype=object)
    if shares.ndim != 2 or cells.shape != shares.shape[:1]:
        raise DataError(
            f"The probabilities have shape {shares.shape} and the labels {cells.shape}. Pass a "
            "column for each class, and one label for each row."
        )
    if not (np.all(shares >= 0) and np.allclose(shares.sum(axis=1), 1, atol=1e-4)):
        raise DataError("The probabilities of each row must be non-negative and sum to 1.")
    known = ~pd.isna(cells)
    if not known.any():
        raise DataError("No row has a label, so there is nothing to score.")
    return shares[known], _columns(cells[known], names, range(first, first + shares.shape[1]))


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
