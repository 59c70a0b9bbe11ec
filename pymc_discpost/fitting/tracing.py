"""Run a PyTensor graph under JAX's tracer, with all arithmetic on shapes done beforehand.

PyTensor's own JAX linker refuses a shape that is computed, and drops assertions. Here each op is
converted by PyTensor, but only once its inputs are known to be traced or concrete.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.link.jax.dispatch.shape import JAXShapeTuple
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType

from pymc_discpost.graph.edit import constant, scalar_op_name, used
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.iterate import Iterate
from pymc_discpost.graph.ops.recursion import Recursion

Array: TypeAlias = np.ndarray | jax.Array


class Tracer:
    """Evaluates graphs, and keeps each assertion on a traced value in `checks`, for the caller."""

    def __init__(self) -> None:
        self.checks: list[tuple[CheckAndRaise, jax.Array]] = []

    def __call__(self, outputs: Sequence[Variable], given: Mapping[Variable, Array]) -> list[Array]:
        values = dict(given)

        def known(variable: Variable) -> Array:
            return variable.data if isinstance(variable, Constant) else values[variable]

        for node in toposort(outputs):
            results = self._run(node, [known(operand) for operand in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        return [known(output) for output in outputs]

    def _run(self, node: Apply, inputs: list[Array]) -> Sequence[Array]:
        op = node.op
        if isinstance(op, Shape | Shape_i):
            shape = np.array(np.shape(inputs[0]), "int64")
            return [shape if isinstance(op, Shape) else np.asarray(shape[op.i])]
        if isinstance(op, JAXShapeTuple):
            return [np.array(inputs, node.outputs[0].dtype)]
        if isinstance(op, Iterate):
            return self._loop(op, inputs)
        if isinstance(op, Recursion):
            return self._along_sequences(op, inputs)
        if isinstance(op, OpFromGraph):
            return self(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        if not any(map(_is_traced, inputs)) and not any(map(_is_float_array, node.outputs)):
            evaluate = Interpreter(dict(zip(node.inputs, inputs, strict=True)))
            return [evaluate(output) for output in node.outputs]
        if isinstance(op, CheckAndRaise):
            self.checks += [(op, jnp.all(condition)) for condition in inputs[1:]]
            return inputs[:1]
        if _hides_an_assertion(node):
            raise NotImplementedError(f"an assertion inside {op} would be skipped")
        return _converted(node, inputs)

    def _loop(self, op: Iterate, inputs: list[Array]) -> Sequence[Array]:
        fixed = dict(zip(op.operands, inputs[len(op.state) :], strict=True))

        def step(_: Array, state: list[Array]) -> list[Array]:
            return self(op.body, fixed | dict(zip(op.state, state, strict=True)))

        return jax.lax.fori_loop(0, op.steps, step, list(map(jnp.asarray, inputs[: len(op.state)])))

    def _along_sequences(self, op: Recursion, inputs: list[Array]) -> Sequence[Array]:
        count = len(op.state)

        def step(state: list[Array], entries: list[Array]) -> tuple[list[Array], list[Array]]:
            results = self(op.body, dict(zip(op.placeholders, [*state, *entries], strict=True)))
            return results[:count], results

        inputs = list(map(jnp.asarray, inputs))
        return jax.lax.scan(step, inputs[:count], inputs[count:], reverse=op.backwards)[1]


def _converted(node: Apply, inputs: list[Array]) -> Sequence[Array]:
    first = node.outputs[0]
    if len(inputs) == 1 and scalar_op_name(first) in ("Add", "Mul"):  # Left so in a loop's body.
        return inputs
    if isinstance(node.op, Elemwise) and first.dtype.startswith("float"):
        # JAX would take the log of an int32, or the ratio of two, in single precision.
        skipped = int(scalar_op_name(first) == "Switch")
        inputs[skipped:] = [
            x.astype(first.dtype) if x.dtype.kind != "f" else x for x in inputs[skipped:]
        ]
        if scalar_op_name(first) == "Erfcx":  # PyTensor 2 asks TensorFlow Probability for it.
            return [jax.scipy.special.erfcx(*inputs)]
    else:
        operands = [
            constant(x, operand.dtype)
            if isinstance(operand.type, TensorType) and not _is_traced(x)
            else operand
            for operand, x in zip(node.inputs, inputs, strict=True)
        ]
        node = Apply(node.op, operands, [output.type() for output in node.outputs])
    if "Subtensor" in type(node.op).__name__:
        inputs[0] = jnp.asarray(inputs[0])  # NumPy takes no traced index.
    results = jax_funcify(node.op, node=node)(*inputs)
    results = results if len(node.outputs) > 1 else [results]
    return [
        jnp.asarray(result, output.dtype) if hasattr(output, "dtype") else result
        for result, output in zip(results, node.outputs, strict=True)
    ]


def _is_traced(value: object) -> bool:
    return isinstance(value, jax.Array)


def _is_float_array(variable: Variable) -> bool:
    """Those are left to JAX even if concrete, since an array of zeros would be stored in full."""
    is_float = isinstance(variable.type, TensorType) and variable.dtype.startswith("float")
    return is_float and not all(variable.type.broadcastable)


def _hides_an_assertion(node: Apply) -> bool:
    """Whether a loop's body asserts something of real numbers, and not merely of shapes."""
    op = getattr(node.op, "core_op", node.op)
    if not hasattr(op, "inner_outputs"):
        return False
    reals = {x for x in op.inner_inputs if getattr(x, "dtype", "").startswith("float")}
    return any(
        (isinstance(inner.op, CheckAndRaise) and used(inner.inputs[1:], reals))
        or _hides_an_assertion(inner)
        for inner in toposort(op.inner_outputs)
    )
