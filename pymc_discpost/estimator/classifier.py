"""The discriminative posterior of any family, as a scikit-learn classifier."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pymc_discpost.checking.integration_error import integration_error
from pymc_discpost.compat.moved import accepts_released_names
from pymc_discpost.compat.traces import make_trace, trace_groups
from pymc_discpost.errors import IntegrationWarning, ModelError, warn
from pymc_discpost.estimator import effects, stacking
from pymc_discpost.estimator.adapters import FamilyFunction, adapter_for, resolve_family
from pymc_discpost.estimator.arguments import ClassWeight
from pymc_discpost.estimator.base import PosteriorClassifier
from pymc_discpost.estimator.model_scorer import ModelScorer
from pymc_discpost.estimator.sampling import sample_without_divergences
from pymc_discpost.estimator.training import Training
from pymc_discpost.families.scorer import Scorer
from pymc_discpost.fitting.nuts import divergences
from pymc_discpost.queries.log_odds import class_pair
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.saving.traces import with_labels_of
from pymc_discpost.types import Trace


class DiscriminativeClassifier(PosteriorClassifier):
    """Classify a raw table, gaps and all, under the discriminative posterior of any family.

    Parameters
    ----------
    family : str or callable, default "naive_bayes"
        A function of :mod:`pymc_discpost.families`, or its name. Or your own
        ``family(x, y) -> pm.Model``, which names the labels "c" and the features "x". It gets
        `x` as floats, with numbers standardised, categories as codes and NaN for gaps, and `y`
        as codes from 0, masked where unknown. With "hidden_markov", `X` holds sequences, in any
        form that the family takes, and the columns are their features.
    family_options : dict, optional
        Keyword arguments for the family, such as its priors' scales.
    kinds : dict, optional
        Maps columns to "number", "category" or "count", where their dtype does not say.
    generative_weight : float or "auto", default 0
        The power of p(x | θ) in the likelihood. "auto" fits 0, 0.1 and 1, and mixes their draws
        in the proportions that predict best by leave-one-out.
    draws, tune : int, default 500
        For each chain.
    chains : int, default 4
    target_accept : float or "auto", default "auto"
        "auto" starts at 0.99, or at 0.9 if the margin has any weight, and samples again with
        smaller steps while any draw diverges, up to 0.999.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows, as in scikit-learn. The probabilities are
        then those of the reweighted population.
    n_jobs : int, optional
        The most chains that run at once, with -1 as in joblib. By default, one for each core. It
        changes no draw.
    random_state : int, RandomState or None
    progressbar : bool, optional
        By default there is a bar only for a long fit in a terminal.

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
        family: str | FamilyFunction = "naive_bayes",
        *,
        family_options: Mapping[str, object] | None = None,
        kinds: Mapping | None = None,
        generative_weight: float | str = 0.0,
        draws: int = 500,
        tune: int = 500,
        chains: int = 4,
        target_accept: float | str = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        progressbar: bool | None = None,
    ) -> None:
        self.family = family
        self.family_options = family_options
        self.kinds = kinds
        self.generative_weight = generative_weight
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progressbar = progressbar

    @accepts_released_names
    def odds_ratios(self, *, level: float = 0.9, between: tuple | None = None) -> pd.DataFrame:
        """Return each feature's odds ratio with a credible interval, the others being held fixed.

        A number's is for one more of the table's own units, and a level's is against the
        commonest level. The odds are of ``between[0]`` against ``between[1]``; by default, of the
        last of `classes_` against the first.

        Returns
        -------
        DataFrame
            With a row for each (column, change), and "odds_ratio", "lower" and "upper". The first
            is the exponential of the mean log odds ratio.

        Raises
        ------
        ModelError
            If the family's log-odds are not linear in the columns.
        """
        check_is_fitted(self)
        pair = class_pair(self.classes_.tolist(), between)
        slopes = effects.linear_slopes(self._scorer(self._training), self._training.design, pair)
        summary = effects.summarise(np.column_stack(list(slopes.values())), level)
        index = pd.MultiIndex.from_tuples(slopes, names=["column", "change"])
        table = np.exp(pd.DataFrame(summary, index)).rename(columns={"mean": "odds_ratio"})
        return table.loc[self._columns]

    def _family(self) -> tuple[str | FamilyFunction, dict]:
        return resolve_family(self.family, self.family_options)

    def _sample(self, training: Training, rng: np.random.Generator) -> None:
        weights = self._candidate_weights()
        rows = training.in_standard_order()
        if not training.design.adapter.is_built_in:
            _check_classes(rows.model(weights[0]), training.classes)
        traces = [self._sample_one(rows, weight, rng) for weight in weights]
        proportions = np.ones(1)
        idata = traces[0]
        if len(weights) > 1:
            fits = zip(map(rows.model, weights), traces, strict=True)
            proportions = stacking.stacking_weights(list(fits))
            idata = stacking.mix(traces, proportions, rng)
        self.idata_ = idata
        self.weights_ = dict(zip(weights, proportions.tolist(), strict=True))
        if n := divergences(idata):
            warn(
                f"{n} draws ended in a divergence, so the posterior may be biased. Raise "
                "target_accept, or set generative_weight=0.05.",
                ConvergenceWarning,
            )
        if not (report := integration_error(rows.model(self._generative_weight), idata)).ok:
            warn(f"The quadrature is not accurate at the draws. {report}", IntegrationWarning)

    def _candidate_weights(self) -> tuple[float, ...]:
        weight = self.generative_weight
        if weight == "auto":
            return stacking.CANDIDATE_WEIGHTS
        if isinstance(weight, str) or not 0 <= weight <= 1:
            raise ModelError(f'generative_weight is {weight!r}; use 0 to 1, or "auto".')
        return (float(weight),)

    def _sample_one(self, training: Training, weight: float, rng: np.random.Generator) -> Trace:
        return sample_without_divergences(
            training.posterior(weight),
            self._nuts,
            rng,
            target_accept=self.target_accept,
            has_margin=weight > 0,
        )

    @property
    def _generative_weight(self) -> float:
        return max(self.weights_, key=self.weights_.__getitem__)

    @property
    def _misreads_new_gaps(self) -> bool:
        return not any(self.weights_) and self._training.design.adapter.models_features

    def _scorer(self, training: Training) -> Scorer:
        return ModelScorer(training.design, training.model(self._generative_weight), self.idata_)

    def _saved_parts(self) -> tuple[dict, dict[str, xr.Dataset]]:
        design = self._training.design
        parameters: dict = {"family": design.family if design.adapter.is_built_in else None}
        if not isinstance(self.family, str):
            parameters["family_options"] = design.options
        return {"parameters": parameters, "weights": list(self.weights_.items())}, {}

    def _restore(self, settings: Mapping, groups: Mapping[str, xr.Dataset]) -> None:
        self.weights_ = dict(settings["weights"])
        model = self._training.model(self._generative_weight)
        groups = trace_groups(self.idata_)
        self.idata_ = make_trace({name: with_labels_of(model, x) for name, x in groups.items()})

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(
            {"class_weight": None, "n_jobs": None} | state
        )  # Earlier releases lack them.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(ModelError):  # A wrong family is for fit to report.
            if adapter_for(self._family()[0]).reads_documents:
                tags.input_tags.sparse = tags.input_tags.positive_only = True
                tags.input_tags.allow_nan = tags.input_tags.string = False
        return tags


def _check_classes(model: pm.Model, classes: np.ndarray) -> None:
    if (found := rewrite_of(model).analysis.target.classes) != range(len(classes)):
        own = f"run from {found.start} to {found.stop - 1}" if found else "cannot be listed"
        raise ModelError(
            f'The classes of "c" {own}, but the labels have {len(classes)}. Let the family take '
            "their number from the labels: y.max() + 1."
        )
