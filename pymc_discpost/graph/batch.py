"""Give a graph a leading axis: states of a latent, classes, rows, or posterior draws."""

from collections.abc import Mapping, Sequence

import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import constant, lengths, reapply, rebuild, with_shape
from pymc_discpost.graph.ops.contract import Contract, contract
from pymc_discpost.graph.ops.gather import Gather, gather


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
        if all(_rank(new) == _rank(old) for new, old in zip(inputs, node.inputs, strict=True)):
            return reapply(node, inputs)
        return [
            with_shape(new, (length if new.type.shape[0] != 1 else 1, *old.type.shape))
            if _rank(new) > _rank(old)
            else new
            for new, old in zip(_batch_node(node, inputs), node.outputs, strict=True)
        ]

    results = rebuild(outputs, dict(replacements), rule)
    return [pt.atleast_Nd(new, n=old.ndim + 1) for new, old in zip(results, outputs, strict=True)]


def _rank(variable: Variable) -> int:
    return variable.type.ndim if isinstance(variable.type, TensorType) else 0


def _batch_node(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    op, first, shape = node.op, inputs[0], getattr(node.outputs[0].type, "shape", (None,))
    if isinstance(op, Elemwise | ViewOp):
        return op.make_node(*inputs).outputs
    if isinstance(op, DimShuffle):
        return [first.dimshuffle(0, *(a if a == "x" else a + 1 for a in op.new_order))]
    if isinstance(op, Gather):
        return [_batch_gather(node, inputs)]
    if isinstance(op, Contract):
        behind = first.ndim - 1 if first.ndim == node.inputs[0].ndim else 0
        return [pt.moveaxis(contract(*inputs), behind, 0)]
    if isinstance(op, SpecifyShape):
        return [first]
    if isinstance(op, Reshape) and None not in shape:
        return [first.reshape([lengths(first)[0], *shape])]
    if isinstance(op, Alloc) and None not in shape:
        padded = pt.expand_dims(first, tuple(range(1, 2 + len(shape) - first.ndim)))
        return [pt.alloc(padded, lengths(first)[0], *shape)]
    # On fresh inputs, so that vectorising stops at this node.
    dummies = [old if isinstance(old, Constant) else old.type() for old in node.inputs]
    replacements = {d: new for d, new in zip(dummies, inputs, strict=True) if d is not new}
    return vectorize_graph(node.clone_with_new_inputs(dummies).outputs, replacements)


def _batch_gather(node: Apply, inputs: list[Variable]) -> TensorVariable:
    base, *indices = inputs
    rank = node.inputs[1].ndim
    if base.ndim == node.inputs[0].ndim:
        return gather(base, *indices)
    if all(index.ndim == rank for index in indices):
        return pt.moveaxis(gather(pt.moveaxis(base, 0, len(indices)), *indices), rank, 0)
    n = lengths(base)[0]
    own = constant(range(n), "int64") if isinstance(n, int) else pt.arange(n)
    return gather(base, pt.shape_padright(own, rank), *indices)
