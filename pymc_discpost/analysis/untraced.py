"""Ops that have no rule for their axes: guess which are the rows', and test that by the numbers."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.axes import Links
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.row_wise import RowWise

_ROWS_TRIED = 20


def tested_axes(
    node: Apply, known: Mapping[Variable, int], n: int, evaluate: Interpreter
) -> tuple[dict[Variable, int], Links] | None:
    """The row axes of the outputs and inputs, if a row repeated gives its result repeated."""

    def row_sized(variable: Variable) -> list[int]:
        is_tensor = isinstance(variable.type, TensorType)
        return [
            a for a, m in enumerate(np.shape(evaluate(variable)) if is_tensor else ()) if m == n
        ]

    found = [known.get(v, next(iter(row_sized(v)), None)) for v in node.inputs]
    values = [evaluate(operand) for operand in node.inputs]
    axes = {output: row_sized(output) for output in node.outputs}
    for row in np.linspace(0, n - 1, min(n, _ROWS_TRIED), dtype=int):
        repeated = {
            operand: np.concatenate([np.split(value, n, source)[row]] * n, source)
            if source is not None
            else value
            for operand, value, source in zip(node.inputs, values, found, strict=True)
        }
        alone = Interpreter(repeated)
        for output, candidates in axes.items():
            axes[output] = [
                axis
                for axis in candidates
                if np.shape(alone(output)) == np.shape(evaluate(output))
                and np.allclose(alone(output), evaluate(output).take([row], axis), equal_nan=True)
            ]
    if not all(axes.values()) or set(found) == {None}:
        return None
    return {output: candidates[0] for output, candidates in axes.items()}, found


def for_one_row(
    variable: Variable, axis: int, inputs: list[Variable], found: Links, evaluate: Interpreter
) -> TensorVariable:
    """The op that gives `variable`, applied to the one-row forms of its inputs."""
    node = variable.owner
    whole = evaluate(variable)
    passed = [
        a for a, x in enumerate(node.inputs) if found[a] is not None or not isinstance(x, Constant)
    ]
    shape = whole.take([0], axis).shape

    def applied(chunk: int | None) -> RowWise:
        operands = list(node.inputs)
        for a in passed:
            sizes = [chunk if b == found[a] else m for b, m in enumerate(inputs[a].type.shape)]
            operands[a] = pt.tensor(dtype=inputs[a].dtype, shape=sizes)
        result = node.op.make_node(*operands).outputs[variable.index]
        placeholders = [operands[a] for a in passed]
        return RowWise(result, placeholders, [found[a] for a in passed], axis, shape, chunk)

    n = whole.shape[axis]
    rows = np.arange(n + 1) % n
    values = [evaluate(node.inputs[a]) for a in passed]
    try:
        op = applied(None)
        longer = [
            x if s is None else x.take(rows, s) for x, s in zip(values, op.sources, strict=True)
        ]
        result = Interpreter(dict(zip(op.operands, longer, strict=True)))(op.result)
        np.testing.assert_allclose(result, whole.take(rows, axis), strict=True)
    except (AssertionError, IndexError, TypeError, ValueError):
        op = applied(n)  # Its inner shapes are tied to the number of rows.
    return op(*(inputs[a] for a in passed))
