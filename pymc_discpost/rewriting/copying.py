"""Copy parts of a model into a new one, which shares nothing mutable with it."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

import pymc as pm
from pymc.logprob.transforms import Transform
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_discpost.analysis.variables import like, lowered
from pymc_discpost.graph.edit import clone, rebuild, substitute


class _LoweredTransform(Transform):
    """A transform of `pymc.dims` in ordinary ops, which PyMC can differentiate in a Potential."""

    def __init__(self, transform: Any) -> None:
        self._transform, self.name = transform, transform.name

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return self._transform.forward(value, *inputs)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        stand_in = value.type()
        result = self._transform.backward(stand_in, *inputs)
        return like(result, substitute(lowered(result), {stand_in: value}))

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return self._transform.log_jac_det(value, *inputs)


class Copier:
    """Copies graphs of `source`, each variable once. An observed variable becomes its data."""

    def __init__(self, source: pm.Model) -> None:
        self.source = source
        self._copies: dict[Variable, Variable] = {}
        self._observed = {rv: source.rvs_to_values[rv] for rv in source.observed_RVs}

    def __call__(self, variable: Variable) -> Variable:
        for leaf in list(ancestors([variable], blockers=[*self._copies, *self._observed])):
            if leaf in self._copies:
                continue
            if leaf in self._observed:
                self._copies[leaf] = self(self._observed[leaf])
            elif isinstance(leaf, SharedVariable):
                container = deepcopy(leaf.container)
                self._copies[leaf] = type(leaf)(leaf.type, None, None, container=container)
                self._copies[leaf].name = leaf.name
        return rebuild([variable], self._copies, clone)[0]

    def prior_model(
        self, parameters: Collection[str], potentials: Collection[str], data: Collection[str]
    ) -> pm.Model:
        """A model of these variables, with every Deterministic that needs no others."""
        source, dims = self.source, self.source.named_vars_to_dims
        model = pm.Model(check_bounds=source.check_bounds, model=None)
        for dim, values in source.coords.items():
            model.add_coord(dim, values, length=self(source.dim_lengths[dim]))
        for container in source.data_vars:
            if container.name in data:
                model.register_data_var(self(container), dims=dims.get(container.name))
        for rv in source.free_RVs:
            if rv.name in parameters:
                initval, transform = (
                    source.rvs_to_initial_values.get(rv),
                    source.rvs_to_transforms[rv],
                )
                if transform is not None and hasattr(rv.type, "dims"):
                    transform = _LoweredTransform(transform)
                model.register_rv(
                    self(rv),
                    rv.name,
                    dims=dims.get(rv.name),
                    default_transform=None,
                    transform=transform,
                    initval=self(initval) if isinstance(initval, Variable) else initval,
                )
        removed = {rv for rv in source.free_RVs if rv.name not in parameters}
        for variable in source.deterministics:
            if removed.isdisjoint(ancestors([variable], blockers=source.observed_RVs)):
                copy = self(variable).owner.inputs[0]
                pm.Deterministic(variable.name, copy, model, dims.get(variable.name))
        for variable in source.potentials:
            if variable.name in potentials:
                pm.Potential(variable.name, self(variable), model, dims.get(variable.name))
        return model
