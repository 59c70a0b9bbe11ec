"""The standard distributions as unknowns, and the choice of nodes for each.

Nodes either follow each row's posterior (see `adaptive`), or are fixed by the prior. The fixed
Gamma and Beta rules are those of Golub and Welsch (1969): the nodes are the eigenvalues of the
Jacobi matrix of the distribution's orthogonal polynomials.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor.variable import TensorVariable
from scipy.special import ndtr

from pymc_discpost.graph.edit import constant
from pymc_discpost.graph.ops.eigen import eigh
from pymc_discpost.graph.ops.gather import gather, pick
from pymc_discpost.joint.marginals.adaptive import Adaptive, Noise
from pymc_discpost.joint.marginals.counts import Window
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.marginals.modes import Integrand
from pymc_discpost.joint.marginals.nodes import normal_scores_rule
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index, standard_normal

_NORMAL_ORDER = 128
_GAUSS_ORDER = 64
_ORDER_BY_STICKS = {1: 48, 2: 16}
_ORDER_FOR_MANY_STICKS = 8
# Further out, a normal score rounds to a quantile of 1.
_LAST_QUANTILE_SCORE = 7.5
_TINY = 1e-300
# The most fixed nodes for each integral, and the joint states at which that many are still quick.
CAPS = {None: 5_000, 48: 20_000, 24: 60_000, 16: 100_000, 12: 300_000, 8: np.inf, 6: np.inf}


@dataclass(frozen=True)
class FixedNodes:
    """Nodes for one standard Normal unknown, which take no notice of the integrand."""

    order: int

    @property
    def size(self) -> int:
        return self.order

    def __str__(self) -> str:
        return f"integrated by normal scores, order {self.order}"

    def points(
        self, integrand: Integrand, plates: tuple[int, ...], noise: Noise | None = None
    ) -> tuple[TensorVariable, TensorVariable]:
        """As in `Adaptive.points`."""
        scores, log_weights = (
            x.reshape(-1, *[1] * len(plates)) for x in normal_scores_rule(self.order)
        )
        return constant(scores[..., None]), constant(log_weights)


@dataclass(frozen=True)
class Quadrature:
    """The rules that `integration` asks for. Where integrals nest, default orders fall to `cap`."""

    integration: Integration
    cap: int | None = None
    is_differentiated: bool = False

    @property
    def follows_posterior(self) -> bool:
        return self.integration.following != "none"

    @property
    def splits(self) -> bool:
        return self.integration.splits

    @property
    def limit(self) -> float:
        """The joint states of the unrefined rule past which a lower cap is tried."""
        return CAPS[self.cap] if self.integration.order is None else np.inf

    @property
    def unrefined(self) -> "Quadrature":
        return replace(self, integration=replace(self.integration, refinement=0))

    def growth(self, unknown: Unknown) -> float:
        """The factor by which refinement has multiplied the states of a grid of fixed nodes."""
        if not unknown.order:
            return 1.0
        dimensions = round(np.log(unknown.states) / np.log(unknown.order))
        return self._growth_a_side(dimensions) ** dimensions

    def rule_for(self, block: tuple[Unknown, ...]) -> Adaptive | FixedNodes | Window | None:
        """The nodes for unknowns that are removed together; None for a list of states."""
        order = self.integration.order
        refinement = self.integration.refinement
        if block[0].kind == "states":
            return None
        if block[0].kind == "count":
            return Window.of(order, refinement, is_nested=self.cap is not None)
        if not self.follows_posterior:
            return FixedNodes(self._order(_NORMAL_ORDER))
        usual = Adaptive.of(len(block), order, 0).order
        if len(block) == 1 and block[0].is_unimodal:
            usual //= 2
        rule = Adaptive.of(len(block), order or min(usual, self.cap or usual), refinement)
        # Where integrals nest, the searches multiply, so a further mode waits for a refinement.
        modes = min(rule.modes, 1 + refinement) if self.cap else rule.modes
        return replace(rule, modes=modes, is_differentiated=self.is_differentiated)

    def normal(self, name: str, shape: tuple[int, ...]) -> Choice:
        """Standard Normal cells."""
        return standard_normal(name, shape)

    def uniform(self, name: str, shape: tuple[int, ...]) -> Choice:
        """Quantiles, which crowd towards 0 and 1, where an inverse CDF is steep."""
        scores, log_weights = normal_scores_rule(self._order(_NORMAL_ORDER), _LAST_QUANTILE_SCORE)
        quantiles = np.minimum(ndtr(scores), 1 - 1e-15)
        return _from_nodes(name, shape, quantiles, log_weights, "its inverse CDF")

    def gamma(self, name: str, shape: tuple[int, ...], alpha: TensorVariable) -> Choice:
        """Gamma cells of unit scale."""
        if self.follows_posterior:
            log, choice = real_number(self.normal(name, shape), pt.log(alpha), (alpha + 1) ** -0.5)
            value = pt.exp(pt.clip(log, -200, 50))
            return choice.weighted(value, alpha * log - value - pt.gammaln(alpha))
        n = np.arange(float(self._order(_GAUSS_ORDER)))
        alpha = pt.shape_padright(alpha)
        nodes, log_weights = _golub_welsch(2 * n + alpha, (n + 1) * (n + alpha))
        return _from_nodes(name, shape, pt.maximum(nodes, _TINY), log_weights, "Gauss–Laguerre")

    def beta(
        self, name: str, shape: tuple[int, ...], a: TensorVariable, b: TensorVariable
    ) -> Choice:
        """Beta cells."""
        if self.follows_posterior:
            width = pt.sqrt(1 / (a + 1) + 1 / (b + 1))
            logit, choice = real_number(self.normal(name, shape), pt.log(a / b), width)
            norm = pt.gammaln(a + b) - pt.gammaln(a) - pt.gammaln(b)
            density = norm - a * pt.softplus(-logit) - b * pt.softplus(logit)
            return choice.weighted(pt.sigmoid(pt.clip(logit, -200, 35)), density)
        nodes, log_weights = _jacobi(a, b, self._order(_GAUSS_ORDER))
        return _from_nodes(name, shape, nodes, log_weights, "Gauss–Jacobi")

    def sticks(
        self, name: str, shape: tuple[int, ...], a: TensorVariable, b: TensorVariable
    ) -> list[Choice]:
        """Beta cells for each entry of the last axis of `a` and `b`."""
        count = a.type.shape[-1]
        if self.integration.following == "all":
            a = pt.moveaxis(a, -1, 0)
            b = pt.moveaxis(b, -1, 0)
            return [self.beta(name, shape, gather(a, j), gather(b, j)) for j in range(count)]
        order = self._order(_ORDER_BY_STICKS.get(count, _ORDER_FOR_MANY_STICKS), count)
        nodes, log_weights = (pt.moveaxis(x, -2, 0) for x in _jacobi(a, b, order))
        # One index for the whole grid makes one sum, and so a far smaller graph.
        grid = Unknown(name, new_index(shape), states=order**count, order=order)
        digits = [grid.index // np.int64(min(order**j, 2**62)) % order for j in range(count)]
        how = f"integrated by Gauss–Jacobi on each stick, order {order}"
        return [
            Choice(pick(gather(nodes, j), i), pick(gather(log_weights, j), i), how, [grid])
            for j, i in enumerate(digits)
        ]

    def _order(self, default: int, dimensions: int = 1) -> int:
        order = max(self.integration.order or min(default, self.cap or default), 2)
        return int(np.ceil(order * self._growth_a_side(dimensions)))

    def _growth_a_side(self, dimensions: int) -> float:
        return 2 ** (min(3 / dimensions, 1) * self.integration.refinement)


def real_number(
    standard: Choice, centre: TensorVariable, width: TensorVariable | float
) -> tuple[TensorVariable, Choice]:
    """A number on the whole line, and its choice, whose weight cancels the Normal density."""
    centre = disconnected_grad(centre)
    width = disconnected_grad(pt.as_tensor(width))
    flat = (standard.value**2 + np.log(2 * np.pi)) / 2 + pt.log(width)
    return centre + width * standard.value, standard.weighted(standard.value, flat)


def _from_nodes(
    name: str, shape: tuple[int, ...], nodes: TensorVariable, log_weights: TensorVariable, rule: str
) -> Choice:
    nodes, log_weights = (
        constant(x) if isinstance(x, np.ndarray) else x for x in (nodes, log_weights)
    )
    order = nodes.type.shape[-1]
    unknown = Unknown(name, new_index(shape), states=order, order=order)
    how = f"integrated by {rule}, order {order}"
    return Choice(pick(nodes, unknown.index), pick(log_weights, unknown.index), how, [unknown])


def _jacobi(a: TensorVariable, b: TensorVariable, order: int) -> tuple[TensorVariable, ...]:
    """The rule for Beta(a, b), from the continued fraction of its moments."""
    a = pt.shape_padright(a)
    b = pt.shape_padright(b)
    n = np.arange(float(order))

    def even(n: np.ndarray) -> TensorVariable:
        safe = np.maximum(n, 1)
        return n * (b + (n - 1)) / ((a + b + (2 * safe - 2)) * (a + b + (2 * safe - 1)))

    # At n = 0 the last factor is 1, but would be computed as 0 / 0 where a + b = 1.
    ratio = (a + b + np.where(n, n - 1, 0)) / (a + b + np.where(n, 2 * n - 1, 0))
    odd = (a + n) / (a + b + 2 * n) * ratio
    nodes, log_weights = _golub_welsch(even(n) + odd, odd * even(n + 1))
    return pt.clip(nodes, _TINY, 1 - 1e-16), log_weights


def _golub_welsch(
    diagonal: TensorVariable, squares_below: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    order = diagonal.type.shape[-1]
    below = pt.expand_dims(pt.sqrt(squares_below), -2) * np.eye(order, k=-1)
    nodes, vectors = eigh(pt.expand_dims(diagonal, -2) * np.eye(order) + below + below.mT)
    return nodes, pt.log(gather(pt.moveaxis(vectors, -2, 0), 0) ** 2 + _TINY)
