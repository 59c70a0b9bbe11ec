"""The numbers that a row model reads: training rows, or new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.interpret import Interpreter


@dataclass(frozen=True, eq=False)
class Table:
    """Arrays by their one-row placeholder, rows first.

    A gap in `values` holds some valid filler; `gaps` has an entry only where there are any.
    `settings` are the containers that are read whole. `index` names the rows.
    """

    index: Any
    values: Mapping[Variable, Any]
    gaps: Mapping[Variable, np.ndarray]
    settings: Mapping[Variable, np.ndarray]

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Any) -> "Table":
        """The table of some of the rows."""
        gaps = {value: mask[rows] for value, mask in self.gaps.items()}
        return replace(
            self,
            index=self.index[rows],
            values={value: array[rows] for value, array in self.values.items()},
            gaps={value: mask for value, mask in gaps.items() if mask.any()},
        )

    def evaluate(self, graph: TensorVariable) -> np.ndarray | None:
        """A one-row graph for every row, if it depends on nothing but this table."""
        leaves = free_inputs([graph])
        if not all(leaf in self.values or leaf in self.settings for leaf in leaves):
            return None
        stacks = {leaf: stack_of(leaf) for leaf in leaves if leaf in self.values}
        arrays = {stack: dense(self.values[leaf], stack) for leaf, stack in stacks.items()}
        result = Interpreter({**self.settings, **arrays})(batch(graph, stacks))
        return np.broadcast_to(result, (len(self), *result.shape[1:]))


def dense(array: Any, stack: Variable) -> Any:
    """Rows as their placeholder expects them, which is dense unless it is itself sparse."""
    if not scipy.sparse.issparse(array) or hasattr(stack.type, "format"):
        return array
    return array.toarray().reshape(array.shape[0], *stack.type.shape[1:]).astype(stack.dtype)
