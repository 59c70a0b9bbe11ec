"""Write a short Scan out step by step, so that the analysis can see what each step reads."""

from collections.abc import Callable, Sequence

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scan.op import Scan

from pymc_discpost.graph.edit import constant
from pymc_discpost.graph.ops.gather import gather

# A longer one would make a graph that is slow to compile, and stays a loop.
_MOST_STEPS = 40


def unrolled(
    node: Apply, inputs: list[Variable], inline: Callable[[Sequence, dict], list[Variable]]
) -> list[Variable] | None:
    """The Scan's outputs, if it is a plain one. `inline` copies graphs on to other inputs."""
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
