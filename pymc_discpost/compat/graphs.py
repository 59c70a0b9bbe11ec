"""The internals of PyMC's models and of PyTensor's graphs."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant
from pytensor.tensor import subtensor
from pytensor.tensor.type_other import NoneTypeT, SliceType

_EIGH = pt.linalg.eigh(pt.dmatrix())[0].owner.op
Eigh: Any = type(getattr(_EIGH, "core_op", _EIGH))


def _subtensor_ops(*names: str) -> tuple[type, ...]:
    return tuple(getattr(subtensor, name) for name in names if hasattr(subtensor, name))


INDEXING_OPS = _subtensor_ops("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
SCATTER_OPS = _subtensor_ops("AdvancedIncSubtensor", "AdvancedIncSubtensor1")


def index_tuple(op: Any, index_inputs: list) -> tuple:
    """The tuple between the brackets of an indexing op."""
    if hasattr(op, "idx_list"):
        return tuple(subtensor.indices_from_subtensor(index_inputs, op.idx_list))

    def entry(index: Any) -> Any:
        if isinstance(index.type, NoneTypeT):
            return None
        if not isinstance(index.type, SliceType):
            return index
        if isinstance(index, Constant):
            return index.data
        return slice(*map(entry, index.owner.inputs))

    return tuple(map(entry, index_inputs))


def working_axis(node: Apply) -> int:
    """The axis along which a Join or a sort works: a property of the op, or one of its inputs."""
    axis = getattr(node.op, "axis", None)
    if axis is None:
        axis = next(operand for operand in node.inputs if operand.type.ndim == 0).data
    return int(axis) % node.outputs[0].type.ndim
