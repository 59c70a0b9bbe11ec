"""The one form of integer indexing that the analysis has to understand."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.tensor import TensorLike
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import advanced_index
from pymc_discpost.graph.axes import Links, OutputAxis, op_links
from pymc_discpost.graph.batch import batch_node
from pymc_discpost.graph.edit import broadcast_shape, constant, only_rearranges, with_shape
from pymc_discpost.graph.lower import lower_node
from pymc_discpost.graph.nodes import at_rank, lengths, moved, tensor_type


class Gather(Op):
    """``base[i, j, ...]`` on the leading axes, with integer indices of equal rank.

    PyTensor vectorises indexing by looping. This op is batched into a single lookup instead,
    and `lower` turns it back into ordinary indexing before anything is compiled.
    """

    __props__ = ()

    def make_node(self, base: TensorVariable, *indices: TensorVariable) -> Apply:
        shape = broadcast_shape(x.type.shape for x in indices) + base.type.shape[len(indices) :]
        return Apply(self, [base, *indices], [tensor_type(base.dtype, shape)()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = np.asarray(inputs[0][tuple(inputs[1:])])


def gather(base: TensorLike, *indices: TensorLike) -> TensorVariable:
    """Index the leading axes of `base`, broadcasting the indices against each other."""
    tensors = [pt.as_tensor(index) for index in indices]
    rank = max(index.ndim for index in tensors)
    return Gather()(pt.as_tensor(base), *(at_rank(index, rank) for index in tensors))


def pick(options: TensorVariable, index: TensorVariable) -> TensorVariable:
    """For each cell of `index`, that entry of the last axis of `options`."""
    options = pt.atleast_Nd(options, n=index.ndim + 1)
    cells = np.indices(options.type.shape[:-1], sparse=True)
    return gather(options, *cells, index)


only_rearranges.register(Gather, lambda op: True)


@op_links.register(Gather)
def _links(op: Gather, output: OutputAxis) -> Links:
    indices = output.node.inputs[1:]
    axis = output.axis
    if axis >= indices[0].ndim:
        return output.first_only(axis - indices[0].ndim + len(indices))
    identity = identity_index(output.node, axis, output.n)
    return [
        identity,
        *(None if a == identity else output.aligned(i, axis) for a, i in enumerate(indices)),
    ]


def identity_index(node: Apply, axis: int, n: int) -> int | None:
    """The index, like the first in ``a[arange(n), c]``, that keeps the `n` parts in place."""
    base, *indices = node.inputs
    length = node.outputs[0].type.shape[axis]
    for position, index in enumerate(indices):
        size = base.type.shape[position]
        if isinstance(index, Constant) and size in (n, length) and index.data.shape[axis] == length:
            expected = np.arange(length) * size // length
            if np.all(np.moveaxis(index.data, axis, -1) == expected):
                return position
    return None


@batch_node.register(Gather)
def _batch(op: Gather, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    base, *indices = inputs
    rank = node.inputs[1].ndim
    if base.ndim == node.inputs[0].ndim:
        return [gather(base, *indices)]
    if all(index.ndim == rank for index in indices):
        return [moved(gather(moved(base, 0, len(indices)), *indices), rank, 0)]
    n = lengths(base)[0]
    positions = constant(range(n), "int64") if isinstance(n, int) else pt.arange(n)
    return [gather(base, pt.shape_padright(positions, rank), *indices)]


@lower_node.register(Gather)
def _lower(op: Gather, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    return [with_shape(_index(*inputs), node.outputs[0].type.shape)]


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
    return advanced_index(base, indices)
