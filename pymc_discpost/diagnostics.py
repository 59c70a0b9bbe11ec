"""Judge a fit by what it is for: the class probabilities."""

from dataclasses import dataclass
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.errors import DataError
from pymc_discpost.fitting.nuts import divergences
from pymc_discpost.joint.log_shares import all_log_shares
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.queries.identification import prior_shares
from pymc_discpost.rewriting.record import rewrite_of

_GOOD_RHAT = 1.01
_GOOD_ESS_PER_CHAIN = 100
_MOST_ROWS = 200
# A probability that moves less than this has converged for any purpose, whatever its ranks do.
_SETTLED = 1e-6
_AT_PRIOR = 0.8


@dataclass(frozen=True)
class Diagnosis:
    """The result of :func:`diagnose`. Printing it gives the verdict in words.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail : float
        The worst over the class probabilities of the training rows.
    divergences : int or None
        None if the sampler does not report them.
    prior_share : pandas.Series
        For each parameter, the posterior's spread as a share of the prior's, in the median
        entry. It is 1 for a parameter that the likelihood does not read.
    describes_x : bool
        Whether the likelihood included all of p(x | θ).
    chains : int
    """

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int | None
    prior_share: pd.Series
    describes_x: bool
    chains: int

    @property
    def at_prior(self) -> list[str]:
        """The parameters that keep at least 80% of their prior's spread."""
        return list(self.prior_share.index[self.prior_share >= _AT_PRIOR])

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.01, ESS at least 100 a chain, and nothing diverged."""
        enough = min(self.ess_bulk, self.ess_tail) >= _GOOD_ESS_PER_CHAIN * self.chains
        return self.r_hat <= _GOOD_RHAT and enough and not self.divergences

    def __str__(self) -> str:
        divergences = "not reported" if self.divergences is None else self.divergences
        lines = [
            f"Class probabilities: R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:.0f}, "
            f"tail ESS {self.ess_tail:.0f}. Divergences: {divergences}.",
            "The predictions have converged."
            if self.converged
            else "Not converged: draw more, in two chains or more; against divergences, raise "
            "target_accept.",
        ]
        if self.at_prior:
            lines.append(f"Left at or near their prior: {', '.join(self.at_prior)}.")
        if not self.describes_x:
            lines.append(
                "Under this posterior θ no longer describes x. Do not read the parameters as "
                "properties of the features, or simulate or impute features from them."
            )
        return "\n".join(lines)

    __repr__ = __str__


def diagnose(model: pm.Model, idata: Any, *, target: str | None = None) -> Diagnosis:
    """Check the convergence of the class probabilities, and what the data left undecided.

    The parameters' own R-hat can mislead both ways. It stays near 1 for those that the
    conditional does not identify, and is high for components that only swapped places.

    Parameters
    ----------
    model, idata, target
        As in :func:`predict_proba`. Up to 200 training rows are checked, evenly spread.

    Returns
    -------
    Diagnosis
    """
    rewrite = rewrite_of(model, target)
    analysis, table = rewrite.analysis, rewrite.table()
    table = table.take(np.unique(np.linspace(0, len(table) - 1, _MOST_ROWS, dtype=int)))
    draws = rewrite.draws(idata)
    if len(draws.draws) < 4:
        raise DataError(f"Convergence cannot be judged from {len(draws.draws)} draw(s) a chain.")
    joint = build_joint(analysis, table, rewrite.integration)
    shares = np.moveaxis(np.exp(all_log_shares(joint, draws)), 0, -1)
    cells = shares[..., 1:] if shares.shape[-1] == 2 else shares
    cells = cells.reshape(len(draws.chains), len(draws.draws), -1)
    spread = np.ptp(cells, axis=(0, 1))
    moving = xr.Dataset(
        {"p": (("chain", "draw", "cell"), cells[..., spread >= min(_SETTLED, spread.max())])}
    )
    return Diagnosis(
        r_hat=float(az.rhat(moving)["p"].max()) if len(draws.chains) > 1 else np.nan,
        ess_bulk=float(az.ess(moving, method="bulk")["p"].min()),
        ess_tail=float(az.ess(moving, method="tail", prob=(0.05, 0.95))["p"].min()),
        divergences=divergences(idata),
        prior_share=prior_shares(model, rewrite, idata),
        describes_x=(rewrite.weight == 1 and rewrite.tie is None) or not analysis.row.features,
        chains=len(draws.chains),
    )
