"""From a raw table to the cells that a family reads."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse
import xarray as xr

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.estimator.adapters import Adapter, FamilyFunction, adapter_for
from pymc_discpost.families.scorer import Cells
from pymc_discpost.tables import Labels, RawTable, TableEncoding
from pymc_discpost.tables.frames import Name, as_frame, plain_name, select
from pymc_discpost.tables.matrices import read_matrix
from pymc_discpost.tables.sequences import read_sequences, steps_of

_NO_COLUMNS = TableEncoding((), (), {})


@dataclass(frozen=True)
class Design:
    """A family with its options, and how it reads tables.

    Documents and sequences need no `encoding`. A sequence's cells are its steps, side by side.
    """

    family: str | FamilyFunction
    options: dict
    names: tuple[Name, ...]
    encoding: TableEncoding | None

    @classmethod
    def learn(
        cls,
        family: str | FamilyFunction,
        options: dict,
        table: pd.DataFrame | scipy.sparse.csr_matrix | xr.DataArray,
        kinds: Mapping | None,
    ) -> Self:
        """Learn the columns from the training rows."""
        adapter = adapter_for(family)
        if isinstance(table, xr.DataArray):
            return cls(family, options, tuple(as_frame(steps_of(table)).columns), None)
        if adapter.reads_documents:
            is_frame = isinstance(table, pd.DataFrame)
            names = table.columns if is_frame else range(table.shape[1])
            return cls(family, options, tuple(names), None)
        encoding = TableEncoding.learn(table, kinds=kinds)
        if adapter.sorts_columns:  # So that even the draws do not depend on the columns' order.
            by_name = sorted(encoding.columns, key=lambda c: (type(c.name).__name__, c.name))
            encoding = replace(encoding, columns=tuple(by_name))
        if adapter.is_built_in:
            encoding = encoding.with_gaps(options.get("gaps", "random"), table)
        return cls(family, options, encoding.names, encoding)

    @property
    def adapter(self) -> Adapter:
        """How to call the family."""
        return adapter_for(self.family)

    @property
    def columns(self) -> list[Name]:
        """The names of the columns of `cells`."""
        return list(self.encoding.kinds if self.encoding else self.names)

    @property
    def absent(self) -> float:
        """The cell that says nothing of its column."""
        return 0.0 if self.adapter.reads_documents else np.nan

    @property
    def categories(self) -> set[Name]:
        """The columns whose cells are codes."""
        kinds = self.encoding.kinds if self.encoding else {}
        return {name for name, kind in kinds.items() if kind in ("category", "gap")}

    def cells(self, table: RawTable, hide: Sequence[Hashable] = ()) -> Cells:
        """The columns in use as one matrix of numbers and category codes.

        The columns in `hide` are unknown, and so is whether they were missing.
        """
        hidden = self._hidden(hide)
        if self.encoding:
            cells = self.encoding.to_matrix(
                _blanked(table, hidden, self.encoding) if hidden else table
            )
            return self.hiding(cells, hidden)
        if self.adapter.reads_sequences:
            sequences = read_sequences(table)
            shown = select(
                steps_of(sequences), self.names, [x for x in self.names if x not in hidden]
            )
            steps = pd.DataFrame(shown, range(sequences[..., 0].size), self.names, float)
            return steps.to_numpy().reshape(len(sequences), -1)
        if scipy.sparse.issparse(table):
            return scipy.sparse.csr_matrix(table)
        frame = pd.DataFrame(select(table, self.names, self.names))
        matrix = read_matrix(frame, "Pass one column of counts for each word.")
        matrix.refuse_gaps("Write 0 for a word that does not occur.")
        return matrix.values

    def hiding(self, cells: Cells, hide: Sequence[Hashable]) -> Cells:
        """The cells with these columns unknown."""
        if not (hidden := self._hidden(hide)):
            return cells
        if self.encoding:
            hidden += [mark.name for mark in self.encoding.columns if mark.source in hidden]
        is_hidden = [name in hidden for name in self.columns]
        return np.where(np.resize(is_hidden, cells.shape[1]), np.nan, cells)

    def table(self, cells: Cells) -> RawTable:
        """The inverse of `cells`, for the columns in use."""
        if self.encoding:
            return self.encoding.from_matrix(cells)
        if self.adapter.reads_sequences:
            return self._sequences(cells)
        return cells

    def _sequences(self, cells: np.ndarray) -> xr.DataArray:
        steps = cells.reshape(len(cells), cells.shape[1] // len(self.names), len(self.names))
        return xr.DataArray(steps, {"feature": list(self.names)}, ("row", "step", "feature"))

    def _hidden(self, hide: Sequence[Hashable]) -> list[Name]:
        names = list(map(plain_name, [hide] if isinstance(hide, str | int) else hide))
        if names and self.adapter.reads_documents:
            raise ModelError("A word's count cannot be hidden, since a document's length is given.")
        if unknown := [name for name in names if name not in self.names]:
            raise DataError(f"hide names {unknown[0]!r}, but the columns are {list(self.names)}.")
        return names

    def by_column(self, cells: Cells) -> dict[Name, np.ndarray]:
        """The columns for `tables.checks`, whose rules do not suit word counts."""
        return dict(zip(self.columns, cells.T, strict=True)) if self.encoding else {}

    def data(self, cells: Cells) -> dict[str, Cells]:
        """The `data` of `predict_proba`."""
        if self.adapter.reads_sequences:
            return {"x": self._sequences(cells).to_numpy()}
        return self.adapter.data(self.encoding or _NO_COLUMNS, cells)

    def model(self, cells: Cells, labels: Labels, rows: pd.Index | None) -> pm.Model:
        """The family's generative model of these rows."""
        if self.adapter.reads_sequences:
            sequences = self._sequences(cells)
            named = sequences if rows is None else sequences.assign_coords(row=rows.to_numpy())
            return self.adapter.function(named, labels, **self.options)
        return self.adapter.model(self.encoding or _NO_COLUMNS, cells, labels, rows, self.options)


def _blanked(table: RawTable, hidden: Sequence[Name], encoding: TableEncoding) -> pd.DataFrame:
    """The table with NaN in the hidden columns, which it need not have."""
    trained = encoding.names
    shown = select(table, trained, [x for x in trained if x in encoding.kinds and x not in hidden])
    return pd.DataFrame(shown, as_frame(table).index, pd.Index(trained, dtype=object))
