"""Logarithms that keep their digits, and a finite gradient at zero probability.

Predictions run without PyTensor's rewrites, so the stable forms are built in from the start.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.math import Sum
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import (
    is_filled_with,
    only_rearranges,
    reapply,
    scalar_op_name,
    unexpanded,
)


def safe_log(x: TensorVariable, at_zero: float = -np.inf) -> TensorVariable:
    """log(x), with a zero gradient where x is not positive."""
    elsewhere = pt.switch(pt.eq(x, 0), at_zero, np.nan)
    return pt.switch(x > 0, pt.log(pt.switch(x > 0, x, 1.0)), elsewhere)


def logsumexp(
    x: TensorVariable, axis: int | tuple[int, ...] | None, *, keepdims: bool = False
) -> TensorVariable:
    """log(sum(exp(x))), also where every term is -inf."""
    axis = tuple(range(x.ndim)) if axis is None else axis
    top = pt.max(disconnected_grad(x), axis=axis, keepdims=True)
    top = disconnected_grad(pt.switch(pt.isinf(top), 0.0, top))
    total = top + safe_log(pt.sum(pt.exp(x - top), axis=axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


def reapply_with_logs(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """`reapply`, which also cancels a `safe_log` against an exponential that has just come in.

    So the log of a LogNormal unknown is seen to be Normal.
    """
    output = node.outputs[0]
    name = scalar_op_name(output)
    result = None
    if name == "Log" and _has_become_exponential(node.inputs[0], inputs[0]):
        result = simplified_log(inputs[0])
    elif name == "Switch" and scalar_op_name(inputs[0]) == scalar_op_name(node.inputs[0]) == "GT":
        number, bound = inputs[0].owner.inputs
        before = node.inputs[0].owner.inputs[0]
        if is_filled_with(unexpanded(bound), 0) and _has_become_exponential(before, number):
            result = inputs[1]
    if result is not None and result.type.shape == output.type.shape:
        return [result.astype(output.dtype)]
    return reapply(node, inputs)


def _has_become_exponential(old: Variable, new: Variable) -> bool:
    def is_exponential(x: Variable) -> bool:
        while x.owner and only_rearranges(x.owner.op):
            x = x.owner.inputs[0]
        return scalar_op_name(x) == "Exp"

    return is_exponential(new) and not is_exponential(old)


def simplified_log(x: TensorVariable, *, complement: bool = False) -> TensorVariable | None:
    """log(x), or log(1 - x), without forming x, where x is built from exponentials."""
    if x.owner is None:
        return None
    op = x.owner.op
    first, *rest = x.owner.inputs
    name = scalar_op_name(x)
    if only_rearranges(op):
        inner = simplified_log(first, complement=complement)
        return None if inner is None else op(inner, *rest)
    if name == "Sigmoid":
        return -pt.softplus(first if complement else -first)
    if name == "Sub" and is_filled_with(first, 1) and x.type.shape == rest[0].type.shape:
        return simplified_log(rest[0], complement=not complement)
    if name == "Exp":
        return pt.log1mexp(first) if complement else first
    if complement:
        return None
    if isinstance(op, Sum) and (inner := simplified_log(first)) is not None:
        return logsumexp(inner, op.axis)
    if name in ("Add", "Mul"):
        logs = [
            pt.zeros_like(term, dtype=x.dtype) if is_filled_with(term, 1) else simplified_log(term)
            for term in x.owner.inputs
        ]
        if all(log is not None for log in logs):
            if name == "Mul":
                return pt.add(*logs)
            return logsumexp(pt.stack(pt.broadcast_arrays(*logs), axis=-1), -1)
    return None
