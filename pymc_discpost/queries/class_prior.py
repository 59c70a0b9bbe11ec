"""The classes' probabilities before any feature is seen, and those of another population."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import softmax

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import reads
from pymc_discpost.joint.log_probabilities import all_log_probabilities, log_probabilities
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.matrix import Joint, build_joint
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.alignment import as_index, positions_of
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.table import Table

Prevalence: TypeAlias = ArrayLike | Mapping[object, float] | pd.Series | Literal["estimate"]

_CELLS_FOR_EM, _MOST_STEPS = 100_000, 5000


def prior_joint(analysis: Analysis, table: Table, integration: Integration) -> Joint:
    """L of the class and what it depends on, without anything that depends on it."""
    row, kept = analysis.row, [analysis.row.target]
    for site in reversed(row.sites):
        if site is not row.target and any(reads(other.logp, [site.value]) for other in kept):
            kept.insert(0, site)
    row = replace(row, sites=kept, potentials=[])
    return build_joint(replace(analysis, row=row), replace(table, observations={}), integration)


def log_offsets(
    rewrite: Rewrite, joint: Joint, draws: Draws, prevalence: Prevalence
) -> tuple[np.ndarray, np.ndarray]:
    """The new shares; and what they add to the log probabilities, of shape (classes, draws)."""
    analysis, before = joint.analysis, _training_shares(rewrite, joint.analysis, draws)
    is_estimated = isinstance(prevalence, str) and prevalence == "estimate"
    shares = (
        _estimated(joint, draws, before)
        if is_estimated
        else _read(prevalence, analysis.target.class_names)
    )
    if (absent := (shares > 0) & (before == 0).any(axis=1)).any():
        raise DataError(
            f"No training row has the class {analysis.target.class_names[absent.argmax()]!r}, so "
            "its "
            "probability cannot be scaled to another prevalence. Give it a share of 0."
        )
    with np.errstate(divide="ignore"):
        return shares, np.log(shares)[:, None] - np.log(np.where(before > 0, before, 1))


def _training_shares(rewrite: Rewrite, analysis: Analysis, draws: Draws) -> np.ndarray:
    """Unless the fit is the standard one, the model's own shares are only part of an intercept."""
    table, shares = rewrite.table(), np.zeros((len(analysis.target.class_names), len(draws)))
    weights = np.ones(len(table)) if table.weights is None else table.weights
    if rewrite.weight == 1 and rewrite.tie is None:
        own = replace(analysis, row=rewrite.analysis.row)
        for block in log_probabilities(prior_joint(own, table, rewrite.integration), draws):
            shares[:, block.draws] += np.exp(block.log_conditional) @ weights[block.rows]
    else:
        codes = analysis.label_codes(table)
        if (codes < 0).all():
            raise DataError(
                "The model holds no labels, from which to take the classes' shares in training."
            )
        shares += np.bincount(codes[codes >= 0], weights[codes >= 0], len(shares))[:, None]
    return shares / shares.sum(axis=0)


def _read(prevalence: Prevalence, names: tuple) -> np.ndarray:
    if isinstance(prevalence, xr.DataArray) and prevalence.ndim == 1:
        prevalence = prevalence.to_series()
    if isinstance(prevalence, Mapping | pd.Series):
        given = dict(prevalence.items())
        picks = positions_of(as_index(names), as_index(list(given)))
        if picks is None or len(given) != len(names):
            raise DataError(
                f"prevalence names {list(given)}; give a share to each of {list(names)}."
            )
        prevalence = np.array(list(given.values()))[picks]
    shares = np.asarray(prevalence)
    is_valid = shares.dtype.kind in "iuf" and shares.shape == (len(names),)
    if not (is_valid and np.all(shares >= 0) and np.isclose(shares.sum(), 1, atol=1e-3)):
        raise DataError(
            f"prevalence is {prevalence!r}. Give a share to each of the classes {list(names)}, "
            'adding up to 1, or pass "estimate".'
        )
    return shares / shares.sum()


def _estimated(joint: Joint, draws: Draws, before: np.ndarray) -> np.ndarray:
    """Expectation-maximisation, as in Saerens, Latinne and Decaestecker (2002)."""
    count = min(max(_CELLS_FOR_EM // len(joint.table), 10), len(draws))
    before = before[:, np.linspace(0, len(draws) - 1, count, dtype=int), None]
    logs = all_log_probabilities(joint, draws.thinned(count)) - np.log(
        np.where(before > 0, before, np.inf)
    )
    ratios, shares = softmax(logs, axis=0).reshape(len(logs), -1), before.mean(axis=(1, 2))
    for _ in range(_MOST_STEPS):
        shares, previous = shares * (ratios @ (1 / (shares @ ratios))) / ratios.shape[1], shares
        if np.abs(shares - previous).max() < 1e-9:
            break
    return shares
