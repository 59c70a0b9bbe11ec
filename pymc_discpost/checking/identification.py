"""How much of each parameter's prior the likelihood leaves in place."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.traversal import ancestors

from pymc_discpost.errors import DataError
from pymc_discpost.graph.dims import lowered
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.queries.row_terms import fitted_terms
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import values_of

AT_PRIOR = 0.8
_PRIOR_DRAWS = 400
_SWAPS = 40
# For a Normal parameter, the median loss of a nat means that, given the others, under half of the
# prior's spread is left.
_TELLING_LOSS = 1.0


def identification(rewrite: Rewrite, posterior: xr.Dataset) -> tuple[pd.Series, list[str]]:
    """Each parameter's share of its prior's spread, and those that keep it but are not free.

    The share is NaN where the prior cannot be drawn from. A parameter that has moved by more than
    its prior's spread counts as 0, however wide it is.
    """
    model = rewrite.model
    informed = _informed(rewrite)
    sampled = [rv for rv in model.free_RVs if rv.name in posterior]
    draws = {rv.name: values_of(model, rv.name, posterior) for rv in sampled}
    ratios = {}
    priors = {}
    for rv in (rv for rv in sampled if rv.name not in rewrite.replaced):
        if rv.name not in informed:
            ratios[rv.name] = 1.0
            continue
        graph = lowered(rv)
        try:
            prior = np.array([Interpreter(seed=seed)(graph) for seed in range(_PRIOR_DRAWS)])
        except NotImplementedError:
            ratios[rv.name] = np.nan
            continue
        ratios[rv.name] = _spread_ratio(prior, draws[rv.name])
        if ratios[rv.name] >= AT_PRIOR:
            priors[rv.name] = prior[:_SWAPS]
    return pd.Series(ratios, dtype=float, name="prior_share"), _pinned(rewrite, draws, priors)


def _spread_ratio(prior: np.ndarray, draws: np.ndarray) -> float:
    (before, wide), (after, narrow) = map(_centre_and_spread, (prior, draws))
    ratios = np.where(abs(after - before) > wide, 0.0, narrow / np.maximum(wide, 1e-300))
    return float(np.median(ratios[wide > 0])) if np.any(wide > 0) else np.nan


def _centre_and_spread(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, centre, high = np.quantile(
        draws.reshape(len(draws), -1).astype(float), [0.16, 0.5, 0.84], 0
    )
    return centre, (high - low) / 2


def _informed(rewrite: Rewrite) -> set[str]:
    """The parameters that the fitted likelihood reads, and those on which they depend."""
    model = rewrite.model
    parameters = rewrite.analysis.row.parameters
    joint = build_joint(rewrite.analysis, rewrite.table(), rewrite.integration)
    leaves = joint.inputs(margin=rewrite.weight > 0)
    read = [model[name] for name, placeholder in parameters.items() if placeholder in leaves]
    read += [x for x in [*model.observed_RVs, *model.potentials] if x.name not in rewrite.replaced]
    return {variable.name for variable in ancestors(read) if variable in model.free_RVs}


def _pinned(
    rewrite: Rewrite, draws: dict[str, np.ndarray], priors: dict[str, np.ndarray]
) -> list[str]:
    """Those whose draws cannot be swapped for the prior's without spoiling the fit.

    A sum, a product or a difference can be known well while each of its parts is as wide as ever.
    """
    if not priors:
        return []
    rewrite = rewrite if rewrite.tie is None else replace(rewrite, tie=None, weight=0)
    some = {name: x[np.linspace(0, len(x) - 1, _SWAPS, dtype=int)] for name, x in draws.items()}

    def log_likelihood(values: dict[str, np.ndarray]) -> np.ndarray:
        fit = {
            n: (["draw", *(f"{n}_{a}" for a in range(x.ndim - 1))], x) for n, x in values.items()
        }
        try:
            return fitted_terms(rewrite, xr.Dataset(fit)).sum(axis=1)
        except DataError:  # Some row has become impossible.
            return np.full(_SWAPS, -np.inf)

    before = log_likelihood(some)
    return [
        name
        for name, prior in priors.items()
        if np.median(before - log_likelihood(some | {name: prior})) > _TELLING_LOSS
    ]
