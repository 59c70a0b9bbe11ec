"""A fitted classifier, as `loo`, `kfold` and `compare` see it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.estimator.training import Training, already_checked
from pymc_discpost.families.scorer import Cells
from pymc_discpost.queries.request import Options
from pymc_discpost.queries.results import by_row
from pymc_discpost.queries.row_terms import RowTerms, fitted_terms
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Values
from pymc_discpost.validation.folds import Fold
from pymc_discpost.validation.scored_rows import ScoredRows, digests_of
from pymc_discpost.validation.subject import Refit, Subject

if TYPE_CHECKING:
    from pymc_discpost.estimator.base import PosteriorClassifier


class ClassifierSubject(Subject):
    """The rows that `fit` left out keep their positions here, as rows without a label."""

    def __init__(self, classifier: PosteriorClassifier, training: Training) -> None:
        if not training.has_true_rows:
            raise DataError("This classifier was saved without its rows, so none can be held out.")
        self._classifier = classifier
        self._training = training
        self._is_kept = training.is_kept
        self._place = np.cumsum(self._is_kept) - 1
        names = training.given_rows
        index = pd.RangeIndex(len(self._is_kept)) if names is None else names
        self.table = Table(index, {}, is_named=names is not None)
        self.idata = classifier.idata_
        self.n_columns = len(training.classes)

    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.strata() >= 0)

    def strata(self) -> np.ndarray:
        return np.nan_to_num(self._as_given(self._training.codes), nan=-1).astype(int)

    def column(self, name: str) -> Values:
        columns = self._training.design.by_column(self._training.cells)
        if name not in columns:
            raise DataError(
                f'groups is "{name}", but the columns in use are {list(columns)}. Name one of '
                "them, or pass each row's group."
            )
        return self._as_given(columns[name])

    def fitted_terms(self, rows: np.ndarray) -> np.ndarray:
        return fitted_terms(rewrite_of(self._classifier.model_), self.idata, self._place[rows])

    def predicted(self, rows: np.ndarray, options: Options) -> RowTerms:
        held_out = self._training.take(self._place[rows])
        cells = held_out.design.hiding(held_out.cells, _hidden(options))
        return _terms(self._classifier, cells, held_out.codes)

    def refit(
        self, sampling: Mapping, options: Options, rows: np.ndarray, rng: np.random.Generator
    ) -> Refit:
        settings = {"n_jobs" if name == "cores" else name: x for name, x in sampling.items()}
        if unknown := settings.keys() - self._classifier.get_params().keys():
            name = type(self._classifier).__name__
            raise ModelError(f"{name} has no setting {unknown.pop()!r}, so its refits take none.")
        self._training.design.hiding(self._training.cells, hide := _hidden(options))
        unfitted = clone(self._classifier).set_params(
            **settings,
            kinds=None,  # These two travel with the rows.
            class_weight=None,
            progressbar=False,
        )
        return partial(_refitted, unfitted, self._training, hide)

    def scored_rows(self, rows: np.ndarray) -> ScoredRows:
        training = self._training.take(self._place[rows])
        columns = training.design.by_column(training.cells)
        return ScoredRows(
            self.table.index[rows],
            self.table.is_named,
            rows,
            pd.Index(training.classes[training.codes.astype(int)]),
            has_classes=True,
            digests=digests_of({str(name): cells for name, cells in columns.items()}),
        )

    def as_probabilities(self, values: np.ndarray, rows: np.ndarray) -> xr.DataArray:
        classes = {"class": self._training.classes.tolist()}
        return by_row(values, "probability", self.table.take(rows), classes)

    def _as_given(self, values: np.ndarray) -> np.ndarray:
        return np.where(self._is_kept, values[self._place], np.nan)


def _hidden(options: Options) -> list:
    if others := [name for name in options if name not in ("hide", "progressbar")]:
        raise ModelError(f"A classifier's predictions take no {others[0]}=. Pass its model_.")
    hide = options.get("hide", ())
    if isinstance(hide, Mapping):
        raise ModelError("For a classifier, hide is a list of its columns.")
    return [hide] if isinstance(hide, str) else list(hide or ())


def _refitted(
    unfitted: PosteriorClassifier, training: Training, hide: list, fold: Fold, seed: int
) -> RowTerms:
    is_kept = training.is_kept
    place = np.cumsum(is_kept) - 1
    train, test = (training.take(place[rows[is_kept[rows]]]) for rows in fold)
    if absent := set(range(len(training.classes))) - set(train.codes):
        raise DataError(
            f"A fold holds out every row of the class {training.classes.tolist()[absent.pop()]!r}, "
            "so its refit cannot predict it. Use other folds, or merge that class with another."
        )
    design = training.design
    labels = [None if np.isnan(code) else code for code in train.codes]
    with already_checked():
        fitted = clone(unfitted).set_params(random_state=seed)
        fitted.fit(design.table(train.cells), labels, train.total_weights)
        cells = fitted._cells(design.table(test.cells), [x for x in hide if x in design.columns])
        return _terms(fitted, cells, test.codes)


def _terms(classifier: PosteriorClassifier, cells: Cells, codes: np.ndarray) -> RowTerms:
    scorer = classifier._scorer(classifier._training)
    logs = np.concatenate([scorer.log_probabilities(x) for x in scorer.chunks(cells)], axis=-1)
    at_label = logs[codes.astype(int), :, np.arange(len(codes))].T
    return RowTerms(logs, at_label, np.zeros_like(at_label))
