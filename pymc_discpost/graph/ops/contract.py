"""The matrix product at the heart of every kernel."""

from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch_node
from pymc_discpost.graph.edit import with_shape
from pymc_discpost.graph.lower import lower_node
from pymc_discpost.graph.nodes import lengths


class Contract(Op):
    """Sum over the last axis of two tensors, keeping the other axes of first one, then the other.

    Statistics gain an axis for the rows, and coefficients gain axes for classes, latents and
    draws. However many they gain, this stays one matrix product. The statistics may be sparse.
    """

    __props__ = ()

    def make_node(self, statistics: TensorVariable, coefficients: TensorVariable) -> Apply:
        shape = statistics.type.shape[:-1] + coefficients.type.shape[:-1]
        return Apply(self, [statistics, coefficients], [pt.tensor(dtype="float64", shape=shape)])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        statistics, coefficients = inputs
        *kept, width = coefficients.shape
        product = statistics @ coefficients.reshape(prod(kept), width).T
        outputs[0][0] = np.asarray(product).reshape(*statistics.shape[:-1], *kept)


def contract(statistics: TensorVariable, coefficients: TensorVariable) -> TensorVariable:
    """See `Contract`."""
    return Contract()(statistics, coefficients)


@batch_node.register(Contract)
def _batch(op: Contract, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    behind = inputs[0].ndim - 1 if inputs[0].ndim == node.inputs[0].ndim else 0
    return [pt.moveaxis(contract(*inputs), behind, 0)]


@lower_node.register(Contract)
def _lower(op: Contract, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    return [with_shape(_as_dot(*inputs), node.outputs[0].type.shape)]


def _as_dot(statistics: Variable, coefficients: TensorVariable) -> TensorVariable:
    """`Contract` in PyTensor's own ops, for statistics that have the axis of the rows."""
    if statistics.ndim > 2:
        product = _as_dot(statistics.reshape((-1, statistics.type.shape[-1])), coefficients)
        return product.reshape((*lengths(statistics)[:-1], *coefficients.type.shape[:-1]))
    kept = coefficients.type.shape[:-1]
    long_axes = [axis for axis, n in enumerate(kept) if n != 1]
    unit_axes = [axis for axis, n in enumerate(kept) if n == 1]
    matrix = pt.atleast_2d(coefficients.squeeze(unit_axes))
    if len(long_axes) > 1:
        matrix = matrix.reshape((prod(kept), -1))
    if hasattr(statistics.type, "format"):
        from pytensor.sparse import structured_dot

        product = pt.specify_shape(structured_dot(statistics, matrix.T), (None, prod(kept)))
    else:
        product = pt.dot(statistics, matrix.T)
    if len(long_axes) != 1:
        product = product.reshape((-1, *(kept[axis] for axis in long_axes)))
    return pt.expand_dims(product, [axis + 1 for axis in unit_axes])
