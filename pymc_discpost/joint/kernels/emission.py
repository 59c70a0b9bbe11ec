"""Normal cells whose parameters depend on the step only through its state, as a chain's do.

One product then gives the density of every step under every state.
"""

from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.axes import carriers
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import broadcast_to, constant, descendants, substitute
from pymc_discpost.graph.ops.contract import contract
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.joint.kernels.centring import pooled_centre
from pymc_discpost.joint.kernels.feature import Feature, flat, penalty
from pymc_discpost.joint.marginals.unknown import Unknown, new_index


def normal_emission(feature: Feature, state: Unknown) -> list[TensorVariable] | None:
    """A term with a cell for each step; None if the feature is not of that form."""
    site = feature.site
    shape = site.value.type.shape
    parameters = [pt.atleast_Nd(x, n=len(shape)) for x in feature.parameters]
    if len(state.plates) != 1 or site in feature.inputs.live or not _broadcasts(parameters, state):
        return None
    carried = carriers(parameters, state.index, state.plates[0])
    axes = {carried.get(x) for x in parameters if x in descendants([x], [state.index])}
    one_state = new_index((1,) * state.index.ndim)
    mu, sigma = (substitute(x, {state.index: one_state}) for x in parameters)
    axis = axes.pop()
    if axes or axis is None or (mu.type.shape[axis], sigma.type.shape[axis]) != (1, 1):
        return None
    steps = shape[axis]
    if prod(shape) == steps or (typical := pooled_centre(feature, axis)) is None:
        return None

    scale = pt.switch(sigma > 0, sigma, 1.0).astype("float64")
    mean = mu - typical
    offset = penalty(sigma > 0) - np.log(2 * np.pi) / 2 - pt.log(scale) - (mean / scale) ** 2 / 2
    coefficients = [flat(x, typical.type.shape) for x in (-0.5 / scale**2, mean / scale**2, offset)]
    states = constant(np.arange(state.states).reshape(-1, *one_state.type.shape))
    by_state = batch(pt.concatenate(coefficients), {one_state: states})

    seen = feature.inputs.seen(site)
    value = site.value - typical
    statistics = [
        pt.moveaxis(x if seen is None else pt.switch(seen, x, 0.0), axis, 0).reshape(
            (steps, prod(shape) // steps)
        )
        for x in (value**2, value, broadcast_to(constant(1.0), shape))
    ]
    table = contract(pt.concatenate(statistics, axis=1), by_state)
    is_in_state = pt.eq(state.index.dimshuffle(*state.plates, "x"), np.arange(state.states))
    return [pt.switch(is_in_state, table, 0.0).sum(axis=1)]


def _broadcasts(parameters: list[TensorVariable], state: Unknown) -> bool:
    """Whether all that reads the states would as well take one state for all the steps."""
    reached = descendants(parameters, [state.index])
    return all(
        isinstance(node.op, Elemwise | DimShuffle)
        or (isinstance(node.op, Gather) and node.inputs[0] not in reached)
        for node in toposort(parameters)
        if node.outputs[0] in reached
    )
