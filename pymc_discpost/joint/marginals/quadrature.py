"""Fixed nodes and weights for standard distributions, differentiable in their parameters.

The Gamma and Beta rules are those of Golub and Welsch (1969): the nodes are the eigenvalues of
the Jacobi matrix of the distribution's orthogonal polynomials.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable
from scipy.special import logsumexp, ndtr, roots_hermitenorm

from pymc_discpost.graph.edit import constant
from pymc_discpost.graph.ops.eigen import eigh
from pymc_discpost.graph.ops.gather import gather, pick
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index

_NORMAL_ORDER = 128
_GAUSS_ORDER = 64
_ORDER_BY_STICKS = {1: 48, 2: 16}
_ORDER_FOR_MANY_STICKS = 8
# From here on, evenly spaced nodes resolve a sharp likelihood better than Gauss-Hermite's do.
_TRAPEZOID_FROM = 24
# Further out, a normal score rounds to a quantile of 1.
_LAST_QUANTILE_SCORE = 7.5
_TINY = 1e-300


@dataclass(frozen=True)
class Quadrature:
    """Rules of the user's `order`, or else of their own default order, at most `cap`."""

    order: int | None = None
    cap: int | None = None

    def normal(self, name: str, shape: tuple[int, ...]) -> Choice:
        """Standard Normal cells."""
        scores, log_weights = _normal_scores(self._order(_NORMAL_ORDER), np.inf)
        return _from_nodes(name, shape, scores, log_weights, "normal scores")

    def uniform(self, name: str, shape: tuple[int, ...]) -> Choice:
        """Quantiles, which crowd towards 0 and 1, where an inverse CDF is steep."""
        scores, log_weights = _normal_scores(self._order(_NORMAL_ORDER), _LAST_QUANTILE_SCORE)
        quantiles = np.minimum(ndtr(scores), 1 - 1e-15)
        return _from_nodes(name, shape, quantiles, log_weights, "its inverse CDF")

    def gamma(self, name: str, shape: tuple[int, ...], alpha: TensorVariable) -> Choice:
        """Gamma cells of unit scale."""
        n, alpha = np.arange(float(self._order(_GAUSS_ORDER))), pt.shape_padright(alpha)
        nodes, log_weights = _golub_welsch(2 * n + alpha, (n + 1) * (n + alpha))
        return _from_nodes(name, shape, pt.maximum(nodes, _TINY), log_weights, "Gauss–Laguerre")

    def beta(
        self, name: str, shape: tuple[int, ...], a: TensorVariable, b: TensorVariable
    ) -> Choice:
        """Beta cells."""
        nodes, log_weights = _jacobi(a, b, self._order(_GAUSS_ORDER))
        return _from_nodes(name, shape, nodes, log_weights, "Gauss–Jacobi")

    def sticks(
        self, name: str, shape: tuple[int, ...], a: TensorVariable, b: TensorVariable
    ) -> list[Choice]:
        """Beta cells for each entry of the last axis of `a` and `b`."""
        count = a.type.shape[-1]
        order = self._order(_ORDER_BY_STICKS.get(count, _ORDER_FOR_MANY_STICKS))
        nodes, log_weights = (pt.moveaxis(x, -2, 0) for x in _jacobi(a, b, order))
        # One index for the whole grid makes one sum, and so a far smaller graph.
        grid = Unknown(name, order**count, new_index(shape), order, count)
        digits = [grid.index // np.int64(min(order**j, 2**62)) % order for j in range(count)]
        how = f"integrated by Gauss–Jacobi on each stick, order {order}"
        return [
            Choice(pick(gather(nodes, j), i), pick(gather(log_weights, j), i), how, [grid])
            for j, i in enumerate(digits)
        ]

    def _order(self, default: int) -> int:
        return self.order or min(default, self.cap or default)


def _from_nodes(
    name: str, shape: tuple[int, ...], nodes: TensorVariable, log_weights: TensorVariable, rule: str
) -> Choice:
    nodes, log_weights = (
        constant(x) if isinstance(x, np.ndarray) else x for x in (nodes, log_weights)
    )
    order = nodes.type.shape[-1]
    unknown, how = (
        Unknown(name, order, new_index(shape), order),
        f"integrated by {rule}, order {order}",
    )
    return Choice(pick(nodes, unknown.index), pick(log_weights, unknown.index), how, [unknown])


def _normal_scores(order: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
    if order < _TRAPEZOID_FROM:
        scores, weights = roots_hermitenorm(order)
        return scores, np.log(weights / weights.sum())
    scores = np.linspace(-1, 1, order) * min(3 * order**0.25, limit)
    return scores, -(scores**2) / 2 - logsumexp(-(scores**2) / 2)


def _jacobi(a: TensorVariable, b: TensorVariable, order: int) -> tuple[TensorVariable, ...]:
    """The rule for Beta(a, b), from the continued fraction of its moments."""
    a, b, n = pt.shape_padright(a), pt.shape_padright(b), np.arange(float(order))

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
