"""Prove that a graph is affine or quadratic in some of its inputs, and take it apart if so."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import singledispatch
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import IncSubtensor
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import working_axis
from pymc_discpost.graph.edit import (
    broadcast_to,
    constant,
    is_filled_with,
    only_rearranges,
    scalar_op_name,
    unexpanded,
)

# For each input of a node: its linear part, or None if it does not depend on the sources.
Parts = list[TensorVariable | None]
_SOLVERS = ("CholeskySolve", "Solve", "SolveTriangular")


class NotQuadratic(Exception):
    """The graph does not show the form that was asked for."""


def linear_parts(
    outputs: Sequence[Variable], sources: Collection[Variable]
) -> dict[Variable, TensorVariable | None]:
    """For each tensor that reads the sources: itself less its value at 0; None if not affine."""
    found: dict[Variable, TensorVariable | None] = {source: source for source in sources}
    for node in toposort(outputs, blockers=list(sources)):
        varying = [found[operand] for operand in node.inputs if operand in found]
        if varying:
            is_affine = len(node.outputs) == 1 and all(part is not None for part in varying)
            part = (
                _linear(node.op, node, [found.get(x) for x in node.inputs]) if is_affine else None
            )
            found |= dict.fromkeys(node.outputs, part)
    return found


@singledispatch
def _linear(op: Op, node: Apply, parts: Parts) -> TensorVariable | None:
    is_linear = only_rearranges(op) or isinstance(op, Sum | ViewOp)
    is_linear |= isinstance(op, CumOp) and op.mode == "add"
    return _in_one(node, parts, [0]) if is_linear else None


def _in_one(node: Apply, parts: Parts, allowed: Collection[int]) -> TensorVariable | None:
    """For an op that is linear in any one of the `allowed` inputs."""
    varying = [position for position, part in enumerate(parts) if part is not None]
    if len(varying) > 1 or varying[0] not in allowed:
        return None
    inputs = [old if part is None else part for part, old in zip(parts, node.inputs, strict=True)]
    return node.clone_with_new_inputs(inputs, strict=False).outputs[0]


@_linear.register(Elemwise)
def _elementwise(op: Elemwise, node: Apply, parts: Parts) -> TensorVariable | None:
    output = node.outputs[0]
    name = scalar_op_name(node.outputs[0])
    if not output.dtype.startswith("float") or None in output.type.shape:
        return None
    if name in ("Add", "Sub"):
        signed = [-x if name == "Sub" and i else x for i, x in enumerate(parts) if x is not None]
        return broadcast_to(pt.add(*signed), output.type.shape)
    if name == "Second":  # It reads only the shape of its first input.
        return broadcast_to(constant(0.0) if parts[1] is None else parts[1], output.type.shape)
    if name == "Switch" and parts[0] is None:
        chosen = pt.switch(node.inputs[0], *(0.0 if x is None else x for x in parts[1:]))
        return broadcast_to(chosen, output.type.shape)
    allowed = {"Mul": range(len(parts)), "TrueDiv": [0], "Neg": [0], "Cast": [0], "Identity": [0]}
    return _in_one(node, parts, allowed.get(name or "", ()))


@_linear.register(Dot | Blockwise)
def _product(op: Op, node: Apply, parts: Parts) -> TensorVariable | None:
    core = getattr(op, "core_op", op)
    return _in_one(
        node, parts, [0, 1] if isinstance(core, Dot) else [1] * (type(core).__name__ in _SOLVERS)
    )


@_linear.register(Join | IncSubtensor)
def _assembled(op: Op, node: Apply, parts: Parts) -> TensorVariable | None:
    rank = node.outputs[0].ndim
    pieces = [
        i for i, x in enumerate(node.inputs) if (x.ndim == rank if isinstance(op, Join) else i < 2)
    ]
    inputs = list(node.inputs)
    for i in pieces:
        inputs[i] = constant(np.zeros(inputs[i].type.shape)) if parts[i] is None else parts[i]
    return op(*inputs)


@dataclass(frozen=True)
class Monomial:
    """The sum of `weight` × `base` ** `power`, where `base` is affine with the `linear` part.

    `sign` is that of all the weights, or 0 if it is not known.
    """

    weight: TensorVariable
    base: TensorVariable
    linear: TensorVariable
    power: int
    sign: int


def monomials(term: TensorVariable, sources: Collection[Variable]) -> list[Monomial]:
    """The sum of a term's cells, less a constant, as first and second powers of affine tensors."""
    linear = linear_parts([term], sources)

    def walk(x: TensorVariable, weight: TensorVariable, sign: int) -> Iterator[Monomial]:
        if x not in linear:
            return
        base = _squared(x)
        if linear[x] is not None:
            yield Monomial(weight, x, linear[x], 1, sign)
        elif base is not None and linear[base] is not None:
            yield Monomial(weight, base, linear[base], 2, sign)
        else:
            for operand, operand_weight, factor in _spread(x.owner.op, x.owner, weight, linear):
                yield from walk(operand, operand_weight, sign * factor)

    return list(walk(term, constant(np.ones([1] * term.ndim)), 1))


def _squared(x: TensorVariable) -> TensorVariable | None:
    name = scalar_op_name(x)
    operands = x.owner.inputs if x.owner else []
    is_square = name == "Sqr" or (name == "Pow" and is_filled_with(unexpanded(operands[1]), 2))
    is_square |= name == "Mul" and len(operands) == 2 and operands[0] is operands[1]
    return operands[0] if is_square and operands[0].type.shape == x.type.shape else None


# An input, the weight of its cells in the sum of all the output's, and the sign that it gained.
Weighted = Iterator[tuple[TensorVariable, TensorVariable, int]]


@singledispatch
def _spread(op: Op, node: Apply, weight: TensorVariable, varying: Collection[Variable]) -> Weighted:
    """Pass the weights of an output's cells back through an op that is linear."""
    raise NotQuadratic


@_spread.register(Elemwise)
def _back_elementwise(
    op: Op, node: Apply, weight: TensorVariable, varying: Collection[Variable]
) -> Weighted:
    name = scalar_op_name(node.outputs[0])
    operands = node.inputs
    others = [x for x in operands if x not in varying]
    for position, operand in enumerate(operands):
        if operand not in varying:
            continue
        if name in ("Add", "Sub", "Neg", "Cast", "Identity"):
            sign = -1 if name == "Neg" or (name == "Sub" and position) else 1
            operand_weight = weight if sign > 0 else -weight
        elif name == "Switch" and operands[0] not in varying:
            operand_weight = pt.switch(
                operands[0], *((weight, 0.0) if position == 1 else (0.0, weight))
            )
            sign = 1
        elif len(others) == len(operands) - 1 and (
            name == "Mul" or (name == "TrueDiv" and not position)
        ):
            operand_weight = op(weight, *others)
            sign = prod(map(_sign, others))
        else:
            raise NotQuadratic
        yield operand, _summed_to(operand_weight, node.outputs[0], operand), sign


def _sign(x: Variable) -> int:
    signs = np.unique(np.sign(unexpanded(x).data) if isinstance(unexpanded(x), Constant) else 0)
    return int(signs[0]) if len(signs) == 1 else 0


def _summed_to(weight: TensorVariable, output: Variable, operand: Variable) -> TensorVariable:
    """An operand's cell has the weights of all those to which it is broadcast."""
    extra = output.ndim - operand.ndim
    for axis, (n, m) in enumerate(
        zip(output.type.shape, (1,) * extra + operand.type.shape, strict=True)
    ):
        if m == 1 != n:
            weight = weight * n if weight.type.shape[axis] == 1 else weight.sum(axis, keepdims=True)
    return weight.squeeze(tuple(range(extra))) if extra else weight


@_spread.register(Alloc | SpecifyShape | ViewOp)
def _back_broadcast(
    op: Op, node: Apply, weight: TensorVariable, varying: Collection[Variable]
) -> Weighted:
    yield node.inputs[0], _summed_to(weight, node.outputs[0], node.inputs[0]), 1


@_spread.register(Sum)
def _back_sum(
    op: Sum, node: Apply, weight: TensorVariable, varying: Collection[Variable]
) -> Weighted:
    axes = tuple(range(node.inputs[0].ndim)) if op.axis is None else op.axis
    yield node.inputs[0], pt.expand_dims(weight, axes), 1


@_spread.register(DimShuffle)
def _back_transpose(
    op: DimShuffle, node: Apply, weight: TensorVariable, varying: Collection[Variable]
) -> Weighted:
    order = [op.new_order.index(a) if a in op.new_order else "x" for a in range(op.input_ndim)]
    yield node.inputs[0], weight.dimshuffle(order), 1


@_spread.register(Reshape)
def _back_reshape(
    op: Op, node: Apply, weight: TensorVariable, varying: Collection[Variable]
) -> Weighted:
    yield (
        node.inputs[0],
        broadcast_to(weight, node.outputs[0].type.shape).reshape(node.inputs[0].type.shape),
        1,
    )


@_spread.register(Join)
def _back_join(
    op: Op, node: Apply, weight: TensorVariable, varying: Collection[Variable]
) -> Weighted:
    axis = working_axis(node)
    start = 0
    for operand in (x for x in node.inputs if x.ndim == weight.ndim):
        span = slice(start, start := start + operand.type.shape[axis])
        is_uniform = weight.type.shape[axis] == 1
        yield operand, weight if is_uniform else weight[(slice(None),) * axis + (span,)], 1
