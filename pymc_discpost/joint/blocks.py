"""Graphs of rows on NumPy arrays, in blocks of draws and rows small enough to stay quick."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.edit import descendants, frontier
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.joint.parts import Part
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.table import dense

_BLOCK_CELLS = 400_000
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Block:
    """The outputs for some draws and some `rows` of the table, on their first two axes.

    The same rows are those `within` the `part`.
    """

    draws: slice
    rows: np.ndarray
    outputs: list[np.ndarray]
    part: Part
    within: slice


def row_values(part: Part, rows: slice) -> dict[Variable, np.ndarray]:
    """The value of each of the part's stacks of data, for some rows."""
    arrays = part.inputs.rows
    return {stack: dense(arrays[x][rows], stack) for x, stack in part.stacks.items() if x in arrays}


def _noises(part: Part) -> list[Variable]:
    return [part.stacks[noise] for noise in part.built.noises if noise in part.stacks]


def footprint(
    part: Part, outputs: Sequence[TensorVariable], point: Mapping[Variable, np.ndarray]
) -> tuple[int, int]:
    """The cells of the largest array that one draw needs for all rows, and for each row."""
    shared = {**part.inputs.whole, **part.inputs.table.settings, **point}
    shared |= {noise: np.full((1, *noise.type.shape[1:]), 0.5) for noise in _noises(part)}
    evaluate = Interpreter(shared | row_values(part, slice(1)))
    varying = descendants(outputs, part.stacks.values())
    cells = {True: 1, False: 1}
    for variable in ancestors(outputs):
        if variable.owner and type(variable.type) is TensorType:
            shape = variable.type.shape
            if shape.count(None) > (variable in varying):  # The rows are not all that is unknown.
                shape = np.shape(evaluate(variable))
            cells[variable in varying] = max(cells[variable in varying], prod(filter(None, shape)))
    return cells[False], cells[True]


def in_blocks(
    parts: Sequence[Part],
    draws: Draws,
    outputs: slice = slice(None),
    rng: np.random.Generator | None = None,
) -> Iterator[Block]:
    """Evaluate some of the outputs for every draw and row. Nothing is compiled."""
    for part in parts:
        yield from _of_one_part(part, part.outputs[outputs], draws, rng or np.random.default_rng(0))


def _of_one_part(
    part: Part, outputs: list[TensorVariable], draws: Draws, rng: np.random.Generator
) -> Iterator[Block]:
    n_rows = len(part.inputs.table)
    n_draws = len(draws)
    values = draws.values
    if part.built.is_monte_carlo:  # Its samples multiply the size, and it takes one draw at a time.
        stacks = {}
        graphs = list(outputs)
        draws_step = 1
        rows_step = _FEWEST_ROWS
    else:
        per_draw, per_row = footprint(part, outputs, {p: x[0] for p, x in values.items()})
        widest = max(per_draw, per_row * min(n_rows, _FEWEST_ROWS))
        # The graph of an integral is long, so the calls for a block cost more than cache misses.
        cells = _BLOCK_CELLS * (4 if part.built.orders else 1)
        draws_step = int(np.clip(cells // widest, 1, n_draws))
        rows_step = max(cells // (draws_step * per_row), 1)
        stacks = {x: stack_of(x) for x in [*values, *_noises(part)] if draws_step > 1}
        graphs = batch_all(outputs, stacks) if stacks else list(outputs)
    noises = [stacks.get(noise, noise) for noise in _noises(part)]
    unvarying = frontier(graphs, [*part.stacks.values(), *noises])
    for start in range(0, n_draws, draws_step):
        some = slice(start, min(start + draws_step, n_draws))
        point = {stacks.get(p, p): x[some if stacks else start] for p, x in values.items()}
        once = Interpreter({**part.inputs.whole, **part.inputs.table.settings, **point})
        known = {variable: once(variable) for variable in unvarying}
        for first in range(0, n_rows, rows_step):
            rows = slice(first, min(first + rows_step, n_rows))
            leading = (some.stop - some.start, rows.stop - rows.start)
            sizes = leading if stacks else leading[1:]
            uniform = {x: rng.uniform(1e-16, 1, sizes + x.type.shape[len(sizes) :]) for x in noises}
            found = Interpreter(known | row_values(part, rows) | uniform).once(graphs)
            results = [
                np.broadcast_to(x, (*leading, *output.type.shape[1:]))
                for x, output in zip(found, outputs, strict=True)
            ]
            yield Block(some, part.group.rows[rows], results, part, rows)
