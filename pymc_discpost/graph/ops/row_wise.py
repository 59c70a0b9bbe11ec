"""An op that has no rules, but is known to treat each row apart, applied to a stack of rows."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch_node
from pymc_discpost.graph.edit import substitute, with_shape
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower_node
from pymc_discpost.graph.nodes import lengths, spread


class RowWise(Op):
    """The graph `result` of `operands`, for one row, under any number of leading axes.

    Rows, classes and states are all passed to the graph as if they were further rows, so its cost
    is linear in them.

    Parameters
    ----------
    sources, axis
        The row axis of each operand that has one, and that of the result.
    shape
        The result's shape for one row.
    chunk
        The number of rows that the graph must be given at once, if its shapes are tied to one.
    """

    def __init__(
        self,
        result: TensorVariable,
        operands: Sequence[Variable],
        sources: Sequence[int | None],
        axis: int,
        shape: tuple[int, ...],
        chunk: int | None,
    ) -> None:
        self.result = result
        self.operands = operands
        self.sources = sources
        self.axis = axis
        self.shape = shape
        self.chunk = chunk

    def make_node(self, *inputs: TensorVariable) -> Apply:
        pairs = list(zip(inputs, self.operands, strict=True))
        depth = max(x.ndim - operand.ndim for x, operand in pairs)
        padded = [pt.atleast_Nd(x, n=depth + operand.ndim) for x, operand in pairs]
        leading = [_longest(padded, axis).type.shape[axis] for axis in range(depth)]
        return Apply(
            self, padded, [pt.tensor(dtype=self.result.dtype, shape=(*leading, *self.shape))]
        )

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        placeholders, graph = _expanded_for(self, tuple(x.type for x in node.inputs))
        outputs[0][0] = Interpreter(dict(zip(placeholders, inputs, strict=True)))(graph)

    def expanded(self, inputs: Sequence[TensorVariable]) -> TensorVariable:
        """The same in PyTensor's own ops."""
        depth = inputs[0].ndim - self.operands[0].ndim
        shared = [x for x, source in zip(inputs, self.sources, strict=True) if source is None]
        looped = [a for a in range(depth) if any(x.type.shape[a] != 1 for x in shared)]
        folded = [a for a in range(depth) if a not in looped]
        sizes = [lengths(_longest(inputs, axis))[axis] for axis in folded]
        count = prod(sizes)
        loops = len(looped)
        chunks = [(count + self.chunk - 1) // self.chunk, self.chunk] if self.chunk else []

        def prepared(x: TensorVariable, source: int | None) -> TensorVariable:
            x = x.transpose(*looped, *folded, *range(depth, x.ndim))
            if source is None:
                x = x.squeeze(tuple(range(loops, depth)))
                return pt.expand_dims(x, loops) if chunks else x
            x = x.squeeze(depth + source)
            before = lengths(x)[:loops]
            after = lengths(x)[depth:]
            x = spread(x, [*before, *sizes, *after]).reshape([*before, count, *after])
            if chunks:
                x = pt.take(x, pt.arange(prod(chunks)) % count, loops)
                x = x.reshape([*before, *chunks, *after])
            return pt.moveaxis(x, loops + bool(chunks), loops + bool(chunks) + source)

        new = dict(zip(self.operands, map(prepared, inputs, self.sources), strict=True))
        result = (
            vectorize_graph(self.result, new) if looped or chunks else substitute(self.result, new)
        )
        result = pt.moveaxis(result, loops + bool(chunks) + self.axis, loops + bool(chunks))
        before = lengths(result)[:loops]
        if chunks:
            result = result.reshape([*before, prod(chunks), -1])[..., :count, :]
        result = result.reshape([*before, *sizes, *self.shape])
        return pt.moveaxis(result, range(depth), looped + folded)


def _longest(inputs: Sequence[TensorVariable], axis: int) -> TensorVariable:
    return next((x for x in inputs if x.type.shape[axis] != 1), inputs[0])


@lru_cache(maxsize=32)
def _expanded_for(op: RowWise, types: tuple[TensorType, ...]) -> tuple[list, TensorVariable]:
    placeholders = [kind() for kind in types]
    return placeholders, op.expanded(placeholders)


@batch_node.register(RowWise)
def _batch(op: RowWise, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return op.make_node(*inputs).outputs


@lower_node.register(RowWise)
def _lower(op: RowWise, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return [with_shape(op.expanded(inputs), node.outputs[0].type.shape)]
