"""Replace the package's own ops with PyTensor's, ready to differentiate and compile."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import fold_node, reapply, rebuild, scalar_op_name, with_shape
from pymc_discpost.graph.ops.contract import Contract, as_dot
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.graph.stability import REARRANGING_OPS


def lower(outputs: Sequence[Variable]) -> list[TensorVariable]:
    """The graphs without `Gather` and `Contract`, and with their constant parts computed."""
    return rebuild(outputs, {}, _rule)


def _rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    if isinstance(node.op, Gather | Contract) and not all(isinstance(x, Constant) for x in inputs):
        result = _index(*inputs) if isinstance(node.op, Gather) else as_dot(*inputs)
        return [with_shape(result, node.outputs[0].type.shape)]
    if scalar_op_name(node.outputs[0]) == "Add" and _is_long(inputs):
        return [_stacked_sum(inputs, node.outputs[0].dtype)]
    return fold_node(reapply(node, inputs))


def _is_long(terms: Sequence[TensorVariable]) -> bool:
    """Whether a sum and its gradient would fuse the arithmetic of several features into one loop.

    Such a loop compiles slowly, and NumPy refuses one of more than 32 operands.
    """
    fusing = [term for term in terms if term.dtype == "float64" and _ends_elementwise(term)]
    return len(fusing) > 2 or len(terms) > 8


def _ends_elementwise(term: Variable) -> bool:
    while term.owner and isinstance(term.owner.op, REARRANGING_OPS):
        term = term.owner.inputs[0]
    return scalar_op_name(term) is not None


def _stacked_sum(terms: Sequence[TensorVariable], dtype: str) -> TensorVariable:
    """The sum as a product with ones, which no rewrite fuses with its terms."""
    by_shape: dict[tuple, list[TensorVariable]] = {}
    for term in terms:
        by_shape.setdefault(term.type.shape, []).append(term.astype(dtype))
    totals = []
    for shape, [first, *rest] in by_shape.items():
        if rest:
            stack = pt.stack([first, *rest]).reshape((len(rest) + 1, -1))
            total = pt.dot(np.ones(len(rest) + 1, dtype), stack)
            first = with_shape(total.reshape(first.shape), shape)
        totals.append(first)
    return pt.add(*totals)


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
