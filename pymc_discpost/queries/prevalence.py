"""Carry a fit to a population with other class probabilities: L with one more factor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from scipy.special import softmax

from pymc_discpost.analysis.target import Classes
from pymc_discpost.errors import DataError
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.alignment import as_index, positions_of
from pymc_discpost.rows.structure import Term
from pymc_discpost.types import Prevalence

if TYPE_CHECKING:
    from pymc_discpost.queries.request import Request

_CELLS_FOR_EM = 100_000
_MOST_STEPS = 5000


def at_prevalence(request: Request, rewrite: Rewrite, prevalence: Prevalence) -> Request:
    """The request in which each class is weighted by its new probability over its old one."""
    target = request.target.require_classes("prevalence=")
    row = request.analysis.row
    before = _in_training(request, rewrite, target)
    if isinstance(prevalence, str) and prevalence == "estimate":
        after = _estimated(request, before)
    else:
        after = _read(prevalence, target.class_names)
    if (absent := (after > 0) & (before == 0).any(axis=1)).any():
        raise DataError(
            f"No training row has the class {target.class_names[absent.argmax()]!r}, so its "
            "probability cannot be scaled to another prevalence. Give it a probability of 0."
        )
    with np.errstate(divide="ignore"):
        log_ratios = np.log(after) - np.log(np.where(before > 0, before, 1)).T
    placeholder = pt.tensor("log_ratios", dtype="float64", shape=after.shape)
    factor = Term(target.name, gather(placeholder, row.target.value - target.classes.start))
    return replace(
        request,
        analysis=replace(request.analysis, row=replace(row, potentials=[*row.potentials, factor])),
        draws=replace(request.draws, values={**request.draws.values, placeholder: log_ratios}),
        prevalence=after,
    )


def _in_training(request: Request, rewrite: Rewrite, target: Classes) -> np.ndarray:
    """The classes' probabilities in training, of shape (classes, draws).

    They are the model's own only in a standard fit. In any other, that parameter is merely part of
    an intercept, and so they are the frequencies of the labels.
    """
    rewrite.require_training_rows("prevalence=")
    table = rewrite.table()
    totals = np.zeros((request.target.n_columns, len(request.draws)))
    weights = np.ones(len(table)) if table.weights is None else table.weights
    if rewrite.weight == 1 and rewrite.tie is None:
        analysis = replace(request.analysis, row=rewrite.analysis.row.before_features())
        prior = replace(request, analysis=analysis, table=replace(table, observations={}))
        for block in prior.blocks():
            totals[:, block.draws] += np.exp(block.log_conditional) @ weights[block.rows]
    else:
        if not (is_informed := request.analysis.is_informed(table)).any():
            raise DataError("The model holds no labels, from which to take the prevalence so far.")
        possible = target.possible(request.analysis.labels(table), table.within)
        kept = is_informed & (weights > 0)
        totals += _likeliest(possible[kept].T.astype(float), weights[kept])[:, None]
    return totals / totals.sum(axis=0)


def _read(prevalence: Prevalence, names: tuple) -> np.ndarray:
    if isinstance(prevalence, xr.DataArray) and prevalence.ndim == 1:
        prevalence = prevalence.to_series()
    if isinstance(prevalence, Mapping | pd.Series):
        given = dict(prevalence.items())
        picks = positions_of(as_index(names), as_index(list(given)))
        if picks is None or len(given) != len(names):
            raise DataError(
                f"prevalence names {list(given)}; give a probability to each of {list(names)}."
            )
        prevalence = np.array(list(given.values()))[picks]
    probabilities = np.asarray(prevalence)
    is_valid = probabilities.dtype.kind in "iuf" and probabilities.shape == (len(names),)
    if not (
        is_valid and np.all(probabilities >= 0) and np.isclose(probabilities.sum(), 1, atol=1e-3)
    ):
        raise DataError(
            f"prevalence is {prevalence!r}. Give a probability to each of the classes "
            f'{list(names)}, adding up to 1, or pass "estimate".'
        )
    return probabilities / probabilities.sum()


def _estimated(request: Request, before: np.ndarray) -> np.ndarray:
    """As in Saerens, Latinne and Decaestecker (2002)."""
    if not len(request.table):
        raise DataError("There are no rows, from which to estimate the prevalence.")
    count = min(max(_CELLS_FOR_EM // len(request.table), 10), len(request.draws))
    before = before[:, np.linspace(0, len(request.draws) - 1, count, dtype=int), None]
    logs = replace(request, draws=request.draws.thinned(count)).log_conditional()
    logs -= np.log(np.where(before > 0, before, np.inf))
    ratios = softmax(logs, axis=0).reshape(len(logs), -1)
    return _likeliest(ratios, np.ones(ratios.shape[1]))


def _likeliest(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The classes' probabilities, by expectation-maximisation on likelihoods (classes, rows)."""
    estimate = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(_MOST_STEPS):
        previous = estimate
        estimate = estimate * (likelihoods @ (weights / (estimate @ likelihoods))) / weights.sum()
        if np.abs(estimate - previous).max() < 1e-9:
            break
    return estimate
