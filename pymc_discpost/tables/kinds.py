"""Deciding whether a column holds numbers or categories, and refusing where that is unclear."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import (
    DATE_TYPES,
    GAP_MARKERS,
    PLAIN_NUMBER,
    distinct_values,
    has_number_dtype,
    is_declared_category,
    is_number_text,
    not_a_number,
    read_numbers,
    spelling,
)

Kind = Literal["number", "category", "count"]

# Separators, currency signs, per cent, and an accountant's brackets or trailing minus.
_FORMATTED_NUMBER = re.compile(r"['(+\-$€£¥ ]*[.,]?\d[\d.,' ’]*(e[+-]?\d+)?[%$€£¥ )\-]*")
_NUMBER_WITH_UNIT = re.compile(r"[<>~]? ?[+-]?\d[\d.,]* ?[^\d\s]*|[a-z]{3} \d[\d.,]*")
_GRADE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?\+|\d+ ?[-–] ?\d+|(\d+[ _-]?)?[a-z][a-z _]*\d*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\w+,? )?("
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|(19|20)\d\d-(0\d|1[0-2])"
    rf"|\d\d?(st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH}[- ](\d\d?(st|nd|rd|th)?,? )?\d{{4}}|\d\d?:\d\d(:\d\d)?"
    r")([t, ].*)?"
)
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index|unnamed: 0)|.*[a-z]I[dD]")
# With fewer rows, a true category or measurement is often different in every one.
_ROWS_TO_TELL_IDENTIFIERS = 20
_MOST_LEVELS_WITH_UNITS = 10


def infer_kind(column: pd.Series) -> Kind:
    """Return the kind of a column whose kind was not given."""
    if not has_number_dtype(column):
        index, values = distinct_values(column)
        texts = [spelling(value) for value in values]
        _refuse_dates(column.name, values, texts)
        declared = is_declared_category(column)
        if declared or not all(map(is_number_text, texts)):
            rows = np.bincount(index[index >= 0], minlength=len(values))
            if not declared:
                _refuse_numbers_as_text(column.name, values, texts, rows)
            if rows.sum() >= _ROWS_TO_TELL_IDENTIFIERS and len(set(texts)) > 0.9 * rows.sum():
                raise _identifier(column.name, values[0], "category")
            return "category"
    _refuse_numbered_rows(column)
    return "number"


def _refuse_dates(name: object, values: list, texts: list[str]) -> None:
    dates = [
        value
        for value, text in zip(values, texts, strict=True)
        if isinstance(value, (*DATE_TYPES, pd.Period)) or _DATE.fullmatch(text)
    ]
    if dates and 2 * len(dates) >= len(values):
        raise DataError(
            f"Column {name!r} holds dates or times, such as {str(dates[0])!r}. Drop it, or derive "
            "a number or a category from it, such as days elapsed or the month."
        )


def _refuse_numbers_as_text(name: object, values: list, texts: list[str], rows: np.ndarray) -> None:
    plain = np.array([bool(PLAIN_NUMBER.fullmatch(text)) for text in texts])
    if _is_graded(texts, plain, rows):
        return
    numeric = plain | [
        isinstance(value, complex | np.complexfloating) or bool(_FORMATTED_NUMBER.fullmatch(text))
        for value, text in zip(values, texts, strict=True)
    ]
    # "36 months" and "60 months" make a fair category; dozens of weights in kg do not.
    if len(set(texts)) > _MOST_LEVELS_WITH_UNITS:
        numeric |= [bool(_NUMBER_WITH_UNIT.fullmatch(text)) for text in texts]
    if 2 * numeric.sum() >= len(values) or 2 * rows[numeric].sum() >= rows.sum():
        raise not_a_number(name, values[plain.argmin()])


def _is_graded(texts: list[str], plain: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these are a few much-used grades, such as 0, 1, 2 and "3+", or 2, 4 and "more"."""
    # Numbers that mostly occur once are measurements, however many cells say "<5".
    are_few = len(texts) <= min(_MOST_LEVELS_WITH_UNITS, rows.sum() / 3)
    return (
        are_few
        and rows[plain].sum() >= 2 * plain.sum()
        and all(
            text.isdigit() if is_plain else _GRADE.fullmatch(text) and text not in GAP_MARKERS
            for text, is_plain in zip(texts, plain, strict=True)
        )
    )


def _refuse_numbered_rows(column: pd.Series) -> None:
    if not isinstance(column.name, str):  # an array's columns are taken as they come
        return
    numbers = read_numbers(column)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < _ROWS_TO_TELL_IDENTIFIERS or (numbers % 1).any():
        return
    named_so = _IDENTIFIER_NAME.fullmatch(column.name.strip())
    all_different = len(np.unique(numbers)) > 0.9 * len(numbers)
    counts_rows = column.dtype.kind != "f" and (np.diff(numbers) == 1).all()
    if (named_so and all_different) or counts_rows:
        raise _identifier(column.name, int(numbers[0]), "number")


def _identifier(name: object, value: object, kind: Kind) -> DataError:
    return DataError(
        f"Column {name!r} looks like an identifier: nearly every row has its own value, such as "
        f"{value!r}. Drop it, or if it is a feature pass kinds={{{name!r}: {kind!r}}}."
    )
