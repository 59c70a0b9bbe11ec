"""Replace the package's own ops with PyTensor's, ready to differentiate and compile."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.contract import Contract, as_dot
from pymc_discpost.graph.edit import fold_node, reapply, rebuild, with_shape
from pymc_discpost.graph.gather import Gather


def lower(outputs: Sequence[Variable]) -> list[TensorVariable]:
    """The graphs without `Gather` and `Contract`, and with their constant parts computed."""
    return rebuild(outputs, {}, _rule)


def _rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    if isinstance(node.op, Gather | Contract) and not all(isinstance(x, Constant) for x in inputs):
        result = _index(*inputs) if isinstance(node.op, Gather) else as_dot(*inputs)
        return [with_shape(result, node.outputs[0].type.shape)]
    return fold_node(reapply(node, inputs))


def _index(base: TensorVariable, *indices: TensorVariable) -> TensorVariable:
    """Indexing, or only a transpose where it takes every entry in order, as mu[classes] does."""
    order: list[int | str] = ["x"] * indices[0].ndim
    for position, index in enumerate(indices):
        length = base.type.shape[position]
        if length == 1:
            continue
        if not (isinstance(index, Constant) and length in index.data.shape):
            return _look_up(base, indices)
        axis = index.data.shape.index(length)
        if order[axis] != "x" or not np.array_equal(index.data.ravel(), np.arange(length)):
            return _look_up(base, indices)
        order[axis] = position
    shapes = zip(order, *(index.type.shape for index in indices), strict=True)
    if any(source == "x" and set(lengths) != {1} for source, *lengths in shapes):
        return _look_up(base, indices)
    return base.dimshuffle(*order, *range(len(indices), base.ndim))


def _look_up(base: TensorVariable, indices: Sequence[TensorVariable]) -> TensorVariable:
    if all(isinstance(index, Constant) and index.data.size == 1 for index in indices):
        return pt.shape_padleft(base[tuple(i.data.item() for i in indices)], indices[0].ndim)
    return base[tuple(indices)]
