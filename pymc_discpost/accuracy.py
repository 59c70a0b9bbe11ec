"""How accurate the quadrature is, judged by a rule of higher order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import ModelError
from pymc_discpost.joint.log_shares import log_shares
from pymc_discpost.joint.marginals.budget import BUDGET
from pymc_discpost.joint.marginals.monte_carlo import TOLERANCE as MONTE_CARLO_TOLERANCE
from pymc_discpost.joint.matrix import Integration, Joint, build_joint
from pymc_discpost.rewriting.rewrite import rewrite_of
from pymc_discpost.rows.draws import Draws, read_draws
from pymc_discpost.rows.reading import new_table
from pymc_discpost.rows.table import Table

PROBABILITY_TOLERANCE = 1e-3
_LOG_TOLERANCE = 1e-2
_REFERENCE_BUDGET = 8 * BUDGET


@dataclass(frozen=True)
class QuadratureReport:
    """The result of :func:`integration_error`: the largest differences over rows and draws.

    Attributes
    ----------
    probability : float
        In a class probability.
    log_likelihood : float
        In a row's term of the fitted likelihood, in nats. For a row without a label, that of its
        likeliest class.
    orders : dict
        The nodes for each integrated variable; empty if nothing is integrated.
    reference_order : int or None
        The order of the rule that served as the truth.
    """

    probability: float
    log_likelihood: float
    orders: dict[str, int]
    reference_order: int | None

    @property
    def ok(self) -> bool:
        """Whether probabilities are within 0.001, and a row's log-likelihood within 0.01."""
        return self.probability <= PROBABILITY_TOLERANCE and self.log_likelihood <= _LOG_TOLERANCE

    def __str__(self) -> str:
        if not self.orders:
            return "Nothing is integrated numerically: the likelihood is exact."
        advice = "The order is high enough."
        if not self.ok:
            advice = f"Raise the order: try order={2 * max(self.orders.values())}."
        return (
            f"Against order {self.reference_order}, the orders {self.orders} are off by up to "
            f"{self.probability:.1e} in a probability and {self.log_likelihood:.1e} in a row's "
            f"log-likelihood. {advice}"
        )


def integration_error(
    model: pm.Model,
    idata: Any,
    data: Any = None,
    *,
    target: str | None = None,
    draws: int = 20,
) -> QuadratureReport:
    """Measure the error of quadrature at posterior draws, against about twice the order.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`.
    draws : int, default 20
        The number of draws to test, evenly spread over the trace.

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
    ...     x = pm.Normal("x", pm.Normal("z", mu[c], 1), 0.3, observed=[-1.2, 0.1, 0.8])
    >>> point = {"mu": [-1.0, 1.0]}
    >>> [integration_error(dp.discriminative(model, "c", order=m), point).ok for m in (4, 64)]
    [False, True]
    """
    rewrite = rewrite_of(model, target)
    analysis, table = rewrite.analysis, rewrite.table()
    table = table if data is None else new_table(analysis.row, data, table)
    joint = build_joint(analysis, table, rewrite.integration)
    if joint.is_monte_carlo:
        raise ModelError(
            "This model is integrated by Monte Carlo, which has no order to raise. It samples "
            f"until its own error is under {MONTE_CARLO_TOLERANCE:.0%}, and warns if it cannot."
        )
    some = read_draws(analysis.row, idata).thinned(draws)
    return measure_error(analysis, table, rewrite.integration, some, rewrite.weight)


def measure_error(
    analysis: Analysis, table: Table, integration: Integration, draws: Draws, weight: float = 0.0
) -> QuadratureReport:
    """Compare the rule in use with the highest order, up to twice its own, that is affordable."""
    joint = build_joint(analysis, table, integration)
    if not joint.orders:
        return QuadratureReport(0.0, 0.0, {}, None)
    order = max(joint.orders.values())
    for reference_order in (2 * order, order + order // 2, order + 1, order - 1):
        try:
            finer = replace(integration, order=reference_order, budget=_REFERENCE_BUDGET)
            reference = build_joint(analysis, table, finer)
        except ModelError:
            continue
        break
    (shares, terms), (true_shares, true_terms) = (
        _shares_and_terms(analysis, each, draws, weight) for each in (joint, reference)
    )
    differ = terms != true_terms
    return QuadratureReport(
        float(np.abs(shares - true_shares).max()),
        float(np.abs(terms[differ] - true_terms[differ]).max(initial=0.0)),
        joint.orders,
        reference_order,
    )


def _shares_and_terms(
    analysis: Analysis, joint: Joint, draws: Draws, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    table = joint.inputs.table
    conditional = np.empty((len(analysis.classes), len(draws), len(table)))
    terms = np.zeros((len(draws), len(table)))
    for block in log_shares(joint, draws, margin=weight > 0):
        conditional[:, block.draws, block.rows] = block.log_conditional
        if block.log_margin is not None:
            terms[block.draws, block.rows] = weight * block.log_margin
    own = conditional.max(axis=0)
    if analysis.row.target.value in table.values:
        codes = analysis.label_codes(table)
        own = np.where(codes < 0, own, conditional[codes, :, np.arange(len(table))].T)
    return np.exp(conditional), terms + own
