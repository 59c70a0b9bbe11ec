"""Bring a graph to the small vocabulary that the row analysis reads.

Afterwards every shape is static, constants are folded, inner graphs are inlined, all integer
indexing is `Gather`, logarithms are stable, and a parameter check is a plain switch.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, AllocEmpty, MakeVector, Nonzero, ScalarFromTensor, Split
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import INDEXING_OPS, SCATTER_OPS, index_tuple, working_axis
from pymc_discpost.errors import ModelError
from pymc_discpost.graph import stability
from pymc_discpost.graph.edit import (
    constant,
    fold,
    fold_node,
    is_filled_with,
    rebuild,
    scalar_op_name,
    used,
    with_shape,
)
from pymc_discpost.graph.facts import Facts
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import gather


class Normaliser:
    """Normalises graphs that share their inputs, so that equal parts stay shared."""

    def __init__(self, check_bounds: bool) -> None:
        self.evaluate, self.facts = Interpreter(), Facts({})
        self._check_bounds = check_bounds
        self._memo: dict[Variable, Variable] = {}
        self._random: set[Variable] = set()

    def declare(self, variable: Variable, value: Any, *, random: bool) -> TensorVariable:
        """Stand a placeholder of static shape in for an input, whose probe value is given."""
        placeholder = pt.tensor(variable.name, dtype=variable.dtype, shape=np.shape(value))
        self._memo[variable] = placeholder
        self.evaluate.values[placeholder] = value
        if random:
            self._random.add(placeholder)
        return placeholder

    def freeze(self, variable: Variable, value: Any) -> None:
        """Treat an input, such as the length of a dim, as a constant."""
        self._memo[variable] = constant(value, variable.dtype)

    def __call__(self, variable: Variable) -> Variable:
        return rebuild([variable], self._memo, self._rule)[0]

    def _rule(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        results = self._translate(node, inputs)
        if not isinstance(node.op, Alloc | AllocEmpty):
            results = [fold_node([result])[0] for result in results]
        return [self._static(result) for result in results]

    def _static(self, variable: Variable) -> Variable:
        if type(variable.type) is TensorType and None in variable.type.shape:
            return with_shape(variable, np.shape(self.evaluate(variable)))
        return variable

    def _fixed(self, variable: Any) -> Any:
        """The value of something that decides a shape."""
        if not isinstance(variable, Variable):
            return variable
        if random := used([variable], self._random):
            names = ", ".join(sorted(f'"{source.name}"' for source in random))
            raise ModelError(
                f"The shape of an array depends on the value of {names}, as in x[c == 0], so the "
                "rows are coupled. Index the parameters instead, as in mu[c], or use "
                "pm.math.switch."
            )
        return self.evaluate(variable)

    def _translate(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        op, kind = node.op, type(node.op).__name__
        first = inputs[0] if inputs else None
        if first is None:
            return node.outputs
        if isinstance(op, Shape | Shape_i):
            shape = first.type.shape
            shape = np.shape(self.evaluate(first)) if None in shape else shape
            return [constant(shape[op.i] if isinstance(op, Shape_i) else shape, "int64")]
        if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
            return [_checked(first, inputs[1:], self.facts) if self._check_bounds else first]
        if isinstance(op, CheckAndRaise | SpecifyShape) or type(op) is ViewOp:
            return [first]
        if isinstance(op, Reshape):
            cells = np.empty(first.type.shape, dtype=[])  # A shape with no memory behind it.
            return [first.reshape(cells.reshape(self._fixed(inputs[1])).shape)]
        if isinstance(op, Alloc):
            return [pt.alloc(first, *(int(self._fixed(n)) for n in inputs[1:]))]
        if isinstance(op, AllocEmpty):
            return [pt.alloc(constant(0, op.dtype), *(int(self._fixed(n)) for n in inputs))]
        if isinstance(op, Nonzero):
            return [constant(index) for index in np.nonzero(self._fixed(first))]
        if isinstance(op, Split):
            before, ends = (slice(None),) * working_axis(node), np.cumsum(self._fixed(inputs[-1]))
            bounds = map(slice, [0, *ends], ends)
            return [self._index(first, (*before, entry)) for entry in bounds]
        if isinstance(op, INDEXING_OPS):
            return [fold(self._index(first, index_tuple(op, inputs[1:])))]
        if isinstance(op, SCATTER_OPS) and (hot := _one_cell_a_row(op, inputs)) is not None:
            return [hot]
        if kind == "LogSumExp":
            return [stability.logsumexp(first, op.axis)]
        if kind in ("Softmax", "LogSoftmax"):
            log_shares = first - stability.logsumexp(first, op.axis, keepdims=True)
            shares = pt.exp(log_shares)
            shares.tag.is_softmax = op.axis in (-1, first.ndim - 1, (-1,), (first.ndim - 1,))
            return [shares if kind == "Softmax" else log_shares]
        if isinstance(op, OpFromGraph):
            memo = dict(zip(op.inner_inputs, inputs, strict=True))
            return rebuild(op.inner_outputs, memo, self._rule)
        if (log := _stable_log(scalar_op_name(node.outputs[0]), first)) is not None:
            return [log.astype(node.outputs[0].dtype)]
        return op.make_node(*inputs).outputs

    def _index(self, base: TensorVariable, entries: tuple) -> TensorVariable:
        """NumPy indexing as slices, a transpose, a `Gather`, and a transpose back."""
        slices: list[slice] = []
        indices: dict[int, TensorVariable] = {}
        for entry in entries:
            axis = len(slices)
            if entry is None:
                base = pt.expand_dims(base, axis)
                slices.append(slice(None))
            elif isinstance(entry, slice):
                bounds = slice(*map(self._fixed, (entry.start, entry.stop, entry.step)))
                slices.append(_plain_slice(bounds, base.type.shape[axis]))
            else:
                from_scalar = getattr(entry, "owner", None)
                if from_scalar and isinstance(from_scalar.op, ScalarFromTensor):
                    entry = from_scalar.inputs[0]
                index = pt.as_tensor(entry)
                is_mask = index.dtype == "bool"
                for part in np.nonzero(self._fixed(index)) if is_mask else [index]:
                    indices[len(slices)] = pt.as_tensor(part)
                    slices.append(slice(None))
        if any(entry != slice(None) for entry in slices):
            base = self._static(base[tuple(slices)])
        if not indices:
            return base
        axes = list(indices)
        result = gather(pt.moveaxis(base, axes, range(len(axes))), *indices.values())
        if axes[-1] - axes[0] >= len(axes):  # NumPy puts separated indices first.
            return result
        rank = max(index.ndim for index in indices.values())
        return pt.moveaxis(result, range(rank), range(axes[0], axes[0] + rank))


def as_check(node: Apply) -> tuple[TensorVariable, TensorVariable] | None:
    """The guarded expression and the unreduced condition, if this node is a parameter check."""
    if scalar_op_name(node.outputs[0]) != "Switch":
        return None
    condition, expression, otherwise = node.inputs
    if not is_filled_with(_unexpanded(otherwise), -np.inf):
        return None
    reduction = _unexpanded(condition).owner
    if reduction and isinstance(reduction.op, All) and reduction.outputs[0].ndim == 0:
        return expression, reduction.inputs[0]
    return None


def _unexpanded(variable: Variable) -> Variable:
    is_expanded = variable.owner and isinstance(variable.owner.op, DimShuffle)
    return variable.owner.inputs[0] if is_expanded else variable


def _checked(
    expression: TensorVariable, conditions: list[Variable], facts: Facts
) -> TensorVariable:
    for condition in _conjuncts(conditions):
        if not facts.guarantee(condition):
            expression = pt.switch(pt.all(condition), expression, -np.inf)
    return expression


def _conjuncts(conditions: Sequence[Variable]) -> Iterator[TensorVariable]:
    for condition in conditions:
        op = condition.owner.op if condition.owner else None
        if isinstance(op, All | MakeVector | ScalarFromTensor):
            yield from _conjuncts(condition.owner.inputs)
        else:
            yield fold(pt.as_tensor(condition))


def _plain_slice(bounds: slice, length: int) -> slice:
    picked = range(length)[bounds]
    if picked == range(length):
        return slice(None)
    return slice(picked.start, picked.stop if picked.stop >= 0 else None, picked.step)


def _one_cell_a_row(op: Any, inputs: list[Variable]) -> TensorVariable | None:
    """``x[arange(n), j] = y``, which is how `to_one_hot` is built, as an elementwise switch."""
    x, y, *index_inputs = inputs
    entries = index_tuple(op, index_inputs)
    if x.ndim != 2 or len(entries) != 2 or any(getattr(e, "ndim", 0) != 1 for e in entries):
        return None
    (n_rows, width), (rows, columns) = x.type.shape, entries
    if not (isinstance(rows, Constant) and np.array_equal(rows.data, np.arange(n_rows))):
        return None
    chosen = pt.eq(columns[:, None] % width, np.arange(width))
    new = pt.shape_padright(y) if op.set_instead_of_inc else x + pt.shape_padright(y)
    return pt.switch(chosen, new, x).astype(x.dtype)


def _stable_log(name: str | None, argument: TensorVariable) -> TensorVariable | None:
    if name == "Log":
        return stability.simplified_log(argument)
    inner = {
        "Neg": partial(stability.simplified_log, complement=True),
        "Exp": pt.softplus,
    }.get(scalar_op_name(argument) or "")
    return inner(argument.owner.inputs[0]) if name == "Log1p" and inner else None
