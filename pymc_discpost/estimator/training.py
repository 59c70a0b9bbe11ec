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
from pymc_discpost.estimator.adapters import Cells
from pymc_discpost.estimator.design import Design
from pymc_discpost.fitting.protocol import LogDensity
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import read_plain
from pymc_discpost.rewriting.transforms import with_weights
from pymc_discpost.tables import Labels
from pymc_discpost.tables.checks import ColumnProfile, profile_columns
from pymc_discpost.tables.frames import Name


@dataclass(frozen=True)
class Training:
    """The rows of a fit: `codes` index `classes`, or are NaN, and `rows` are their own names.

    Where `true_profiles` is set, the rows are made-up ones, and it describes those they stand for.
    """

    design: Design
    cells: Cells
    classes: np.ndarray
    codes: np.ndarray
    # Pickles of the first release lack these, and so find the defaults.
    weights: np.ndarray | None = None
    rows: pd.Index | None = None
    true_profiles: dict[Name, ColumnProfile] | None = None

    @property
    def labels(self) -> Labels:
        """The classes and the codes together."""
        return Labels(self.classes, self.codes)

    @property
    def has_true_rows(self) -> bool:
        """False once saved without them."""
        return self.true_profiles is None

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
        )

    def weighted(self, weights: np.ndarray) -> Self:
        """The same rows, each with its likelihood raised to its weight."""
        return replace(self, weights=None if (weights == 1).all() else weights)

    def in_standard_order(self) -> Self:
        """The rows sorted, so that even the draws do not depend on the order they came in."""
        if not (self.design.encoding and self.design.adapter.is_built_in):
            return self  # A user's model may keep something for each row.
        weights = [] if self.weights is None else [self.weights]
        return replace(self.take(np.lexsort([*weights, *self.cells.T, self.codes])), rows=None)

    def model(self, generative_weight: float) -> pm.Model:
        """The rewritten model, which is built when it is first needed."""
        if generative_weight not in self._models:
            with already_checked():
                plain = self.design.model(self.cells, self.labels, self.rows)
                rewrite = replace(read_plain(plain, "c"), weight=generative_weight, reusable=True)
                if self.weights is not None:
                    rewrite = with_weights(rewrite, self.weights)
                self._models[generative_weight] = assemble(plain, rewrite)
        return self._models[generative_weight]

    def posterior(self, generative_weight: float) -> pm.Model | LogDensity:
        """What to sample: the family's closed form, where it has one, and otherwise the model."""
        design = self.design
        if generative_weight or not (design.adapter.closed_form and design.encoding):
            return self.model(generative_weight)
        return design.adapter.closed_form(
            design.encoding, self.cells, self.labels, self.weights, **design.options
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
