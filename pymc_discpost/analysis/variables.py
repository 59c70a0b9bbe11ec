"""A model's variables, cut apart: each depends on placeholders for its parents and its data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt
import scipy.sparse
from pymc.logprob.transforms import Transform
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.partly_observed import find_imputed
from pymc_discpost.analysis.whole_numbers import takes_whole_numbers
from pymc_discpost.compat.graphs import MinibatchOp, MinibatchRandomVariable
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.dims import has_dims, like, lowered
from pymc_discpost.graph.edit import before_casts, reapply, rebuild
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.named import Named
from pymc_discpost.rows.structure import Cells, Container


@dataclass(frozen=True, eq=False)
class ModelVariable:
    """A random variable; `observed` is an array, a sparse matrix, a graph of data, or None."""

    name: str
    placeholder: TensorVariable
    rv: TensorVariable
    observed: Cells | TensorVariable | None
    transform: Transform | None
    total_size: tuple | None


@dataclass(frozen=True)
class ModelParts:
    """Variables in the order of their dependence, and all else that the analysis reads."""

    variables: list[ModelVariable]
    potentials: dict[str, TensorVariable]
    deterministics: dict[str, TensorVariable]
    containers: dict[TensorVariable, Container]
    dim_lengths: list[Variable]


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
    placeholders = {v: _placeholder(v, takes_whole_numbers(rv)) for v, (rv, _) in written.items()}
    placeholders |= {v: _placeholder(v) for v in found}
    memo = {v: like(v, placeholder) for v, placeholder in placeholders.items()}

    names = {v: v.name for v in model.deterministics if isinstance(v.type, TensorType)}

    def keep_names(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        pairs = zip(node.outputs, reapply(node, inputs), strict=True)
        return [Named(names[old])(new) if old in names else new for old, new in pairs]

    def cut(variable: Variable) -> TensorVariable:
        return lowered(rebuild([variable], memo, keep_names)[0])

    variables = []
    for variable in _parents_first(written, model):
        rv, observed = written[variable]
        total_size = None
        if isinstance(rv.owner.op, MinibatchRandomVariable):
            rv, *sizes = rv.owner.inputs
            total_size = tuple(Interpreter()(size) for size in sizes)
        inputs = rebuild(rv.owner.inputs, memo, keep_names)
        rv = cut(rv.owner.clone_with_new_inputs(inputs, strict=False).outputs[rv.index])
        if isinstance(observed, Variable):
            observed = _sparse_source(observed) if _is_sparse(observed) else cut(observed)
        transform = None if has_dims(variable) else model.rvs_to_transforms.get(variable)
        placeholder = placeholders[variable]
        variables.append(
            ModelVariable(variable.name, placeholder, rv, observed, transform, total_size)
        )
    return ModelParts(
        variables=variables,
        deterministics={x.name: cut(x) for x in model.deterministics if x not in written},
        potentials={potential.name: cut(potential) for potential in model.potentials},
        containers={placeholders[variable]: container for variable, container in found.items()},
        dim_lengths=[n for n in dim_lengths if isinstance(n, SharedVariable)],
    )


def _parents_first(variables: Collection[Variable], model: pm.Model) -> list[Variable]:
    """Otherwise in the order in which they were written, which is that of the results."""
    ranks = {name: rank for rank, name in enumerate(model.named_vars)}
    ordered: dict[Variable, None] = {}
    for variable in sorted(variables, key=lambda variable: ranks[variable.name]):
        nodes = toposort([variable], blockers=ordered)
        ordered |= {x: None for node in nodes for x in node.outputs if x in variables}
    return list(ordered)


def _find_containers(
    outputs: list[Variable], model: pm.Model, dim_lengths: list[Variable]
) -> dict[Variable, Container]:
    found = {}
    batches = set()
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


def _placeholder(variable: Variable, is_whole: bool = False) -> TensorVariable:
    is_float = variable.type.dtype.startswith("float")
    dtype = "int64" if is_whole and is_float else variable.type.dtype
    return pt.tensor(variable.name, dtype=dtype, shape=variable.type.shape)


def _is_sparse(variable: Variable) -> bool:
    variable = before_casts(variable)
    if variable.owner and type(variable.owner.op).__name__ == "DenseFromSparse":
        return True
    return isinstance(variable.type, TensorType) and hasattr(variable.type, "format")


def _sparse_source(variable: Variable) -> scipy.sparse.csr_matrix:
    variable = before_casts(variable)
    if not hasattr(variable.type, "format"):
        variable = variable.owner.inputs[0]
    return Interpreter()(variable).tocsr()
