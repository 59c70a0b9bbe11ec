"""The encoded training rows, from which the model can always be built again."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pymc as pm
from pymc.exceptions import ImputationWarning

from pymc_discpost.errors import DataWarning
from pymc_discpost.estimator.adapters import FamilyFunction
from pymc_discpost.estimator.design import Design
from pymc_discpost.families.scorer import Cells
from pymc_discpost.fitting.protocol import LogDensity
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import read_plain
from pymc_discpost.rewriting.transforms import with_accurate_rule, with_weights
from pymc_discpost.saving.classifiers import LeftOut, SavedRows
from pymc_discpost.saving.summaries import rounded, summarise_columns, summarise_numbers
from pymc_discpost.tables import Labels
from pymc_discpost.tables.checks import ColumnProfile, profile_columns
from pymc_discpost.tables.frames import Name


@dataclass(frozen=True)
class Training:
    """The rows of a fit: `codes` index `classes`, or are NaN, and `rows` are their own names.

    A row counts `copies` times its weight. Where `true_profiles` is set, the rows only stand in for
    those that it describes, so that the family can build the same model.
    """

    design: Design
    cells: Cells
    classes: np.ndarray
    codes: np.ndarray
    # Earlier releases' pickles lack these, and so find the defaults.
    weights: np.ndarray | None = None
    rows: pd.Index | None = None
    true_profiles: dict[Name, ColumnProfile] | None = None
    copies: np.ndarray | None = None
    left_out: LeftOut | None = None

    @property
    def labels(self) -> Labels:
        """The classes and the codes together."""
        return Labels(self.classes, self.codes)

    @property
    def has_true_rows(self) -> bool:
        """False once saved without them."""
        return self.true_profiles is None

    @property
    def total_weights(self) -> np.ndarray:
        """How much each row counts."""
        factors = [x for x in (self.weights, self.copies) if x is not None]
        return np.prod([np.ones(len(self.codes)), *factors], axis=0)

    @property
    def is_kept(self) -> np.ndarray:
        """For each row that `fit` was given, whether it is one of these."""
        gone = self.left_out.positions if self.left_out else []
        return ~np.isin(np.arange(len(self.codes) + len(gone)), gone)

    @property
    def given_rows(self) -> pd.Index | None:
        """The names of all the rows that `fit` was given."""
        if self.rows is None or self.left_out is None:
            return self.rows
        names = self.rows.append(pd.Index(self.left_out.names))
        return names[np.argsort(np.argsort(~self.is_kept, kind="stable"))]

    @cached_property
    def profiles(self) -> dict[Name, ColumnProfile]:
        """What new rows are compared with."""
        if self.true_profiles is not None:
            return self.true_profiles
        return profile_columns(self.design.by_column(self.cells), self.design.categories)

    def take(self, positions: np.ndarray) -> Self:
        """These rows, in this order."""
        return replace(
            self,
            cells=self.cells[positions],
            codes=self.codes[positions],
            weights=None if self.weights is None else self.weights[positions],
            rows=None if self.rows is None else self.rows[positions],
            copies=None if self.copies is None else self.copies[positions],
            left_out=None,
        )

    def expanded(self) -> Self:
        """Each row as often as it has copies."""
        if self.copies is None:
            return self
        return replace(self.take(np.arange(len(self.codes)).repeat(self.copies)), copies=None)

    def weighted(self, weights: np.ndarray) -> Self:
        """The same rows, each with its likelihood raised to its weight."""
        return replace(self, weights=None if (weights == 1).all() else weights)

    def in_standard_order(self) -> Self:
        """The rows copied and sorted, so that even the draws do not depend on how they came."""
        rows = self.expanded()
        if not (self.design.encoding and self.design.adapter.is_built_in):
            return rows  # A user's model may keep something for each row.
        weights = [] if rows.weights is None else [rows.weights]
        return replace(rows.take(np.lexsort([*weights, *rows.cells.T, rows.codes])), rows=None)

    def model(self, generative_weight: float) -> pm.Model:
        """The rewritten model, which is built when it is first needed."""
        if generative_weight not in self._models:
            self._models[generative_weight] = self._rewritten(generative_weight)
        return self._models[generative_weight]

    def _rewritten(self, generative_weight: float) -> pm.Model:
        rows = self.expanded()
        with already_checked():
            plain = self.design.model(rows.cells, rows.labels, rows.rows)
        rewrite = replace(read_plain(plain, "c"), weight=generative_weight, reusable=True)
        if rows.weights is not None:
            rewrite = with_weights(rewrite, rows.weights)
        rewrite = with_accurate_rule(rewrite)
        if self.copies is None:
            return assemble(plain, rewrite)
        # One term for all the copies of a row, so that cross-validation leaves them out together.
        table = rewrite.table().take(np.cumsum(self.copies) - self.copies)
        index = pd.RangeIndex(len(table)) if self.rows is None else table.index
        return assemble(plain, rewrite, replace(table, index=index, weights=self.total_weights))

    def posterior(self, generative_weight: float) -> pm.Model | LogDensity:
        """What to sample: the family's closed form, where it has one, and otherwise the model."""
        design = self.design
        if generative_weight or not (design.adapter.closed_form and design.encoding):
            return self.model(generative_weight)
        rows = self.expanded()
        options = {name: x for name, x in design.options.items() if name != "gaps"}  # As encoded.
        return design.adapter.closed_form(
            design.encoding, rows.cells, rows.labels, rows.weights, **options
        )

    def to_saved(self, *, with_rows: bool) -> SavedRows:
        """What a file holds of the rows: themselves, or else summaries of their columns."""
        design = self.design
        reading = (design.names, design.encoding, self.classes)
        if with_rows and self.has_true_rows:
            return SavedRows(
                *reading,
                self.cells,
                self.codes,
                self.weights,
                self.copies,
                self.rows,
                self.left_out,
            )
        profiles = self.profiles if self.true_profiles else rounded(self.profiles)
        cells = self.expanded().cells
        summaries = summarise_columns(design.encoding, cells)
        if design.adapter.reads_sequences:
            summaries = list(map(summarise_numbers, cells.reshape(-1, len(design.names)).T))
        return SavedRows.from_summaries(*reading, summaries, profiles)

    @classmethod
    def from_saved(cls, family: str | FamilyFunction, options: dict, saved: SavedRows) -> Self:
        """The inverse of `to_saved`."""
        return cls(
            Design(family, options, saved.names, saved.encoding),
            saved.cells,
            saved.classes,
            saved.codes,
            weights=saved.weights,
            rows=saved.rows,
            true_profiles=saved.profiles,
            copies=saved.copies,
            left_out=saved.left_out,
        )

    @cached_property
    def _models(self) -> dict[float, pm.Model]:
        return {}

    def __getstate__(self) -> dict[str, object]:
        # Not the cached models, which hold closures that pickle refuses.
        return {field.name: getattr(self, field.name) for field in fields(self)}


@contextmanager
def already_checked() -> Iterator[None]:
    """Silence what the classifier has said of the data itself, by the table's own column names."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        warnings.simplefilter("ignore", ImputationWarning)  # The rewrite undoes the imputation.
        yield
