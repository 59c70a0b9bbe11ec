"""Replace the package's own ops with PyTensor's, ready to differentiate and compile."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import (
    fold_node,
    only_rearranges,
    reapply,
    rebuild,
    scalar_op_name,
    with_shape,
)
from pymc_discpost.graph.nodes import lengths


def lower(outputs: Sequence[Variable]) -> list[TensorVariable]:
    """The graphs in PyTensor's own ops, and with their constant parts computed."""
    return rebuild(outputs, {}, _rule)


@singledispatch
def lower_node(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The rule of one op: what stands for its outputs, given its lowered inputs."""
    if scalar_op_name(node.outputs[0]) == "Add" and _is_long(inputs):
        return [_stacked_sum(inputs, node.outputs[0].dtype)]
    return reapply(node, inputs)


@lower_node.register(Blockwise)
def _stack_of_products(op: Blockwise, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """A stack times one matrix, as one product. PyTensor sees that, but not for the gradient."""
    stack = inputs[0]
    matrix = inputs[-1]
    is_shared = matrix.ndim > 2 and all(matrix.type.broadcastable[:-2])
    if not (isinstance(op.core_op, Dot) and is_shared and None not in stack.type.shape[1:]):
        return reapply(node, inputs)
    matrix = matrix.squeeze(tuple(range(matrix.ndim - 2)))
    product = pt.dot(stack.reshape((-1, stack.type.shape[-1])), matrix)
    product = product.reshape((*lengths(stack)[:-1], lengths(matrix)[-1]))
    return [with_shape(product, node.outputs[0].type.shape)]


def _rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    if all(isinstance(operand, Constant) for operand in inputs):
        return fold_node(reapply(node, inputs))
    return lower_node(node.op, node, inputs)


def _is_long(terms: Sequence[TensorVariable]) -> bool:
    """Whether a sum and its gradient would fuse the arithmetic of several features into one loop.

    Such a loop compiles slowly, and NumPy refuses one of more than 32 operands.
    """
    fusing = [term for term in terms if term.dtype == "float64" and _ends_elementwise(term)]
    return len(fusing) > 2 or len(terms) > 8


def _ends_elementwise(term: Variable) -> bool:
    while term.owner and only_rearranges(term.owner.op):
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
