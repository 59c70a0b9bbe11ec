"""Sum over a count that has no upper bound, in a window that follows each row's posterior."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import broadcast_to, constant
from pymc_discpost.graph.ops.iterate import iterate
from pymc_discpost.joint.marginals.adaptive import Noise
from pymc_discpost.joint.marginals.modes import Integrand

_FIRST_LOOK = np.unique(np.append(0, np.floor(2 ** np.arange(0, 31, 0.5))))
_LOOK = np.linspace(0, 1, 24)
_DEFAULT_ORDER = 128
# Terms this many nats below the largest are left out.
_NEGLIGIBLE = 22.0


@dataclass(frozen=True)
class Window:
    """`order` terms. If more matter, they are evenly spaced, and each stands for its neighbours."""

    order: int

    @classmethod
    def of(cls, order: int | None, refinement: int) -> "Window":
        return cls(max(order or _DEFAULT_ORDER, 2) * 4**refinement)

    @property
    def size(self) -> int:
        return self.order

    def __str__(self) -> str:
        return f"summed over an adaptive window, order {self.order}"

    def points(
        self, integrand: Integrand, plates: tuple[int, ...], noise: Noise | None = None
    ) -> tuple[TensorVariable, TensorVariable]:
        """As in `Adaptive.points`."""

        def column(values: np.ndarray) -> TensorVariable:
            return constant(values.reshape(-1, *[1] * len(plates)), "float64")

        def narrowed(counts: TensorVariable) -> list[TensorVariable]:
            counts = broadcast_to(counts, (counts.type.shape[0], *plates))
            heights = integrand(pt.shape_padright(counts))
            heights = pt.switch(pt.isnan(heights), -np.inf, heights)
            matters = heights >= heights.max(axis=0) - _NEGLIGIBLE
            # A sharp peak may lie between two of these counts.
            is_peak = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
            ends = pt.concatenate([matters[:1], matters[1:-1] | is_peak, matters[-1:]])
            first = pt.switch(ends, counts, np.inf).min(axis=0)
            last = pt.switch(ends, counts, -np.inf).max(axis=0)
            return [
                pt.switch(counts < first, counts, counts.min(axis=0)).max(axis=0),
                pt.switch(counts > last, counts, counts.max(axis=0)).min(axis=0),
            ]

        def step(low: TensorVariable, high: TensorVariable) -> list[TensorVariable]:
            low = low.squeeze(0)
            high = high.squeeze(0)
            return [x[None] for x in narrowed(pt.floor(low + (high - low) * column(_LOOK) + 0.5))]

        start = [end[None] for end in narrowed(column(_FIRST_LOOK))]
        low, high = iterate(step, start, 6)
        stride = pt.ceil((high - low + 1) / self.order)
        offset = pt.floor(stride * (0.5 if noise is None else noise(plates)))
        counts = low + offset + stride * column(np.arange(self.order))
        return pt.shape_padright(counts), pt.log(stride)
