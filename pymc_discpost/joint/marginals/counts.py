"""Sum over a count that has no upper bound, at nodes that follow each row's posterior.

The first few counts are always summed, since that is where inflated and overdispersed
distributions have their spikes. The other nodes cover the window in which the rest matters. They
start one apart, and draw further apart if the window is wide.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import broadcast_to, constant
from pymc_discpost.graph.ops.iterate import iterate
from pymc_discpost.joint.marginals.adaptive import Noise
from pymc_discpost.joint.marginals.modes import Integrand

_FIRST_LOOK = np.unique(np.append(0, np.floor(2 ** np.arange(1, 31, 0.5))))
_LOOK = np.linspace(0, 1, 24)
_DEFAULT_ORDER = 128
# Terms this many nats below the largest are left out.
_NEGLIGIBLE = 20.0


@dataclass(frozen=True)
class Window:
    """`order` terms. If more matter, each stands for its neighbours too."""

    order: int

    @classmethod
    def of(cls, order: int | None, refinement: int, *, is_nested: bool) -> "Window":
        return cls(max(order or _DEFAULT_ORDER, 4) * (2 if is_nested else 4) ** refinement)

    @property
    def size(self) -> int:
        return self.order

    def __str__(self) -> str:
        return f"summed over an adaptive window, order {self.order}"

    def points(
        self, integrand: Integrand, plates: tuple[int, ...], noise: Noise | None = None
    ) -> tuple[TensorVariable, TensorVariable]:
        """As in `Adaptive.points`."""
        n_first = max(self.order // 8, 1)
        low, high = _window(integrand, plates, n_first)
        counts = _spread_out(low, high, self.order - n_first)
        if noise is None:
            weights = _weights(counts)
        else:
            weights = _padded(counts[1:] - counts[:-1], before=False)
            counts += pt.floor(weights * noise(plates))
        first = broadcast_to(_column(np.arange(n_first), plates), (n_first, *plates))
        log_weights = pt.concatenate([constant(np.zeros(first.type.shape)), pt.log(weights)])
        return pt.shape_padright(pt.concatenate([first, counts])), log_weights


def _column(values: np.ndarray, plates: tuple[int, ...]) -> TensorVariable:
    return constant(values.reshape(-1, *[1] * len(plates)), "float64")


def _window(integrand: Integrand, plates: tuple[int, ...], least: int) -> list[TensorVariable]:
    """The first and the last count, from `least` on, whose terms matter."""

    def narrowed(counts: TensorVariable) -> list[TensorVariable]:
        counts = broadcast_to(counts, (counts.type.shape[0], *plates))
        # A low tail still matters if it is long.
        heights = integrand(pt.shape_padright(counts)) + pt.log(counts)
        heights = pt.switch(pt.isnan(heights), -np.inf, heights)
        matters = heights > heights.max(axis=0) - _NEGLIGIBLE
        # A sharp peak may lie between two of these counts.
        is_peak = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
        ends = pt.concatenate([matters[:1], matters[1:-1] | is_peak, matters[-1:]])
        last = pt.switch(ends, counts, least).max(axis=0)
        first = pt.switch(ends, counts, last).min(axis=0)
        return [
            pt.switch(counts < first, counts, counts.min(axis=0)).max(axis=0)[None],
            pt.switch(counts > last, counts, counts.max(axis=0)).min(axis=0)[None],
        ]

    def step(low: TensorVariable, high: TensorVariable) -> list[TensorVariable]:
        return narrowed(pt.floor(low + (high - low) * _column(_LOOK, plates) + 0.5))

    return iterate(step, narrowed(_column(least + _FIRST_LOOK, plates)), 5)


def _spread_out(low: TensorVariable, high: TensorVariable, count: int) -> TensorVariable:
    """Whole numbers from `low` to `high` or beyond, whose spacing grows smoothly from 1."""
    steps = _column(np.arange(count), low.type.shape[1:])
    skipped = pt.maximum(high - low - (count - 1), 0)
    # About the rate at which a sinh that starts at a slope of 1 would cover the window.
    rate = 1 + 1.25 * pt.log1p(skipped / count)
    angles = rate * steps / (count - 1)
    return low + steps + pt.floor(skipped * (pt.sinh(angles) - angles) / (pt.sinh(rate) - rate))


def _weights(counts: TensorVariable) -> TensorVariable:
    """The trapezoid rule for a sum, corrected for curvature. It is exact at a spacing of 1."""
    spacings = counts[1:] - counts[:-1]
    below = _padded(spacings, before=True)
    above = _padded(spacings, before=False)
    # A chord over h counts overshoots their sum by (h³ - h) / 12 times the second derivative.
    excess = (below**3 - below + above**3 - above) / (12 * (below + above))
    flow = (excess[1:] - excess[:-1]) / spacings
    zero = constant(np.zeros((1, *counts.type.shape[1:])))
    correction = pt.concatenate([zero, flow]) - pt.concatenate([flow, zero])
    return pt.maximum((below + above) / 2 + correction, 0.5)


def _padded(spacings: TensorVariable, *, before: bool) -> TensorVariable:
    """The spacing below each node, or above it, with 1 at the end of the window."""
    one = constant(np.ones((1, *spacings.type.shape[1:])))
    return pt.concatenate([one, spacings] if before else [spacings, one])
