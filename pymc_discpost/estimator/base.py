"""What the two classifiers share: reading a table, the questions asked of a fit, and saving."""

from __future__ import annotations

import numbers
import os
from abc import ABCMeta, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse
import xarray as xr
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from pymc_discpost.compat.moved import accepts_released_names
from pymc_discpost.errors import DataError, ModelError, warn
from pymc_discpost.estimator import effects
from pymc_discpost.estimator.adapters import FamilyFunction, resolve_family
from pymc_discpost.estimator.arguments import (
    ClassWeight,
    as_labels,
    as_table,
    as_weights,
    read_training,
)
from pymc_discpost.estimator.bands import bands_of
from pymc_discpost.estimator.effects import summarise
from pymc_discpost.estimator.one_row import RowExplanation, explain_row
from pymc_discpost.estimator.scorecard import Scorecard, make_scorecard
from pymc_discpost.estimator.subject import ClassifierSubject
from pymc_discpost.estimator.training import Training, already_checked
from pymc_discpost.families._inputs import require_whole
from pymc_discpost.families.scorer import Cells, Scorer
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.memory import require_memory
from pymc_discpost.plots.effects import draw_effects
from pymc_discpost.queries.log_odds import BASELINE, INTERACTIONS, class_pair
from pymc_discpost.saving.classifiers import SavedClassifier
from pymc_discpost.tables import RawTable
from pymc_discpost.tables.checks import check_marked_gaps, check_new_rows
from pymc_discpost.tables.frames import has_names, plain_name, row_names
from pymc_discpost.tables.labels import is_labelled, label_key
from pymc_discpost.tables.sequences import read_sequences, rows_of
from pymc_discpost.types import Trace
from pymc_discpost.validation.subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_FOR_IMPORTANCE = 200
_MOST_PANELS = 12
_PROBES = 8

Columns = Sequence[Hashable]


class PosteriorClassifier(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A classifier whose fit is a set of draws. A subclass says how to sample and to score."""

    kinds: Mapping | None
    draws: int
    tune: int
    chains: int
    class_weight: ClassWeight
    n_jobs: int | None
    progressbar: bool | None
    random_state: int | np.random.RandomState | None
    idata_: Trace
    _learns_from_unlabelled_rows = True

    @abstractmethod
    def _family(self) -> tuple[str | FamilyFunction, dict]:
        """The family and its options, once the settings are known to be valid."""

    @abstractmethod
    def _sample(self, training: Training, rng: np.random.Generator) -> None:
        """Set `idata_`, and whatever else the scorer needs."""

    @abstractmethod
    def _scorer(self, training: Training) -> Scorer:
        """The log probabilities under the draws."""

    @abstractmethod
    def _saved_parts(self) -> tuple[dict, dict[str, xr.Dataset]]:
        """The settings and groups that this class adds to a saved file."""

    @abstractmethod
    def _restore(self, settings: Mapping, groups: Mapping[str, xr.Dataset]) -> None:
        """The inverse of `_saved_parts`."""

    @property
    def _nuts(self) -> Nuts:
        cores = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        return Nuts(self.draws, self.tune, self.chains, progressbar=self.progressbar, cores=cores)

    @property
    def _generative_weight(self) -> float:
        """That of `model_`."""
        return 0.0

    @property
    def _misreads_new_gaps(self) -> bool:
        """Whether a column that training always showed cannot safely be lost."""
        return False

    def fit(self, X: RawTable, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the encoding from these rows, and sample the posterior.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
        y : array-like of shape (rows,)
            A gap marks an unlabelled row. A Series is matched to a DataFrame by index.
        sample_weight : array-like of shape (rows,), optional
            A weight of 2 counts a row twice, so the weights' total sets how sure the fit is.

        Raises
        ------
        DataError
            For whatever is ambiguous, with the column and a sample value.

        Warns
        -----
        DataWarning
            For what is usable, but probably not what was meant.
        """
        family, options = self._family()
        training = read_training(
            family,
            options,
            self.kinds,
            X,
            y,
            sample_weight,
            self.class_weight,
            keep_unlabelled=self._learns_from_unlabelled_rows,
        )
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        fitted = copy(self)  # So that a fit which raises leaves this classifier as it was.
        fitted._sample(training, rng)
        fitted._keep(training)
        self.__dict__ = dict(vars(fitted))
        return self

    @property
    def model_(self) -> pm.Model:
        """The rewritten PyMC model of the training rows."""
        check_is_fitted(self)
        if not self._training.has_true_rows:
            raise AttributeError("This classifier was saved without its rows, so has no model_.")
        return self._training.model(self._generative_weight)

    def predict_proba(self, X: RawTable, *, hide: Columns = ()) -> np.ndarray:
        """Return the probability of each of `classes_`, for each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
        hide : list of columns, optional
            Their values are merely unknown, so neither they nor their gaps count. A frame need not
            have these columns. Every method that takes rows to predict takes this too.
        """
        cells = self._cells(X, hide)
        return self._scorer(self._training).probabilities(cells)

    def predict_log_proba(self, X: RawTable, *, hide: Columns = ()) -> np.ndarray:
        """Return the logarithm of :meth:`predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, hide=hide))

    def predict(self, X: RawTable, *, hide: Columns = ()) -> np.ndarray:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X, hide=hide).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: RawTable, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the labelled rows that are predicted right."""
        predicted = self.predict(X)
        X = self._rows(X)
        labels = as_labels(X, y, len(predicted))
        weights = as_weights(X, sample_weight, len(labels))
        kept = is_labelled(labels)
        if not kept.any():
            raise DataError("No row has a label, so there is nothing to score.")
        truth, guess = (list(map(label_key, x[kept].tolist())) for x in (labels, predicted))
        return accuracy_score(truth, guess, sample_weight=weights[kept])

    def predict_draws(self, X: RawTable, *, hide: Columns = ()) -> xr.DataArray:
        """Return the probabilities under each draw, with dims (chain, draw, row, class)."""
        cells = self._cells(X, hide)
        scorer = self._scorer(self._training)
        coords = {dim: self.idata_.posterior[dim].to_numpy() for dim in ("chain", "draw")}
        coords |= {"row": self._index(X, cells).to_flat_index().to_numpy(), "class": self.classes_}
        shape = tuple(map(len, coords.values()))
        remedy = "Pass fewer rows at a time, or use predict_interval."
        require_memory(2 * np.prod(shape, dtype=float), "Holding every draw", remedy, DataError)
        draws = np.concatenate(
            [np.exp(scorer.log_probabilities(x)) for x in scorer.chunks(cells)], axis=-1
        )
        draws = np.moveaxis(draws, 0, -1).reshape(shape)
        return xr.DataArray(draws, coords, tuple(coords), name="probability")

    @accepts_released_names
    def predict_interval(
        self, X: RawTable, *, level: float = 0.9, hide: Columns = ()
    ) -> pd.DataFrame:
        """Return each row's probabilities with central credible intervals.

        The columns have two levels, so ``result["ill"]`` holds "mean", "lower" and "upper".
        """
        cells = self._cells(X, hide)
        scorer = self._scorer(self._training)
        found = []
        for chunk in scorer.chunks(cells):
            summary = summarise(np.exp(scorer.log_probabilities(chunk)).transpose(1, 2, 0), level)
            found.append(np.stack(list(summary.values()), axis=-1))
        columns = pd.MultiIndex.from_product([self.classes_, list(summary)])
        return pd.DataFrame(
            np.vstack(found).reshape(-1, len(columns)), self._index(X, cells), columns
        )

    @accepts_released_names
    def explain(
        self,
        row: RawTable,
        *,
        level: float = 0.9,
        between: tuple | Literal["likeliest"] | None = None,
        hide: Columns = (),
    ) -> RowExplanation:
        """Give one row's probabilities with credible intervals, and each feature's part in them.

        Parameters
        ----------
        row : Series, dict, or a table of one row
            A sequence goes in a list of one.
        level : float, default 0.9
            The mass of the intervals.
        between : pair of classes or "likeliest", optional
            Whose log-odds to take apart. By default, as in :meth:`contributions`.
        hide : list of columns, optional

        Returns
        -------
        RowExplanation
        """
        check_is_fitted(self)
        reads_sequences = self._training.design.adapter.reads_sequences
        is_flat = not reads_sequences and isinstance(row, np.ndarray | list) and np.ndim(row) == 1
        cells = self._cells([row] if is_flat else row, hide)
        return explain_row(
            self._scorer(self._training),
            self._training.design,
            cells,
            self.classes_,
            level,
            between,
        )

    def contributions(
        self, X: RawTable, *, between: tuple | None = None, hide: Columns = ()
    ) -> pd.DataFrame:
        """Return the mean parts of :meth:`explain` for many rows, with one sign for all.

        A positive part favours ``between[0]`` over ``between[1]``; by default, the last of
        `classes_` over the first. A row's parts add up to its mean log-odds.
        """
        cells = self._cells(X, hide)
        scorer = self._scorer(self._training)
        found = []
        pair = class_pair(self.classes_.tolist(), between)
        columns = self._columns
        for chunk in scorer.chunks(cells, copies=len(columns) + 2):
            parts = effects.parts(
                scorer, self._training.design, chunk, scorer.log_probabilities(chunk), pair
            )
            found.append(pd.DataFrame({name: x.mean(axis=0) for name, x in parts.items()}))
        table = pd.concat(found).set_axis(self._index(X, cells))
        rest = [name for name in (effects.GAPS, INTERACTIONS) if name in table]
        table = table.reindex(columns=[BASELINE, *columns, *rest]).fillna(0.0)
        table.attrs["between"] = tuple(self.classes_[list(pair)].tolist())
        return table

    @accepts_released_names
    def importance(self, X: RawTable | None = None, *, level: float = 0.9) -> pd.DataFrame:
        """Return how much each feature moves the probabilities, largest first, with intervals.

        It is the mean probability that passes between classes when the feature takes another
        row's value, so interactions count. An interval reaches 0 where the draws disagree on the
        direction, as for a column of noise. At most 200 rows of `X` are used, by default the
        training rows.
        """
        cells = self._cells_or_training(X)
        design = self._training.design
        scorer = self._scorer(self._training)
        shifts = effects.shifts_on_swapping(scorer, design, cells, _ROWS_FOR_IMPORTANCE)
        table = pd.DataFrame(summarise(shifts, level), design.columns)
        return table.sort_values("mean", ascending=False)

    @accepts_released_names
    def effect(
        self, column: Hashable, *, level: float = 0.9, between: tuple | None = None
    ) -> pd.DataFrame:
        """Return a feature's part in the log-odds over its training range, less its mean there.

        The rows are the feature's values, and the columns are as in :meth:`predict_interval`.
        Without `between`, each class is set against all the others; of two, only the last.
        """
        check_is_fitted(self)
        return self._effect(self._scorer(self._training), column, level, between)

    @accepts_released_names
    def plot_effects(
        self,
        columns: Sequence[Hashable] | None = None,
        *,
        level: float = 0.9,
        between: tuple | None = None,
    ) -> Figure:
        """Plot :meth:`effect` with its credible band; by default, the twelve largest effects."""
        check_is_fitted(self)
        scorer = self._scorer(self._training)
        names = [columns] if isinstance(columns, str) else columns
        curves = [
            self._effect(scorer, name, level, between)
            for name in (self._columns if names is None else names)
        ]
        if names is None:
            curves.sort(key=lambda table: -table.xs("mean", axis=1, level=1).std(ddof=0).max())
            del curves[_MOST_PANELS:]
        rival = self.classes_[0] if len(self.classes_) == 2 else "the other classes"
        return draw_effects(curves, rival if between is None else between[1])

    def scorecard(
        self,
        X: RawTable | None = None,
        *,
        event: Hashable | None = None,
        columns: Columns | None = None,
        bands: int = 5,
        most_points: int = 10,
    ) -> Scorecard:
        """Return points for each band, level and gap, and a table from their total to a risk.

        Parameters
        ----------
        X : DataFrame or array-like, optional
            Rows like those that the card is for; by default, the training rows.
        event : class, optional
            Whose risk it gives, against all the others; by default, the last of `classes_`.
        columns : list of columns, optional
            Those that it may use; by default, all.
        bands : int, default 5
            The most bands of a number.
        most_points : int, default 10
            The points of the strongest column. With more, rounding loses less.

        Returns
        -------
        Scorecard
            It states its loss against this classifier.
        """
        require_whole(2, bands=bands)
        require_whole(1, most_points=most_points)
        cells = self._cells_or_training(X)
        design = self._training.design
        banded = bands_of(design, cells, columns, bands)
        with already_checked():
            scorer = self._scorer(self._training)
            classes = self.classes_.tolist()
            return make_scorecard(scorer, design, cells, banded, classes, event, most_points)

    def save(self, path: str | os.PathLike, *, training_rows: bool = True) -> None:
        """Write one NetCDF file, without pickle.

        Parameters
        ----------
        path : str or path
        training_rows : bool, default True
            **By default the file holds every training row, in its own units, with its label.**
            With False it holds only summaries. It then predicts and explains the same, but has
            no `model_`.
        """
        check_is_fitted(self)
        design = self._training.design
        rows = self._training.to_saved(with_rows=training_rows)
        settings, groups = self._saved_parts()
        parameters = self.get_params() | settings.pop("parameters", {})
        if not isinstance(self.random_state, numbers.Integral):
            parameters["random_state"] = None
        settings["family"] = design.family if design.adapter.is_built_in else None
        settings["options"] = design.options
        if not (training_rows and design.adapter.is_built_in):
            reopened = Training.from_saved(design.family, design.options, rows)
            settings["probes"] = self._probe(self._training, reopened)
            if not (training_rows or self._gives(settings["probes"], reopened)):
                raise ModelError(
                    "This family depends on more of the training rows than each column's mean, "
                    "spread and levels, so it cannot be built without them. Save the rows too."
                )
        saved = SavedClassifier(self._saved_name(), parameters, rows, self.idata_, settings, groups)
        saved.write(path)

    @classmethod
    def load(cls, path: str | os.PathLike, *, family: FamilyFunction | None = None) -> Self:
        """Read a file that :meth:`save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path : str or path
        family : callable, optional
            For a classifier with a family of your own, that function.

        Raises
        ------
        DataError
            If the file is damaged, is from a newer release, or holds the other classifier.
        ModelError
            If `family` is needed, or does not give the predictions that it gave when saved.
        """
        saved = SavedClassifier.read(path)
        settings = saved.settings
        name = saved.estimator
        if name != cls._saved_name():
            raise DataError(f"{path} holds a {name}. Open it with {name}.load.")
        if settings["family"] is None and family is None:
            raise ModelError(
                "This classifier has a family of your own, which a file without pickle cannot "
                "hold. Pass that function to load, as family=."
            )
        function, options = resolve_family(settings["family"] or family, settings["options"])
        training = Training.from_saved(function, options, saved.rows)
        self = cls(**saved.parameters | ({} if settings["family"] else {"family": family}))
        self.idata_ = saved.idata
        self._keep(training)
        self._restore(settings, saved.groups)
        if "probes" in settings and not self._gives(settings["probes"], training):
            raise ModelError(
                f"The family no longer gives the predictions saved in {path}. Pass the function "
                "as it was then, or fit again."
            )
        return self

    @classmethod
    def _saved_name(cls) -> str:
        """That of this package's class, even for a user's subclass."""
        return next(c.__name__ for c in cls.__mro__ if c.__module__.startswith("pymc_discpost."))

    def _probe(self, model_of: Training, rows_of: Training) -> np.ndarray:
        rows = np.linspace(0, len(rows_of.codes) - 1, _PROBES, dtype=int)
        return self._scorer(model_of).probabilities(rows_of.cells[rows])

    def _gives(self, probes: ArrayLike, training: Training) -> bool:
        try:
            return np.allclose(self._probe(training, training), probes, rtol=0, atol=1e-6)
        except (DataError, ModelError):  # Its parameters are no longer those of the draws.
            return False

    def _keep(self, training: Training) -> None:
        names = training.design.names
        self._training = training
        self.classes_ = training.classes
        self.n_features_in_ = len(names)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    @property
    def _columns(self) -> list:
        """Those in use, in the table's order; and then those that mark gaps."""
        design = self._training.design
        place = {name: position for position, name in enumerate(design.names)}
        return sorted(design.columns, key=lambda name: place.get(name, len(place)))

    def _cells(self, X: RawTable, hide: Columns = ()) -> Cells:
        check_is_fitted(self)
        design = self._training.design
        if design.adapter.reads_sequences:
            return design.cells(X, hide)
        table = as_table(X)
        is_unnamed = isinstance(table, np.ndarray) or scipy.sparse.issparse(table)
        found: tuple = getattr(table, "shape", ())[1:]
        if is_unnamed and found not in ((), (self.n_features_in_,)):
            raise DataError(
                f"X has {found[0]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Write NaN for a column that is unknown."
            )
        if has_names(table) != hasattr(self, "feature_names_in_"):
            given = "has" if has_names(table) else "does not have valid"
            fitted = f"was fitted {'without' if has_names(table) else 'with'} feature names"
            warn(f"X {given} feature names, but {type(self).__name__} {fitted}")
        cells = design.cells(table, hide)
        columns = design.by_column(cells)
        marks = design.encoding.blocks.get("x_gap", ()) if design.encoding else ()
        check_marked_gaps(
            {mark.source: columns[mark.name] for mark in marks},
            {mark.source: mark.shares[1] for mark in marks},
        )
        check_new_rows(
            columns,
            self._training.profiles,
            purely_discriminative=self._misreads_new_gaps,
        )
        return cells

    def _cells_or_training(self, X: RawTable | None) -> Cells:
        check_is_fitted(self)
        if X is None and not self._training.has_true_rows:
            raise DataError("This classifier was saved without its rows. Pass some as X.")
        return self._training.cells if X is None else self._cells(X)

    def _rows(self, X: RawTable) -> RawTable:
        """What holds the names of the rows."""
        return rows_of(read_sequences(X)) if self._training.design.adapter.reads_sequences else X

    def _index(self, X: RawTable, cells: Cells) -> pd.Index:
        names = row_names(self._rows(X))
        return pd.RangeIndex(cells.shape[0]) if names is None else names

    def _as_subject(self) -> Subject:
        check_is_fitted(self)
        return ClassifierSubject(self, self._training)

    def _effect(
        self, scorer: Scorer, column: Hashable, level: float, between: tuple | None
    ) -> pd.DataFrame:
        names = [column.name for column in effects.columns_of(self._training.design)]
        if (name := plain_name(column)) not in names:
            raise DataError(f"Column {column!r} is not among those in use, {self._columns}.")
        pairs: list[tuple[int, int | None]] = [class_pair(self.classes_.tolist(), between)]
        if between is None and len(self.classes_) > 2:
            pairs = [(k, None) for k in range(len(self.classes_))]
        profile = self._training.profiles[name]
        values, curves = effects.effect_curve(
            scorer, self._training.design, names.index(name), profile, pairs
        )
        tables = {
            self.classes_[k].item(): pd.DataFrame(summarise(curve, level), values)
            for (k, _), curve in zip(pairs, curves, strict=True)
        }
        return pd.concat(tables, axis=1)

    def __dir__(self) -> list[str]:
        # The HTML repr reads every attribute that is listed, and reading this one builds a model.
        return [name for name in object.__dir__(self) if name != "model_" and hasattr(self, name)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
