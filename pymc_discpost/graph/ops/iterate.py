"""A fixed number of steps of a search, as one node whose size does not grow with them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pytensor
from pytensor.compile.mode import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import input_shapes
from pymc_discpost.graph.batch import batch_all, batch_node
from pymc_discpost.graph.edit import (
    frontier,
    reapply,
    rebuild,
    tensors_read,
    with_shape,
)
from pymc_discpost.graph.interpret import Program
from pymc_discpost.graph.lower import lower, lower_node
from pymc_discpost.graph.ops.loop import Loop


class Iterate(Loop):
    """Replace the state up to `steps` times, with the same operands. It has no gradient."""

    def __init__(
        self, state: list[Variable], operands: list[Variable], body: list[Variable], steps: int
    ) -> None:
        super().__init__(state, operands, body)
        self.steps = steps

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [part.type() for part in self.state])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        state = inputs[: len(self.state)]
        prepare, step = self._programs
        with np.errstate(all="ignore"):
            fixed = prepare(*inputs[len(state) :])
            for _ in range(self.steps):
                before = state
                state = step(*state, *fixed)
                if all(map(np.array_equal, state, before)):
                    break
        for output, value in zip(outputs, state, strict=True):
            output[0] = np.array(value)

    @cached_property
    def _programs(self) -> tuple[Program, Program]:
        """What no step changes, from the operands; and a step, from the state and that."""
        fixed = frontier(self.body, self.state)
        return Program(self.operands, fixed), Program([*self.state, *fixed], self.body)

    def __getstate__(self) -> dict:
        return {name: x for name, x in vars(self).items() if name != "_programs"}

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * len(self.state) for _ in node.inputs]

    def infer_shape(self, *arguments: Sequence) -> Sequence:
        return input_shapes(arguments)[: len(self.state)]

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        return [DisconnectedType()() for _ in inputs]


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
    inputs = [*op.batched_start(node, inputs), *inputs[count:]]
    pairs = list(zip(op.placeholders, inputs, strict=True))
    stacks = {old: new.type() for old, new in pairs if new.ndim > old.ndim}
    state = [stacks[part] for part in op.state]
    body = [
        with_shape(new, old.type.shape)
        for new, old in zip(batch_all(op.body, stacks), state, strict=True)
    ]
    operands = [stacks.get(operand, operand) for operand in op.operands]
    return Iterate(state, operands, body, op.steps)(*inputs, return_list=True)


@lower_node.register(Iterate)
def _lower(op: Iterate, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return Iterate(op.state, op.operands, lower(op.body), op.steps)(*inputs, return_list=True)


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
        return op.body_at(*operands[:count], *(inner[x] for x in node.inputs[count:]))

    start = [
        with_shape(new, old.type.shape) for new, old in zip(node.inputs, op.state, strict=False)
    ]
    paths = pytensor.scan(
        step, outputs_info=start, non_sequences=distinct, n_steps=op.steps, return_updates=False
    )
    return [with_shape(path[-1], old.type.shape) for path, old in zip(paths, op.state, strict=True)]


optdb.register("iterate_as_scan", in2out(iterate_as_scan), "numba", "jax", position=0.05)
