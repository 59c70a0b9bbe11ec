"""Other ways in which people write long data, turned into one lookup of the rows."""

from collections.abc import Collection
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.axes import links, origins
from pymc_discpost.graph.edit import constant, fold, with_shape
from pymc_discpost.graph.nodes import spread
from pymc_discpost.graph.ops.gather import Gather, gather, identity_index


def some_observations(
    base: TensorVariable, axis: int, picks: np.ndarray, n_rows: int, random: Collection[Variable]
) -> TensorVariable | None:
    """``f(u[subject])[picks]`` as ``f(u[subject[picks]])``; None if the base has no such lookup."""

    def looks_up_rows(tensor: Variable, along: int) -> bool:
        node = tensor.owner
        is_lookup = node and isinstance(node.op, Gather) and along < node.inputs[1].ndim
        return bool(is_lookup) and n_rows in node.inputs[0].type.shape[: node.nin - 1]

    n_observations = base.type.shape[axis]
    if n_observations == n_rows or not any(
        looks_up_rows(*origin) for origin in origins(base, axis)
    ):
        return None

    if any(tensor in random for tensor, _ in origins(base, axis)):
        return None  # A variable with an entry for each observation makes the picks its replicates.

    @cache
    def picked(tensor: TensorVariable, along: int) -> TensorVariable:
        node = tensor.owner
        shape = list(tensor.type.shape)
        found = node and links(node, along, n_observations)
        shape[along] = len(picks)
        keeps_cells = (
            node
            and isinstance(node.op, Gather)
            and along < node.inputs[1].ndim
            and identity_index(node, along, n_observations) is not None
        )
        if not found or keeps_cells or isinstance(node.op, Reshape):
            return pt.moveaxis(gather(pt.moveaxis(tensor, along, 0), constant(picks)), 0, along)
        inputs = [x if a is None else picked(x, a) for x, a in zip(node.inputs, found, strict=True)]
        if isinstance(node.op, Alloc | SpecifyShape):
            return spread(inputs[0], shape) if isinstance(node.op, Alloc) else inputs[0]
        return with_shape(node.op.make_node(*inputs).outputs[tensor.index], shape)

    return fold(picked(base, axis))


def design_as_lookup(
    design: Variable, effects: TensorVariable, n_rows: int
) -> TensorVariable | None:
    """``Z @ u`` as ``z * u[subject]``, if Z is a constant with one entry in each of its rows."""
    if not isinstance(design, Constant) or design.ndim != 2 or design.data.shape[1] != n_rows:
        return None
    entries = design.data != 0
    if len(entries) == n_rows or (entries.sum(axis=1) > 1).any():
        return None
    values = constant(design.data.sum(axis=1).reshape(-1, *[1] * (effects.ndim - 1)))
    return values * gather(effects, constant(entries.argmax(axis=1)))
