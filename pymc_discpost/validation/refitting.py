"""Cross-validate by fitting again without each fold."""

from __future__ import annotations

from typing import Unpack, cast

import numpy as np
import pandas as pd
import pymc as pm

from pymc_discpost.compat.moved import accepts_released_names
from pymc_discpost.compat.traces import Elpd
from pymc_discpost.errors import DataError
from pymc_discpost.fitting.jobs import run_jobs
from pymc_discpost.queries.request import Options
from pymc_discpost.rows.alignment import for_each_row, labelled
from pymc_discpost.types import Fit, Seed, Values
from pymc_discpost.validation.folds import Fold, FoldRule, make_folds
from pymc_discpost.validation.held_out import (
    HeldOut,
    cross_validation_result,
    refuse_new_groups,
)
from pymc_discpost.validation.subject import Classifier, Refit, Subject, subject_of


class Settings(Options, total=False):
    """The options of a query, and the settings of NUTS that a refit takes."""

    draws: int
    tune: int
    chains: int
    cores: int
    target_accept: float
    max_treedepth: int


@accepts_released_names
def kfold(
    model: pm.Model | Classifier,
    idata: Fit | None = None,
    *,
    target: str | None = None,
    folds: FoldRule = None,
    groups: Values | str | None = None,
    n_jobs: int | None = None,
    random_seed: Seed = 0,
    **settings: Unpack[Settings],
) -> Elpd:
    """Cross-validate log p(c | x) by refitting without each fold's rows.

    Anything that the model computed from its data beforehand, such as a column's scale, is not
    computed again; a classifier learns all of it anew. Weights count in the fits, and not in the
    scores.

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
        Each row's group, or the name of the ``pm.Data`` or column that holds it. A group is held
        out whole, with its unlabelled rows. Its effects in the model then have no data, and are
        drawn from their prior given the rest, as a new group's are.
    n_jobs : int, optional
        As in joblib, whose backend, Dask's included, runs the folds.
    random_seed : int, default 0
        It decides the folds and the draws, whatever the backend.
    **settings
        ``draws``, ``tune``, ``chains``, ``cores``, ``target_accept`` and ``max_treedepth``, for
        NUTS; and the options of :func:`loo`, to score each fit as it will be used.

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
    subject = subject_of(model, idata, target)
    rng = np.random.default_rng(random_seed)
    count = len(subject.table)
    is_labelled = np.isin(np.arange(count), subject.labelled())
    codes = None if groups is None else _group_codes(subject, groups, is_labelled)
    pairs = make_folds(folds, subject.strata(), is_labelled, codes, rng)
    options = cast(Options, {k: x for k, x in settings.items() if k in Options.__annotations__})
    sampling = {name: x for name, x in settings.items() if name not in options}
    progressbar = options.pop("progressbar", None)
    if groups is None:
        refuse_new_groups(options)
    seeds = rng.integers(2**31, size=len(pairs)).tolist()
    trained_on = np.unique(np.concatenate([train for train, _ in pairs])).astype(int)
    refit = subject.refit(sampling, options, trained_on, rng)
    jobs = [(refit, fold, seed) for fold, seed in zip(pairs, seeds, strict=True)]

    times = np.zeros(count)
    totals = np.full(count, -np.inf)
    probabilities = np.zeros((count, subject.n_columns))
    results = list(run_jobs(_held_out, jobs, n_jobs, "Folds", progressbar))
    for (_, test), (held_out, _) in zip(pairs, results, strict=True):
        times[test] += 1
        totals[test] = np.logaddexp(totals[test], held_out.scores)
        probabilities[test] += held_out.probabilities
    rows = np.flatnonzero(times)
    scores = totals[rows] - np.log(times[rows])
    in_sample = np.nan
    if subject.idata is not None:
        in_sample = HeldOut.of(subject.predicted(rows, options)).scores.sum()
    return cross_validation_result(
        subject,
        rows,
        HeldOut(scores, probabilities[rows] / times[rows, None]),
        p=float(in_sample - scores.sum()),
        n_samples=results[0][1],
        n_folds=len(pairs),
    )


def _group_codes(subject: Subject, groups: Values | str, is_labelled: np.ndarray) -> np.ndarray:
    table = subject.table
    given = labelled(subject.column(groups) if isinstance(groups, str) else groups)
    if given.cells.ndim != 1:
        raise DataError(f"groups has shape {given.cells.shape}; pass one group for each row.")
    codes = np.where(np.ma.getmaskarray(given.cells), -1, pd.factorize(np.asarray(given.cells))[0])
    [index] = given.labels
    codes = codes if index is None else pd.Series(codes, index)
    codes = for_each_row("groups", codes, table.index, is_named=table.is_named)
    if (lacking := (codes < 0) & is_labelled).any():
        raise DataError(f"Row {table.index[lacking].tolist()[0]!r} has no group. Give it one.")
    return pd.factorize(codes)[0]


def _held_out(refit: Refit, fold: Fold, seed: int) -> tuple[HeldOut, int]:
    """The fold's predictions, and the number of draws behind them."""
    terms = refit(fold, seed)
    return HeldOut.of(terms), len(terms.conditional)
