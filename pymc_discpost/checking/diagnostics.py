"""Judge a fit by what it is for: its predictions of the target."""

import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.checking.identification import AT_PRIOR, identification
from pymc_discpost.checking.integration_error import QuadratureReport, integration_error
from pymc_discpost.errors import DataError, IntegrationWarning, ModelError
from pymc_discpost.fitting.nuts import divergences
from pymc_discpost.queries.request import read_request
from pymc_discpost.queries.row_terms import row_terms
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.draws import posterior_of
from pymc_discpost.types import Fit

_GOOD_RHAT = 1.01
_GOOD_ESS_PER_CHAIN = 100
_MOST_ROWS = 200
# A prediction that moves less than this has converged for any purpose, whatever its ranks do.
_SETTLED = 1e-6


@dataclass(frozen=True)
class Diagnosis:
    """The result of :func:`diagnose`. Printing it gives the verdict in words.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail : float
        The worst over the class probabilities of the training rows, or for a target without
        classes over the log densities of its values.
    divergences : int or None
        None if the sampler does not report them.
    prior_share : pandas.Series
        For each parameter, the posterior's spread as a share of the prior's, in the median
        entry. It is 1 for a parameter that the likelihood does not read.
    describes_x : bool
        Whether the likelihood included all of p(x | θ).
    chains : int
    jointly_identified : tuple of str
        The parameters that keep most of their prior's spread, but only along a ridge: with the
        others held, draws from the prior in their place would cost over a nat of log-likelihood.
    integration : QuadratureReport or None
        The error of the fit's quadrature at its draws. None for Monte Carlo integration.
    has_classes : bool
    """

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int | None
    prior_share: pd.Series
    describes_x: bool
    chains: int
    jointly_identified: tuple[str, ...] = ()
    integration: QuadratureReport | None = None
    has_classes: bool = True

    @property
    def at_prior(self) -> list[str]:
        """The parameters that keep 80% of their prior's spread, and are not jointly identified."""
        wide = self.prior_share.index[self.prior_share >= AT_PRIOR]
        return [name for name in wide if name not in self.jointly_identified]

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.01, ESS at least 100 a chain, and nothing diverged."""
        enough = min(self.ess_bulk, self.ess_tail) >= _GOOD_ESS_PER_CHAIN * self.chains
        return self.r_hat <= _GOOD_RHAT and enough and not self.divergences

    def __str__(self) -> str:
        subject = "Class probabilities" if self.has_classes else "Predictive densities"
        divergences = "not reported" if self.divergences is None else self.divergences
        lines = [
            f"{subject}: R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:.0f}, "
            f"tail ESS {self.ess_tail:.0f}. Divergences: {divergences}.",
            "The predictions have converged."
            if self.converged
            else "Not converged: draw more, in two chains or more; against divergences, raise "
            "target_accept.",
        ]
        if self.integration is not None and self.integration.orders:
            lines.append(f"Quadrature: {self.integration}")
        if self.jointly_identified:
            lines.append(f"Identified only in combination: {', '.join(self.jointly_identified)}.")
        if self.at_prior:
            lines.append(f"Left at or near their prior: {', '.join(self.at_prior)}.")
        if not self.describes_x:
            lines.append(
                "Under this posterior theta no longer describes x in full. Do not read the "
                "parameters as properties of the features."
            )
        # A parameter may be named in letters that the console lacks.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return "\n".join(lines).encode(encoding, "backslashreplace").decode(encoding)

    __repr__ = __str__


def diagnose(model: pm.Model, idata: Fit, *, target: str | None = None) -> Diagnosis:
    """Check the predictions' convergence, the quadrature, and what the data left undecided.

    The parameters' own R-hat can mislead both ways. It stays near 1 for those that the
    conditional does not identify, and is high for components that only swapped places.

    Parameters
    ----------
    model, idata, target
        As in :func:`predict_proba`. Convergence is judged on up to 200 rows, evenly spread.

    Returns
    -------
    Diagnosis

    Warns
    -----
    IntegrationWarning
        If the rule that the fit used is not accurate at its draws.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=[1] * 30 + [0] * 10)
    >>> draws = np.random.default_rng(0).beta(31, 11, (4, 1000))
    >>> diagnose(model, xr.Dataset({"p": (("chain", "draw"), draws)})).converged
    True
    """
    import arviz as az

    rewrite = rewrite_of(model, target)
    posterior = posterior_of(idata)
    chains = posterior.sizes["chain"]
    draws = posterior.sizes["draw"]
    if draws < 4:
        raise DataError(f"Convergence cannot be judged from {draws} draw(s) a chain.")
    with warnings.catch_warnings():  # The fit's own rule is judged below, once.
        warnings.simplefilter("ignore", IntegrationWarning)
        cells = _predictions(rewrite, posterior).reshape(chains, draws, -1)
        prior_share, jointly_identified = identification(rewrite, posterior)
    spread = np.ptp(cells, axis=(0, 1))
    moving = xr.Dataset(
        {"p": (("chain", "draw", "cell"), cells[..., spread >= min(_SETTLED, spread.max())])}
    )
    integration = None
    with suppress(ModelError):  # Monte Carlo integration checks itself as it goes.
        integration = integration_error(model, posterior, target=target)
    if integration is not None and not integration.ok:
        message = f"The quadrature is not accurate at the draws, so refit. {integration}"
        warnings.warn(message, IntegrationWarning, stacklevel=2)
    return Diagnosis(
        r_hat=float(az.rhat(moving)["p"].max()) if chains > 1 else np.nan,
        ess_bulk=float(az.ess(moving, method="bulk")["p"].min()),
        ess_tail=float(az.ess(moving, method="tail", prob=(0.05, 0.95))["p"].min()),
        divergences=divergences(idata),
        prior_share=prior_share,
        describes_x=(rewrite.weight == 1 and rewrite.tie is None)
        or not rewrite.analysis.row.features,
        chains=chains,
        jointly_identified=tuple(jointly_identified),
        integration=integration,
        has_classes=bool(rewrite.analysis.target.classes),
    )


def _predictions(rewrite: Rewrite, posterior: xr.Dataset) -> np.ndarray:
    """For each draw, some rows' class probabilities, or else the log densities of their labels."""
    request = read_request(rewrite, posterior)
    has_classes = bool(request.target.classes)
    rows = np.flatnonzero(request.analysis.is_informed(request.table) | has_classes)
    if not rows.size:
        raise DataError("No row has a value of the target, at which to judge its density.")
    some = rows[np.unique(np.linspace(0, len(rows) - 1, _MOST_ROWS, dtype=int))]
    terms = row_terms(request.take(some))
    if not has_classes:
        return terms.conditional
    probabilities = np.moveaxis(np.exp(terms.columns), 0, -1)
    return probabilities[..., 1:] if probabilities.shape[-1] == 2 else probabilities
