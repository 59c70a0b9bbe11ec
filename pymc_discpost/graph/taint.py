"""Which cells of a result can depend on some marked cells of its graph."""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import or_

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import (
    broadcast_to,
    descendants,
    free_inputs,
    only_rearranges,
    scalar_op_name,
)
from pymc_discpost.graph.ops.gather import Gather


def tainted(
    output: TensorVariable, marked: Mapping[Variable, TensorVariable], known: Collection[Variable]
) -> TensorVariable | None:
    """A mask of the output's cells, as a graph of the `known` inputs; None if it reads no mark.

    It errs towards true, and holds whatever values the other inputs take.
    """
    unknown = descendants([output], [x for x in free_inputs([output]) if x not in known])
    masks = dict(marked)
    for node in toposort([output]):
        if any(operand in masks for operand in node.inputs):
            mask = _through(node, masks, unknown)
            for result in node.outputs:
                shape = getattr(result.type, "shape", ())
                spread = broadcast_to(mask, shape) if None not in shape else pt.any(mask)
                masks[result] = spread | marked[result] if result in marked else spread
    return masks.get(output)


def _through(
    node: Apply, masks: Mapping[Variable, TensorVariable], unknown: Collection[Variable]
) -> TensorVariable:
    name = scalar_op_name(node.outputs[0])
    first, *rest = node.inputs
    operand_masks = [masks[operand] for operand in node.inputs if operand in masks]
    if name == "Switch" and first not in unknown:
        chosen = pt.switch(first, *(masks.get(branch, np.array(False)) for branch in rest))
        return chosen.astype(bool) | masks.get(first, np.array(False))
    if name == "Mul":
        factors = [x for x in node.inputs if x not in unknown and x not in masks]
        return reduce(
            pt.and_, [pt.neq(factor, 0) for factor in factors], reduce(or_, operand_masks)
        )
    if name is not None:
        return reduce(or_, operand_masks)
    if isinstance(node.op, CAReduce):
        return pt.any(operand_masks[0], axis=node.op.axis)
    if isinstance(node.op, Gather):
        trailing = first.ndim - len(rest)
        operand_masks = [
            pt.shape_padright(masks[index], trailing) for index in rest if index in masks
        ]
        if first in masks:
            # An index that is not known could be any, but the known ones still pick their cells.
            open_axes = [axis for axis, index in enumerate(rest) if index in unknown]
            base = (
                pt.any(masks[first], axis=open_axes, keepdims=True) if open_axes else masks[first]
            )
            picks = [pt.zeros([1] * x.ndim, "int64") if x in unknown else x for x in rest]
            operand_masks.append(node.op(base, *picks))
        return reduce(or_, operand_masks)
    if only_rearranges(node.op) and first in masks and len(operand_masks) == 1:
        return node.op(masks[first], *rest)
    return reduce(or_, map(pt.any, operand_masks))
