"""Tell a discrete variable by its distribution: truncating or censoring one can give it floats."""

import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.tensor.type import TensorType

from pymc_discpost.compat.graphs import AnyMixture, MinibatchRandomVariable, untruncated
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.interpret import Interpreter


def takes_whole_numbers(rv: Variable) -> bool:
    """Whether every value of a random variable is one, whatever its dtype."""
    if not rv.type.dtype.startswith("float"):
        return True
    op = rv.owner.op
    operands = rv.owner.inputs
    if isinstance(op, MinibatchRandomVariable):
        return takes_whole_numbers(operands[0])
    if isinstance(op, pm.Truncated):
        return takes_whole_numbers(untruncated(rv))
    if isinstance(op, pm.Censored):
        base, *bounds = operands
        return takes_whole_numbers(base) and all(map(_is_whole_or_open, bounds))
    return isinstance(op, AnyMixture) and all(map(takes_whole_numbers, operands[2:]))


def _is_whole_or_open(bound: Variable) -> bool:
    if not bound.type.dtype.startswith("float"):
        return True
    leaves = free_inputs([bound])
    if not all(isinstance(x, SharedVariable) and isinstance(x.type, TensorType) for x in leaves):
        return False
    values = Interpreter()(bound)
    return bool(np.all(values == np.floor(values)))
