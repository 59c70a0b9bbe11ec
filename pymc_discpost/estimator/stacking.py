"""Mix the draws of several generative weights, in the proportions that predict best."""

import warnings
from collections.abc import Sequence

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.compat.traces import make_trace, pointwise_elpd, trace_group
from pymc_discpost.types import Trace
from pymc_discpost.validation.leave_one_out import STACKED, loo

CANDIDATE_WEIGHTS = (0.0, 0.1, 1.0)
# Leave-one-out is noisy on few rows, so each fit starts with this many rows in its favour.
_PRIOR_ROWS = (2.0, 2.0, 0.0)
_ITERATIONS = 500


def stacking_weights(fits: Sequence[tuple[pm.Model, Trace]]) -> np.ndarray:
    """The mixture of the candidates' leave-one-out predictions with the highest log score."""
    with warnings.catch_warnings():
        # A high k makes a proportion less precise, not the predictions wrong.
        warnings.filterwarnings("ignore", "Pareto k")
        scores = np.array([pointwise_elpd(loo(*fit)) for fit in fits])
    likelihoods = np.exp(scores - scores.max(axis=0))
    proportions = np.full(len(fits), 1 / len(fits))
    for _ in range(_ITERATIONS):  # Expectation-maximisation
        credit = proportions * (likelihoods / (proportions @ likelihoods)).sum(axis=1) + _PRIOR_ROWS
        proportions = credit / credit.sum()
    return proportions


def mix(traces: Sequence[Trace], proportions: np.ndarray, rng: np.random.Generator) -> Trace:
    """One trace of the same size, whose draws come from each in its proportion."""
    n = traces[0].posterior.sizes["draw"]
    source = np.searchsorted(np.cumsum(proportions), (rng.permutation(n) + 0.5) / n)
    groups = {}
    for name in ("posterior", "sample_stats"):
        datasets: list[xr.Dataset] = [trace_group(trace, name) for trace in traces]
        parts = [dataset.isel(draw=source == i) for i, dataset in enumerate(datasets)]
        groups[name] = xr.concat([p for p in parts if p.sizes["draw"]], "draw").sortby("draw")
    groups["posterior"].attrs[STACKED] = 1
    return make_trace(groups)
