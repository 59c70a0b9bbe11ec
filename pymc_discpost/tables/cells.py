"""The meaning of the cells in one column, whatever dtype holds them."""

import datetime
import numbers
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError

PLAIN_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?|inf(inity)?)")
DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# What is left of a gap after astype(str).
_PRINTED_GAPS = {"", "nan", "<na>", "nat"}
# read_csv takes these for gaps, unless a stray space hides them.
_READ_CSV_GAPS = {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\0"))


def fold(text: str) -> str:
    """Remove the differences of case, spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).replace("\u2212", "-")
    return " ".join(text.split()).casefold()


def is_gap(value: Any) -> bool:
    """Tell whether a cell is empty."""
    if isinstance(value, str):
        is_padded_marker = value != value.strip() and value.strip() in _READ_CSV_GAPS
        return is_padded_marker or fold(value) in _PRINTED_GAPS
    return value is np.ma.masked or pd.isna(value) is True


def spelling(value: Any) -> str:
    """Return one text for every way to write a value: 1, 1.0 and " 1" all give "1"."""
    text = fold(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    if not PLAIN_NUMBER.fullmatch(text):
        return text
    number = Decimal(text)
    whole = number.is_finite() and number == number.to_integral_value()
    return str(int(number)) if whole else repr(float(number))


def distinct_values(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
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
    return floats


def read_counts(column: pd.Series) -> np.ndarray:
    """Return a column of counts as floats, with NaN for gaps."""
    counts = read_numbers(column)
    invalid = (counts < 0) | (counts % 1 > 0)
    if invalid.any():
        raise DataError(
            f"Column {column.name!r} holds {counts[invalid][0]}, which is not a count. "
            f"Correct it, or pass kinds={{{column.name!r}: 'number'}}."
        )
    return counts


def not_a_number(name: Any, value: Any, remedy: str | None = None) -> DataError:
    """Return the error for a cell that should have been a number."""
    remedy = remedy or f"If the column is a category, pass kinds={{{name!r}: 'category'}}."
    return DataError(
        f"Column {name!r} holds {value!r} where a number is expected. Convert it, for example "
        f"with read_csv's na_values, decimal or thousands. {remedy}"
    )


def _number(value: Any, name: Any, remedy: str | None) -> float:
    if isinstance(value, numbers.Real | Decimal | np.bool_) and not isinstance(value, DATE_TYPES):
        return float(value)
    text = spelling(value)
    if not PLAIN_NUMBER.fullmatch(text):
        raise not_a_number(name, value, remedy)
    return float(text)
