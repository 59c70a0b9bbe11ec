"""Which axes of an op's inputs become an axis of its output, part for part.

An axis is split into `n` equal parts. It is *linked* when part i of the output needs only
part i of the linked inputs, and the whole of the others. With rows as the parts, following
links through a graph proves that its rows are independent.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, ExtractDiag, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.subtensor import IncSubtensor, Subtensor

from pymc_discpost.compat.graphs import index_tuple, working_axis
from pymc_discpost.graph.ops.gather import Gather

# For each input, its axis; None for an input that is needed whole.
Links = list[int | None]

_SHAPE_KEEPING = (Elemwise, ViewOp, SpecifyShape, Alloc)
_ALONG_ONE_AXIS = (CumOp, Join, SortOp, ArgSortOp)
_OTHERS = (Argmax, Blockwise, CAReduce, DimShuffle, Dot, ExtractDiag, Gather, Reshape)
KNOWN_OPS = (*_SHAPE_KEEPING, *_ALONG_ONE_AXIS, *_OTHERS, Subtensor, IncSubtensor)


def links(node: Apply, axis: int, n: int) -> Links | None:
    """The input axes behind an output axis; None if the op mixes the parts, or is unknown."""
    op, output = node.op, node.outputs[0]
    length = output.type.shape[axis]
    if length is None or length % n:
        return None

    def aligned(operand: Variable, position: int) -> int | None:
        shape = getattr(operand.type, "shape", ())
        return position if 0 <= position < len(shape) and shape[position] == length else None

    def broadcast(operand: Variable) -> int | None:
        return aligned(operand, axis - output.ndim + getattr(operand.type, "ndim", 0))

    def first_only(position: int | None) -> Links:
        return [position] + [None] * (len(node.inputs) - 1)

    first = node.inputs[0]
    if isinstance(op, _SHAPE_KEEPING):
        return [broadcast(operand) for operand in node.inputs]
    if isinstance(op, _ALONG_ONE_AXIS):
        return None if working_axis(node) == axis else list(map(broadcast, node.inputs))
    if isinstance(op, DimShuffle):
        return [None if op.new_order[axis] == "x" else op.new_order[axis]]
    if isinstance(op, CAReduce | Argmax):
        return [[a for a in range(first.ndim) if a not in op.axis][axis]]
    if isinstance(op, ExtractDiag):
        kept = [a for a in range(first.ndim) if a not in (op.axis1, op.axis2)]
        return [kept[axis]] if axis < len(kept) else None
    if isinstance(op, Reshape):
        before, shape = prod(output.type.shape[:axis]), first.type.shape
        matches = (a for a, m in enumerate(shape) if prod(shape[:a]) == before and m % n == 0)
        return next(map(first_only, matches), None)
    if isinstance(op, Subtensor | IncSubtensor):
        entries = index_tuple(op, node.inputs[1 if isinstance(op, Subtensor) else 2 :])
        entries += (slice(None),) * (first.ndim - len(entries))
        sliced = [a for a, entry in enumerate(entries) if isinstance(entry, slice)]
        source = sliced[axis] if isinstance(op, Subtensor) else axis
        if source not in sliced or entries[source] != slice(None):
            return None
        result = first_only(source)
        if isinstance(op, IncSubtensor):
            update = node.inputs[1]
            result[1] = aligned(update, sliced.index(axis) - len(sliced) + update.ndim)
        return result
    if isinstance(op, Gather):
        indices = node.inputs[1:]
        if axis >= indices[0].ndim:
            return first_only(axis - indices[0].ndim + len(indices))
        own = identity_index(node, axis, n)
        return [own, *(None if a == own else aligned(i, axis) for a, i in enumerate(indices))]
    if isinstance(op, Blockwise) and axis < op.batch_ndim(node):
        return [aligned(operand, axis) for operand in node.inputs]
    if isinstance(getattr(op, "core_op", op), Dot):
        is_left = first.ndim > 1 and axis == first.ndim - 2
        return [axis, None] if is_left else [None, node.inputs[1].ndim - 1]
    return None


def identity_index(node: Apply, axis: int, n: int) -> int | None:
    """The index of a `Gather`, like the first in ``a[arange(n), c]``, that keeps parts in place."""
    base, *indices = node.inputs
    length = node.outputs[0].type.shape[axis]
    for position, index in enumerate(indices):
        size = base.type.shape[position]
        if isinstance(index, Constant) and size in (n, length) and index.data.shape[axis] == length:
            expected = np.arange(length) * size // length
            if np.all(np.moveaxis(index.data, axis, -1) == expected):
                return position
    return None


def follow(node: Apply, known: Mapping[Variable, int], n: int) -> tuple[int, Links] | None:
    """The output axis that continues the known axes of the inputs, with its links."""
    wanted = {i: known[operand] for i, operand in enumerate(node.inputs) if operand in known}
    for axis in range(getattr(node.outputs[0].type, "ndim", 0)):
        found = links(node, axis, n)
        if found is not None and all(found[i] == source for i, source in wanted.items()):
            return axis, found
    return None


def carriers(outputs: Sequence[Variable], source: Variable, axis: int) -> dict[Variable, int]:
    """Each tensor whose cell i along some axis needs only cell i along this axis of `source`."""
    n, known, mixed = source.type.shape[axis], {source: axis}, set()
    for node in toposort(outputs, blockers=[source]):
        if any(operand in mixed for operand in node.inputs):
            mixed.update(node.outputs)
        elif any(operand in known for operand in node.inputs):
            if followed := follow(node, known, n):
                known |= dict.fromkeys(node.outputs, followed[0])
            else:
                mixed.update(node.outputs)
    return {tensor: own for tensor, own in known.items() if tensor.type.shape[own] == n}


def origins(variable: Variable, axis: int) -> Iterator[tuple[Variable, int]]:
    """The tensors, with their axes, from which this axis comes."""
    n, seen, stack = variable.type.shape[axis], set(), [(variable, axis)]
    while stack:
        tensor, own = entry = stack.pop()
        if entry not in seen:
            seen.add(entry)
            yield entry
            if tensor.owner and (found := links(tensor.owner, own, n)):
                pairs = zip(tensor.owner.inputs, found, strict=True)
                stack.extend((operand, source) for operand, source in pairs if source is not None)
