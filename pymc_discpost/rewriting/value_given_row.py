"""The distribution of the target in a rewritten model, from any graphs of its logp and a draw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.random.basic import uniform
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import register_logp
from pymc_discpost.graph.edit import free_inputs, substitute
from pymc_discpost.graph.nodes import lengths


class ValueGivenRowRV(pm.SymbolicRandomVariable):
    """Its inner graph draws the target, and `density` is its logp at `value`."""

    name = "value_given_row"
    ndim_supp = 0
    default_output = 1
    _print_name = ("ValueGivenRow", "\\operatorname{ValueGivenRow}")

    density: TensorVariable
    value: TensorVariable
    placeholders: Sequence[Variable]

    def update(self, node: Apply) -> dict[Variable, Variable]:
        return {node.inputs[0]: node.outputs[0]}


def value_given_row(
    density: TensorVariable,
    value: TensorVariable,
    draw: TensorVariable,
    noises: Mapping[Variable, TensorVariable],
    inputs: Mapping[Variable, Variable],
) -> TensorVariable:
    """The variable, from graphs of the placeholders in `inputs`.

    The `draw` also reads uniform `noises`, each of which comes with its number of rows.
    """
    outer = pytensor.shared(np.random.default_rng())
    rng = first = outer.type()
    drawn = {}
    for noise, rows in noises.items():
        size = pt.stack([rows, *lengths(noise)[1:]])
        rng, numbers = uniform.make_node(rng, size, pt.constant(1e-16), pt.constant(1.0)).outputs
        drawn[noise] = pt.specify_shape(numbers, noise.type.shape)
    draw = substitute(draw, drawn).astype(value.dtype)
    placeholders = [leaf for leaf in free_inputs([density, draw]) if leaf in inputs]
    op = ValueGivenRowRV(inputs=[first, *placeholders], outputs=[rng, draw])
    op.density = density
    op.value = value
    op.placeholders = placeholders
    return op(outer, *(inputs[leaf] for leaf in placeholders))


@register_logp(ValueGivenRowRV)
def _logp(
    op: ValueGivenRowRV,
    values: Sequence[Variable],
    rng: Variable,
    *inputs: Variable,
    **kwargs: object,
) -> TensorVariable:
    pairs = zip([op.value, *op.placeholders], [*values, *inputs], strict=True)
    return substitute(op.density, {old: old.type.filter_variable(new) for old, new in pairs})
