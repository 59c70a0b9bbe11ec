"""From a raw table to the cells that a family reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse

from pymc_discpost.estimator.adapters import Adapter, Cells, FamilyFunction, adapter_for
from pymc_discpost.tables import Labels, RawTable, TableEncoding
from pymc_discpost.tables.frames import Name, select
from pymc_discpost.tables.matrices import read_matrix

_NO_COLUMNS = TableEncoding((), (), {})


@dataclass(frozen=True)
class Design:
    """A family with its options, and how it reads tables. Documents need no `encoding`."""

    family: str | FamilyFunction
    options: dict
    names: tuple[Name, ...]
    encoding: TableEncoding | None

    @classmethod
    def learn(
        cls,
        family: str | FamilyFunction,
        options: dict,
        table: pd.DataFrame | scipy.sparse.csr_matrix,
        kinds: Mapping | None,
    ) -> Self:
        """Learn the columns from the training rows."""
        adapter = adapter_for(family)
        if adapter.reads_documents:
            is_frame = isinstance(table, pd.DataFrame)
            names = table.columns if is_frame else range(table.shape[1])
            return cls(family, options, tuple(names), None)
        encoding = TableEncoding.learn(table, kinds=kinds)
        if adapter.sorts_columns:  # So that even the draws do not depend on the columns' order.
            by_name = sorted(encoding.columns, key=lambda c: (type(c.name).__name__, c.name))
            encoding = replace(encoding, columns=tuple(by_name))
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
        return np.nan if self.encoding else 0.0

    @property
    def categories(self) -> set[Name]:
        """The columns whose cells are codes."""
        kinds = self.encoding.kinds if self.encoding else {}
        return {name for name, kind in kinds.items() if kind == "category"}

    def cells(self, table: RawTable) -> Cells:
        """The columns in use as one matrix of numbers and category codes."""
        if self.encoding:
            return self.encoding.to_matrix(table)
        if scipy.sparse.issparse(table):
            return scipy.sparse.csr_matrix(table)
        frame = pd.DataFrame(select(table, self.names, self.names))
        matrix = read_matrix(frame, "Pass one column of counts for each word.")
        matrix.refuse_gaps("Write 0 for a word that does not occur.")
        return matrix.values

    def by_column(self, cells: Cells) -> dict[Name, np.ndarray]:
        """The columns for `tables.checks`, whose rules do not suit word counts."""
        return dict(zip(self.columns, cells.T, strict=True)) if self.encoding else {}

    def data(self, cells: Cells) -> dict[str, Cells]:
        """The `data` of `predict_proba`."""
        return self.adapter.data(self.encoding or _NO_COLUMNS, cells)

    def model(self, cells: Cells, labels: Labels, rows: pd.Index | None) -> pm.Model:
        """The family's generative model of these rows."""
        return self.adapter.model(self.encoding or _NO_COLUMNS, cells, labels, rows, self.options)
