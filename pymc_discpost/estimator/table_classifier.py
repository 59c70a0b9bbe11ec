"""The classifier to reach for first: `smooth_mixtures`, fitted through its closed form."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from pymc_discpost.compat.traces import trace_group
from pymc_discpost.errors import warn
from pymc_discpost.estimator.adapters import resolve_family
from pymc_discpost.estimator.arguments import ClassWeight
from pymc_discpost.estimator.base import PosteriorClassifier
from pymc_discpost.estimator.effects import columns_of
from pymc_discpost.estimator.sampling import sample_quickly
from pymc_discpost.estimator.training import Training
from pymc_discpost.families.smooth.density import SmoothDensity
from pymc_discpost.families.smooth.prior import COMPONENTS, SmoothPrior
from pymc_discpost.families.smooth.scoring import LabelledRows, SmoothScorer, SmoothTerms
from pymc_discpost.fitting.nuts import divergences
from pymc_discpost.tables.encoding import Gaps

_ROWS_CHECKED = 200
_MOST_ERROR = 0.03
_MOST_DIVERGENT = 0.1


class TableClassifier(PosteriorClassifier):
    """Give the best class probabilities that it can on a small raw table, in seconds.

    It samples the discriminative posterior of :func:`~pymc_discpost.families.smooth.model`, with
    nothing to tune. Rows without a label add nothing to that posterior, and are left out.

    Parameters
    ----------
    components : int, default 4
        For each class. With one there are no interactions, so `contributions` are the whole story.
    kinds : dict, optional
        Maps columns to "number" or "category", where their dtype does not say.
    gaps : {"auto", "random"}
        "auto" learns what a gap says of the class, in each column that has gaps in training.
        "random" takes every gap to say nothing. At prediction, ``hide=`` lists the columns whose
        values are merely unknown.
    complete_gaps : bool, default True
        Average a new row's gaps over what its other cells imply, by a second model of how the
        columns go together. With False they are marginalised in the family itself, and the
        probabilities are exactly those of `model_`. It can be changed after a fit.
    draws, tune : int, default 120 and 100
        For each chain. They suffice for probabilities; raise them for the ends of intervals.
    chains : int, default 3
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
    idata_ : InferenceData or DataTree
        Components swap places, so the R-hat of "effect" and "intercept" means little.
    model_ : pm.Model
        The rewritten family. It predicts the same, but for `complete_gaps`.
    sampling_error_ : float
        The Monte Carlo standard error of a training row's probability, as a root mean square. It
        comes from how far the halves of the chains disagree; above 0.03, `fit` warns.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the training columns had names.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [25, 31, None, 64, 70], "smokes": ["n", "n", "y", "y", None]})
    >>> classifier = TableClassifier(random_state=0).fit(table, ["well"] * 2 + ["ill"] * 3)
    >>> classifier.predict({"age": 66, "smokes": None}).tolist()
    ['ill']
    """

    _learns_from_unlabelled_rows = False

    def __init__(
        self,
        *,
        components: int = COMPONENTS,
        kinds: Mapping | None = None,
        gaps: Gaps = "auto",
        complete_gaps: bool = True,
        draws: int = 120,
        tune: int = 100,
        chains: int = 3,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        progressbar: bool | None = None,
    ) -> None:
        self.components = components
        self.kinds = kinds
        self.gaps = gaps
        self.complete_gaps = complete_gaps
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progressbar = progressbar

    def _family(self) -> tuple:
        return resolve_family("smooth_mixtures", {"components": self.components, "gaps": self.gaps})

    def _sample(self, training: Training, rng: np.random.Generator) -> None:
        training = training.in_standard_order()
        density = training.posterior(0.0)
        assert isinstance(density, SmoothDensity)
        self.idata_ = sample_quickly(density, self._nuts, rng)
        posterior = trace_group(self.idata_, "posterior")
        weights = np.ones(len(training.codes)) if training.weights is None else training.weights
        rows = LabelledRows(training.cells, training.codes.astype(int), weights)
        self._terms = SmoothTerms.learn(density.prior, columns_of(training.design), rows, posterior)
        self.sampling_error_ = self._sampling_error(training)
        divergent = (divergences(self.idata_) or 0) / (self.chains * self.draws)
        if not (self.sampling_error_ <= _MOST_ERROR and divergent <= _MOST_DIVERGENT):
            warn(
                f"The chains have not converged: a probability's sampling error is about "
                f"{self.sampling_error_:.2f}, and {divergent:.0%} of the draws diverged. "
                "Raise tune, draws and chains.",
                ConvergenceWarning,
            )

    def _sampling_error(self, training: Training) -> float:
        chains, draws = (self.idata_.posterior.sizes[dim] for dim in ("chain", "draw"))
        if (half := draws // 2) == 0:
            return np.inf
        rows = np.unique(np.linspace(0, len(training.codes) - 1, _ROWS_CHECKED, dtype=int))
        probabilities = np.exp(self._scorer(training).without_inference(training.cells[rows]))
        by_chain = probabilities.reshape(len(probabilities), chains, draws, len(rows))[
            :, :, : 2 * half
        ]
        halves = by_chain.reshape(len(probabilities), 2 * chains, half, len(rows)).mean(axis=2)
        return float(np.sqrt(halves.var(axis=1, ddof=1).max(axis=0).mean() / (2 * chains)))

    def _scorer(self, training: Training) -> SmoothScorer:
        options = training.design.options
        prior = SmoothPrior(
            self._terms.basis, len(training.classes), options["components"], options["effect_scale"]
        )
        return SmoothScorer(
            prior,
            columns_of(training.design),
            self._terms,
            trace_group(self.idata_, "posterior"),
            completes_gaps=self.complete_gaps,
        )

    def _saved_parts(self) -> tuple[dict, dict[str, xr.Dataset]]:
        return {"sampling_error": self.sampling_error_}, self._terms.to_groups()

    def _restore(self, settings: Mapping, groups: Mapping[str, xr.Dataset]) -> None:
        self.sampling_error_ = settings["sampling_error"]
        self._terms = SmoothTerms.from_groups(groups, columns_of(self._training.design))
        self.gaps = settings["parameters"].get("gaps", "random")  # As 0.2.0 took them.

    def __setstate__(self, state: dict[str, object]) -> None:
        as_in_0_2_0 = {"gaps": "random", "complete_gaps": True, "n_jobs": None}
        super().__setstate__(as_in_0_2_0 | state)
