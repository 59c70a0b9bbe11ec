"""Small operations on graphs; none of them changes its input."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache, singledispatch

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorConstant, TensorVariable

from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.nodes import at_rank, spread, tensor_type

Rule = Callable[[Apply, list[Variable]], Sequence[Variable]]


def rebuild(outputs: Sequence[Variable], memo: dict[Variable, Variable], rule: Rule) -> list:
    """Apply `rule` to each node in order, recording in `memo` what replaces its outputs."""
    for node in list(toposort(outputs, blockers=memo)):
        results = rule(node, [memo.get(operand, operand) for operand in node.inputs])
        for old, new in zip(node.outputs, results, strict=True):
            memo.setdefault(old, new)
    return [memo.get(output, output) for output in outputs]


def reapply(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The node's op on other inputs; the node itself if they are the same."""
    if all(new is old for new, old in zip(inputs, node.inputs, strict=True)):
        return node.outputs
    return clone(node, inputs)


def clone(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The node's op on these inputs, always as a new node."""
    if isinstance(node.op, Elemwise) and (outputs := elementwise_on(node, inputs)):
        outputs[0].tag.__update__(node.outputs[0].tag)
        outputs[0].owner.tag.__update__(node.tag)
        outputs[0].name = node.outputs[0].name
        return outputs
    if isinstance(node.op, Alloc):  # Making one searches the whole graph for constant lengths.
        value, *sizes = inputs
        before, *old_sizes = node.inputs
        pairs = zip(sizes, old_sizes, strict=True)
        is_alike = all(
            a is b or not (isinstance(a, Constant) or isinstance(b, Constant)) for a, b in pairs
        )
        if is_alike and before.type.is_super(value.type):
            return Apply(node.op, inputs, [node.outputs[0].clone()]).outputs
    return node.clone_with_new_inputs(inputs, strict=False).outputs


def elementwise_on(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    """The outputs of an elementwise node on other inputs, unless their dtypes or ranks differ.

    The types are known, and inferring them anew would take most of a query's time.
    """
    rank = inputs[0].type.ndim
    for new, old in zip(inputs, node.inputs, strict=True):
        if new.type.dtype != old.type.dtype or new.type.ndim != rank:
            return None
    shape = broadcast_shape([x.type.shape for x in inputs])
    outputs = [tensor_type(x.type.dtype, shape).make_variable() for x in node.outputs]
    return Apply(node.op, inputs, outputs).outputs


def substitute(output: Variable, replacements: Mapping[Variable, Variable]) -> Variable:
    """The graph with some variables replaced."""
    return rebuild([output], dict(replacements), reapply)[0]


def merged(output: Variable) -> Variable:
    """The graph in which equal computations are one. PyMC's logps repeat much of themselves."""
    known: dict[tuple, Sequence[Variable]] = {}

    def identity(x: Variable) -> object:
        is_number = isinstance(x, TensorConstant) and x.data.size == 1
        return (x.dtype, x.ndim, x.data.tobytes()) if is_number else x

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        key = (node.op, *map(identity, inputs))
        return known.get(key) or known.setdefault(key, reapply(node, inputs))

    return rebuild([output], {}, rule)[0]


def used(outputs: Iterable[Variable], candidates: Collection[Variable]) -> set[Variable]:
    """The candidates whose values, and not merely shapes, reach the outputs."""
    found = set()
    seen = set()
    stack = list(outputs)
    while stack:
        variable = stack.pop()
        if variable in seen:
            continue
        seen.add(variable)
        if variable in candidates:
            found.add(variable)
        elif variable.owner and not isinstance(variable.owner.op, Shape | Shape_i):
            stack.extend(variable.owner.inputs)
    return found


def free_inputs(outputs: Iterable[Variable]) -> list[Variable]:
    """The leaves that are not constants."""
    return [v for v in ancestors(outputs) if v.owner is None and not isinstance(v, Constant)]


def reads(output: Variable, candidates: Collection[Variable]) -> bool:
    """Whether any of the candidates is in the graph."""
    return any(variable in candidates for variable in ancestors([output]))


def fold(output: Variable) -> Variable:
    """Compute now whatever depends on constants alone."""
    return rebuild([output], {}, lambda node, inputs: fold_node(reapply(node, inputs)))[0]


def fold_node(outputs: Sequence[Variable]) -> Sequence[Variable]:
    """The outputs of one node, as constants if all its inputs are."""
    node = outputs[0].owner
    if node is None or not all(isinstance(operand, Constant) for operand in node.inputs):
        return outputs
    evaluate = Interpreter()
    return [
        constant(evaluate(output), output.dtype)
        if type(output.type) is TensorType
        else output.type.make_constant(evaluate(output))
        for output in outputs
    ]


def frontier(outputs: Sequence[Variable], sources: Collection[Variable]) -> list[Variable]:
    """The largest parts of the graph that do not depend on any of `sources`."""
    reached = set(sources)
    found: dict[Variable, None] = {}
    for node in toposort(outputs, blockers=sources):
        if any(operand in reached for operand in node.inputs):
            reached.update(node.outputs)
            found |= dict.fromkeys(node.inputs)
    return [variable for variable in found | dict.fromkeys(outputs) if variable not in reached]


def constant(value: ArrayLike, dtype: str | None = None) -> TensorConstant:
    """A constant that shares the array's memory, and keeps its precision."""
    array = np.asarray(value, dtype)
    return TensorConstant(tensor_type(array.dtype, array.shape), array)


def with_shape(tensor: TensorVariable, shape: Sequence[int | None]) -> TensorVariable:
    """The tensor, with whatever `shape` adds to its static shape."""
    known = tensor.type.shape
    if known == shape or all(new in (None, old) for old, new in zip(known, shape, strict=True)):
        return tensor
    return pt.specify_shape(tensor, shape)


def broadcast_shape(shapes: Iterable[Sequence[int | None]]) -> tuple[int | None, ...]:
    """The static shape to which some of equal rank broadcast."""
    return _broadcast_shape(*map(tuple, shapes))


@lru_cache(maxsize=4096)
def _broadcast_shape(*shapes: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return tuple(
        max(set(sizes) - {1}, key=lambda n: n is not None, default=1)
        for sizes in zip(*shapes, strict=True)
    )


def scalar_op_name(variable: Variable) -> str | None:
    """The name of the elementwise operation that gives this variable, such as "Log"."""
    op = variable.owner.op if variable.owner else None
    return type(op.scalar_op).__name__ if isinstance(op, pt.elemwise.Elemwise) else None


def is_filled_with(variable: Variable, number: float) -> bool:
    """Whether the variable is a constant with this number in every cell."""
    return isinstance(variable, Constant) and bool(np.all(variable.data == number))


@singledispatch
def only_rearranges(op: Op) -> bool:
    """Whether it just moves its first input's cells, and so commutes with elementwise functions."""
    return isinstance(op, Alloc | DimShuffle | Reshape | SpecifyShape | Subtensor)


def broadcast_to(tensor: TensorVariable, shape: Sequence[int]) -> TensorVariable:
    """The tensor with this static shape."""
    tensor = at_rank(tensor, len(shape))
    return tensor if tensor.type.shape == tuple(shape) else spread(tensor, shape)


def descendants(outputs: Sequence[Variable], sources: Iterable[Variable]) -> set[Variable]:
    """The sources, and every variable on the way from them to the outputs."""
    found = set(sources)
    for node in toposort(outputs, blockers=list(found)):
        if any(operand in found for operand in node.inputs):
            found.update(node.outputs)
    return found


def unexpanded(variable: Variable) -> Variable:
    """The tensor before any transposes, such as those that broadcasting adds."""
    while variable.owner and isinstance(variable.owner.op, DimShuffle):
        variable = variable.owner.inputs[0]
    return variable


def before_casts(data: TensorVariable) -> TensorVariable:
    """The data as the user gave it: a cast to integers would hide gaps and fractions."""
    while scalar_op_name(data) == "Cast":
        data = data.owner.inputs[0]
    return data


def tensors_read(parts: Iterable[Variable]) -> list[Variable]:
    """Those that are not constant; in place of a scalar or a slice, the tensors behind it."""
    found = []
    for part in parts:
        if not isinstance(part.type, TensorType):
            found += tensors_read(part.owner.inputs if part.owner else [])
        elif free_inputs([part]):
            found.append(part)
    return list(dict.fromkeys(found))
