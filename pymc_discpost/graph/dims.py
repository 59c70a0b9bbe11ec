"""Between the labelled tensors of `pymc.dims` and ordinary ones."""

from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import clone, rebuild


def has_dims(variable: Variable) -> bool:
    """Whether the variable comes from `pymc.dims`."""
    return hasattr(variable.type, "dims")


def as_plain_tensor(variable: Variable) -> TensorVariable:
    """A variable of `pymc.dims` as an ordinary tensor; any other unchanged."""
    return variable.values if has_dims(variable) else variable


def lowered(variable: Variable) -> TensorVariable:
    """The graph without the ops of `pymc.dims`, on the same inputs."""
    if not any(map(has_dims, ancestors([variable]))):
        return variable
    [copy] = rebuild([as_plain_tensor(variable)], {}, clone)
    return rewrite_graph(copy, include=("lower_xtensor",), clone=False)


def like(variable: Variable, tensor: TensorVariable) -> Variable:
    """The tensor, with the variable's dims if it has any."""
    if not has_dims(variable):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=variable.type.dims)
