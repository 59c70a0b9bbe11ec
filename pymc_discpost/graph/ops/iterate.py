"""A fixed number of steps of a search, as one node whose size does not grow with them."""

from collections.abc import Callable, Sequence

import pytensor
from pytensor.compile.mode import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable, equal_computations
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import toposort
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import HasPullback, input_shapes
from pymc_discpost.graph.batch import batch_all, batch_node
from pymc_discpost.graph.edit import (
    clone,
    frontier,
    lengths,
    reapply,
    rebuild,
    spread,
    tensors_read,
    with_shape,
)
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower, lower_node


class Iterate(HasPullback, Op):
    """Replace `state` by `body` some `steps` times. The result has no gradient.

    Its inputs are the first state, and then the values of the `invariants`, which `body` reads too.
    Unlike a Scan, it gains a leading axis by giving one to its body.
    """

    def __init__(
        self, state: list[Variable], invariants: list[Variable], body: list[Variable], steps: int
    ) -> None:
        self.state = state
        self.invariants = invariants
        self.body = body
        self.steps = steps

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [part.type() for part in self.state])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        state = inputs[: len(self.state)]
        fixed = dict(zip(self.invariants, inputs[len(state) :], strict=True))
        nodes = list(toposort(self.body))
        for _ in range(self.steps):
            state = Interpreter(fixed | dict(zip(self.state, state, strict=True))).once(
                self.body, nodes
            )
        for output, value in zip(outputs, state, strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * len(self.state) for _ in node.inputs]

    def infer_shape(self, *arguments: Sequence) -> Sequence:
        return input_shapes(arguments)[: len(self.state)]

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        return [DisconnectedType()() for _ in inputs]

    def __eq__(self, other: object) -> bool:
        """Equal loops let the folds of a cross-validation share one compilation."""
        return (
            isinstance(other, Iterate)
            and self._types == other._types
            and equal_computations(
                self.body,
                other.body,
                [*self.state, *self.invariants],
                [*other.state, *other.invariants],
            )
        )

    def __hash__(self) -> int:
        return hash(self._types)

    @property
    def _types(self) -> tuple:
        return self.steps, *(x.type for x in [*self.state, *self.invariants])


def iterate(
    step: Callable[..., Sequence[TensorVariable]], start: Sequence[TensorVariable], steps: int
) -> list[TensorVariable]:
    """Apply `step` to its own result, from `start`. What it does not change is computed once."""
    state = [part.type() for part in start]
    body = [with_shape(new, old.type.shape) for new, old in zip(step(*state), state, strict=True)]
    outer = tensors_read(frontier(body, state))
    inner = {part: part.type() for part in outer}
    op = Iterate(state, list(inner.values()), rebuild(body, dict(inner), reapply), steps)
    return op(*start, *outer, return_list=True)


@batch_node.register(Iterate)
def _batch(op: Iterate, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    count = len(op.state)
    grown = [new for new, old in zip(inputs, node.inputs, strict=True) if new.ndim > old.ndim]
    model = next((x for x in grown if x.type.shape[0] != 1), grown[0])
    start = [
        spread(new, [lengths(model)[0], *lengths(new)[new.ndim - old.ndim :]])
        for new, old in zip(inputs, op.state, strict=False)
    ]

    def step(*state: TensorVariable) -> list[TensorVariable]:
        pairs = list(zip([*op.state, *op.invariants], [*state, *inputs[count:]], strict=True))
        body = batch_all(op.body, {old: new for old, new in pairs if new.ndim > old.ndim})
        return rebuild(body, {old: new for old, new in pairs if new.ndim == old.ndim}, reapply)

    return iterate(step, start, op.steps)


@lower_node.register(Iterate)
def _lower(op: Iterate, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return Iterate(op.state, op.invariants, lower(op.body), op.steps)(*inputs, return_list=True)


@node_rewriter([Iterate])
def iterate_as_scan(graph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    """Turn the loop into a Scan as late as possible.

    A Scan makes everything after it slow to build and to differentiate.
    """
    op: Iterate = node.op
    count = len(op.state)
    distinct = list(dict.fromkeys(node.inputs[count:]))  # Merging can make two of them one.

    def step(*operands: Variable) -> list[TensorVariable]:
        inner = dict(zip(distinct, operands[count:], strict=True))
        given = [*operands[:count], *(inner[x] for x in node.inputs[count:])]
        pairs = zip([*op.state, *op.invariants], given, strict=True)
        return rebuild(op.body, {old: with_shape(new, old.type.shape) for old, new in pairs}, clone)

    start = [
        with_shape(new, old.type.shape) for new, old in zip(node.inputs, op.state, strict=False)
    ]
    paths = pytensor.scan(
        step, outputs_info=start, non_sequences=distinct, n_steps=op.steps, return_updates=False
    )
    return [with_shape(path[-1], old.type.shape) for path, old in zip(paths, op.state, strict=True)]


optdb.register("iterate_as_scan", in2out(iterate_as_scan), "numba", "jax", position=0.05)
