"""Quadrature whose nodes follow each row's and each class's posterior.

The nodes are laid about the integrand's mode, at its width there. With one node this is Laplace's
method. Where there are several modes each has its own nodes, and smooth weights that add up to one
share the integrand out between them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import broadcast_to, constant
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.stability import logsumexp
from pymc_discpost.joint.marginals import nodes
from pymc_discpost.joint.marginals.modes import (
    FINE_SPACING,
    Integrand,
    Modes,
    can_find_several,
    find_modes,
    finite,
    follow_mode,
    times,
)
from pymc_discpost.joint.marginals.unknown import normal_scores

# Gives a placeholder of this shape for numbers that are uniform on (0, 1).
Noise = Callable[[tuple[int, ...]], TensorVariable]

_DEFAULT_ORDERS = {1: 64, 2: 13, 3: 7, 4: 5, 5: 3, 6: 3}
_LARGEST_GRID = 8000
_ORDER_FOR_MODES = (40, 100, 200)
# Up to this order, the result depends on where the nodes lie, so they must carry a gradient.
_FOLLOWED_UP_TO = 5
_DRAWN_FROM = 512
_DRAWN_WIDER = 1.3
_NEGLIGIBLE = 36.0


@dataclass(frozen=True)
class Adaptive:
    """For `dimensions` unknowns: a grid of `order` nodes along each, or `scattered` ones."""

    dimensions: int
    order: int
    modes: int = 1
    scattered: bool = False
    is_differentiated: bool = False

    @classmethod
    def of(cls, dimensions: int, order: int | None, refinement: int) -> "Adaptive":
        """The user's order or the default, made finer some times over."""
        count = order or _DEFAULT_ORDERS.get(dimensions, 1)
        if dimensions == 1:
            count = count << refinement if count > 1 else 1 + 8 * refinement
            return cls(1, count, 1 + sum(count >= enough for enough in _ORDER_FOR_MODES))
        count += refinement * 2 * max(count // 4, 1)
        if refinement and count**dimensions > _LARGEST_GRID:
            return cls(dimensions, 512 * 4**refinement, scattered=True)
        return cls(dimensions, count, 2 if refinement and can_find_several(dimensions) else 1)

    @property
    def size(self) -> int:
        """The number of points at which the integrand is needed at once."""
        if self.scattered or self.dimensions == 1:
            return self.order
        return max(self.modes * self.order**self.dimensions, self.dimensions**2)

    def __str__(self) -> str:
        if self.order == 1:
            return "integrated by Laplace's method"
        rule = "quasi-random nodes" if self.scattered else "Gauss–Hermite nodes"
        rule = "nodes" if nodes.is_stretched(self.order, self.dimensions) else rule
        return f"integrated by adaptive {rule}, order {self.order}"

    def points(
        self, integrand: Integrand, plates: tuple[int, ...], noise: Noise | None = None
    ) -> tuple[TensorVariable, TensorVariable]:
        """Nodes (n, *plates, d) and their log weights. With `noise` they are shifted at random."""
        d = self.dimensions
        is_stretched = nodes.is_stretched(self.order, self.dimensions)

        def with_prior(points: TensorVariable) -> TensorVariable:
            return integrand(points) + _log_normal(points)

        is_followed = noise is None and (self.order <= _FOLLOWED_UP_TO or self.scattered)
        # At a kink, the curvature over a short distance would draw all the nodes together.
        is_coarse = is_stretched or (d > 1 and not is_followed)
        spacing = 0.5 if is_coarse else FINE_SPACING
        tolerance = 0.1 if is_coarse else 0.0
        modes = find_modes(with_prior, plates, d, self.modes, spacing, tolerance)
        if is_followed:
            modes = follow_mode(with_prior, modes, spacing)
        scores, log_weights = self._scores(plates, noise)
        points = modes.centre + times(modes.root, scores)
        log_weights = log_weights + modes.log_size + _log_normal(points)
        if self.modes > 1:
            log_weights += _log_responsibilities(points, modes)
        count = points.type.shape[0] * self.modes
        log_weights = broadcast_to(log_weights, points.type.shape[:-1])
        points = points.reshape((count, *plates, d))
        log_weights = log_weights.reshape((count, *plates))
        if not (is_stretched and self.is_differentiated):
            return points, log_weights
        # So far out a density can overflow, and a weight of 0 times its gradient is NaN.
        parts = disconnected_grad(finite(integrand(points) + log_weights))
        matters = parts > parts.max(axis=0) - _NEGLIGIBLE
        points = pt.switch(pt.shape_padright(matters), points, gather(modes.centre, 0))
        return points, pt.switch(matters, log_weights, -np.inf)

    def _scores(
        self, plates: tuple[int, ...], noise: Noise | None
    ) -> tuple[TensorVariable, TensorVariable]:
        """Nodes in units of the widths, which broadcast to the shape (n, modes, *plates, d)."""
        d = self.dimensions
        behind = [1] * (1 + len(plates))
        if nodes.is_stretched(self.order, d):
            steps, size, stretch = nodes.stretched_grid(self.order // self.modes, self.order)
            # Nodes about one and the same mode interleave, and so make a finer grid.
            shifts = (np.arange(self.modes) + 0.5) / self.modes - 0.5
            grid = constant((steps[:, None] + size * shifts).reshape(-1, self.modes, *behind[1:]))
            grid = grid if noise is None else grid + size * (noise(plates) - 0.5)
            scores = pt.shape_padright(stretch * pt.sinh(grid / stretch))
            return scores, pt.log(size * pt.cosh(grid / stretch))
        if noise is not None:
            cube = constant(nodes.lattice(_DRAWN_FROM, d).reshape(-1, *behind, d))
            scores = normal_scores(pt.clip((cube + noise((*plates, d))) % 1, 1e-12, 1 - 1e-12))
            return scores * _DRAWN_WIDER ** (2 / d), -_log_normal(scores)
        rule = nodes.scattered if self.scattered else nodes.hermite_grid
        scores, log_weights = rule(self.order, d)
        return constant(scores.reshape(-1, *behind, d)), constant(log_weights.reshape(-1, *behind))


def _log_normal(points: TensorVariable) -> TensorVariable:
    return -((points**2).sum(axis=-1) + points.type.shape[-1] * np.log(2 * np.pi)) / 2


def _log_responsibilities(points: TensorVariable, modes: Modes) -> TensorVariable:
    """Each mode's share of the integrand at its own nodes, by Student t bumps about the modes."""
    centre, root, _, height = modes
    count = centre.type.shape[0]
    d = centre.type.shape[-1]
    inverse = 1 / root if d == 1 else pt.specify_shape(pt.linalg.inv(root), root.type.shape)
    distances = (times(inverse, pt.expand_dims(points, 2) - centre) ** 2).sum(axis=-1)
    bumps = height - height.max(axis=0) - (8 + d) / 2 * pt.log1p(distances / 8)
    is_same_mode = np.eye(count).reshape(count, count, *[1] * (bumps.ndim - 3))
    return (bumps * is_same_mode).sum(axis=2) - logsumexp(bumps, 2)
