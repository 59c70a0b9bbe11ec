"""Leave each row out without refitting, by reweighting the draws."""

import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
from scipy.special import log_softmax, logsumexp

from pymc_discpost.compat.traces import Elpd, psis
from pymc_discpost.errors import DataError
from pymc_discpost.queries.pointwise import row_terms
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.draws import posterior_of
from pymc_discpost.types import Fit
from pymc_discpost.validation.held_out import cross_validation_result, labelled_positions

# Log weights within this range have no tail to fit: any k would describe rounding.
_EVEN_WEIGHTS = 0.1
_FEWEST_DRAWS = 50
_NUMBERS_AT_ONCE = 30_000_000
# The attribute of a posterior whose draws are mixed from fits with different likelihoods.
STACKED = "stacked"


def loo(model: pm.Model, idata: Fit, *, target: str | None = None) -> Elpd:
    """Estimate the leave-one-out log p(c | x) by Pareto-smoothed importance sampling.

    The importance weights remove a row's whole term of the fitted likelihood, with all its
    measurements and its weight. Only its target is scored, and every row counts once. So the
    result means the same for every kind of fit, which that of ``az.loo`` does not.

    Parameters
    ----------
    model : pm.Model
        A rewritten model, or a plain one: generative, or a regression.
    idata : InferenceData or DataTree
        Its draws. They need no log_likelihood group.
    target : str, optional
        The target of a plain model with several observed variables.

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
    return loo_of(rewrite_of(model, target), idata)


def loo_of(rewrite: Rewrite, idata: Fit) -> Elpd:
    """`loo`, for a model that has been read."""
    posterior = posterior_of(idata)
    if STACKED in posterior.attrs:
        raise DataError(
            "These draws are a mixture of several fits, so no importance weights can remove a row "
            "from them. Use cross_val_score on the classifier, or a fixed generative_weight."
        )
    chains, count = posterior.sizes["chain"], posterior.sizes["chain"] * posterior.sizes["draw"]
    if count < _FEWEST_DRAWS:
        raise DataError(f"Leave-one-out needs at least {_FEWEST_DRAWS} draws, not {count}.")
    table, labelled = rewrite.table(), labelled_positions(rewrite)
    rewrite = replace(rewrite, analysis=rewrite.analysis.for_table(table))
    n, n_classes = len(labelled), len(rewrite.analysis.target.classes or ())
    (scores, in_sample, pareto_k), shares = np.zeros((3, n)), np.zeros((n, n_classes))
    step = max(_NUMBERS_AT_ONCE // ((4 + n_classes) * count), 1)
    for start in range(0, n, step):
        terms = row_terms(rewrite, table.take(labelled[start : start + step]), idata, by_class=True)
        log_weights, part = np.empty_like(terms.fitted), slice(start, start + step)
        for i, fitted in enumerate(terms.fitted.T):
            log_weights[:, i], pareto_k[start + i] = _without(fitted, chains)
        scores[part] = logsumexp(log_weights + terms.conditional, axis=0)
        in_sample[part] = logsumexp(terms.conditional, axis=0) - np.log(count)
        if terms.by_class is not None:
            shares[part] = np.einsum("kdi,di->ik", np.exp(terms.by_class), np.exp(log_weights))
    good_k = min(1 - 1 / np.log10(count), 0.7)
    if (bad := table.index[labelled[pareto_k > good_k]]).size:
        warnings.warn(
            f"Pareto k is above {good_k:.2f}, or cannot be estimated, for {len(bad)} of {n} rows, "
            f"such as {bad[:3].tolist()}. Leave-one-out by importance sampling is not reliable for "
            "them. Use kfold, which refits.",
            stacklevel=3,
        )
    return cross_validation_result(
        rewrite,
        labelled,
        scores,
        shares if n_classes else None,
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
        log_weights, k = -fitted, np.nan
    # A tail of ties, as from a chain that stuck, has no k. No threshold would catch a NaN.
    if np.isnan(k) or np.isnan(log_weights).any():
        return log_softmax(-fitted), np.inf
    return log_softmax(log_weights), k
