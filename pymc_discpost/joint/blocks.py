"""L on NumPy arrays, in blocks of draws and rows that are small enough to stay quick."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.edit import frontier
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.joint.matrix import Joint
from pymc_discpost.rows.table import dense

_BLOCK_CELLS = 400_000
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Block:
    """The outputs for some draws and some rows, on their first two axes."""

    draws: slice
    rows: slice
    outputs: list[np.ndarray]


def row_values(joint: Joint, rows: slice) -> dict[Variable, np.ndarray]:
    """The value of each of the joint's stacks, for some rows."""
    arrays = joint.inputs.rows
    return {stack: dense(arrays[leaf][rows], stack) for leaf, stack in joint.stacks.items()}


def footprint(
    joint: Joint, outputs: Sequence[TensorVariable], point: Mapping[Variable, np.ndarray]
) -> tuple[int, int]:
    """The cells of the largest array that one draw needs for all rows, and for each row."""
    shared = {**joint.inputs.whole, **joint.inputs.table.settings, **point}
    evaluate = Interpreter(shared | row_values(joint, slice(1)))
    unvarying = set(ancestors(frontier(outputs, joint.stacks.values())))
    cells = {True: 1, False: 1}
    for output in outputs:
        evaluate(output)
    for variable, value in evaluate.values.items():
        if variable.owner and isinstance(value, np.ndarray):
            cells[variable in unvarying] = max(cells[variable in unvarying], value.size)
    return cells[True], cells[False]


def in_blocks(
    joint: Joint, outputs: Sequence[TensorVariable], draws: Mapping[Variable, np.ndarray]
) -> Iterator[Block]:
    """Evaluate the outputs for every draw and row. Nothing is compiled."""
    n_rows, n_draws = len(joint.inputs.table), len(next(iter(draws.values()), [None]))
    if joint.is_monte_carlo:  # Its samples multiply the size, and it takes one draw at a time.
        stacks, graphs, draws_step, rows_step = {}, list(outputs), 1, _FEWEST_ROWS
    else:
        per_draw, per_row = footprint(joint, outputs, {p: x[0] for p, x in draws.items()})
        widest = max(per_draw, per_row * min(n_rows, _FEWEST_ROWS))
        draws_step = int(np.clip(_BLOCK_CELLS // widest, 1, n_draws))
        rows_step = max(_BLOCK_CELLS // (draws_step * per_row), 1)
        stacks = {parameter: stack_of(parameter) for parameter in draws}
        graphs = batch_all(outputs, stacks)
    unvarying = frontier(graphs, joint.stacks.values())
    for start in range(0, n_draws, draws_step):
        some = slice(start, min(start + draws_step, n_draws))
        point = {stacks.get(p, p): x[some if stacks else start] for p, x in draws.items()}
        once = Interpreter({**joint.inputs.whole, **joint.inputs.table.settings, **point})
        known = {variable: once(variable) for variable in unvarying}
        for first in range(0, n_rows, rows_step):
            rows = slice(first, min(first + rows_step, n_rows))
            evaluate = Interpreter(known | row_values(joint, rows))
            leading = (some.stop - some.start, rows.stop - rows.start)
            results = [
                np.broadcast_to(evaluate(graph), (*leading, *output.type.shape[1:]))
                for graph, output in zip(graphs, outputs, strict=True)
            ]
            yield Block(some, rows, results)
