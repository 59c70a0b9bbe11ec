"""Give a graph a leading axis: states of a latent, classes, rows, or posterior draws."""

from collections.abc import Mapping, Sequence
from functools import singledispatch

import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import working_axis
from pymc_discpost.graph.edit import constant, elementwise_on, reapply, rebuild, with_shape
from pymc_discpost.graph.nodes import (
    at_rank,
    lengths,
    output_of,
    reshaped,
    shared_number,
    shuffled,
    spread,
)


def batch(output: Variable, replacements: Mapping[Variable, Variable]) -> TensorVariable:
    """The graph with a leading axis, of length 1 unless the result varies along it."""
    return batch_all([output], replacements)[0]


def batch_all(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[TensorVariable]:
    """Several graphs with a leading axis, which each replacement has.

    Beyond `vectorize_graph`, this keeps indexing a single lookup and keeps every static shape,
    on which broadcasting relies.
    """
    length = next((new.type.shape[0] for new in replacements.values()), 1)

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        if list(map(_rank, inputs)) == list(map(_rank, node.inputs)):
            return reapply(node, inputs)
        return [
            with_shape(new, (length if new.type.shape[0] != 1 else 1, *old.type.shape))
            if _rank(new) > _rank(old)
            else new
            for new, old in zip(batch_node(node.op, node, inputs), node.outputs, strict=True)
        ]

    results = rebuild(outputs, dict(replacements), rule)
    return [at_rank(new, old.ndim + 1) for new, old in zip(results, outputs, strict=True)]


def batch_last(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[TensorVariable]:
    """As `batch_all`, but the new axis is the last. A long axis there vectorises far better."""

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        op = node.op
        grown = [_rank(new) > _rank(old) for new, old in zip(inputs, node.inputs, strict=True)]
        pairs = list(zip(inputs, grown, strict=True))
        if not any(grown):
            return reapply(node, inputs)
        if isinstance(op, Elemwise | ViewOp):
            return op.make_node(*(x if is_grown else x[..., None] for x, is_grown in pairs)).outputs
        if isinstance(op, DimShuffle):
            return [inputs[0].dimshuffle(*op.new_order, op.input_ndim)]
        if isinstance(op, CAReduce) and op.axis is not None:
            return op.make_node(*inputs).outputs
        leading = [pt.moveaxis(x, -1, 0) if is_grown else x for x, is_grown in pairs]
        # The first replacement says how long the axis is.
        longest_first = sorted(
            zip(node.inputs, leading, grown, strict=True),
            key=lambda entry: not entry[2] or entry[1].type.shape[0] == 1,
        )
        results = batch_all(node.outputs, {old: new for old, new, _ in longest_first})
        return [pt.moveaxis(x, 0, -1) for x in results]

    results = rebuild(outputs, dict(replacements), rule)
    return [
        new if new.ndim > old.ndim else new[..., None]
        for new, old in zip(results, outputs, strict=True)
    ]


def _rank(variable: Variable) -> int:
    return getattr(variable.type, "ndim", 0)


@singledispatch
def batch_node(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The rule of one op: its outputs, where some of the `inputs` have gained a leading axis."""
    # On fresh inputs, so that vectorising stops at this node.
    dummies = [old if isinstance(old, Constant) else old.type() for old in node.inputs]
    replacements = {d: new for d, new in zip(dummies, inputs, strict=True) if d is not new}
    return vectorize_graph(node.clone_with_new_inputs(dummies).outputs, replacements)


@batch_node.register(ViewOp)
def _view(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return op.make_node(*inputs).outputs


@batch_node.register(Elemwise)
def _elementwise(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    rank = node.outputs[0].type.ndim
    inputs = [x if x.type.ndim > rank else _with_leading_axis(x) for x in inputs]
    return elementwise_on(node, inputs) or op.make_node(*inputs).outputs


@batch_node.register(DimShuffle)
def _transpose(op: DimShuffle, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return [shuffled(inputs[0], (0, *(a if a == "x" else a + 1 for a in op.new_order)))]


def _with_leading_axis(tensor: TensorVariable) -> TensorVariable:
    if isinstance(tensor, Constant):
        data = tensor.data[None]
        return shared_number(data) if data.size == 1 else constant(data)
    return at_rank(tensor, tensor.type.ndim + 1)


@batch_node.register(CAReduce)
def _reduction(op: CAReduce, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    [result] = node.outputs
    axes = range(node.inputs[0].ndim) if op.axis is None else op.axis
    shape = (inputs[0].type.shape[0], *result.type.shape)
    return [output_of(op.clone(axis=tuple(a + 1 for a in axes)), inputs, result.dtype, shape)]


@batch_node.register(SpecifyShape)
def _known_shape(op: SpecifyShape, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return inputs[:1]


@batch_node.register(Shape | Shape_i)
def _shape(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return [Shape_i(op.i + 1)(*inputs) if isinstance(op, Shape_i) else inputs[0].shape[1:]]


@batch_node.register(Reshape | Alloc)
def _new_shape(op: Op, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    first, *sizes = inputs
    static = node.outputs[0].type.shape
    is_fixed = all(new.ndim == old.ndim for new, old in zip(sizes, node.inputs[1:], strict=True))
    if None in static and not is_fixed:
        return batch_node.dispatch(object)(op, node, inputs)
    sizes = sizes[0] if isinstance(op, Reshape) else sizes
    shape = [lengths(first)[0], *(sizes[a] if n is None else n for a, n in enumerate(static))]
    if isinstance(op, Reshape):
        return [reshaped(first, shape)]
    return [spread(pt.expand_dims(first, tuple(range(1, 1 + len(shape) - first.ndim))), shape)]


@batch_node.register(Join)
def _join(op: Join, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    rank = node.outputs[0].ndim
    parts = [new for new, old in zip(inputs, node.inputs, strict=True) if old.ndim == rank]
    parts = [pt.atleast_Nd(part, n=rank + 1) for part in parts]
    length = next((lengths(part)[0] for part in parts if part.type.shape[0] != 1), None)
    if length is not None:
        parts = [spread(x, [length, *lengths(x)[1:]]) if x.type.shape[0] == 1 else x for x in parts]
    return [pt.concatenate(parts, axis=working_axis(node) + 1)]


def stack_of(placeholder: Variable, length: int | None = None) -> TensorVariable:
    """A placeholder for this many of these, or for any number."""
    shape = (length, *placeholder.type.shape)
    return pt.tensor(placeholder.name, dtype=placeholder.dtype, shape=shape)
