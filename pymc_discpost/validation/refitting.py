"""Cross-validate by fitting again without each fold."""

from __future__ import annotations

from dataclasses import replace
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import logsumexp

from pymc_discpost.compat.traces import Elpd
from pymc_discpost.errors import DataError
from pymc_discpost.fitting.jobs import run_jobs
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.queries.pointwise import row_terms
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.alignment import for_each_row, labelled
from pymc_discpost.rows.reading import full_name
from pymc_discpost.types import Fit, Seed, Values
from pymc_discpost.validation.folds import Fold, FoldRule, make_folds
from pymc_discpost.validation.held_out import cross_validation_result, labelled_positions


class Sampling(TypedDict, total=False):
    """The settings of NUTS that a refit takes."""

    draws: int
    tune: int
    chains: int
    cores: int
    target_accept: float
    max_treedepth: int
    max_depth: int  # As 0.2.0 spelt max_treedepth.


def kfold(
    model: pm.Model,
    idata: Fit | None = None,
    *,
    target: str | None = None,
    folds: FoldRule = None,
    groups: Values | str | None = None,
    n_jobs: int | None = None,
    random_seed: Seed = 0,
    progressbar: bool | None = None,
    **sampling: Unpack[Sampling],
) -> Elpd:
    """Cross-validate log p(c | x) by refitting without each fold's rows.

    Anything that the model computed from its data beforehand, such as a column's scale, is not
    computed again. Weights count in the fits, and not in the scores.

    Parameters
    ----------
    model, target
        As in :func:`loo`.
    idata : InferenceData or DataTree, optional
        The fit to all the rows, needed only for the effective number of parameters.
    folds : int, scikit-learn splitter or list of (train, test) positions, optional
        A number of folds, 10 by default, is stratified by class, and unlabelled rows stay in
        every fit. With `groups` the default is a fold for each. A splitter is given all the rows,
        with the class -1 for unlabelled ones. A row that it never holds out is not scored, and
        the predictions for one that it holds out repeatedly are averaged.
    groups : array-like or str, optional
        Each row's group, or the name of the ``pm.Data`` that holds it. A group is held out whole,
        with its unlabelled rows. Its effects in the model then have no data, and are drawn from
        their prior given the rest, as a new group's are.
    n_jobs : int, optional
        As in joblib, whose backend, Dask's included, runs the folds.
    random_seed : int, default 0
        It decides the folds and the draws, whatever the backend.
    progressbar : bool, optional
        By default there is a bar only for long jobs.
    **sampling
        ``draws``, ``tune``, ``chains`` and ``target_accept``, for NUTS.

    Returns
    -------
    arviz.ELPDData
        With pointwise values and ``probabilities``, as from :func:`loo`.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=[0, 1, 1, 0])
    >>> result = kfold(model, groups=["a", "a", "b", "b"], draws=20, tune=20, chains=1)
    >>> result.probabilities.shape
    (4, 2)
    """
    rewrite = rewrite_of(model, target)
    table, rng = rewrite.table(), np.random.default_rng(random_seed)
    rewrite = replace(rewrite, analysis=rewrite.analysis.for_table(table))
    is_labelled = np.isin(np.arange(len(table)), labelled_positions(rewrite))
    codes = None if groups is None else _group_codes(rewrite, groups)
    pairs = make_folds(folds, rewrite.analysis.label_codes(table), is_labelled, codes, rng)
    settings: dict = {name.replace("max_depth", "max_treedepth"): x for name, x in sampling.items()}
    nuts = Nuts(**settings, fits=len(pairs), progressbar=False)
    jobs = [(rewrite, fold, nuts, rng.integers(2**31)) for fold in pairs]

    times, totals = np.zeros(len(table)), np.full(len(table), -np.inf)
    shares = np.zeros((len(table), len(rewrite.analysis.target.classes or ())))
    results = run_jobs(_refit, jobs, n_jobs, "Folds", progressbar)
    for (_, test), (own_scores, own_shares) in zip(pairs, results, strict=True):
        times[test] += 1
        totals[test] = np.logaddexp(totals[test], own_scores)
        shares[test] += own_shares
    rows = np.flatnonzero(times)
    scores = totals[rows] - np.log(times[rows])
    return cross_validation_result(
        rewrite,
        rows,
        scores,
        shares[rows] / times[rows, None] if shares.size else None,
        p=np.nan if idata is None else float(np.sum(_predict(rewrite, rows, idata)[0] - scores)),
        n_samples=nuts.draws * nuts.chains,
        n_folds=len(pairs),
    )


def _group_codes(rewrite: Rewrite, groups: Values | str) -> np.ndarray:
    table = rewrite.table()
    if isinstance(groups, str):
        columns = {c.name: c.value for c in rewrite.analysis.row.covariates if not c.observations}
        if (name := full_name(groups, columns)) is None:
            raise DataError(
                f'groups is "{groups}", but the pm.Data with an entry for each row are '
                f"{list(columns)}. Name one of them, or pass each row's group."
            )
        groups = table.values[columns[name]].squeeze()
    given = labelled(groups)
    if given.cells.ndim != 1:
        raise DataError(f"groups has shape {given.cells.shape}; pass one group for each row.")
    codes = np.where(np.ma.getmaskarray(given.cells), -1, pd.factorize(np.asarray(given.cells))[0])
    [index] = given.labels
    codes = codes if index is None else pd.Series(codes, index)
    codes = for_each_row("groups", codes, table.index, table.is_named)
    if (codes < 0).any():
        raise DataError(f"Row {table.index[codes < 0].tolist()[0]!r} has no group. Give it one.")
    return pd.factorize(codes)[0]


def _refit(rewrite: Rewrite, fold: Fold, nuts: Nuts, seed: int) -> tuple[np.ndarray, np.ndarray]:
    train, test = fold
    fit = nuts(assemble(rewrite.model, rewrite, rewrite.table().take(train)), seed)
    return _predict(rewrite, test, fit)


def _predict(rewrite: Rewrite, rows: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """These rows' log predictive densities, and their probabilities of any classes."""
    terms = row_terms(replace(rewrite, weight=0), rewrite.table().take(rows), fit, by_class=True)
    scores = logsumexp(terms.conditional, axis=0) - np.log(len(terms.draws))
    if terms.by_class is None:
        return scores, np.zeros((len(rows), 0))
    return scores, np.exp(terms.by_class).mean(axis=1).T
