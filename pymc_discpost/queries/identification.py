"""How much of each parameter's prior the likelihood leaves in place."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors

from pymc_discpost.graph.dims import lowered
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import posterior_of

_PRIOR_DRAWS = 400


def prior_shares(model: pm.Model, rewrite: Rewrite, idata: Any) -> pd.Series:
    """The ratio of posterior to prior spread; NaN where the prior cannot be drawn from.

    A parameter that has moved by more than its prior's spread counts as 0, however wide it is.
    """
    posterior, informed = posterior_of(idata), _informed(model, rewrite)
    shares = {}
    for rv in model.free_RVs:
        if rv.name not in rewrite.analysis.row.parameters or rv.name not in posterior:
            continue
        if rv.name not in informed:
            shares[rv.name] = 1.0
            continue
        graph, draws = lowered(rv), posterior[rv.name].transpose("chain", "draw", ...).to_numpy()
        try:
            prior = np.array([Interpreter(seed=seed)(graph) for seed in range(_PRIOR_DRAWS)])
        except NotImplementedError:
            shares[rv.name] = np.nan
            continue
        (before, wide), (after, narrow) = map(_centre_and_spread, (prior, np.concatenate(draws)))
        ratios = np.where(abs(after - before) > wide, 0.0, narrow / np.maximum(wide, 1e-300))
        shares[rv.name] = float(np.median(ratios[wide > 0])) if np.any(wide > 0) else np.nan
    return pd.Series(shares, dtype=float, name="prior_share")


def _centre_and_spread(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, centre, high = np.quantile(
        draws.reshape(len(draws), -1).astype(float), [0.16, 0.5, 0.84], 0
    )
    return centre, (high - low) / 2


def _informed(model: pm.Model, rewrite: Rewrite) -> set[str]:
    """The parameters that the fitted likelihood reads, and those on which they depend."""
    joint = build_joint(rewrite.analysis, rewrite.table(), rewrite.integration)
    leaves = joint.inputs(margin=rewrite.weight > 0)
    read = [model[name] for name, p in rewrite.analysis.row.parameters.items() if p in leaves]
    return {variable.name for variable in ancestors(read) if variable in model.free_RVs}
