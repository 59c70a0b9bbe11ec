"""Whatever is summed out is an index into a list of states."""

from dataclasses import dataclass, field

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable


@dataclass(frozen=True, eq=False)
class Unknown:
    """An index with a cell for each independent choice among `states`.

    Where it stands for gaps, `seen` masks the cells that need no choice, and `gaps` holds the
    opposite for every row. For quadrature, the states are a grid of `order` nodes along each of
    its `dimensions`.
    """

    name: str
    states: int
    index: TensorVariable
    order: int | None = None
    dimensions: int = 1
    seen: TensorVariable | None = None
    gaps: np.ndarray | None = None

    @property
    def plates(self) -> tuple[int, ...]:
        """The axes along which it has several cells."""
        return tuple(axis for axis, n in enumerate(self.index.type.shape) if n > 1)


@dataclass(frozen=True)
class Choice:
    """A variable's value and log weight, in terms of the indices of some unknowns."""

    value: TensorVariable
    log_weight: TensorVariable
    how: str
    unknowns: list[Unknown] = field(default_factory=list)


def new_index(shape: tuple[int, ...]) -> TensorVariable:
    """A placeholder for an unknown's index."""
    return pt.tensor("state", dtype="int64", shape=shape)
