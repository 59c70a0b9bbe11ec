"""How accurate the quadrature is, judged by a rule of higher order."""

from typing import Unpack

import pymc as pm

from pymc_discpost.errors import ModelError
from pymc_discpost.joint.integration_error import Gauge
from pymc_discpost.joint.integration_error import QuadratureReport as QuadratureReport
from pymc_discpost.joint.marginals.monte_carlo import TOLERANCE as MONTE_CARLO_TOLERANCE
from pymc_discpost.queries.request import Options, read_request
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.hiding import in_every_way
from pymc_discpost.types import Fit, RowData


def integration_error(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    target: str | None = None,
    draws: int = 20,
    **options: Unpack[Options],
) -> QuadratureReport:
    """Measure the error of quadrature at posterior draws, against about twice the order.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`.
    draws : int, default 20
        The number of draws to test, evenly spread over the trace.
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    QuadratureReport
        Printing it says whether to raise the order, and ``.ok`` says the same.

    Examples
    --------
    >>> import pymc_discpost as dp
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=2)
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Poisson("x", pm.math.exp(pm.Normal("z", mu[c], 2)), observed=[0, 1, 4])
    >>> point = {"mu": [-1.0, 1.0]}
    >>> integration_error(dp.discriminative(model, "c"), point).ok
    True
    """
    rewrite = rewrite_of(model, target)
    request = read_request(rewrite, idata, data, options)
    table = in_every_way(request.analysis.row, request.table)
    gauge = Gauge(request.analysis, table, request.draws.thinned(draws), rewrite.weight)
    if gauge.joint(request.integration).is_monte_carlo:
        raise ModelError(
            "This model is integrated by Monte Carlo, which has no order to raise. It samples "
            f"until its own error is under {MONTE_CARLO_TOLERANCE:.0%}, and warns if it cannot."
        )
    return gauge.error(request.integration)
