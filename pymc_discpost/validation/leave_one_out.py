"""Leave each row out without refitting, by reweighting the draws."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pymc as pm
from scipy.special import log_softmax

from pymc_discpost.compat.traces import Elpd, psis
from pymc_discpost.errors import DataError, warn
from pymc_discpost.queries.request import Options
from pymc_discpost.rows.draws import posterior_of
from pymc_discpost.types import Fit
from pymc_discpost.validation.held_out import (
    HeldOut,
    cross_validation_result,
    refuse_new_groups,
)
from pymc_discpost.validation.subject import Classifier, Subject, subject_of

# Log weights within this range have no tail to fit: any k would describe rounding.
_EVEN_WEIGHTS = 0.1
_FEWEST_DRAWS = 50
_NUMBERS_AT_ONCE = 30_000_000
# The attribute of a posterior whose draws are mixed from fits with different likelihoods.
STACKED = "stacked"


def loo(
    model: pm.Model | Classifier,
    idata: Fit | None = None,
    *,
    target: str | None = None,
    **options: Unpack[Options],
) -> Elpd:
    """Estimate the leave-one-out log p(c | x) by Pareto-smoothed importance sampling.

    The importance weights remove a row's whole term of the fitted likelihood, with all its
    measurements and its weight. Only its target is scored, and every row counts once. So the
    result means the same for every kind of fit, which that of ``az.loo`` does not.

    Parameters
    ----------
    model : pm.Model or classifier
        A rewritten model, or a plain one: generative, or a regression. Or a fitted classifier,
        alone, whose one option is ``hide``, a list of columns.
    idata : InferenceData or DataTree
        A model's draws. They need no log_likelihood group.
    target : str, optional
        The target of a plain model with several observed variables.
    **options
        As in :func:`predict_proba`, to score the fit as it will be used: ``hide`` and
        ``prevalence`` change what is predicted for each held-out row, and not the fit.

    Returns
    -------
    arviz.ELPDData
        With pointwise values and Pareto k for the labelled rows. Its ``probabilities`` are those
        rows' held-out class probabilities, for :func:`report`; None if there are no classes.

    Warns
    -----
    UserWarning
        If some k is too high to trust, or cannot be estimated. Use :func:`kfold` then.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing 27.

    Examples
    --------
    >>> import xarray as xr
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=[0, 1] * 15 + [1] * 8)
    >>> draws = np.random.default_rng(0).beta(24, 16, (4, 5000))
    >>> result = loo(model, xr.Dataset({"p": (("chain", "draw"), draws)}))
    >>> result.probabilities[:2].values.round(2)  # Without the row: 24 / 39, and 23 / 39.
    array([[0.38, 0.62],
           [0.41, 0.59]])
    """
    return loo_of(subject_of(model, idata, target), options)


def loo_of(subject: Subject, options: Options) -> Elpd:
    """`loo`, for a fit that has been read."""
    refuse_new_groups(options)
    if subject.idata is None:
        raise DataError("Leave-one-out reweights a model's draws. Pass them too.")
    posterior = posterior_of(subject.idata)
    if STACKED in posterior.attrs:
        raise DataError(
            "These draws are a mixture of several fits, so no importance weights can remove a row "
            "from them. Use kfold on the classifier, or a fixed generative_weight."
        )
    chains = posterior.sizes["chain"]
    count = chains * posterior.sizes["draw"]
    if count < _FEWEST_DRAWS:
        raise DataError(f"Leave-one-out needs at least {_FEWEST_DRAWS} draws, not {count}.")
    labelled = subject.labelled()
    scores, in_sample, pareto_k = np.zeros((3, len(labelled)))
    probabilities = np.zeros((len(labelled), subject.n_columns))
    step = max(_NUMBERS_AT_ONCE // ((4 + subject.n_columns) * count), 1)
    for start in range(0, len(labelled), step):
        part = slice(start, start + step)
        log_weights = subject.fitted_terms(labelled[part])
        for i, fitted in enumerate(log_weights.T):
            log_weights[:, i], pareto_k[start + i] = _without(fitted, chains)
        terms = subject.predicted(labelled[part], options)
        held_out = HeldOut.of(terms, log_weights)
        scores[part], probabilities[part] = held_out.scores, held_out.probabilities
        in_sample[part] = HeldOut.of(terms).scores
    good_k = min(1 - 1 / np.log10(count), 0.7)
    if (bad := subject.table.index[labelled[pareto_k > good_k]]).size:
        warn(
            f"Pareto k is above {good_k:.2f}, or cannot be estimated, for {len(bad)} of "
            f"{len(labelled)} rows, such as {bad[:3].tolist()}. Leave-one-out by importance "
            "sampling is not reliable for them. Use kfold, which refits."
        )
    return cross_validation_result(
        subject,
        labelled,
        HeldOut(scores, probabilities),
        p=float(np.sum(in_sample - scores)),
        n_samples=count,
        pareto_k=pareto_k,
        good_k=good_k,
    )


def _without(fitted: np.ndarray, chains: int) -> tuple[np.ndarray, float]:
    """Normalised log weights that take a row's term out of the posterior, and Pareto's k."""
    import arviz as az

    if not np.isfinite(fitted).all():
        raise DataError(
            "Under some draw a training row is impossible, so these are not draws of this model "
            "given these rows. Pass its own trace."
        )
    if np.ptp(fitted) <= _EVEN_WEIGHTS:
        return log_softmax(-fitted), 0.0
    likelihood = np.exp(fitted - fitted.max()).reshape(chains, -1)
    relative_ess = float(az.ess(likelihood, method="mean")) / likelihood.size
    try:
        log_weights, k = psis(fitted, np.nan_to_num(relative_ess, nan=1.0))
    except ValueError:
        log_weights = -fitted
        k = np.nan
    # A tail of ties, as from a chain that stuck, has no k. No threshold would catch a NaN.
    if np.isnan(k) or np.isnan(log_weights).any():
        return log_softmax(-fitted), np.inf
    return log_softmax(log_weights), k
