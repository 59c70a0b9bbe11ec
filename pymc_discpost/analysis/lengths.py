"""The same model for sequences of another length."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from pymc_discpost.analysis.variables import ModelParts, ModelVariable
from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import before_casts, constant, reapply, rebuild, used
from pymc_discpost.rows.arrays import current_value, with_nan
from pymc_discpost.rows.structure import RowModel


def free_dims(model: pm.Model, row: RowModel) -> set[str]:
    """The dims without labels along which nothing lies but latents, features and their data."""
    dims = model.named_vars_to_dims
    free = {site.name for site in row.sites}
    free |= {x.name for x in row.data_columns.values() if x.value not in row.inputs}
    fixed = [*row.parameters, *(x.name for x in model.data_vars if x.name not in free)]
    return {
        dim
        for site in row.features
        for axis, dim in enumerate(dims.get(site.name, ()))
        if axis != site.axis and site.observations is None and dim is not None
        if model.coords.get(dim) is None and isinstance(model.dim_lengths[dim], SharedVariable)
    } - {dim for name in fixed for dim in dims.get(name, ())}


def with_lengths(model: pm.Model, parts: ModelParts, lengths: Mapping[str, int]) -> ModelParts:
    """The parts with these lengths of some `free_dims`. The data are cut, or padded with gaps."""
    memo: dict[Variable, Variable] = {
        model.dim_lengths[dim]: constant(n, model.dim_lengths[dim].dtype)
        for dim, n in lengths.items()
    }

    def new_lengths(name: str | None) -> dict[int, int]:
        dims = model.named_vars_to_dims.get(name, ())
        return {axis: lengths[dim] for axis, dim in enumerate(dims) if dim in lengths}

    def renewed(placeholder: Variable, name: str | None) -> Variable:
        shape = [
            None if a in new_lengths(name) else n for a, n in enumerate(placeholder.type.shape)
        ]
        return memo.setdefault(placeholder, pt.tensor(name, dtype=placeholder.dtype, shape=shape))

    def edited(graph: Variable) -> Variable:
        return rebuild([graph], memo, reapply)[0]

    containers = {}
    densities = [*(variable.rv for variable in parts.variables), *parts.potentials.values()]
    for placeholder, container in parts.containers.items():
        if new_lengths(container.name):
            if used(densities, {placeholder}):
                raise DataError(f'The model reads "{container.name}", so that keeps its length.')
            data = _resized(current_value(container.whole), new_lengths(container.name))
            shared = pytensor.shared(data)
            placeholder = renewed(placeholder, container.name)
            container = replace(container, live=shared, whole=shared)
        containers[placeholder] = container

    def resized(variable: ModelVariable) -> ModelVariable:
        observed = variable.observed
        if isinstance(observed, Variable) and used([observed], parts.containers):
            observed = edited(observed)
        elif observed is not None:
            if isinstance(observed, Variable):
                observed = current_value(before_casts(observed))
            observed = _resized(with_nan(observed), new_lengths(variable.name))
        rv = edited(variable.rv)
        if isinstance(observed, np.ndarray) and new_lengths(variable.name):
            # With gaps, PyMC takes the size from the data and not from the dims.
            rv = change_dist_size(rv, observed.shape[: rv.ndim - rv.owner.op.ndim_supp])
        placeholder = renewed(variable.placeholder, variable.name)
        return replace(variable, placeholder=placeholder, rv=rv, observed=observed)

    return replace(
        parts,
        variables=list(map(resized, parts.variables)),
        potentials={name: edited(x) for name, x in parts.potentials.items()},
        deterministics={name: edited(x) for name, x in parts.deterministics.items()},
        containers=containers,
    )


def _resized(cells: np.ndarray, lengths: Mapping[int, int]) -> np.ndarray:
    shape = [lengths.get(axis, n) for axis, n in enumerate(cells.shape)]
    common = tuple(slice(min(old, new)) for old, new in zip(cells.shape, shape, strict=True))
    result = np.full(shape, np.nan)
    result[common] = cells[common]
    return result
