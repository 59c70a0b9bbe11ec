"""Write a Scan without its loop, so that the analysis can see what each step reads."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc
from pytensor.tensor.math import All
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch_all
from pymc_discpost.graph.edit import (
    broadcast_to,
    constant,
    fold_node,
    is_filled_with,
    reapply,
    rebuild,
    scalar_op_name,
    unexpanded,
)
from pymc_discpost.graph.ops.gather import gather

# A longer one would make a graph that is slow to compile, and stays a loop.
_MOST_STEPS = 40


def is_map(node: Apply, inputs: list[Variable]) -> bool:
    """Whether no step reads another's result, as in the density of a time series at its value."""
    op: Scan = node.op
    lengths = [getattr(x, "data", 0) for x in [inputs[0], *op.outer_nitsot(inputs)]]
    is_plain = not op.info.as_while and op.info.n_nit_sot == len(node.outputs)
    return is_plain and op.info.n_seqs > 0 and lengths[0] > 0 and len(set(map(int, lengths))) == 1


def for_all_steps(
    body: Sequence[Variable], sequences: Mapping[Variable, Variable], outer: Sequence[Variable]
) -> list[TensorVariable]:
    """Normalised graphs of one step's entries, for the whole sequences and still in normal form."""

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        if scalar_op_name(node.outputs[0]) == "Switch":
            check, expression, otherwise = unexpanded(inputs[0]).owner, *inputs[1:]
            is_check = check and isinstance(check.op, All) and check.outputs[0].ndim == 1
            if is_check and is_filled_with(unexpanded(otherwise), -np.inf):
                expression = broadcast_to(expression, node.outputs[0].type.shape)
                return [pt.switch(pt.all(check.inputs[0]), expression, -np.inf)]
        outputs = reapply(node, inputs)
        return outputs if isinstance(node.op, Alloc) else fold_node(outputs)

    return rebuild(batch_all(body, sequences), {x: x for x in [*outer, *sequences.values()]}, rule)


def unrolled(
    node: Apply, inputs: list[Variable], inline: Callable[[Sequence, dict], list[Variable]]
) -> list[Variable] | None:
    """A short and plain Scan's outputs. `inline` copies graphs on to other inputs."""
    op: Scan = node.op
    info = op.info
    steps = inputs[0]
    if info.as_while or info.n_mit_mot or info.n_untraced_sit_sot:
        return None
    if not isinstance(steps, Constant) or not 0 < steps.data <= _MOST_STEPS:
        return None
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    buffers = inputs[1 + info.n_seqs :][: len(taps)]
    kept = inputs[1 + info.n_seqs + len(taps) :][: info.n_nit_sot]
    depths = [-min(lags) for lags in taps]
    sizes = [buffer.type.shape[0] - depth for buffer, depth in zip(buffers, depths, strict=True)]
    if any(size != steps.data for size in sizes + [getattr(n, "data", None) for n in kept]):
        return None
    histories = [
        [gather(x, constant(t)) for t in range(d)] for x, d in zip(buffers, depths, strict=True)
    ]
    histories += [[] for _ in kept]
    for step in range(int(steps.data)):
        operands = [gather(sequence, constant(step)) for sequence in op.outer_seqs(inputs)]
        operands += [past[tap] for past, lags in zip(histories, taps, strict=False) for tap in lags]
        operands += op.outer_non_seqs(inputs)
        results = inline(op.inner_outputs, dict(zip(op.inner_inputs, operands, strict=True)))
        for past, result in zip(histories, results, strict=True):
            past.append(result)
    return [
        pt.stack(past).astype(old.dtype) for past, old in zip(histories, node.outputs, strict=True)
    ]
