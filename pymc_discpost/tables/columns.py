"""What is learnt about one column, and how its later cells are read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import (
    GAP_MARKERS,
    PLAIN_NUMBER,
    centre_and_scale,
    distinct_values,
    read_counts,
    read_numbers,
    spelling,
)
from pymc_discpost.tables.checks import check_spellings, warn_of_data
from pymc_discpost.tables.frames import Name, plain_name
from pymc_discpost.tables.kinds import Kind, infer_kind

MOST_LEVELS = 10_000
_BOOLEAN_SYNONYMS = {"0": "false", "1": "true", "false": "0", "true": "1"}


@dataclass(frozen=True)
class Column:
    """A column's kind and its training statistics.

    Attributes
    ----------
    name : str or int
    kind : {"number", "category", "count"}
    centre, scale : float
        The mean and standard deviation of a number or a count.
    levels : tuple of str
        A category's levels, in lower case and in the order of their codes.
    shares : tuple of float
        Each level's share of the cells that were present.
    """

    name: Name
    kind: Kind
    centre: float = 0.0
    scale: float = 1.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    def read(self, cells: pd.Series) -> np.ndarray:
        """Return values, or a category's codes, as floats with NaN for gaps."""
        cells = cells.rename(self.name)
        if self.kind != "category":
            return read_counts(cells) if self.kind == "count" else read_numbers(cells)
        codes = {level: float(code) for code, level in enumerate(self.levels)}
        if self.levels in (("false", "true"), ("0", "1")):
            codes |= {_BOOLEAN_SYNONYMS[level]: code for level, code in codes.items()}
        index, values = distinct_values(cells)
        found = [codes.get(spelling(value), np.nan) for value in values]
        unseen = [value for value, code in zip(values, found, strict=True) if np.isnan(code)]
        if unseen:
            warn_of_data(
                f"Column {self.name!r} holds {unseen[:5]}, not among the categories seen in "
                "training; those cells count as missing."
            )
        return np.array([*found, np.nan])[index]


def learn_column(cells: pd.Series, kind: Kind | None) -> Column | str:
    """Return the column's statistics, or the reason to drop it: "empty" or "constant"."""
    name, found = plain_name(cells.name), kind or infer_kind(cells)
    if found == "category":
        return _learn_category(name, cells, declared=kind is not None)
    values = read_counts(cells) if found == "count" else read_numbers(cells)
    if np.isnan(values).all():
        return "empty"
    centre, scale = centre_and_scale(name, values)
    return Column(name, found, centre, scale) if scale else "constant"


def _learn_category(name: Name, cells: pd.Series, *, declared: bool) -> Column | str:
    index, values = distinct_values(cells)
    rows: dict[str, int] = {}
    for value, count in zip(values, np.bincount(index[index >= 0]), strict=True):
        level = spelling(value)
        if declared or level not in GAP_MARKERS:
            rows[level] = rows.get(level, 0) + int(count)
    if len(rows) == 1 and len(spellings := sorted({str(value).strip() for value in values})) > 1:
        warn_of_data(
            f"Column {name!r} is dropped as constant, because {spellings} are read as one "
            "category. If they differ, rename them so that more than letter case separates them."
        )
    if len(rows) < 2:
        return "constant" if rows else "empty"
    if len(rows) > MOST_LEVELS:
        raise DataError(
            f"Column {name!r} has {len(rows):,} levels, past the limit of {MOST_LEVELS:,}. "
            "Pool the rare ones, or drop it."
        )
    check_spellings(rows, f"column {name!r}")
    levels = sorted(rows, key=_numbers_then_text)
    shares = tuple(rows[level] / sum(rows.values()) for level in levels)
    return Column(name, "category", levels=tuple(levels), shares=shares)


def _numbers_then_text(level: str) -> tuple[float, str]:
    return float(level) if PLAIN_NUMBER.fullmatch(level) else np.inf, level
