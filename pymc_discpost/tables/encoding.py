"""From a raw table to the arrays that a model observes."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError, DataWarning, ModelError
from pymc_discpost.tables.columns import Column, gap_column, learn_column
from pymc_discpost.tables.frames import Name, RawTable, as_frame, plain_name, select
from pymc_discpost.tables.kinds import Kind

_BLOCK_KINDS = {"x": "number", "x_category": "category", "x_count": "count", "x_gap": "gap"}
_TUPLES = {"levels", "shares", "spellings"}
Gaps = Literal["auto", "random"]


@dataclass(frozen=True)
class TableEncoding:
    """How to read a table, learnt from its training rows by :meth:`learn`.

    Later tables are matched by column name, in any order, and their other columns are ignored.
    Where either table has no names they are matched by position. Every row is kept.

    Attributes
    ----------
    names : tuple
        Every training column's name, in order.
    columns : tuple of Column
        The columns in use, each with its ``name``, ``kind``, and either ``centre`` and ``scale``
        or ``levels`` and ``shares``.
    dropped : dict
        For each of the others, why it is not used: "constant" or "empty".

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30, 41, None], "smokes": ["yes", "No ", "no"]})
    >>> encoding = TableEncoding.learn(table)
    >>> encoding.encode({"smokes": "YES", "age": 52})
    {'x': array([[52.]]), 'x_category': array([[1.]])}
    """

    names: tuple[Name, ...]
    columns: tuple[Column, ...]
    dropped: dict[Name, str]

    @classmethod
    def learn(cls, table: RawTable, *, kinds: Mapping | None = None, gaps: Gaps = "random") -> Self:
        """Learn each column's kind, levels and scale.

        Parameters
        ----------
        table : DataFrame, 2-D array or list of rows
            NaN, None, ``pd.NA``, masked and blank cells are all gaps.
        kinds : dict, optional
            Maps column names, or an array's positions, to "number", "category" or "count".
            Otherwise text, booleans and the ``category`` dtype are categories, and the rest,
            integers included, are numbers.
        gaps : {"random", "auto"}
            With "auto", each column that has gaps gets a second one, such as "age (gap)", that
            marks them, so that a model can learn what a gap says.

        Returns
        -------
        TableEncoding

        Raises
        ------
        DataError
            For numbers mixed with text, dates, identifiers, duplicate columns and infinity.
        """
        frame = as_frame(table)
        if 0 in frame.shape:
            raise DataError(
                f"The table has shape {frame.shape}; it needs rows and columns. If it came from a "
                "file, check the separator that it was read with."
            )
        _refuse_renamed_duplicates(frame)
        declared = frame.attrs.get("kinds", {}) | _checked_kinds(kinds or {}, frame)
        learnt = {name: learn_column(frame[name], declared.get(name)) for name in frame.columns}
        columns = tuple(item for item in learnt.values() if isinstance(item, Column))
        if not columns:
            raise DataError(
                f"Every column, such as {frame.columns[0]!r}, is constant or empty in these "
                f"{len(frame)} sample(s). Pass at least one column that varies."
            )
        dropped = {name: item for name, item in learnt.items() if isinstance(item, str)}
        return cls(tuple(learnt), columns, dropped).with_gaps(gaps, frame)

    def with_gaps(self, gaps: Gaps, table: RawTable) -> Self:
        """The encoding that, for "auto", also marks the gaps of each column that has any here."""
        if gaps not in get_args(Gaps):
            raise ModelError(f"gaps is {gaps!r}; use one of {get_args(Gaps)}.")
        if gaps == "random":
            return self
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # Encoding says it.
            missing = {name: np.isnan(values) for name, values in self._read(table).items()}
        marks = [gap_column(name, is_gap) for name, is_gap in missing.items() if is_gap.any()]
        if taken := [mark.name for mark in marks if mark.name in self.names]:
            raise DataError(f"The name {taken[0]!r} is needed to mark gaps. Rename that column.")
        return replace(self, columns=(*self.columns, *marks))

    @property
    def kinds(self) -> dict[Name, str]:
        """The kind of each column in use."""
        return {column.name: column.kind for column in self.columns}

    @property
    def blocks(self) -> dict[str, tuple[Column, ...]]:
        """The columns behind each array of :meth:`encode`, in that array's order."""
        blocks = {
            block: tuple(column for column in self.columns if column.kind == kind)
            for block, kind in _BLOCK_KINDS.items()
        }
        return {block: columns for block, columns in blocks.items() if columns}

    def clean(self, table: RawTable) -> pd.DataFrame:
        """Return the columns in use, in training order, as floats and Categoricals.

        Learning from the cleaned training table gives the same ``columns`` again: their kinds
        travel with it, in ``DataFrame.attrs``.
        """
        return self.from_matrix(self.to_matrix(table))

    def to_matrix(self, table: RawTable) -> np.ndarray:
        """Return the columns in use as one array: numbers, category codes, and NaN for gaps."""
        return np.column_stack(list(self._read(table).values()))

    def from_matrix(self, matrix: np.ndarray) -> pd.DataFrame:
        """Return the clean table for a result of :meth:`to_matrix`."""
        values = dict(zip(self.kinds, matrix.T, strict=True))
        for column in self.blocks.get("x_category", ()):
            codes = np.nan_to_num(values[column.name], nan=-1).astype(int)
            values[column.name] = pd.Categorical.from_codes(codes, column.levels, column.is_ordered)
        kinds = {name: kind for name, kind in self.kinds.items() if kind != "gap"}
        frame = pd.DataFrame({name: values[name] for name in kinds})
        frame.attrs["kinds"] = kinds
        return frame

    def encode(self, table: RawTable) -> dict[str, np.ndarray]:
        """Return the data for ``predict_proba``, as float arrays with NaN for gaps.

        "x" holds the numbers on their own scale, "x_category" the categories' codes,
        "x_count" the counts, and "x_gap" the marks of gaps; a block without columns is left out.
        A category that was not seen in training counts as a gap, with a warning.
        """
        return self.split(self.to_matrix(table))

    def split(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        """Return the arrays of :meth:`encode` for a result of :meth:`to_matrix`."""
        values = dict(zip(self.kinds, matrix.T, strict=True))
        return {
            block: np.column_stack([values[column.name] for column in columns])
            for block, columns in self.blocks.items()
        }

    def design_matrix(self, table: RawTable) -> np.ndarray:
        """Return covariates for a regression, with the training means in the gaps.

        Numbers and counts are standardised, and each level of a category has an indicator. The
        columns keep their training order, and there is none for an intercept.
        """
        values = self._read(table)
        parts = []
        for column in self.columns:
            cells = values[column.name][:, None]
            if column.levels:
                indicators = cells == np.arange(len(column.levels))
                parts.append(np.where(np.isnan(cells), column.shares, indicators))
            else:
                parts.append(np.nan_to_num((cells - column.centre) / column.scale))
        return np.hstack(parts)

    def to_dict(self) -> dict:
        """Return plain JSON values, from which :meth:`from_dict` builds an equal encoding."""
        return {
            "names": list(self.names),
            "columns": [
                asdict(column) | {name: list(getattr(column, name)) for name in _TUPLES}
                for column in self.columns
            ],
            # As pairs, because JSON would turn an integer key into text.
            "dropped": [list(pair) for pair in self.dropped.items()],
        }

    @classmethod
    def from_dict(cls, saved: Mapping) -> Self:
        """Rebuild an encoding from the result of :meth:`to_dict`."""
        try:
            columns = tuple(
                Column(**item | {name: tuple(item[name]) for name in _TUPLES & item.keys()})
                for item in saved["columns"]
            )
            return cls(tuple(saved["names"]), columns, dict(saved["dropped"]))
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(
                f"This is not a saved table encoding ({error!r}). Pass the result of to_dict."
            ) from error

    def _read(self, table: RawTable) -> dict[Name, np.ndarray]:
        given = [column for column in self.columns if column.source is None]
        cells = select(table, self.names, [column.name for column in given])
        values = {column.name: column.read(cells[column.name]) for column in given}
        return {
            x.name: values[x.name] if x.source is None else np.isnan(values[x.source]).astype(float)
            for x in self.columns
        }


def _checked_kinds(kinds: Mapping, frame: pd.DataFrame) -> dict[Name, Kind]:
    for name, kind in kinds.items():
        if plain_name(name) not in list(frame.columns):
            raise DataError(f"kinds names column {name!r}, but the table has {list(frame)}.")
        if kind not in get_args(Kind):
            raise DataError(f"The kind of column {name!r} is {kind!r}; use {get_args(Kind)}.")
    return {plain_name(name): kind for name, kind in kinds.items()}


def _refuse_renamed_duplicates(frame: pd.DataFrame) -> None:
    # read_csv renames a second "age" to "age.1".
    for name in frame.columns:
        match = re.fullmatch(r"(.+)\.\d+", str(name))
        if match and match[1] in frame.columns and frame[name].equals(frame[match[1]]):
            raise DataError(f"Column {name!r} is a duplicate of {match[1]!r}. Drop it.")
