"""What cross-validation asks of a fit, and the answers of a PyMC model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.fitting.subsets import SubsetFitter
from pymc_discpost.queries.request import Options, read_request
from pymc_discpost.queries.results import as_probabilities
from pymc_discpost.queries.row_terms import RowTerms, fitted_terms, row_terms
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Fit, Values
from pymc_discpost.validation.folds import Fold
from pymc_discpost.validation.scored_rows import ScoredRows, digests_of

# Fits to a fold's first rows with a seed, and predicts its second. A worker must unpickle it.
Refit: TypeAlias = Callable[[Fold, int], RowTerms]


class Subject(ABC):
    """A fit and its training rows, which are numbered as the user gave them.

    `table` names the rows, and `idata` holds the draws given all of them, if there are any.
    """

    table: Table
    idata: Fit | None
    n_columns: int

    @abstractmethod
    def labelled(self) -> np.ndarray:
        """The positions of the rows that can be scored."""

    @abstractmethod
    def strata(self) -> np.ndarray:
        """Each row's class, or -1."""

    @abstractmethod
    def column(self, name: str) -> Values:
        """What the fit holds under this name for each row."""

    @abstractmethod
    def fitted_terms(self, rows: np.ndarray) -> np.ndarray:
        """These rows' whole terms of the fitted likelihood, of shape (draws, rows)."""

    @abstractmethod
    def predicted(self, rows: np.ndarray, options: Options) -> RowTerms:
        """What `idata` says of these rows' labels."""

    @abstractmethod
    def refit(
        self, sampling: Mapping, options: Options, rows: np.ndarray, rng: np.random.Generator
    ) -> Refit:
        """Prepare to fit subsets of these rows."""

    @abstractmethod
    def scored_rows(self, rows: np.ndarray) -> ScoredRows:
        """What identifies these rows."""

    @abstractmethod
    def as_probabilities(self, values: np.ndarray, rows: np.ndarray) -> xr.DataArray | None:
        """An array of (rows, classes) with its labels; None if there are no classes."""


@runtime_checkable
class Classifier(Protocol):
    """A fitted `TableClassifier` or `DiscriminativeClassifier`."""

    def _as_subject(self) -> Subject: ...


def subject_of(model: pm.Model | Classifier, idata: Fit | None, target: str | None) -> Subject:
    """Read the first arguments of `loo` or `kfold`."""
    if hasattr(model, "observed_RVs"):  # A frozen model is no pm.Model.
        return ModelSubject(rewrite_of(model, target), idata)
    if not isinstance(model, Classifier):
        raise ModelError(
            f"Got a {type(model).__name__}. Pass a pm.Model, or a fitted TableClassifier or "
            "DiscriminativeClassifier. For a pipeline, use scikit-learn's cross_val_predict."
        )
    if idata is not None or target is not None:
        raise ModelError("A classifier holds its own draws and labels. Pass it alone.")
    return model._as_subject()


@dataclass
class ModelSubject(Subject):
    """A plain or rewritten model."""

    rewrite: Rewrite
    idata: Fit | None

    def __post_init__(self) -> None:
        self.table = self.rewrite.table()
        self._analysis = self.rewrite.analysis.for_table(self.table)
        self.n_columns = self._analysis.target.n_columns

    def labelled(self) -> np.ndarray:
        self.rewrite.require_training_rows("Cross-validation")
        if self.table.is_stale:
            raise DataError(
                "The model's rows were replaced, but not their labels or weights, so they are not "
                "the rows of any fit. Set the training rows again."
            )
        rows = np.flatnonzero(self._analysis.is_informed(self.table))
        if not rows.size:
            raise DataError("No row has a label, so there is nothing to score.")
        return rows

    def strata(self) -> np.ndarray:
        return self._analysis.label_codes(self.table)

    def column(self, name: str) -> Values:
        columns = {c.name: c.value for c in self._analysis.row.covariates if not c.observations}
        if (found := full_name(name, columns)) is None:
            raise DataError(
                f'groups is "{name}", but the pm.Data with an entry for each row are '
                f"{list(columns)}. Name one of them, or pass each row's group."
            )
        return self.table.values[columns[found]].squeeze()

    def fitted_terms(self, rows: np.ndarray) -> np.ndarray:
        return fitted_terms(self.rewrite, self.idata, rows)

    def predicted(self, rows: np.ndarray, options: Options) -> RowTerms:
        return _predicted(self.rewrite, self.idata, rows, options)

    def refit(
        self, sampling: Mapping, options: Options, rows: np.ndarray, rng: np.random.Generator
    ) -> Refit:
        rewrite = replace(self.rewrite, analysis=self._analysis)
        fitter = SubsetFitter(rewrite, Nuts(**sampling, progressbar=False)).warmed_on(rows, rng)
        return partial(_refitted, fitter, options)

    def scored_rows(self, rows: np.ndarray) -> ScoredRows:
        analysis = self._analysis
        table = self.table.take(rows)
        arrays = {
            array.name: np.where(table.gaps_of(array), np.nan, values)
            for array in [*analysis.row.features, *analysis.row.covariates]
            if isinstance(values := table.values.get(array.value), np.ndarray)
        }
        return ScoredRows(
            table.index,
            table.is_named,
            rows,
            analysis.target.names_of(analysis.labels(table)),
            bool(analysis.target.classes),
            digests_of(arrays),
            table.within,
        )

    def as_probabilities(self, values: np.ndarray, rows: np.ndarray) -> xr.DataArray | None:
        target = self._analysis.target
        return as_probabilities(values, target, self.table.take(rows)) if target.classes else None


def _refitted(fitter: SubsetFitter, options: Options, fold: Fold, seed: int) -> RowTerms:
    train, test = fold
    return _predicted(fitter.rewrite, fitter(train, seed), test, options)


def _predicted(rewrite: Rewrite, fit: Fit, rows: np.ndarray, options: Options) -> RowTerms:
    return row_terms(read_request(rewrite, fit, options=options).take(rows))
