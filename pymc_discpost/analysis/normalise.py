"""Bring a graph to the small vocabulary that the row analysis reads.

Afterwards every shape is static, constants are folded, inner graphs are inlined, all integer
indexing is `Gather`, logarithms are stable, and a parameter check is a plain switch.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial, singledispatch

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, AllocEmpty, MakeVector, Nonzero, ScalarFromTensor, Split
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.math import All, Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.reindexing import design_as_lookup, some_observations
from pymc_discpost.analysis.unroll import for_all_steps, is_map, unrolled
from pymc_discpost.compat.graphs import (
    IndexingOp,
    ScatterOp,
    index_tuple,
    is_logsumexp,
    working_axis,
)
from pymc_discpost.errors import ModelError
from pymc_discpost.graph import stability
from pymc_discpost.graph.edit import (
    broadcast_to,
    constant,
    fold,
    fold_node,
    free_inputs,
    is_filled_with,
    reads,
    rebuild,
    scalar_op_name,
    unexpanded,
    used,
    with_shape,
)
from pymc_discpost.graph.facts import Facts
from pymc_discpost.graph.integers import is_integer, must_be_whole
from pymc_discpost.graph.interpret import Interpreter, Value
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.ops.named import Named
from pymc_discpost.graph.shapes import folded_shape

Outputs = Sequence[Variable]


class Normaliser:
    """Normalises graphs that share their inputs, so that equal parts stay shared.

    Attributes
    ----------
    evaluate
        Gives the value of any normalised graph at the probe point.
    assertions
        The message and the condition of each assertion that was taken out.
    users_messages
        Those of the messages that are not PyMC's own.
    inlined
        The Deterministics whose names were taken out.
    masks
        For an index that was written out as a constant, the mask or the counts that it came from.
    """

    def __init__(self, *, check_bounds: bool, n_rows: int) -> None:
        self.evaluate = Interpreter()
        self.facts = Facts({})
        self.check_bounds = check_bounds
        self.n_rows = n_rows
        self._memo: dict[Variable, Variable] = {}
        self._random: set[Variable] = set()
        self.assertions: list[tuple[str, TensorVariable]] = []
        self.users_messages: set[str] = set()
        self.inlined: set[str] = set()
        self.masks: dict[Variable, TensorVariable] = {}

    def declare(self, variable: Variable, value: Value, *, random: bool) -> TensorVariable:
        """Stand a placeholder of static shape in for an input, whose probe value is given.

        Data that happen to be integers now may be fractions later.
        """
        dtype = "float64" if is_integer(variable) and not random else variable.dtype
        value = np.asarray(value, dtype)
        placeholder = pt.tensor(variable.name, dtype=dtype, shape=value.shape)
        self._memo[variable] = placeholder
        self.evaluate.values[placeholder] = value
        if random:
            self._random.add(placeholder)
        return placeholder

    def freeze(self, variable: Variable, value: Value) -> None:
        """Treat an input, such as the length of a dim, as a constant."""
        self._memo[variable] = constant(value, variable.dtype)

    def __call__(self, variable: Variable) -> Variable:
        return rebuild([variable], self._memo, self.rule)[0]

    def rule(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        for position in must_be_whole(node, inputs, inlines=True):
            given = inputs[position]
            dtype = node.inputs[position].dtype
            inputs[position] = fold(given.astype(dtype))
            kind = "0 or 1" if dtype == "bool" else "a whole number, not a fractional one"
            self.assertions.append((f"it must be {kind}.", pt.eq(inputs[position], given)))
        results = _translate(node.op, node, inputs, self) if inputs else node.outputs
        if not isinstance(node.op, Alloc | AllocEmpty):
            results = [fold_node([result])[0] for result in results]
        return [self._static(result) for result in results]

    def _static(self, variable: Variable) -> Variable:
        if type(variable.type) is TensorType and None in variable.type.shape:
            return with_shape(variable, np.shape(self.evaluate(variable)))
        return variable

    def mapped(self, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
        """A Scan whose steps do not read each other, with all of them computed at once."""
        op: Scan = node.op
        steps = int(inputs[0].data)
        sequences = {}
        for sequence in op.outer_seqs(inputs):
            entry = pt.tensor("the step", dtype=sequence.dtype, shape=sequence.type.shape[1:])
            self.evaluate.values[entry] = self.evaluate(sequence)[0]
            self._random.add(entry)
            sequences[entry] = fold(self.index(sequence, (slice(steps),)))
        memo = dict(zip(op.inner_inputs, [*sequences, *op.outer_non_seqs(inputs)], strict=True))
        outer = list(self.assertions)
        try:
            body = rebuild(op.inner_outputs, memo, self.rule)
            inner = self.assertions[len(outer) :]
        finally:
            self.assertions = outer
        self.assertions += [
            (message, for_all_steps([x], sequences, inputs)[0] if reads(x, sequences) else x)
            for message, x in inner
        ]
        results = for_all_steps(body, sequences, inputs)
        return [broadcast_to(x, (steps, *x.type.shape[1:])) for x in results]

    def fixed(self, variable: Variable | int | None) -> Value:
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
        for data in free_inputs([variable]):
            is_same = pt.all(pt.eq(data, self.evaluate(data)))
            self.assertions.append(("it decides a shape, so it cannot change.", is_same))
        return self.evaluate(variable)

    def positions(self, mask: TensorVariable) -> list[TensorVariable]:
        """Where the mask is true, along each axis."""
        parts = [constant(part) for part in np.nonzero(self.fixed(mask))]
        self.masks[parts[0]] = mask
        return parts

    def index(self, base: TensorVariable, entries: tuple) -> TensorVariable:
        """NumPy indexing as slices, a transpose, a `Gather`, and a transpose back."""
        slices: list[slice] = []
        indices: dict[int, TensorVariable] = {}
        for entry in entries:
            axis = len(slices)
            if entry is None:
                base = pt.expand_dims(base, axis)
                slices.append(slice(None))
            elif isinstance(entry, slice):
                bounds = slice(*map(self.fixed, (entry.start, entry.stop, entry.step)))
                slices.append(_plain_slice(bounds, base.type.shape[axis]))
            else:
                from_scalar = getattr(entry, "owner", None)
                if from_scalar and isinstance(from_scalar.op, ScalarFromTensor):
                    entry = from_scalar.inputs[0]
                index = pt.as_tensor(entry)
                is_mask = index.dtype == "bool"
                for part in self.positions(index) if is_mask else [index]:
                    indices[len(slices)] = part
                    slices.append(slice(None))
        if any(entry != slice(None) for entry in slices):
            base = self._static(base[tuple(slices)])
        if not indices:
            return base
        axes = list(indices)
        [first, *others] = indices.values()
        if isinstance(first, Constant) and first.ndim == 1 and not others:
            observations = some_observations(base, axes[0], first.data, self.n_rows, self._random)
            if observations is not None:
                return observations
        result = gather(pt.moveaxis(base, axes, range(len(axes))), *indices.values())
        if axes[-1] - axes[0] >= len(axes):  # NumPy puts separated indices first.
            return result
        rank = max(index.ndim for index in indices.values())
        return pt.moveaxis(result, range(rank), range(axes[0], axes[0] + rank))


@singledispatch
def _translate(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    """The rule of one op: its outputs in the normal vocabulary, from its normalised inputs."""
    if (log := _stable_log(scalar_op_name(node.outputs[0]), inputs[0])) is not None:
        return [log.astype(node.outputs[0].dtype)]
    outputs = op.make_node(*inputs).outputs
    condition = inputs[0]
    if (
        scalar_op_name(outputs[0]) == "Switch"
        and isinstance(condition, Constant)
        and condition.data.size == 1
    ):
        # The other branch is often undefined, as a CDF is at an open end, and so is its gradient.
        taken = inputs[1 if condition.data.item() else 2].astype(outputs[0].dtype)
        return [broadcast_to(taken, outputs[0].type.shape)]
    return outputs


@_translate.register(Shape | Shape_i)
def _shape(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    return [folded_shape(node, inputs, normaliser.evaluate)]


@_translate.register(SpecifyShape | ViewOp)
def _identity(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    is_plain = type(op) in (SpecifyShape, ViewOp)  # Its subclasses change the gradient.
    return inputs[:1] if is_plain else op.make_node(*inputs).outputs


@_translate.register(CheckAndRaise)
def _check(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    expression, *conditions = inputs
    if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
        checks = conditions if normaliser.check_bounds else []
        return [_checked(expression, checks, normaliser.facts)]
    normaliser.assertions += [(op.msg, x) for x in _conjuncts(conditions) if free_inputs([x])]
    if not isinstance(op, CheckParameterValue):
        normaliser.users_messages.add(op.msg)
    return [expression]


@_translate.register(Reshape)
def _reshape(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    cells = np.empty(inputs[0].type.shape, dtype=[])  # A shape with no memory behind it.
    return [inputs[0].reshape(cells.reshape(normaliser.fixed(inputs[1])).shape)]


@_translate.register(Alloc | AllocEmpty)
def _alloc(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    value, *shape = inputs if isinstance(op, Alloc) else [constant(0, op.dtype), *inputs]
    sizes = tuple(int(normaliser.fixed(n)) for n in shape)
    # One that changes nothing would still hide what lies behind it from the guard of the gradient.
    return [value if value.type.shape == sizes else pt.alloc(value, *sizes)]


@_translate.register(Nonzero)
def _nonzero(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    return normaliser.positions(inputs[0])


@_translate.register(Repeat)
def _repeat(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    base, counts = inputs
    index = constant(np.repeat(np.arange(base.type.shape[op.axis]), normaliser.fixed(counts)))
    normaliser.masks[index] = counts
    return [normaliser.index(base, (*[slice(None)] * op.axis, index))]


@_translate.register(Split)
def _split(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    before = (slice(None),) * working_axis(node)
    ends = np.cumsum(normaliser.fixed(inputs[-1]))
    return [normaliser.index(inputs[0], (*before, part)) for part in map(slice, [0, *ends], ends)]


@_translate.register(IndexingOp)
def _indexing(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    return [fold(normaliser.index(inputs[0], index_tuple(op, inputs[1:])))]


@_translate.register(ScatterOp)
def _scatter(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    hot = _one_cell_a_row(op, inputs)
    return op.make_node(*inputs).outputs if hot is None else [hot]


@_translate.register(Softmax | LogSoftmax)
def _softmax(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    [logits] = inputs
    last = inputs[0].ndim - 1
    log_probabilities = logits - stability.logsumexp(logits, op.axis, keepdims=True)
    probabilities = pt.exp(log_probabilities)
    probabilities.tag.is_softmax = op.axis in (-1, last, (-1,), (last,))
    return [probabilities if isinstance(op, Softmax) else log_probabilities]


@_translate.register(OpFromGraph)
def _inner_graph(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    if is_logsumexp(op):
        return [stability.logsumexp(inputs[0], op.axis)]
    memo = dict(zip(op.inner_inputs, inputs, strict=True))
    return rebuild(op.inner_outputs, memo, normaliser.rule)


@_translate.register(Dot | Blockwise)
def _product(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    is_plain = isinstance(getattr(op, "core_op", op), Dot) and inputs[1].ndim <= 2
    lookup = design_as_lookup(inputs[0], inputs[1], normaliser.n_rows) if is_plain else None
    return op.make_node(*inputs).outputs if lookup is None else [lookup]


@_translate.register(Scan)
def _scan(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    if is_map(node, inputs):
        with suppress(ModelError):  # A shape depends on the step.
            return normaliser.mapped(node, inputs)
    steps = unrolled(node, inputs, partial(rebuild, rule=normaliser.rule))
    return steps or op.make_node(*inputs).outputs


@_translate.register(Named)
def _name(op: Op, node: Apply, inputs: list[Variable], normaliser: Normaliser) -> Outputs:
    """Keep a Deterministic's name, unless it is constant or may have to be cut into rows."""
    if any(n % normaliser.n_rows == 0 for n in inputs[0].type.shape) or not free_inputs(inputs):
        normaliser.inlined.add(op.variable)
        return inputs
    return [op(*inputs)]


def as_check(node: Apply) -> tuple[TensorVariable, TensorVariable] | None:
    """The guarded expression and the unreduced condition, if this node is a parameter check."""
    if scalar_op_name(node.outputs[0]) != "Switch":
        return None
    condition, expression, otherwise = node.inputs
    if not is_filled_with(unexpanded(otherwise), -np.inf):
        return None
    reduction = unexpanded(condition).owner
    if reduction and isinstance(reduction.op, All) and reduction.outputs[0].ndim == 0:
        return expression, reduction.inputs[0]
    return None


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


def _one_cell_a_row(op: Op, inputs: list[Variable]) -> TensorVariable | None:
    """``x[arange(n), j] = y``, which is how `to_one_hot` is built, as an elementwise switch."""
    x, y, *index_inputs = inputs
    entries = index_tuple(op, index_inputs)
    if x.ndim != 2 or len(entries) != 2 or any(getattr(e, "ndim", 0) != 1 for e in entries):
        return None
    n_rows, width = x.type.shape
    rows, columns = entries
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
