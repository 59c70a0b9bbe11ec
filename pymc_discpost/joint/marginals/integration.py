"""The settings that say how unknowns without a closed form are removed."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from pymc_discpost.errors import ModelError

Method = Literal["quadrature", "monte_carlo"]
# Which variables have nodes that follow each row's posterior, and not their prior.
Following = Literal["all but Dirichlets", "all", "none"]

BUDGET = 1_000_000


@dataclass(frozen=True)
class Integration:
    """The user's `method` and `order`, and the rule that was found accurate enough.

    Each step of `refinement` about doubles the nodes. One step of a removal may combine at most
    `budget` joint states. A rule that `splits` integrates on each side of a threshold.
    """

    method: Method = "quadrature"
    order: int | None = None
    following: Following = "all but Dirichlets"
    refinement: int = 0
    budget: int = BUDGET
    splits: bool = False

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            raise ModelError(f"integration is {self.method!r}; use one of {get_args(Method)}.")
        is_whole = isinstance(self.order, int | np.integer)
        if self.order is not None and not (is_whole and self.order >= 1):
            raise ModelError(f"order is {self.order!r}; use an integer of 1 or more, or None.")
