"""Cross-validate p(c | x), so that fits with different likelihoods can be compared."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

from pymc_discpost.compat.traces import compare_unrounded, elpd_data, psis
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.fitting.jobs import run_jobs
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.queries.pointwise import row_terms
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import Rewrite, known_target, rewrite_of
from pymc_discpost.rows.draws import posterior_of

# Log weights within this range have no tail to fit: any k would describe rounding.
_EVEN_WEIGHTS = 0.1
_FEWEST_DRAWS = 50
# The attribute of a posterior whose draws are mixed from fits with different likelihoods.
STACKED = "stacked"


def loo(model: pm.Model, idata: Any, *, target: str | None = None) -> Any:
    """Estimate the leave-one-out log p(c | x) by Pareto-smoothed importance sampling.

    The importance weights remove a row's whole term of the fitted likelihood, but only its class
    is scored. So the result means the same for every kind of fit, which ``az.loo`` does not.

    Parameters
    ----------
    model : pm.Model
        A rewritten model, or a plain one: generative, or a regression.
    idata : InferenceData or DataTree
        Its draws. They need no log_likelihood group.
    target : str, optional
        The class variable of a plain model with several observed variables.

    Returns
    -------
    arviz.ELPDData
        With pointwise values and Pareto k for the labelled rows.

    Warns
    -----
    UserWarning
        If some k is too high to trust. Use :func:`kfold` then.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing 27.
    """
    return _loo(rewrite_of(model, target), idata)


def _loo(rewrite: Rewrite, idata: Any) -> Any:
    if STACKED in posterior_of(idata).attrs:
        raise DataError(
            "These draws are a mixture of several fits, so no importance weights can remove a row "
            "from them. Use cross_val_score on the classifier, or a fixed generative_weight."
        )
    table, labelled = rewrite.table(), _labelled(rewrite)
    terms = row_terms(rewrite, table.take(labelled), idata)
    draws, conditional = terms.draws, terms.conditional
    if len(draws) < _FEWEST_DRAWS:
        raise DataError(f"Leave-one-out needs at least {_FEWEST_DRAWS} draws, not {len(draws)}.")
    elpd, pareto_k = np.zeros((2, len(labelled)))
    for i, (score, fitted) in enumerate(zip(conditional.T, terms.fitted.T, strict=True)):
        log_weights = -fitted
        if np.ptp(fitted) > _EVEN_WEIGHTS:
            log_weights, pareto_k[i] = _smoothed(fitted, len(draws.chains))
        elpd[i] = logsumexp(log_weights + score) - logsumexp(log_weights)
    good_k = min(1 - 1 / np.log10(len(draws)), 0.7)
    if bad := int(np.sum(pareto_k > good_k)):
        warnings.warn(
            f"Pareto k is above {good_k:.2f} for {bad} of {len(labelled)} rows, so leave-one-out "
            "by importance sampling is not reliable for them. Use kfold, which refits.",
            stacklevel=3,
        )
    in_sample = logsumexp(conditional, axis=0) - np.log(len(draws))
    by_row = [xr.DataArray(x, {"row": labelled}) for x in (elpd, pareto_k)]
    return elpd_data(by_row[0], float(np.sum(in_sample - elpd)), len(draws), by_row[1], good_k)


def _smoothed(log_likelihood: np.ndarray, chains: int) -> tuple[np.ndarray, float]:
    likelihood = np.exp(log_likelihood - log_likelihood.max()).reshape(chains, -1)
    relative_ess = float(az.ess(likelihood, method="mean")) / likelihood.size
    try:
        return psis(log_likelihood, np.nan_to_num(relative_ess, nan=1.0))
    except ValueError:  # The tail is all ties, as from a chain that stuck.
        return -log_likelihood, np.inf


def _labelled(rewrite: Rewrite) -> np.ndarray:
    rows = np.flatnonzero(rewrite.analysis.label_codes(rewrite.table()) >= 0)
    if not rows.size:
        raise DataError("No row has a label, so there is nothing to score.")
    return rows


def kfold(
    model: pm.Model,
    idata: Any = None,
    *,
    target: str | None = None,
    folds: int = 10,
    n_jobs: int | None = None,
    random_seed: Any = 0,
    progressbar: bool = False,
    **sampling: Any,
) -> Any:
    """Cross-validate log p(c | x) by refitting, with one compilation for all the folds.

    Folds are stratified by class, and unlabelled rows stay in every fit. Anything that the model
    computed from its data beforehand, such as a column's scale, is not computed again.

    Parameters
    ----------
    model, target
        As in :func:`loo`.
    idata : InferenceData or DataTree, optional
        The fit to all the rows, needed only for the effective number of parameters.
    folds : int, default 10
        As many as there are labelled rows gives exact leave-one-out.
    n_jobs : int, optional
        As in joblib, whose backend, Dask's included, runs the folds.
    random_seed : int, default 0
        It decides the folds and the draws, whatever the backend.
    progressbar : bool, default False
    **sampling
        ``draws``, ``tune``, ``chains`` and ``target_accept``, for NUTS.

    Returns
    -------
    arviz.ELPDData
    """
    rewrite = rewrite_of(model, target)
    table, labelled, rng = rewrite.table(), _labelled(rewrite), np.random.default_rng(random_seed)
    if not 2 <= folds <= len(labelled):
        raise ModelError(f"folds is {folds}; use from 2 to {len(labelled)}, the labelled rows.")
    shuffled = rng.permutation(labelled)
    by_class = shuffled[np.argsort(rewrite.analysis.label_codes(table)[shuffled], kind="stable")]
    held_out, nuts = [by_class[fold::folds] for fold in range(folds)], Nuts(**sampling)
    jobs = [(model, rewrite, rows, nuts, rng.integers(2**31)) for rows in held_out]
    elpd = np.zeros(len(table))
    scores = run_jobs(_score_fold, jobs, n_jobs, "Folds" if progressbar else None)
    for rows, score in zip(held_out, scores, strict=True):
        elpd[rows] = score
    p = np.nan if idata is None else np.sum(_score(rewrite, labelled, idata) - elpd[labelled])
    by_row = xr.DataArray(elpd[labelled], {"row": labelled})
    return elpd_data(by_row, float(p), nuts.draws * nuts.chains, None, None, folds)


def _score_fold(
    model: pm.Model, rewrite: Rewrite, held_out: np.ndarray, nuts: Nuts, seed: int
) -> np.ndarray:
    table = rewrite.table()
    kept = table.take(np.setdiff1d(np.arange(len(table)), held_out))
    return _score(rewrite, held_out, nuts(assemble(model, rewrite, kept), seed))


def _score(rewrite: Rewrite, rows: np.ndarray, idata: Any) -> np.ndarray:
    conditional = row_terms(
        replace(rewrite, weight=0), rewrite.table().take(rows), idata
    ).conditional
    return logsumexp(conditional, axis=0) - np.log(len(conditional))


def compare(
    fits: Mapping[str, Any], *, target: str | None = None, method: str = "stacking"
) -> pd.DataFrame:
    """Rank fits to the same rows by their cross-validated log p(c | x).

    Parameters
    ----------
    fits : dict
        For each name, a pair ``(model, idata)``, or a result of :func:`loo` or :func:`kfold`.
    target : str, optional
        The class variable of the plain models. By default, that of the rewritten ones.
    method : str, default "stacking"
        How ``az.compare`` weights the fits.

    Returns
    -------
    pandas.DataFrame
        The table of ``az.compare``, best first, for ``az.plot_compare``.
    """
    pairs = {name: fit for name, fit in fits.items() if isinstance(fit, tuple | list)}
    for name in fits.keys() - pairs.keys():
        if "ELPDData" not in type(fits[name]).__name__:
            raise DataError(f'"{name}" is a {type(fits[name]).__name__}; pass (model, idata).')
    usual = target or next(filter(None, (known_target(model) for model, _ in pairs.values())), None)
    rewrites = {
        name: rewrite_of(
            model, known_target(model) or (usual if usual in model.named_vars else target)
        )
        for name, (model, _) in pairs.items()
    }
    labels = {name: r.analysis.label_codes(r.table()) for name, r in rewrites.items()}
    groups = {name: tuple(pd.factorize(codes[codes >= 0])[0]) for name, codes in labels.items()}
    if len(set(groups.values())) > 1:
        raise DataError(
            f"The fits {list(groups)} do not have the same labelled rows in the same order, so "
            "their scores cannot be compared."
        )
    scores = {name: _loo(rewrites[name], pairs[name][1]) for name in pairs}
    return compare_unrounded({name: scores.get(name, fit) for name, fit in fits.items()}, method)
