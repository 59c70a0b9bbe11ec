"""Separate a graph's form from its numbers and sizes, so that one compilation serves them all."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha1

import numpy as np
import pytensor.tensor as pt
import scipy.sparse
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.type import TensorType

from pymc_discpost.compat.sampling import CheckParameterValue, or_minus_infinity, shape_graphs
from pymc_discpost.graph.dims import like, lowered
from pymc_discpost.graph.edit import (
    constant,
    free_inputs,
    frontier,
    reads,
    reapply,
    rebuild,
    substitute,
    used,
    with_shape,
)
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.shapes import folded_shape

# A sparse matrix of up to this many cells is made dense, which is as quick, and which JAX can run.
_MOST_DENSE = 100_000
_SIZED_BY_SHAPES = (CAReduce, CheckAndRaise, DimShuffle, Elemwise)


@dataclass(frozen=True)
class OpenGraph:
    """A graph of `inputs` and `arguments`. Graphs with equal keys differ only in `values`."""

    output: Variable
    inputs: list[Variable]
    arguments: list[Variable]
    values: list[np.ndarray]
    key: Hashable


def with_plain_inputs(
    outputs: Sequence[Variable], point: Mapping[Variable, np.ndarray]
) -> tuple[list[Variable], list[Variable]]:
    """The outputs as ordinary tensors, and the inputs of known shapes that replace the point's."""
    inputs = {v: pt.tensor(v.name, dtype=v.dtype, shape=np.shape(x)) for v, x in point.items()}
    replacements = {v: like(v, new) for v, new in inputs.items()}
    return [lowered(substitute(x, replacements)) for x in outputs], list(inputs.values())


def with_known_shapes(
    outputs: Sequence[Variable], point: Mapping[Variable, np.ndarray]
) -> tuple[list[Variable], list[Variable]]:
    """The outputs with each fixed shape read at `point`, and the inputs in place of the point's."""
    outputs, inputs = with_plain_inputs(outputs, point)
    evaluate = Interpreter(dict(zip(inputs, point.values(), strict=True)))
    varying = of_varying_shape(outputs, inputs)

    def rule(node: Apply, operands: list[Variable]) -> Sequence[Variable]:
        is_fixed = varying.isdisjoint(node.inputs)
        if is_fixed and (shape := folded_shape(node, operands, evaluate)) is not None:
            return [shape]
        if type(node.op).__name__ == "StructuredDot" and not reads(operands[0], set(inputs)):
            matrix = evaluate(operands[0])
            if np.prod(matrix.shape) <= _MOST_DENSE and not hasattr(operands[1].type, "format"):
                return [pt.dot(constant(matrix.toarray()), operands[1])]
        if isinstance(node.op, CheckParameterValue):
            return [or_minus_infinity(reapply(node, operands)[0])]
        if isinstance(node.op, CheckAndRaise):
            value, *conditions = operands
            for condition in conditions:  # One at a time, since PyTensor cannot batch more.
                if reads(condition, set(inputs)):
                    value = node.op(value, condition)
                elif not evaluate(condition):
                    raise node.op.exc_type(node.op.msg)
            return [value]
        return reapply(node, operands)

    return rebuild(outputs, {}, rule), inputs


def of_varying_shape(outputs: Sequence[Variable], inputs: Iterable[Variable]) -> set[Variable]:
    """The variables whose shapes may change with the inputs' values, as that of `x[x > 0]` does."""
    changing = set(inputs)
    varying: set[Variable] = set()
    for node in toposort(outputs):
        reads_shapes_only = isinstance(node.op, Shape | Shape_i)
        if (varying if reads_shapes_only else changing).isdisjoint(node.inputs):
            continue
        changing.update(node.outputs)
        unknown = [x for x in node.outputs if None in getattr(x.type, "shape", ())]
        if unknown and (not varying.isdisjoint(node.inputs) or _sizes_by_value(node, changing)):
            varying.update(unknown)
    return varying


def _sizes_by_value(node: Apply, changing: set[Variable]) -> bool:
    if isinstance(node.op, _SIZED_BY_SHAPES) or type(node.op).__module__.startswith(
        "pymc_discpost"
    ):
        return False
    lengths = shape_graphs(node)
    if lengths is None or any(reads(length, node.outputs) for length in lengths):
        return True
    return bool(used(lengths, changing))


def open_graph(output: Variable, inputs: Sequence[Variable]) -> OpenGraph:
    """Make an argument of each part that no input reaches, and forget every length but 1."""
    evaluate = Interpreter()
    nodes = list(toposort([output]))
    new_shapes = {node.inputs[1] for node in nodes if isinstance(node.op, Reshape)}
    memo = {variable: _open(variable.dtype, variable.type.shape) for variable in inputs}
    values = {}
    contents: dict[Variable, Hashable] = {}
    for part in frontier([output], inputs):
        value = evaluate(part)
        if scipy.sparse.issparse(value):
            memo[part] = part.type()
        elif not isinstance(part.type, TensorType):
            memo[part] = part.type.make_constant(value)
        elif _is_structural(value):
            memo[part] = constant(value, part.dtype)
        else:
            value = np.require(value, part.dtype, ["C", "W"])
            memo[part] = _open(part.dtype, value.shape, keep=part in new_shapes)
        if not isinstance(memo[part], Constant):
            values[memo[part]] = value
        if isinstance(part.type, TensorType):
            digest = sha1(np.ascontiguousarray(value)).digest()
            contents[memo[part]] = (memo[part].type, np.shape(value), digest)
    distinct: dict[Hashable, Sequence[Variable]] = {}

    def merged(node: Apply, operands: list[Variable]) -> Sequence[Variable]:
        # The conditional and the margin each bring a copy of L. Equal arguments are not merged as
        # such, or the graph's form would turn on which numbers happen to be equal.
        key = (node.op, *(contents.get(x, x) for x in operands))
        if key not in distinct:
            distinct[key] = opened_node(node, operands)
        return distinct[key]

    def opened_node(node: Apply, operands: list[Variable]) -> Sequence[Variable]:
        results = (
            operands[:1]
            if isinstance(node.op, SpecifyShape)
            else node.op.make_node(*operands).outputs
        )
        return [
            with_shape(new, [1 if n == 1 else None for n in old.type.shape])
            if type(old.type) is TensorType
            else new
            for new, old in zip(results, node.outputs, strict=True)
        ]

    opened = [memo[variable] for variable in inputs]
    [result] = rebuild([output], memo, merged)
    values = {leaf: values[leaf] for leaf in free_inputs([result]) if leaf in values}
    return OpenGraph(
        result, opened, list(values), list(values.values()), _key(result, [*opened, *values])
    )


def _open(dtype: str, shape: Sequence[int | None], keep: bool = False) -> Variable:
    return pt.tensor(dtype=dtype, shape=[n if keep or n == 1 else None for n in shape])


def _is_structural(value: np.ndarray) -> bool:
    """Whether this is an exponent, an axis or the like, which rewrites must be able to see."""
    array = np.asarray(value)
    if array.size != 1:
        return array.size == 0
    number = float(array.item())
    is_size = array.dtype == np.int64 and number > 1
    return not np.isfinite(number) or (abs(number) <= 2 and 2 * number % 1 == 0 and not is_size)


def _key(output: Variable, leaves: list[Variable]) -> Hashable:
    names: dict[Variable, Hashable] = {leaf: position for position, leaf in enumerate(leaves)}
    steps: list[Hashable] = [leaf.type for leaf in leaves]
    for node in toposort([output]):
        operands = tuple(
            (operand.type, repr(np.asarray(operand.data).tolist()))
            if isinstance(operand, Constant)
            else names[operand]
            for operand in node.inputs
        )
        names |= {result: (len(steps), result.index) for result in node.outputs}
        steps.append((node.op, operands))
    return tuple(steps), names.get(output, output)
