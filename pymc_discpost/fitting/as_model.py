"""A closed-form density as a PyMC model, for PyMC's own NUTS where nutpie is not installed."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from pymc_discpost.fitting.protocol import LogDensity, value_and_gradient


class _ValueAndGradient(Op):
    def __init__(self, density: LogDensity) -> None:
        self.density = density

    def make_node(self, position: Variable) -> Apply:
        return Apply(self, [position], [pt.dscalar(), position.type()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        value, outputs[1][0] = value_and_gradient(self.density, inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        return [gradients[0] * outputs[1]]

    L_op = pullback  # Its name in PyTensor 2.


def as_model(density: LogDensity) -> pm.Model:
    """A model whose one parameter, "position", has this density."""
    with pm.Model(model=None) as model:
        position = pm.Flat("position", shape=density.start.size).astype("float64")
        pm.Potential("density", _ValueAndGradient(density)(position)[0])
    return model
