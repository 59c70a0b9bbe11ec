"""Undo the sums in a log density, so that each cell reads as few cells of a chain as it can."""

from collections.abc import Iterator
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.dependence import Dependence
from pymc_discpost.graph.edit import is_filled_with, scalar_op_name, unexpanded
from pymc_discpost.graph.ops.named import Named


def addends(term: TensorVariable, dependence: Dependence) -> list[TensorVariable]:
    """Tensors whose cells add up to the term's. It stays whole unless they are narrower."""
    width = dependence.width(term)
    if width <= 1 or term.owner is None:
        return [term]
    parts = list(_parts(term, dependence))
    return parts if parts and max(map(dependence.width, parts)) < width else [term]


def _parts(term: TensorVariable, dependence: Dependence) -> Iterator[TensorVariable]:
    op = term.owner.op
    operands = term.owner.inputs
    name = scalar_op_name(term)

    def of(operand: TensorVariable, sign: int = 1) -> list[TensorVariable]:
        """The addends of an operand, which counts once for each cell to which it is broadcast."""
        factor = sign * prod(term.type.shape) // prod(operand.type.shape)
        return [x if factor == 1 else factor * x for x in addends(operand, dependence)]

    if isinstance(op, Sum | DimShuffle | Reshape | SpecifyShape | Named):
        yield from addends(operands[0], dependence)
    elif isinstance(op, Join | MakeVector):
        pieces = [x for x in operands if x.ndim or isinstance(op, MakeVector)]
        yield from (x for piece in pieces for x in addends(piece, dependence))
    elif isinstance(op, Alloc) or (name == "Cast" and term.dtype.startswith("float")):
        yield from of(operands[0])
    elif name in ("Add", "Sub", "Neg"):
        for position, operand in enumerate(operands):
            yield from of(operand, -1 if name == "Neg" or (name == "Sub" and position) else 1)
    elif name == "Mul" and len(operands) == 2:
        factor, other = sorted(operands, key=dependence.width)
        if _is_one_number(factor, dependence):
            yield from (factor.squeeze() * x for x in of(other))
    elif name == "TrueDiv" and _is_one_number(operands[1], dependence):
        yield from (x / operands[1].squeeze() for x in of(operands[0]))
    elif name == "Switch":
        condition, chosen, otherwise = operands
        if _is_guard(condition, chosen):
            yield from of(condition.owner.inputs[0])
        elif _is_one_number(condition, dependence):
            yield from (pt.switch(condition.squeeze(), x, 0.0) for x in of(chosen))
            yield from (pt.switch(condition.squeeze(), 0.0, x) for x in of(otherwise))
        elif _is_impossible(otherwise):
            # Where a check fails, what it guards may be NaN.
            yield from (pt.switch(pt.isnan(x), -np.inf, x) for x in of(chosen))
            yield from (pt.switch(x, 0.0, -np.inf) for x in _conjuncts(condition))


def _is_one_number(x: TensorVariable, dependence: Dependence) -> bool:
    return prod(x.type.shape) == 1 and not dependence.width(x)


def _is_impossible(x: TensorVariable) -> bool:
    return is_filled_with(unexpanded(x), -np.inf)


def _is_guard(condition: TensorVariable, chosen: TensorVariable) -> bool:
    """Whether this is a switch of `guard`, whose value is that of the density that it tests."""
    is_test = scalar_op_name(condition) == "EQ" and _is_impossible(condition.owner.inputs[1])
    return is_test and _is_impossible(chosen)


def _conjuncts(condition: TensorVariable) -> Iterator[TensorVariable]:
    op = condition.owner.op if condition.owner else None
    is_and = scalar_op_name(condition) == "AND" and condition.dtype == "bool"
    if isinstance(op, All | DimShuffle) or is_and:
        yield from (x for operand in condition.owner.inputs for x in _conjuncts(operand))
    else:
        yield condition
