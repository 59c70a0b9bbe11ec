"""From labels of any type to class codes."""

import numbers
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import commonest, distinct_values, fold, tidy
from pymc_discpost.tables.checks import check_spellings, warn_of_data

MOST_CLASSES = 1000


class Labels(NamedTuple):
    """The classes' names, and each row's index among them, or NaN."""

    classes: np.ndarray
    codes: np.ndarray


def encode_labels(labels: ArrayLike | Labels) -> Labels:
    """Number the classes in sorted order.

    Parameters
    ----------
    labels : array-like of shape (rows,)
        Text, whole numbers or booleans. A gap marks an unlabelled row, and so does "?", with
        a warning.

    Returns
    -------
    classes : ndarray
        The names of the classes that occur, sorted.
    codes : ndarray of float
        Each row's index in `classes`, or NaN.

    Raises
    ------
    DataError
        For fractional numbers, a single class, text mixed with numbers, and names that differ
        only in letter case. Those that differ only in spacing or Unicode form are merged.

    Examples
    --------
    >>> classes, codes = encode_labels(["spam", "ham", None, "spam"])
    >>> classes.tolist(), codes.tolist()
    (['ham', 'spam'], [1.0, 0.0, nan, 1.0])
    """
    if isinstance(labels, Labels):
        return labels
    series = _as_series(labels)
    index, values = distinct_values(series)
    if marks := [value for value in values if _is_unknown(value)]:
        warn_of_data(
            f"The labels hold {marks[0]!r}, so those rows count as unlabelled. Write None for an "
            "unknown label; if it is a class, give it a name."
        )
        index, values = distinct_values(series.mask(series.isin(marks)))
    index, values = _merge_spellings(index, values)
    _check_names(values)
    names = np.array(values)
    order = np.argsort(names)
    return Labels(names[order], np.append(np.argsort(order), np.nan)[index])


def is_labelled(labels: ArrayLike) -> np.ndarray:
    """Tell which rows have a label."""
    index, values = distinct_values(_as_series(labels))
    return np.array([*(not _is_unknown(value) for value in values), False])[index]


def label_key(label: object) -> object:
    """What the spellings of one class have in common."""
    return tidy(label) if isinstance(label, str) else label


def _merge_spellings(index: np.ndarray, values: list) -> tuple[np.ndarray, list]:
    """Each class takes the name by which it most often goes."""
    forms: dict[object, dict] = defaultdict(dict)
    for value, count in zip(values, np.bincount(index[index >= 0]), strict=True):
        forms[label_key(value)][value] = count
    names = [commonest(x) if len(x) > 1 else next(iter(x)) for x in forms.values()]
    position = {key: place for place, key in enumerate(forms)}
    return np.array([*(position[label_key(value)] for value in values), -1])[index], names


def _is_unknown(label: object) -> bool:
    return isinstance(label, str) and fold(label) == "?"


def _as_series(labels: ArrayLike) -> pd.Series:
    if isinstance(labels, np.ma.MaskedArray):
        labels = labels.tolist()
    cells = np.asarray(labels, dtype=object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise DataError(f"The labels have shape {cells.shape}. Pass one label for each row.")
    return pd.Series(cells, dtype=object, name="labels")


def _check_names(names: list) -> None:
    texts = [name for name in names if isinstance(name, str)]
    others = [name for name in names if not isinstance(name, str)]
    if texts and others:
        raise DataError(
            f"The labels mix text, such as {texts[0]!r}, with other values, such as "
            f"{others[0]!r}. Convert them to one type."
        )
    for name in others:
        if not (isinstance(name, numbers.Real | np.bool_) and float(name).is_integer()):
            raise DataError(
                f"The labels hold {name!r}, which cannot name a class. Use text, whole numbers "
                "or booleans; cut a continuous outcome into classes first."
            )
    spellings: dict[str, str] = {}
    for text in texts:
        # Predictions are returned under these names, so none may be merged away.
        if (first := spellings.setdefault(fold(text), text)) != text:
            raise DataError(
                f"The labels {first!r} and {text!r} differ only in case or spacing. "
                "Spell each class one way, or give the two classes distinct names."
            )
    check_spellings(dict.fromkeys(texts), "the labels")
    if len(names) > MOST_CLASSES:
        raise DataError(
            f"The labels hold {len(names):,} classes, such as {names[0]!r}, past the limit of "
            f"{MOST_CLASSES:,}. If they are measurements, cut them into a few classes."
        )
    if len(names) < 2:
        found = f"only one class, {names[0]!r}" if names else "no class"
        raise DataError(f"The labels hold {found}. Pass rows from at least two classes.")
