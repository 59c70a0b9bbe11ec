"""The values of a distribution that is built from others, as a Markov chain in a Scan is."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pymc as pm
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.basic import AllocEmpty, Join
from pytensor.tensor.subtensor import IncSubtensor, Subtensor

from pymc_discpost.compat.graphs import index_tuple
from pymc_discpost.graph.edit import only_rearranges, scalar_op_name
from pymc_discpost.graph.interpret import Interpreter


class _Unlisted(Exception):
    """Some cell comes from neither a Categorical nor a Bernoulli variable."""


def listed_values(rv: Variable, evaluate: Interpreter) -> range | None:
    """A range that holds every value of each cell, if the generator shows one."""
    try:
        return range(_Graph(evaluate).count(rv))
    except _Unlisted:
        return None


@dataclass(frozen=True)
class _Graph:
    """A graph with values for its inputs; an inner one knows the count behind each of those."""

    evaluate: Interpreter
    outer: Mapping[Variable, Callable[[], int]] = field(default_factory=dict)

    def count(self, x: Variable) -> int:
        """The number of values from 0."""
        if x in self.outer:
            return self.outer[x]()
        if x.owner is None:
            raise _Unlisted
        op = x.owner.op
        operands = x.owner.inputs
        if isinstance(op, pm.Categorical):
            return np.shape(self.evaluate(operands[-1]))[-1]
        if isinstance(op, pm.Bernoulli):
            return 2
        if isinstance(op, AllocEmpty):
            return 0
        if isinstance(op, OpFromGraph):
            inputs = dict(zip(op.inner_inputs, operands, strict=True))
            values = Interpreter({new: self.evaluate(old) for new, old in inputs.items()})
            counts = {new: partial(self.count, old) for new, old in inputs.items()}
            return _Graph(values, counts).count(op.inner_outputs[x.index])
        if isinstance(op, Scan):
            return max(self._of_step(x), self.count(_start_of(x)))
        if isinstance(op, Subtensor) and self._drops_start(x.owner):
            return self._of_step(operands[0])
        return max(map(self.count, _sources(x)))

    def _drops_start(self, node: Apply) -> bool:
        path = node.inputs[0]
        if not (path.owner and isinstance(path.owner.op, Scan)):
            return False
        first = index_tuple(node.op, node.inputs[1:])[0]
        start = getattr(first, "start", None)
        if start is None or first.step is not None:
            return False
        steps = self.evaluate(path.owner.inputs[0])
        return self.evaluate(start) >= len(self.evaluate(_start_of(path))) - steps

    def _of_step(self, path: Variable) -> int:
        """The count of a Scan's inner output, which is read at the first step."""
        op = path.owner.op
        mappings = op.get_oinp_iinp_iout_oout_mappings()
        values = {}
        for position, inner in enumerate(op.inner_inputs):
            outer = path.owner.inputs[mappings["outer_inp_from_inner_inp"][position]]
            value = self.evaluate(outer)
            is_stacked = getattr(outer, "ndim", 0) > getattr(inner, "ndim", 0)
            values[inner] = value[0] if is_stacked else value
        [output] = mappings["inner_out_from_outer_out"][path.index]
        return _Graph(Interpreter(values)).count(op.inner_outputs[output])


def _start_of(path: Variable) -> Variable:
    """The buffer that holds the first states of a Scan's output."""
    mappings = path.owner.op.get_oinp_iinp_iout_oout_mappings()
    start = path.owner.inputs[mappings["outer_inp_from_outer_out"][path.index]]
    if start.ndim != path.ndim:
        raise _Unlisted
    return start


def _sources(x: Variable) -> Iterable[Variable]:
    """The operands among whose cells are all those of `x`."""
    op = x.owner.op
    operands = x.owner.inputs
    name = scalar_op_name(x)
    if only_rearranges(op) or name == "Cast":
        return operands[:1]
    if name == "Switch":
        return operands[1:]
    if isinstance(op, IncSubtensor) and op.set_instead_of_inc:
        return operands[:2]
    if isinstance(op, Join):
        return [operand for operand in operands if operand.ndim == x.ndim]
    raise _Unlisted
