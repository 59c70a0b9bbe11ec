"""The meaning of the cells in one column, whatever dtype holds them."""

import datetime
import numbers
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError

PLAIN_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?|inf(inity)?)")
DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# Not "none" or "na", which are often true levels.
GAP_MARKERS = {"?", "n/a", "#n/a", "null"}
# What is left of a gap after astype(str). Letter case matters: "Nan" and "Nat" are names.
_PRINTED_GAPS = {"nan", "NaN", "<NA>", "NaT"}
# Squares and their sums must stay within the range of a double.
LARGEST_NUMBER = 1e100
# read_csv takes these for gaps, unless a stray space hides them.
_READ_CSV_GAPS = {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\0"))


def tidy(text: str) -> str:
    """Remove the differences of spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).replace("\u2212", "-")
    return " ".join(text.split())


def fold(text: str) -> str:
    """Remove the differences of case too."""
    return tidy(text).casefold()


def commonest(counts: Mapping[str, int]) -> str:
    """The commonest spelling; of several, the shortest and then the first in the alphabet."""
    return min(counts, key=lambda text: (-counts[text], len(text), text))


def is_gap(value: object) -> bool:
    """Tell whether a cell is empty."""
    if isinstance(value, str):
        is_padded_marker = value != value.strip() and value.strip() in _READ_CSV_GAPS
        return is_padded_marker or value.strip() in _PRINTED_GAPS or not fold(value)
    return value is np.ma.masked or pd.isna(value) is True


def spelling(value: object) -> str:
    """Return one text for every way to write a value: 1, 1.0 and " 1" all give "1"."""
    text = fold(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    if text == "nan":  # In lower case, it would be a gap when the level is read again.
        return "Nan"
    if not PLAIN_NUMBER.fullmatch(text):
        return text
    number = Decimal(text)
    whole = number.is_finite() and number == number.to_integral_value()
    return str(int(number)) if whole else repr(float(number))


def distinct_values(column: pd.Series) -> tuple[np.ndarray, list]:
    """Return each cell's index among the distinct values, −1 for a gap, and those values."""
    cells = column.to_numpy(dtype=object)
    try:
        index, values = pd.factorize(cells)
    except TypeError:  # np.ma.masked, or a container, cannot be hashed
        for cell in cells:
            if cell is not np.ma.masked and not pd.api.types.is_hashable(cell):
                raise DataError(
                    f"Column {column.name!r} holds {cell!r}. "
                    "Each cell must be a string or a number."
                ) from None
        unmasked = [None if cell is np.ma.masked else cell for cell in cells]
        index, values = pd.factorize(np.array(unmasked, dtype=object))
    present = np.array([not is_gap(value) for value in values], dtype=bool)
    renumbered = np.append(np.where(present, present.cumsum() - 1, -1), -1)
    return renumbered[index], list(values[present])


def has_number_dtype(column: pd.Series) -> bool:
    """Tell whether the dtype alone shows that a column holds real numbers."""
    return getattr(column.dtype, "kind", "O") in "iuf"


def read_numbers(column: pd.Series, remedy: str | None = None) -> np.ndarray:
    """Return a column as floats, with NaN for gaps."""
    if has_number_dtype(column):
        floats = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        index, values = distinct_values(column)
        parsed = [_number(value, column.name, remedy) for value in values]
        floats = np.array([*parsed, np.nan])[index]
    if np.isinf(floats).any():
        raise DataError(
            f"Column {column.name!r} holds infinity ({floats[np.isinf(floats)][0]}). "
            "Replace it with a finite number, or with NaN if the value is unknown."
        )
    if (huge := np.abs(floats) > LARGEST_NUMBER).any():
        raise DataError(
            f"Column {column.name!r} holds {floats[huge][0]:g}, past the limit of "
            f"{LARGEST_NUMBER:g}. Change its units, or write NaN if the value is unknown."
        )
    return floats


def is_number_text(text: str) -> bool:
    """Tell whether a `spelling` is one that `float` reads."""
    return text == "Nan" or bool(PLAIN_NUMBER.fullmatch(text))


def centre_and_scale(name: object, values: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of the seen values; a constant's scale is 0."""
    values = np.sort(values[~np.isnan(values)])  # So that rounding does not follow the rows' order.
    if values.size == 0:
        return 0.0, 0.0
    # Rounding error, as between 0.3 and 0.1 + 0.2, must not be standardised into a feature.
    if np.ptp(values) <= 4 * np.spacing(np.abs(values).max()):
        return float(values.mean()), 0.0
    if np.ptp(values) < 1 / LARGEST_NUMBER:
        raise DataError(
            f"Column {name!r} varies by only {np.ptp(values):g}, below the limit of "
            f"{1 / LARGEST_NUMBER:g}. Change its units."
        )
    return float(values.mean()), float(values.std())


def is_declared_category(column: pd.Series) -> bool:
    """Tell whether the dtype is pandas' category, or Arrow's dictionary."""
    if isinstance(column.dtype, pd.ArrowDtype):
        import pyarrow

        return pyarrow.types.is_dictionary(column.dtype.pyarrow_dtype)
    return isinstance(column.dtype, pd.CategoricalDtype)


def read_counts(column: pd.Series) -> np.ndarray:
    """Return a column of counts as floats, with NaN for gaps."""
    counts = read_numbers(column)
    invalid = (counts < 0) | (counts % 1 > 0) | (counts > 2**53)
    if invalid.any():
        raise DataError(
            f"Column {column.name!r} holds {counts[invalid][0]}, which is not a count. "
            f"Correct it, or pass kinds={{{column.name!r}: 'number'}}."
        )
    return counts


def not_a_number(name: object, value: object, remedy: str | None = None) -> DataError:
    """Return the error for a cell that should have been a number."""
    remedy = remedy or f"If the column is a category, pass kinds={{{name!r}: 'category'}}."
    return DataError(
        f"Column {name!r} holds {value!r} where a number is expected. Convert it, for example "
        f"with read_csv's na_values, decimal or thousands. {remedy}"
    )


def _number(value: object, name: object, remedy: str | None) -> float:
    if isinstance(value, numbers.Real | Decimal | np.bool_) and not isinstance(value, DATE_TYPES):
        return float(value)
    text = spelling(value)
    if not is_number_text(text):
        raise not_a_number(name, value, remedy)
    return float(text)
