"""Measure the error of a numerical integral against a finer one, and choose an accurate rule."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError, IntegrationWarning, warn
from pymc_discpost.joint.log_probabilities import log_probabilities
from pymc_discpost.joint.marginals.integration import BUDGET, Integration
from pymc_discpost.joint.marginals.reduction import OverBudget
from pymc_discpost.joint.mass import lost_mass, needs_checking
from pymc_discpost.joint.matrix import Joint, build_joint
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.table import Table

PROBABILITY_TOLERANCE = 1e-3
LOG_TOLERANCE = 1e-2
# The error is measured on a few rows and draws, so a rule is chosen with room to spare.
_MARGIN_OF_SAFETY = 0.2
_ROWS_CHECKED = 24
_DRAWS_CHECKED = 3
# A finer rule is not taken unasked if it needs more joint states than this.
_AFFORDABLE = 30_000
# Nor is it taken for the margin's sake alone, once a rule needs more than this.
_COSTLY = 4_000


@dataclass(frozen=True)
class QuadratureReport:
    """The result of :func:`integration_error`: the largest differences over rows and draws.

    Attributes
    ----------
    probability : float
        In a class probability; for a target without classes, in its log density.
    log_likelihood : float
        In a row's term of the fitted likelihood, in nats. For a row without a label, that of its
        likeliest class.
    orders : dict
        The nodes for each integrated variable; empty if nothing is integrated numerically.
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
        return _excess(self) <= 1

    def __str__(self) -> str:
        if not self.orders:
            return "Nothing is integrated numerically: the likelihood is exact."
        if self.reference_order is None:
            return f"No rule finer than the orders {self.orders} fits the budget, to check them."
        advice = "The order is high enough."
        if not self.ok:
            advice = f"Raise the order: try order={2 * max(self.orders.values())}."
        return (
            f"Against order {self.reference_order}, the orders {self.orders} are off by up to "
            f"{self.probability:.1e} in a probability and {self.log_likelihood:.1e} in a row's "
            f"log-likelihood. {advice}"
        )


def _excess(report: QuadratureReport) -> float:
    errors = report.probability / PROBABILITY_TOLERANCE, report.log_likelihood / LOG_TOLERANCE
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


class Gauge:
    """Compares rules on some rows and draws. `weight` is that of the margin in the likelihood."""

    def __init__(self, analysis: Analysis, table: Table, draws: Draws, weight: float = 0.0) -> None:
        self._analysis = analysis
        self._table = table
        self._draws = draws
        self._weight = weight
        self.joints: dict[Integration, Joint] = {}
        self._values = cache(self._predictions_and_terms)

    def error(self, integration: Integration) -> QuadratureReport:
        """The differences from the next finer rule."""
        if not (orders := self.joint(integration).orders):
            return QuadratureReport(0.0, 0.0, {}, None)
        finer = replace(integration, refinement=integration.refinement + 1)
        try:
            reference = self.joint(finer).orders
        except OverBudget:
            reference = orders
        if not any(order > orders.get(name, 0) for name, order in reference.items()):
            return QuadratureReport(np.inf, np.inf, orders, None)
        errors = (
            float(np.abs(found[found != true] - true[found != true]).max(initial=0.0))
            for found, true in zip(self._values(integration), self._values(finer), strict=True)
        )
        return QuadratureReport(next(errors), next(errors), orders, max(reference.values()))

    def joint(self, integration: Integration) -> Joint:
        """L by this rule."""
        if integration not in self.joints:
            rule = replace(integration, budget=BUDGET * 8 ** min(integration.refinement, 1))
            self.joints[integration] = build_joint(self._analysis, self._table, rule)
        return self.joints[integration]

    def _predictions_and_terms(self, integration: Integration) -> tuple[np.ndarray, np.ndarray]:
        joint = self.joint(integration)
        shape = (len(self._draws), len(self._table))
        target = joint.analysis.target
        conditional = np.empty((target.n_columns, *shape))
        margins = np.zeros(shape)
        needs_margin = self._weight > 0 or not target.classes
        for block in log_probabilities(joint, self._draws, margin=needs_margin):
            conditional[:, block.draws, block.rows] = block.log_conditional
            if block.log_margin is not None:
                margins[block.draws, block.rows] = block.log_margin
        known = target.log_known(
            conditional, joint.analysis.labels(self._table), self._table.within
        )
        known = np.where(joint.analysis.is_informed(self._table), known, conditional.max(axis=0))
        terms = known + self._weight * margins if self._weight else known
        # An impossible value, as may stand in for a missing label, would hide any error.
        return target.predictions(conditional), np.where(np.isneginf(known), margins, terms)


def accurate_joint(
    analysis: Analysis,
    table: Table,
    integration: Integration,
    draws: Draws,
    where: str,
    weight: float = 0.0,
) -> tuple[Integration, Joint]:
    """The first rule that is accurate on a sample of the rows, and L by it. It warns if none is.

    An order that the user gave is checked, but never changed.
    """
    joint = build_joint(analysis, table, integration)
    if joint.is_monte_carlo or not (joint.orders or needs_checking(analysis, table)):
        return integration, joint
    rows = _hardest_rows(analysis, table)
    sample = table.take(rows)
    draws = draws.thinned(_DRAWS_CHECKED)
    for name, mass in lost_mass(analysis, sample, draws).items():
        message = (
            f'The nodes of "{name}" hold a prior mass of {mass:.3g} {where}, where it should be 1. '
            "Its density is not normalised, or it has atoms or narrow parts that they miss. Write "
            "it with pm.Mixture, pm.Censored or pm.Truncated, whose parts are known."
        )
        warn(message, IntegrationWarning)
    if not joint.orders:
        return integration, joint
    gauge = Gauge(analysis, sample, draws, weight)
    gauge.joints[integration] = joint.take(rows)
    reports = {}
    for rule in _ladder(integration, gauge):
        try:
            reports[rule] = gauge.error(rule)
        except DataError:  # These draws cannot give some row, which is for the caller to say.
            return integration, joint
        is_costly = any(x.built.largest > _COSTLY for x in gauge.joint(rule).parts)
        if _excess(reports[rule]) <= (1 if is_costly else _MARGIN_OF_SAFETY):
            break
    best = min(reports, key=lambda rule: _excess(reports[rule]))
    if not reports[best].ok:
        message = f"The quadrature is not accurate {where}. {reports[best]}"
        warn(message, IntegrationWarning)
    return best, joint if best == integration else build_joint(analysis, table, best)


def _ladder(first: Integration, gauge: Gauge) -> Iterator[Integration]:
    yield first
    if first.order is not None:
        return
    rules = [replace(first, splits=True), replace(first, refinement=first.refinement + 1)]
    rules += [replace(rules[1], splits=True), replace(first, refinement=first.refinement + 2)]
    rules += [Integration(following="all", refinement=more) for more in (0, 1)]
    rules += [Integration(), Integration(following="none")]
    tried = [_nodes_of(gauge.joint(first))]
    for rule in rules:
        with suppress(OverBudget):
            joint = gauge.joint(rule)
            _, states = nodes = _nodes_of(joint)
            if nodes not in tried and states <= _AFFORDABLE:
                tried.append(nodes)
                yield rule


def _nodes_of(joint: Joint) -> tuple[dict[str, str], int]:
    """What tells one rule from another: its description, and the most joint states of a step."""
    return joint.removals, max(part.built.largest for part in joint.parts)


def _hardest_rows(analysis: Analysis, table: Table) -> np.ndarray:
    """Some evenly spread, and those with the most gaps, the most observations or extreme values."""
    n = len(table)
    scores = [table.counts(observations) for observations in table.observations]
    scores += [sum(mask.reshape(n, -1).sum(axis=1) for mask in table.gaps.values()) + np.zeros(n)]
    # The gaps of a parent are the ones that need an integral, and may be few.
    parents = [site for site in analysis.row.features if site.is_parent]
    for site in parents[:_ROWS_CHECKED]:
        holder = table.holder(site)
        owners = np.arange(n) if site.observations is None else holder.index.to_numpy(int)
        gaps = table.gaps_of(site)
        scores.append(np.bincount(owners, gaps.sum(axis=tuple(range(1, gaps.ndim))), n))
    totals = [np.asarray(x.reshape(n, -1).sum(axis=1)).ravel() for x in table.values.values()]
    ends = [end for total in totals[:_ROWS_CHECKED] for end in (total.argmin(), total.argmax())]
    hard = [np.argsort(score, kind="stable")[-4:] for score in scores]
    return np.unique(
        np.concatenate([np.linspace(0, n - 1, _ROWS_CHECKED, dtype=int), ends, *hard]).astype(int)
    )
