"""The one form of integer indexing that the analysis has to understand."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable


class Gather(Op):
    """``base[i, j, ...]`` on the leading axes, with integer indices of equal rank.

    PyTensor vectorises indexing by looping. This op is batched into a single lookup instead,
    and `lower` turns it back into ordinary indexing before anything is compiled.
    """

    __props__ = ()

    def make_node(self, base: TensorVariable, *indices: TensorVariable) -> Apply:
        shape = _broadcast_shape(indices) + base.type.shape[len(indices) :]
        return Apply(self, [base, *indices], [pt.tensor(dtype=base.dtype, shape=shape)])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = np.asarray(inputs[0][tuple(inputs[1:])])


def gather(base: Any, *indices: Any) -> TensorVariable:
    """Index the leading axes of `base`, broadcasting the indices against each other."""
    tensors = [pt.as_tensor(index) for index in indices]
    rank = max(index.ndim for index in tensors)
    return Gather()(pt.as_tensor(base), *(pt.atleast_Nd(index, n=rank) for index in tensors))


def pick(options: TensorVariable, index: TensorVariable) -> TensorVariable:
    """For each cell of `index`, that entry of the last axis of `options`."""
    options = pt.atleast_Nd(options, n=index.ndim + 1)
    cells = np.indices(options.type.shape[:-1], sparse=True)
    return gather(options, *cells, index)


def _broadcast_shape(tensors: tuple[TensorVariable, ...]) -> tuple[int | None, ...]:
    def length(lengths: tuple[int | None, ...]) -> int | None:
        known = [n for n in lengths if n not in (1, None)]
        return known[0] if known else None if None in lengths else 1

    return tuple(map(length, zip(*(tensor.type.shape for tensor in tensors), strict=True)))
