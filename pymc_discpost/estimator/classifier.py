"""The discriminative posterior as a scikit-learn classifier."""

import numbers
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.estimator import saving, stacking
from pymc_discpost.estimator.design import Design, resolve_family, without_empty_rows
from pymc_discpost.estimator.one_row import RowExplanation, explain_row
from pymc_discpost.fitting.nuts import Nuts, divergences
from pymc_discpost.queries.probabilities import log_probabilities, predict_proba
from pymc_discpost.rewriting.rewrite import rewrite_of
from pymc_discpost.tables import encode_labels

_CAREFUL_TARGETS = (0.99, 0.997, 0.999)


class DiscriminativeClassifier(ClassifierMixin, BaseEstimator):
    """Classify a raw table, gaps and all, under the discriminative posterior.

    Parameters
    ----------
    family : str or callable, default "naive_bayes"
        A function of :mod:`pymc_discpost.families`, or its name. Or your own
        ``family(x, y) -> pm.Model``, which names the labels "c" and the features "x". It gets
        `x` as floats, with numbers standardised, categories as codes and NaN for gaps, and `y`
        as codes from 0, masked where unknown.
    family_options : dict, optional
        Keyword arguments for the family, such as its priors' scales.
    kinds : dict, optional
        Maps columns to "number", "category" or "count", where their dtype does not say.
    generative_weight : float or "auto", default 0
        The power of p(x | θ) in the likelihood. "auto" fits 0, 0.1 and 1, and mixes their draws
        in the shares that predict best by leave-one-out.
    draws, tune : int, default 500
        For each chain.
    chains : int, default 4
    target_accept : float or "auto", default "auto"
        "auto" starts at 0.99, or at 0.9 if the margin has any weight, and samples again with
        smaller steps while any draw diverges, up to 0.999.
    random_state : int, RandomState or None
    progressbar : bool, default False

    Attributes
    ----------
    classes_ : ndarray
    model_ : pm.Model
        The rewritten model.
    idata_ : InferenceData or DataTree
    weights_ : dict
        Each generative weight's share of the draws. `model_` has the weight with the largest.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the training columns had names.

    Examples
    --------
    >>> table = pd.DataFrame({"age": [25, 31, None, 64, 70], "smokes": ["n", "n", "y", "y", None]})
    >>> classifier = DiscriminativeClassifier(draws=50, tune=50, chains=1, target_accept=0.8)
    >>> classifier.fit(table, ["well", "well", "ill", "ill", "ill"]).classes_.tolist()
    ['ill', 'well']
    """

    def __init__(
        self,
        family: str | Callable = "naive_bayes",
        *,
        family_options: Mapping[str, Any] | None = None,
        kinds: Mapping[Any, str] | None = None,
        generative_weight: float | str = 0.0,
        draws: int = 500,
        tune: int = 500,
        chains: int = 4,
        target_accept: float | str = "auto",
        random_state: Any = None,
        progressbar: bool = False,
    ) -> None:
        self.family = family
        self.family_options = family_options
        self.kinds = kinds
        self.generative_weight = generative_weight
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.random_state = random_state
        self.progressbar = progressbar

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the encoding from these rows, and sample the posterior.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
        y : array-like of shape (rows,)
            A gap marks an unlabelled row.

        Raises
        ------
        DataError
            For whatever is ambiguous, with the column and a sample value.
        """
        family, options = resolve_family(self.family, self.family_options)
        weights = self._candidate_weights()
        table = _as_table(X)
        design = Design.learn(family, options, table, self.kinds)
        classes, codes = encode_labels(_as_labels(y))
        cells, codes = without_empty_rows(design.cells(table), codes)
        training = saving.Training(design, cells, classes, codes)

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        models = [training.model(weight) for weight in weights]
        _check_classes(models[0], classes)
        traces = [self._sample(*pair, rng) for pair in zip(models, weights, strict=True)]
        shares, idata = np.ones(1), traces[0]
        if len(weights) > 1:
            shares = stacking.stacking_shares(list(zip(models, traces, strict=True)))
            idata = stacking.mix(traces, shares, rng)
        self._set_state(training, dict(zip(weights, shares.tolist(), strict=True)))
        self.model_, self.idata_ = models[shares.argmax()], idata
        if n := divergences(idata):
            warnings.warn(
                f"{n} draws ended in a divergence, so the posterior may be biased. Raise "
                "target_accept, or set generative_weight=0.05.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, for each row."""
        cells = self._cells(X)
        return predict_proba(self.model_, self.idata_, self._training.design.data(cells)).to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def explain(
        self, row: Any, *, probability: float = 0.9, between: tuple | None = None
    ) -> RowExplanation:
        """Give one row's probabilities with credible intervals, and each feature's part in them.

        Parameters
        ----------
        row : Series, dict, or a table of one row
        probability : float, default 0.9
            The mass of the intervals.
        between : pair of classes, optional
            Whose log-odds to take apart. By default, the two likeliest.

        Returns
        -------
        RowExplanation
        """
        is_flat = isinstance(row, np.ndarray | list) and np.ndim(row) == 1
        cells, design = self._cells([row] if is_flat else row), self._training.design

        def logs(variants: np.ndarray) -> np.ndarray:
            return log_probabilities(self.model_, self.idata_, design.data(variants))

        return explain_row(design, cells, self.classes_, logs, probability, between)

    def save(self, path: str | os.PathLike) -> None:
        """Write one NetCDF file, without pickle. It includes the encoded training rows."""
        check_is_fitted(self)
        settings, groups = saving.to_parts(self._training, self.idata_)
        parameters = self.get_params() | {"family": settings["family"]}
        if not isinstance(self.family, str):
            parameters["family_options"] = settings["options"]
        if not isinstance(self.random_state, numbers.Integral):
            parameters["random_state"] = None
        # As pairs, because JSON would turn a number that is a key into text.
        parameters["kinds"] = None if self.kinds is None else list(self.kinds.items())
        settings |= {"parameters": parameters, "weights": list(self.weights_.items())}
        saving.FORMAT.write(path, settings, groups)

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """Read a file that :meth:`save` wrote, in this release or an earlier one.

        Raises
        ------
        DataError
            If the file is damaged, or is from a newer release.
        """
        settings, groups, _ = saving.FORMAT.read(path)
        self = cls(**settings["parameters"])
        self.kinds = None if self.kinds is None else dict(self.kinds)
        self._set_state(saving.from_parts(settings, groups), dict(settings["weights"]))
        self._rebuild_model()
        self.idata_ = saving.restored_trace(groups, self.model_)
        return self

    def _candidate_weights(self) -> tuple[float, ...]:
        weight = self.generative_weight
        if weight == "auto":
            return stacking.CANDIDATE_WEIGHTS
        if isinstance(weight, str) or not 0 <= weight <= 1:
            raise ModelError(f'generative_weight is {weight!r}; use 0 to 1, or "auto".')
        return (float(weight),)

    def _sample(self, model: Any, weight: float, rng: np.random.Generator) -> Any:
        targets: Any = [self.target_accept]
        if self.target_accept == "auto":
            targets = (0.9, *_CAREFUL_TARGETS) if weight else _CAREFUL_TARGETS
        for target in targets:
            idata = Nuts(self.draws, self.tune, self.chains, target, self.progressbar)(model, rng)
            if not divergences(idata):
                break
        return idata

    def _set_state(self, training: saving.Training, weights: dict[float, float]) -> None:
        names = training.design.names
        self._training, self.weights_ = training, weights
        self.classes_, self.n_features_in_ = training.classes, len(names)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _rebuild_model(self) -> None:
        self.model_ = self._training.model(max(self.weights_, key=self.weights_.__getitem__))

    def _cells(self, X: Any) -> Any:
        check_is_fitted(self)
        table = _as_table(X)
        is_unnamed = isinstance(table, np.ndarray) or scipy.sparse.issparse(table)
        if is_unnamed and table.shape[1] != self.n_features_in_:
            raise DataError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Write NaN for a column that is unknown."
            )
        return self._training.design.cells(table)

    def __getstate__(self) -> dict[str, Any]:
        # A PyMC model holds closures, which pickle refuses.
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "idata_" in state:
            self._rebuild_model()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        reads_documents = str(getattr(self.family, "__name__", self.family)).startswith(
            "mixture_of"
        )
        tags.input_tags.sparse = tags.input_tags.positive_only = reads_documents
        tags.input_tags.allow_nan = tags.input_tags.string = not reads_documents
        return tags


def _as_table(X: Any) -> Any:
    """Check a plain array as scikit-learn does, and leave any other table to the encoding."""
    has_own_form = isinstance(X, pd.DataFrame | pd.Series | Mapping | list | np.ma.MaskedArray)
    if has_own_form or hasattr(X, "to_pandas") or getattr(getattr(X, "dtype", 0), "names", None):
        return X
    try:
        return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    except ValueError as error:
        raise DataError(str(error)) from None


def _as_labels(y: Any) -> Any:
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    is_column = np.asarray(y, dtype=object).shape[1:] == (1,) and not np.ma.isMaskedArray(y)
    return column_or_1d(y, warn=True) if is_column else y


def _check_classes(model: Any, classes: np.ndarray) -> None:
    if (found := rewrite_of(model).analysis.classes) != range(len(classes)):
        raise ModelError(
            f'The classes of "c" run from {found.start} to {found.stop - 1}, but the labels have '
            f"{len(classes)}. Let the family take their number from the labels: y.max() + 1."
        )
