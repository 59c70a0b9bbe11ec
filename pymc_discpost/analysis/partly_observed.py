"""Undo PyMC's imputation, which splits a variable with gaps into an observed and a free part."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import IndexingOp, PartialObservedRV, ScatterOp
from pymc_discpost.errors import ModelError


@dataclass(frozen=True)
class Imputed:
    """A variable with gaps, as it was written."""

    joined: TensorVariable
    parts: tuple[TensorVariable, TensorVariable]
    rv: TensorVariable
    data: np.ma.MaskedArray


def find_imputed(model: pm.Model) -> list[Imputed]:
    """Every variable that PyMC split because its data has gaps."""
    found = []
    for joined in model.deterministics:
        observed = model.named_vars.get(f"{joined.name}_observed")
        unobserved = model.named_vars.get(f"{joined.name}_unobserved")
        if observed not in model.observed_RVs or unobserved not in model.free_RVs:
            continue
        # The seen cells are written last. A copied model has no view on top of that.
        steps = (step.owner for step in ancestors([joined]) if step.owner)
        seen = next(node for node in steps if isinstance(node.op, ScatterOp)).inputs[-1].data
        values = model.rvs_to_values[observed].data
        data = np.ma.masked_array(np.zeros(seen.shape + values.shape[1:], values.dtype), mask=True)
        data[seen] = values
        rv = _whole_variable(observed, data.shape)
        found.append(Imputed(joined, (observed, unobserved), rv, data))
    return found


def _whole_variable(observed: TensorVariable, shape: tuple[int, ...]) -> TensorVariable:
    node = observed.owner
    if isinstance(node.op, PartialObservedRV):
        return node.inputs[0]
    rng, _, *masked = node.inputs
    parameters = []
    for parameter, core_ndim in zip(masked, node.op.ndims_params, strict=True):
        if parameter.owner and isinstance(parameter.owner.op, DimShuffle):
            parameter = parameter.owner.inputs[0]
        if not (parameter.owner and isinstance(parameter.owner.op, IndexingOp)):
            raise ModelError(
                f'The imputation of "{observed.name}" cannot be undone, since the model was '
                "transformed after it was built. Pass the model as it was first written."
            )
        spread = parameter.owner.inputs[0]
        is_broadcast = core_ndim == 0 and spread.owner and isinstance(spread.owner.op, Alloc)
        parameters.append(spread.owner.inputs[0] if is_broadcast else spread)
    size = shape[: len(shape) - node.op.ndim_supp]
    return node.op.make_node(rng, size, *parameters).outputs[1]
