"""Shapes as constants."""

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.variable import TensorConstant

from pymc_discpost.graph.edit import constant
from pymc_discpost.graph.interpret import Interpreter


def folded_shape(
    node: Apply, operands: list[Variable], interpret: Interpreter
) -> TensorConstant | None:
    """What a node that reads a shape gives for these operands; None for any other node."""
    if not isinstance(node.op, Shape | Shape_i):
        return None
    shape = operands[0].type.shape
    shape = np.shape(interpret(operands[0])) if None in shape else shape
    return constant(shape[node.op.i] if isinstance(node.op, Shape_i) else shape, "int64")
