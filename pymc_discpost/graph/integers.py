"""Let a graph that was built on integers take fractions, wherever it only does arithmetic."""

from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.extra_ops import CumOp, SearchsortedOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i

from pymc_discpost.compat.graphs import IndexingOp
from pymc_discpost.graph.edit import only_rearranges, scalar_op_name

_ON_BITS = ("AND", "OR", "XOR", "Invert")
_ON_ANY_FIRST_INPUT = (
    IndexingOp | CAReduce | CheckAndRaise | CumOp | Shape | Shape_i | TypeCastingOp
)


def must_be_whole(node: Apply, inputs: list[Variable], *, inlines: bool = False) -> list[int]:
    """The positions of the inputs that have become floats, though the node needs its integers.

    With `inlines`, an op with an inner graph is about to be replaced by it, and needs nothing.
    """
    op = getattr(node.op, "core_op", node.op)
    name = scalar_op_name(node.outputs[0])
    if name is not None:
        is_cast = name == "Cast" and is_integer(node.outputs[0])
        start = 0 if is_cast or name in _ON_BITS else len(inputs)
    elif isinstance(op, Dot | Join | SearchsortedOp) or (inlines and isinstance(op, OpFromGraph)):
        start = len(inputs)
    else:
        start = int(only_rearranges(op) or isinstance(op, _ON_ANY_FIRST_INPUT))
    changed = (
        is_integer(a) and not is_integer(b) for a, b in zip(node.inputs, inputs, strict=True)
    )
    return [position for position, is_float in enumerate(changed) if is_float and position >= start]


def is_integer(variable: Variable) -> bool:
    """Whether this is a tensor of integers or booleans."""
    return getattr(variable.type, "dtype", "").startswith(("int", "uint", "bool"))
