"""A `disconnected_grad` that is still there when the gradient is taken.

PyMC and nutpie simplify a density before they differentiate it, and that removes PyTensor's own.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.gradient import DisconnectedGrad, DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.basic import register_specialize
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import HasPullback, input_shapes
from pymc_discpost.graph.batch import batch_node
from pymc_discpost.graph.edit import is_filled_with, scalar_op_name
from pymc_discpost.graph.lower import lower_node


class NoGradient(HasPullback, TypeCastingOp):
    """The identity, through which no gradient flows."""

    def make_node(self, value: Variable) -> Apply:
        return Apply(self, [value], [value.type()])

    def infer_shape(self, *arguments: Sequence) -> Sequence:
        return input_shapes(arguments)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        return [DisconnectedType()()]


def no_gradient(value: TensorVariable) -> TensorVariable:
    """See `NoGradient`."""
    return NoGradient()(value)


@batch_node.register(NoGradient)
@lower_node.register(DisconnectedGrad)
def _apply(op: Op, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    return [no_gradient(*inputs)]


@lower_node.register(Elemwise)
def _test_of_impossibility(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """PyTensor sends zeros back through a comparison, and zero times an overflow is NaN."""
    if scalar_op_name(node.outputs[0]) == "EQ" and is_filled_with(inputs[1], -np.inf):
        inputs = [no_gradient(inputs[0]), inputs[1]]
    return lower_node.dispatch(object)(op, node, inputs)


@register_specialize
@node_rewriter([NoGradient])
def local_remove_no_gradient(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    """Drop the op when the graph is specialised, by which time its gradient has been taken."""
    return node.inputs
