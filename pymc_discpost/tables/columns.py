"""What is learnt about one column, and how its later cells are read."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import (
    GAP_MARKERS,
    PLAIN_NUMBER,
    centre_and_scale,
    commonest,
    distinct_values,
    read_counts,
    read_numbers,
    spelling,
    tidy,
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
    kind : {"number", "category", "count", "gap"}
        A "gap" column is not in the table. It marks where the column `source` is missing.
    centre, scale : float
        The mean and standard deviation of a number or a count.
    levels : tuple of str
        A category's levels, in lower case and in the order of their codes.
    shares : tuple of float
        Each level's share of the cells that were present.
    spellings : tuple of str
        Each level as the table most often spelt it.
    is_ordered : bool
        Whether the levels keep the order of an ordered Categorical.
    """

    name: Name
    kind: Kind | Literal["gap"]
    centre: float = 0.0
    scale: float = 1.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    # What earlier releases saved lacks these, and so finds the defaults.
    spellings: tuple[str, ...] = field(default=(), compare=False)
    is_ordered: bool = False
    source: Name | None = None

    @property
    def level_names(self) -> tuple[str, ...]:
        """The levels, for a person to read."""
        return self.spellings or self.levels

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


def gap_column(source: Name, is_gap: np.ndarray) -> Column:
    """The column that marks another's gaps."""
    rate = float(is_gap.mean())
    levels = ("seen", "missing")
    return Column(f"{source} (gap)", "gap", levels=levels, shares=(1 - rate, rate), source=source)


def learn_column(cells: pd.Series, kind: Kind | None) -> Column | str:
    """Return the column's statistics, or the reason to drop it: "empty" or "constant"."""
    name = plain_name(cells.name)
    found = kind or infer_kind(cells)
    if found == "category":
        return _learn_category(name, cells, declared=kind is not None)
    values = read_counts(cells) if found == "count" else read_numbers(cells)
    if np.isnan(values).all():
        return "empty"
    centre, scale = centre_and_scale(name, values)
    return Column(name, found, centre, scale) if scale else "constant"


def _learn_category(name: Name, cells: pd.Series, *, declared: bool) -> Column | str:
    index, values = distinct_values(cells)
    written: dict[str, Counter[str]] = defaultdict(Counter)
    for value, count in zip(values, np.bincount(index[index >= 0]), strict=True):
        if (level := spelling(value)) not in GAP_MARKERS or declared:
            written[level][tidy(value) if isinstance(value, str) else level] += int(count)
    rows = {level: forms.total() for level, forms in written.items()}
    merged = [forms for forms in written.values() if len(forms) > 1]
    if cased := next((x for x in merged if len(rows) == 1 or _case_may_matter(x)), None):
        warn_of_data(
            f"Column {name!r} holds {sorted(cased)}, which are read as one category"
            f"{', so it is dropped as constant' * (len(rows) == 1)}. If they differ, rename them "
            "so that more than letter case separates them."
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
    is_ordered = isinstance(cells.dtype, pd.CategoricalDtype) and bool(cells.dtype.ordered)
    if is_ordered:
        levels = [x for x in dict.fromkeys(map(spelling, cells.dtype.categories)) if x in rows]
    return Column(
        name,
        "category",
        levels=tuple(levels),
        shares=tuple(rows[level] / sum(rows.values()) for level in levels),
        spellings=tuple(commonest(written[level]) for level in levels),
        is_ordered=is_ordered,
    )


def _case_may_matter(forms: Collection[str]) -> bool:
    """A word is the same in any usual case, but a code such as "Aa" or "mM" need not be."""
    word = min(forms).casefold()
    if len(set(map(str.casefold, forms))) == len(forms):
        return False
    is_word = len(set(word)) > 2 or word in ("no", "y", "n")
    return not (is_word and set(forms) <= {word, word.upper(), word.title(), word.capitalize()})


def _numbers_then_text(level: str) -> tuple[float, str]:
    return float(level) if PLAIN_NUMBER.fullmatch(level) else np.inf, level
