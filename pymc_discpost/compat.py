"""What differs between PyMC 5 (PyTensor 2, ArviZ 0.x) and PyMC 6 (PyTensor 3, ArviZ 1.x)."""

from collections.abc import Mapping
from typing import Any

import arviz as az
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Apply, Constant
from pytensor.tensor import subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.type_other import NoneTypeT, SliceType
from pytensor.tensor.variable import TensorVariable

ARVIZ_0 = az.__version__.startswith("0.")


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


def eigh(matrices: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Eigenvalues and eigenvectors of a stack of symmetric matrices."""
    op = pt.linalg.eigh(pt.dmatrix())[0].owner.op
    if not isinstance(op, Blockwise):
        op = Blockwise(op, signature="(m,m)->(m),(m,m)")
    values, vectors = op(matrices)
    shape = matrices.type.shape
    return pt.specify_shape(values, shape[:-1]), pt.specify_shape(vectors, shape)


def make_trace(groups: Mapping[str, xr.Dataset]) -> Any:
    """The container that `pm.sample` returns, from one dataset for each group."""
    if ARVIZ_0:
        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def trace_group(trace: Any, name: str) -> xr.Dataset | None:
    """One group of a trace as a dataset, if the trace has it."""
    group = getattr(trace, name, None)
    return group.to_dataset() if isinstance(group, xr.DataTree) else group
