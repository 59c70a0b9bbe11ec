"""A model's variables, cut apart: each depends on placeholders for its parents and its data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.imputation import find_imputed
from pymc_discpost.compat.graphs import MinibatchOp, MinibatchRandomVariable
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import clone, reapply, rebuild, scalar_op_name
from pymc_discpost.graph.interpret import Interpreter


@dataclass(frozen=True, eq=False)
class ModelVariable:
    """A random variable; `observed` is an array, a sparse matrix, a graph of data, or None."""

    name: str
    placeholder: TensorVariable
    rv: TensorVariable
    observed: Any
    transform: Any
    total_size: tuple | None


@dataclass(frozen=True, eq=False)
class Container:
    """Data that can change: `pm.Data`, or a `pm.Minibatch`, of which `whole` is every row."""

    name: str | None
    live: Variable
    whole: Variable

    @property
    def is_minibatch(self) -> bool:
        return self.live is not self.whole


@dataclass(frozen=True)
class ModelParts:
    """Variables in the order of their dependence, and all else that the analysis reads."""

    variables: list[ModelVariable]
    potentials: dict[str, TensorVariable]
    containers: dict[TensorVariable, Container]
    dim_lengths: list[Variable]


def as_plain_tensor(variable: Variable) -> TensorVariable:
    """A variable of `pymc.dims` as an ordinary tensor; any other unchanged."""
    return variable.values if hasattr(variable.type, "dims") else variable


def current_value(data: Variable) -> np.ndarray:
    """What a container holds now."""
    return np.asarray(Interpreter()(lowered(data)))


def lowered(variable: Variable) -> TensorVariable:
    """The graph without the ops of `pymc.dims`, on the same inputs."""
    if not any(hasattr(v.type, "dims") for v in ancestors([variable])):
        return variable
    [copy] = rebuild([as_plain_tensor(variable)], {}, clone)
    return rewrite_graph(copy, include=("lower_xtensor",), clone=False)


def take_apart(model: pm.Model) -> ModelParts:
    """Cut the model at every random variable and data container."""
    imputed = find_imputed(model)
    parts = {part for variable in imputed for part in variable.parts}
    written = {rv: (rv, None) for rv in model.free_RVs if rv not in parts}
    written |= {rv: (rv, model.rvs_to_values[rv]) for rv in model.observed_RVs if rv not in parts}
    written |= {variable.joined: (variable.rv, variable.data) for variable in imputed}

    values = [data for _, data in written.values() if isinstance(data, Variable)]
    dim_lengths = [n for n in model.dim_lengths.values() if n not in model.data_vars]
    found = _find_containers([*written, *model.potentials, *values], model, dim_lengths)
    placeholders = {v: _placeholder(v) for v in [*written, *found]}
    memo = {v: like(v, placeholder) for v, placeholder in placeholders.items()}

    def cut(variable: Variable) -> TensorVariable:
        return lowered(rebuild([variable], memo, reapply)[0])

    variables = []
    for node in toposort(written):
        for variable in filter(written.__contains__, node.outputs):
            rv, observed = written[variable]
            total_size = None
            if isinstance(rv.owner.op, MinibatchRandomVariable):
                rv, *sizes = rv.owner.inputs
                total_size = tuple(Interpreter()(size) for size in sizes)
            inputs = rebuild(rv.owner.inputs, memo, reapply)
            rv = cut(rv.owner.clone_with_new_inputs(inputs, strict=False).outputs[rv.index])
            if isinstance(observed, Variable):
                observed = _sparse_source(observed) if _is_sparse(observed) else cut(observed)
            has_dims = hasattr(variable.type, "dims")
            transform = None if has_dims else model.rvs_to_transforms.get(variable)
            variables.append(
                ModelVariable(
                    variable.name, placeholders[variable], rv, observed, transform, total_size
                )
            )
    return ModelParts(
        variables=variables,
        potentials={potential.name: cut(potential) for potential in model.potentials},
        containers={placeholders[variable]: container for variable, container in found.items()},
        dim_lengths=[n for n in dim_lengths if isinstance(n, SharedVariable)],
    )


def before_casts(data: TensorVariable) -> TensorVariable:
    """The data as the user gave it: a cast to integers would hide gaps and fractions."""
    while scalar_op_name(data) == "Cast":
        data = data.owner.inputs[0]
    return data


def _find_containers(
    outputs: list[Variable], model: pm.Model, dim_lengths: list[Variable]
) -> dict[Variable, Container]:
    found, batches = {}, set()
    for variable in ancestors([*outputs, *model.data_vars]):
        node = variable.owner
        if not hasattr(variable.type, "ndim") or variable in dim_lengths:
            continue
        if node and isinstance(node.op, MinibatchOp):
            whole = node.inputs[variable.index]
            batches.add(node)
            name = whole.name if whole in model.data_vars else None
            found[variable] = Container(name, variable, whole)
        elif isinstance(variable, SharedVariable) and not _is_sparse(variable):
            name = variable.name if variable in model.data_vars else None
            found[variable] = Container(name, variable, variable)
    if len(batches) > 1:
        raise ModelError(
            "Separate calls of pm.Minibatch draw different rows, which would pair features with "
            "the wrong labels. Use one call: x, y = pm.Minibatch(X, Y, batch_size=...)."
        )
    return found


def _placeholder(variable: Variable) -> TensorVariable:
    return pt.tensor(variable.name, dtype=variable.type.dtype, shape=variable.type.shape)


def like(variable: Variable, placeholder: TensorVariable) -> Variable:
    """The placeholder, with the variable's dims if it comes from `pymc.dims`."""
    if not hasattr(variable.type, "dims"):
        return placeholder
    from pytensor.xtensor import as_xtensor

    return as_xtensor(placeholder, dims=variable.type.dims)


def _is_sparse(variable: Variable) -> bool:
    variable = before_casts(variable)
    if variable.owner and type(variable.owner.op).__name__ == "DenseFromSparse":
        return True
    return isinstance(variable.type, TensorType) and hasattr(variable.type, "format")


def _sparse_source(variable: Variable) -> Any:
    variable = before_casts(variable)
    if not hasattr(variable.type, "format"):
        variable = variable.owner.inputs[0]
    return Interpreter()(variable).tocsr()
