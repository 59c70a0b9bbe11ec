"""A recursion along a sequence, with its gradient, as one node that does not grow with it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import input_shapes
from pymc_discpost.graph.batch import batch_last, batch_node
from pymc_discpost.graph.edit import with_shape
from pymc_discpost.graph.interpret import Program
from pymc_discpost.graph.lower import lower, lower_node
from pymc_discpost.graph.ops.loop import Loop


class Recursion(Loop):
    """The operands are one step's entries of sequences, which run along their first axis.

    The body may have further outputs after the new state. The node gives all of them for every
    step, in the order of the sequences even if it goes through those `backwards`.
    """

    def __init__(
        self, state: list[Variable], operands: list[Variable], body: list[Variable], backwards: bool
    ) -> None:
        super().__init__(state, operands, body)
        self.backwards = backwards

    def make_node(self, *inputs: Variable) -> Apply:
        steps = inputs[-1].type.shape[0]
        paths = [pt.tensor(dtype=x.dtype, shape=(steps, *x.type.shape)) for x in self.body]
        return Apply(self, list(inputs), paths)

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        count = len(self.state)
        step = Program(self.placeholders, self.body)
        direction = slice(None, None, -1 if self.backwards else 1)
        results = [inputs[:count]]
        with np.errstate(all="ignore"):
            # A step's entries are read several times, which is slow if they lie far apart.
            sequences = [np.ascontiguousarray(x)[direction] for x in inputs[count:]]
            for entries in zip(*sequences, strict=True):
                results.append(step(*results[-1][:count], *entries))
        for output, path in zip(outputs, zip(*results[1:], strict=True), strict=True):
            output[0] = np.array(path[direction])

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        """Another recursion, in the opposite direction, whose state is the state's gradient."""
        count = len(self.state)
        used = [i for i, x in enumerate(gradients) if not isinstance(x.type, DisconnectedType)]
        starts = [
            with_shape(new, old.type.shape) for new, old in zip(inputs, self.state, strict=False)
        ]
        before = [
            pt.concatenate([path[1:], start[None]] if self.backwards else [start[None], path[:-1]])
            for start, path in zip(starts, outputs, strict=False)
        ]
        carried = [x.type() for x in self.state]
        arriving = [self.body[i].type() for i in used]
        # Of copies, since a known gradient would replace what an output gets from those after it.
        pairs = [*enumerate(carried), *zip(used, arriving, strict=True)]
        known = {self.body[i].copy(): gradient for i, gradient in pairs}
        body = pytensor.grad(
            None, self.placeholders, known_grads=known, disconnected_inputs="ignore"
        )
        body = [with_shape(x, p.type.shape) for x, p in zip(body, self.placeholders, strict=True)]
        adjoint = Recursion(carried, [*self.placeholders, *arriving], body, not self.backwards)
        paths = adjoint(
            *map(pt.zeros_like, starts),
            *before,
            *inputs[count:],
            *(gradients[i] for i in used),
            return_list=True,
        )
        return [path[-1 if self.backwards else 0] for path in paths[:count]] + paths[count:]

    def infer_shape(self, *arguments: Sequence) -> Sequence:
        """A length that is not static is that of a last axis, which the state has too."""
        first, *_, last = input_shapes(arguments)
        return [
            (last[0], *(first[a] if n is None else n for a, n in enumerate(x.type.shape, -x.ndim)))
            for x in self.body
        ]


def recursion(
    step: Callable[..., Sequence[TensorVariable]],
    start: Sequence[TensorVariable],
    sequences: Sequence[TensorVariable],
    *,
    backwards: bool = False,
) -> list[TensorVariable]:
    """The paths of `step(*state, *entries)`, which must read no other variable. All are doubles."""
    state = [part.type() for part in start]
    entries = [pt.tensor(dtype=x.dtype, shape=x.type.shape[1:]) for x in sequences]
    body = list(step(*state, *entries))
    body[: len(state)] = [with_shape(x, s.type.shape) for x, s in zip(body, state, strict=False)]
    return Recursion(state, entries, body, backwards)(*start, *sequences, return_list=True)


@batch_node.register(Recursion)
def _batch(op: Recursion, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    pairs = list(zip(inputs, node.inputs, strict=True))[len(op.state) :]
    sequences = [pt.moveaxis(new, 0, -1) if new.ndim > old.ndim else new for new, old in pairs]
    start = [pt.moveaxis(x, 0, -1) for x in op.batched_start(node, inputs)]
    paths = recursion(
        partial(op.batched_body, batch_last), start, sequences, backwards=op.backwards
    )
    return [pt.moveaxis(path, -1, 0) for path in paths]


@lower_node.register(Recursion)
def _lower(op: Recursion, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    return Recursion(op.state, op.operands, lower(op.body), op.backwards)(*inputs, return_list=True)


@node_rewriter([Recursion])
def recursion_as_scan(graph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    """Turn it into a Scan once the gradient has been taken, which a Scan is slow to do."""
    op: Recursion = node.op
    count = len(op.state)
    start = [
        with_shape(new, old.type.shape) for new, old in zip(node.inputs, op.state, strict=False)
    ]
    paths = pytensor.scan(
        lambda *given: op.body_at(*given[-count:], *given[:-count]),
        sequences=node.inputs[count:],
        outputs_info=start + [None] * (len(op.body) - count),
        go_backwards=op.backwards,
        return_updates=False,
        return_list=True,
    )
    return [
        with_shape(path[::-1] if op.backwards else path, old.type.shape)
        for path, old in zip(paths, node.outputs, strict=True)
    ]


optdb.register(
    "recursion_as_scan", in2out(recursion_as_scan), "fast_run", "numba", "jax", position=0.05
)
