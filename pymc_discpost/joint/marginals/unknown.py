"""Whatever is removed from a row's density is written as a function of a few kinds of unknown."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

# states: one of a list. count: any whole number from 0. normal: a standard Normal number, whose
# density the terms leave out.
Kind = Literal["states", "count", "normal"]


@dataclass(frozen=True, eq=False)
class Unknown:
    """A placeholder, `index`, with a cell for each independent choice.

    Attributes
    ----------
    states, order
        The length of the list. For fixed quadrature, that is a grid of `order` nodes a side.
    seen, gaps
        Where it stands for gaps: the mask of the cells that need no choice, and the opposite for
        every row.
    flat
        The cells of a Normal unknown whose whole density is in the terms after all.
    is_unimodal
        Whether it stands for one component at a time, so that half the nodes will do.
    """

    name: str
    index: TensorVariable
    kind: Kind = "states"
    states: int = 1
    order: int | None = None
    seen: TensorVariable | None = None
    gaps: np.ndarray | None = None
    flat: TensorVariable | None = None
    is_unimodal: bool = False

    @property
    def plates(self) -> tuple[int, ...]:
        """The axes along which it has several cells."""
        return tuple(axis for axis, n in enumerate(self.index.type.shape) if n > 1)


@dataclass(frozen=True)
class Choice:
    """A variable's value and log weight, in terms of some unknowns.

    `how` says how they are removed, if that is settled already.
    """

    value: TensorVariable
    log_weight: TensorVariable
    how: str | None
    unknowns: list[Unknown] = field(default_factory=list)

    def weighted(self, value: TensorVariable, log_weight: TensorVariable) -> "Choice":
        """Another function of the same unknowns, with a further weight."""
        return Choice(value, self.log_weight + log_weight, self.how, self.unknowns)


@dataclass(frozen=True, eq=False)
class LogTerm:
    """Cells of a row's log density, and the variables whose densities went into them."""

    graph: TensorVariable
    names: frozenset[str]


def new_index(shape: tuple[int, ...], dtype: str = "int64") -> TensorVariable:
    """A placeholder for an unknown."""
    return pt.tensor("unknown", dtype=dtype, shape=shape)


def standard_normal(name: str, shape: tuple[int, ...]) -> Choice:
    """Standard Normal cells, for a closed form or else a rule of quadrature to remove."""
    unknown = Unknown(name, new_index(shape, "float64"), "normal")
    return Choice(unknown.index, pt.zeros(shape, "float64"), None, [unknown])


def normal_scores(quantiles: TensorVariable) -> TensorVariable:
    """The standard Normal's inverse CDF."""
    return -np.sqrt(2) * pt.erfcinv(2 * quantiles)
