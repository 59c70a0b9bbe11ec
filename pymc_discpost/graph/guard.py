"""Keep gradients finite where a row is impossible under some class.

Such a cell has weight zero in the sum over classes, but zero times an infinite derivative is
NaN. So its inputs are cut off from the gradient before they are used.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import (
    descendants,
    is_filled_with,
    reapply,
    rebuild,
    scalar_op_name,
    substitute,
)
from pymc_discpost.graph.stability import safe_log

# Finite inputs to these give a finite result, wherever the parameters are valid.
_TAME = {"Abs", "Add", "Cast", "Log1p", "Mul", "Neg", "Softplus", "Sqr", "Sub", "Switch", "TrueDiv"}
_ROUNDING = 1e-6
# A plain switch, but for a name that tells it from any in the model.
_GUARD = Elemwise(pt.switch.scalar_op, name="guard")


def guard(
    term: TensorVariable, value: Variable | None, unknowns: Collection[Variable], *, always: bool
) -> TensorVariable:
    """The same log density, with a zero gradient in the cells where it is -inf.

    This doubles the work, so unless `always`, it is done only if `value` and the `unknowns`
    meet in a comparison, an exponential or the like.
    """
    of_unknowns = descendants([term], unknowns)
    of_value = descendants([term], {value} - {None})
    needed = always or value is None or any(map(_can_overflow, of_unknowns & of_value))
    roots = {term} | {
        operand
        for node in toposort([term])
        for operand in node.inputs
        if scalar_op_name(node.outputs[0]) is None and _can_be_impossible(operand)
    }

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        old = node.outputs[0]
        name = scalar_op_name(node.outputs[0])
        if old not in of_unknowns or name is None:
            return reapply(node, inputs)
        if name == "Log" and scalar_op_name(inputs[0]) != "Switch":
            new = safe_log(inputs[0]).astype(old.dtype)
        elif name == "Log1p" and scalar_op_name(inputs[0]) == "Neg":
            inner = pt.log1p(pt.switch(inputs[0] > -1, inputs[0], 0.0))
            new = pt.switch(pt.eq(inputs[0], -1), -np.inf, inner)
            new = pt.switch(inputs[0] < -1, np.nan, new).astype(old.dtype)
        elif name == "Log1mexp":  # A log CDF can round to just above 0.
            inner = pt.log1mexp(pt.switch(inputs[0] < 0, inputs[0], -1.0))
            new = pt.switch(inputs[0] >= 0, -np.inf, inner).astype(old.dtype)
            new = pt.switch(inputs[0] < _ROUNDING, new, np.nan).astype(old.dtype)
        else:
            [new, *_] = outputs = reapply(node, inputs)
            if len(outputs) > 1:
                return outputs
        return [_cut_off(new, unknowns) if needed and old in roots else new]

    return rebuild([term], {}, rule)[0]


def unguarded(graph: TensorVariable) -> TensorVariable:
    """The same values, for half the work or less, where no gradient is needed."""

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        if node.op is _GUARD and scalar_op_name(inputs[0]) == "EQ":
            tested = inputs[0].owner.inputs[0]
            if tested.type == node.outputs[0].type:
                return [tested]
        return reapply(node, inputs)

    return rebuild([graph], {}, rule)[0]


def can_be_undefined(term: TensorVariable, value: Variable) -> bool:
    """Whether some real number in the place of `value` might not give a finite result."""
    return any(map(_can_overflow, descendants([term], [value])))


def _can_overflow(variable: Variable) -> bool:
    name = scalar_op_name(variable)
    if name == "Pow":
        return not is_filled_with(variable.owner.inputs[1], 2)
    return name is not None and name not in _TAME


def _region(root: Variable) -> tuple[list[Variable], list[Variable]]:
    """The elementwise operations that end in `root`, and their inputs."""
    inner: dict[Variable, None] = {}
    leaves: dict[Variable, None] = {}
    stack = [root]
    while stack:
        variable = stack.pop()
        if scalar_op_name(variable) is None:
            leaves[variable] = None
        elif variable not in inner:
            inner[variable] = None
            stack.extend(variable.owner.inputs)
    return list(inner), list(leaves)


def _can_be_impossible(variable: Variable) -> bool:
    if scalar_op_name(variable) not in ("Switch", "Add"):
        return False
    return any(is_filled_with(leaf, -np.inf) for leaf in _region(variable)[1])


def _cut_off(root: TensorVariable, unknowns: Collection[Variable]) -> TensorVariable:
    impossible = pt.eq(root, -np.inf)
    varying = descendants([root], unknowns)
    harmless = {
        leaf: pt.switch(impossible, np.ones((), leaf.dtype), leaf)
        for leaf in _region(root)[1]
        if leaf in varying and leaf.dtype.startswith("float")
    }
    return _GUARD(impossible, -np.inf, substitute(root, harmless)) if harmless else root
