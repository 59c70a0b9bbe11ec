"""Which axes of an op's inputs become an axis of its output, part for part.

An axis is split into `n` equal parts. It is *linked* when part i of the output needs only
part i of the linked inputs, and the whole of the others. With rows as the parts, following
links through a graph proves that its rows are independent.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from math import prod
from typing import TypeVar

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, ExtractDiag, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.subtensor import IncSubtensor, Subtensor
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import index_tuple, working_axis
from pymc_discpost.graph.nodes import lengths

# For each input, its axis; None for an input that is needed whole.
Links = list[int | None]
Stackable = TypeVar("Stackable", np.ndarray, TensorVariable)


@dataclass(frozen=True)
class OutputAxis:
    """An axis of a node's output, split into `n` parts."""

    node: Apply
    axis: int
    n: int

    def aligned(self, operand: Variable, position: int) -> int | None:
        """That axis of the operand, unless it is only broadcast."""
        shape = getattr(operand.type, "shape", ())
        length = self.node.outputs[0].type.shape
        is_as_long = 0 <= position < len(shape) and shape[position] == length[self.axis]
        return position if is_as_long else None

    def by_broadcasting(self) -> Links:
        behind = self.node.outputs[0].ndim - self.axis
        return [self.aligned(x, getattr(x.type, "ndim", 0) - behind) for x in self.node.inputs]

    def first_only(self, position: int | None) -> Links:
        return [position] + [None] * (len(self.node.inputs) - 1)


def links(node: Apply, axis: int, n: int) -> Links | None:
    """The input axes behind an output axis; None if the op mixes the parts, or is unknown."""
    length = node.outputs[0].type.shape[axis]
    return None if length is None or length % n else op_links(node.op, OutputAxis(node, axis, n))


@singledispatch
def op_links(op: Op, output: OutputAxis) -> Links | None:
    """The rule of one op for `links`."""
    return None


def has_links(op: Op) -> bool:
    """Whether a rule is registered for this op."""
    return op_links.dispatch(type(op)) is not op_links.dispatch(object)


@op_links.register(Elemwise | ViewOp | SpecifyShape | Alloc)
def _keeping_the_shape(op: Op, output: OutputAxis) -> Links:
    return output.by_broadcasting()


@op_links.register(CumOp | Join | SortOp | ArgSortOp)
def _along_one_axis(op: Op, output: OutputAxis) -> Links | None:
    return None if working_axis(output.node) == output.axis else output.by_broadcasting()


@op_links.register(DimShuffle)
def _transpose(op: DimShuffle, output: OutputAxis) -> Links:
    return [None if op.new_order[output.axis] == "x" else op.new_order[output.axis]]


@op_links.register(CAReduce | Argmax)
def _reduction(op: CAReduce, output: OutputAxis) -> Links:
    return [[a for a in range(output.node.inputs[0].ndim) if a not in op.axis][output.axis]]


@op_links.register(ExtractDiag)
def _diagonal(op: ExtractDiag, output: OutputAxis) -> Links | None:
    kept = [a for a in range(output.node.inputs[0].ndim) if a not in (op.axis1, op.axis2)]
    return [kept[output.axis]] if output.axis < len(kept) else None


@op_links.register(Reshape)
def _reshape(op: Reshape, output: OutputAxis) -> Links | None:
    node = output.node
    shape = output.node.inputs[0].type.shape
    before = prod(node.outputs[0].type.shape[: output.axis])
    matches = [a for a, m in enumerate(shape) if prod(shape[:a]) == before and m % output.n == 0]
    return output.first_only(matches[0]) if matches else None


@op_links.register(Subtensor | IncSubtensor)
def _slicing(op: Op, output: OutputAxis) -> Links | None:
    operands = output.node.inputs
    axis = output.axis
    is_read = isinstance(op, Subtensor)
    entries = index_tuple(op, operands[1 if is_read else 2 :])
    entries += (slice(None),) * (operands[0].ndim - len(entries))
    sliced = [a for a, entry in enumerate(entries) if isinstance(entry, slice)]
    source = sliced[axis] if is_read else axis
    if source not in sliced or entries[source] != slice(None):
        return None
    result = output.first_only(source)
    if not is_read:
        result[1] = output.aligned(operands[1], sliced.index(axis) - len(sliced) + operands[1].ndim)
    return result


@op_links.register(Dot)
def _product(op: Dot, output: OutputAxis) -> Links:
    left, right = output.node.inputs
    is_left = left.ndim > 1 and output.axis == left.ndim - 2
    return [output.axis, None] if is_left else [None, right.ndim - 1]


@op_links.register(Blockwise)
def _stacked(op: Blockwise, output: OutputAxis) -> Links | None:
    if output.axis < op.batch_ndim(output.node):
        return [output.aligned(operand, output.axis) for operand in output.node.inputs]
    return _product(op.core_op, output) if isinstance(op.core_op, Dot) else None


def follow(node: Apply, known: Mapping[Variable, int], n: int) -> tuple[int, Links] | None:
    """The output axis that continues the known axes of the inputs, with its links."""
    wanted = {i: known[operand] for i, operand in enumerate(node.inputs) if operand in known}
    for axis in range(getattr(node.outputs[0].type, "ndim", 0)):
        found = links(node, axis, n)
        if found is not None and all(found[i] == source for i, source in wanted.items()):
            return axis, found
    return None


def carriers(outputs: Sequence[Variable], source: Variable, axis: int) -> dict[Variable, int]:
    """The tensors that carry this axis of `source` on, cell for cell, each with its own axis."""
    n = source.type.shape[axis]
    known = {source: axis}
    mixed = set()
    for node in toposort(outputs, blockers=[source]):
        if any(operand in mixed for operand in node.inputs):
            mixed.update(node.outputs)
        elif any(operand in known for operand in node.inputs):
            if followed := follow(node, known, n):
                known |= dict.fromkeys(node.outputs, followed[0])
            else:
                mixed.update(node.outputs)
    return {tensor: along for tensor, along in known.items() if tensor.type.shape[along] == n}


def origins(variable: Variable, axis: int) -> Iterator[tuple[Variable, int]]:
    """The tensors, with their axes, from which this axis comes."""
    n = variable.type.shape[axis]
    seen = set()
    stack = [(variable, axis)]
    while stack:
        tensor, along = entry = stack.pop()
        if entry not in seen:
            seen.add(entry)
            yield entry
            if tensor.owner and (found := links(tensor.owner, along, n)):
                pairs = zip(tensor.owner.inputs, found, strict=True)
                stack.extend((operand, source) for operand, source in pairs if source is not None)


def rows_first(array: Stackable, axis: int, block: int) -> Stackable:
    """An array or tensor as a stack of one-row arrays, each with `block` cells along `axis`."""
    symbolic = isinstance(array, Variable)
    library = pt if symbolic else np
    if block == 1:
        return library.expand_dims(library.moveaxis(array, axis, 0), axis + 1)
    shape = lengths(array) if symbolic else list(array.shape)
    shape[axis : axis + 1] = [shape[axis] // block, block]
    return library.moveaxis(array.reshape(shape), axis, 0)
